"""Matrix products, which cuBLAS does well as they are, and memory, which CuPy recycles."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from minirnn.backend import Array, xp


def empty(shape: tuple[int, ...], dtype: Any) -> Array:
    return xp.empty(shape, dtype)


def product(a: Array, w: Array, bias: Array = None) -> Array:
    return a.dot(w) if bias is None else a.dot(w) + bias


def prepare_product(a: Array, w: Array, out: Array) -> Callable[[], object]:
    return partial(a.dot, w, out)


def backward_products(dy: Array, W: Array, pairs: Sequence[tuple[Array, Array]]) -> list[Array]:
    return [dy.dot(W.T), *(a.T.dot(b) for a, b in pairs)]
