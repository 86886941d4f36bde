"""Kernels for the CPU, written in Python and compiled by Numba."""

from minirnn.compiler.cpu.memory import empty
from minirnn.compiler.cpu.products import backward_products, prepare_product, product
from minirnn.compiler.cpu.recurrence import cell_source, prepare_scan, scan_backward, scan_inputs
from minirnn.compiler.cpu.rows import softmax_loss, sum_rows
from minirnn.compiler.cpu.update import apply_rule, measure

__all__ = [
    "apply_rule",
    "backward_products",
    "cell_source",
    "empty",
    "measure",
    "prepare_product",
    "prepare_scan",
    "product",
    "scan_backward",
    "scan_inputs",
    "softmax_loss",
    "sum_rows",
]
