"""Kernels for the CPU, written in Python and compiled by Numba."""

from minirnn.backend.cpu.memory import empty
from minirnn.backend.cpu.products import Packed, prepared_product, product, transposed_product
from minirnn.backend.cpu.recurrence import cell_source, prepared_scan, scan_backward
from minirnn.backend.cpu.rows import softmax_loss, sum_rows
from minirnn.backend.cpu.update import apply_rule, measure
from minirnn.backend.threads import together

__all__ = [
    "Packed",
    "apply_rule",
    "cell_source",
    "empty",
    "measure",
    "prepared_product",
    "prepared_scan",
    "product",
    "scan_backward",
    "softmax_loss",
    "sum_rows",
    "together",
    "transposed_product",
]
