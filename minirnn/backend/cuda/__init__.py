"""Kernels for the GPU, in CUDA C, compiled by CuPy. It offers the same names as `backend.cpu`."""

from minirnn.backend.cuda.products import (
    Packed,
    empty,
    prepared_product,
    product,
    together,
    transposed_product,
)
from minirnn.backend.cuda.recurrence import cell_source, prepared_scan, scan_backward
from minirnn.backend.cuda.rows import softmax_loss, sum_rows
from minirnn.backend.cuda.update import apply_rule, measure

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
