"""Kernels for the GPU, in CUDA C, compiled by CuPy. `compiler.cpu` documents these functions."""

from minirnn.compiler.cuda.products import (
    backward_products,
    empty,
    prepare_product,
    product,
)
from minirnn.compiler.cuda.recurrence import cell_source, prepare_scan, scan_backward, scan_inputs
from minirnn.compiler.cuda.rows import softmax_loss, sum_rows
from minirnn.compiler.cuda.update import apply_rule, measure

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
