"""Kernels for the CPU, written in Python and compiled by Numba."""

from minirnn.backend.cpu.memory import empty
from minirnn.backend.cpu.product import Packed, product, transposed_product
from minirnn.backend.cpu.recurrence import cell_source, scan_backward, scan_forward
from minirnn.backend.cpu.rows import softmax_loss, sum_rows
from minirnn.backend.cpu.update import measure, update
from minirnn.backend.threads import together

__all__ = [
    "Packed",
    "cell_source",
    "empty",
    "measure",
    "product",
    "scan_backward",
    "scan_forward",
    "softmax_loss",
    "sum_rows",
    "together",
    "transposed_product",
    "update",
]
