"""The names that generated kernels may use."""

# ruff: noqa: F401
from math import inf, nan

from numba import boolean

from minirnn.backend.cpu.maths import (
    cos,
    exp,
    expm1,
    fabs,
    log,
    log1p,
    maximum,
    minimum,
    pow,
    sin,
    sqrt,
    tanh,
    where,
)
from minirnn.backend.cpu.simd import lanes, load, prefetch, splat, store
from minirnn.backend.cpu.tile import multiply
