"""Matrix products, which cuBLAS does well as they are, and memory, which CuPy recycles."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from minirnn.backend import Array, xp
from minirnn.compiler.precision import get_precision

TF32 = 7  # CuPy's number for this way of computing


def empty(shape: tuple[int, ...], dtype: Any) -> Array:
    return xp.empty(shape, dtype)


@cache
def _has_tf32() -> bool:
    return int(xp.cuda.Device().compute_capability) >= 80


def dot(a: Array, b: Array, out: Array = None) -> Array:
    """a @ b, which at the fast precision rounds float32 to TF32."""
    if get_precision() == "exact" or not _has_tf32():
        return a.dot(b, out)
    before = xp._core.get_compute_type("float32")
    xp._core.set_compute_type("float32", TF32)
    try:
        return a.dot(b, out)
    finally:
        xp._core.set_compute_type("float32", before)


def product(a: Array, w: Array, bias: Array = None) -> Array:
    return dot(a, w) if bias is None else dot(a, w) + bias


def prepare_product(a: Array, w: Array, out: Array) -> Callable[[], object]:
    return partial(a.dot, w, out)


def backward_products(dy: Array, W: Array, pairs: Sequence[tuple[Array, Array]]) -> list[Array]:
    return [dot(dy, W.T), *(dot(a.T, b) for a, b in pairs)]
