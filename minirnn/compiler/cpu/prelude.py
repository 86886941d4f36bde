"""The names that generated kernels may use."""

# ruff: noqa: F401
from math import inf, nan

from numba import boolean

from minirnn.compiler.cpu.maths import (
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
from minirnn.compiler.cpu.packed import multiply
from minirnn.compiler.cpu.simd import (
    first_lane,
    keep,
    lane_max,
    lane_sum,
    lanes,
    load,
    prefetch,
    splat,
    store,
)
