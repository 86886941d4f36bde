"""Ops that pick, rearrange or combine an array's elements."""

from collections.abc import Callable, Sequence
from inspect import unwrap
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minirnn.backend import Array, to_numpy, xp
from minirnn.core import functions, tape
from minirnn.core.tape import Mat, Result, op


@op
def join(*xs: Array, axis: int) -> Result:
    y = xp.concatenate(xs, axis)
    ends = np.cumsum([x.shape[axis] for x in xs]).tolist()
    return y, lambda dy: xp.split(dy, ends[:-1], axis)


unwrap(join).__name__ = "concatenate"  # as errors and drawings should call it


def concatenate(mats: Sequence[Any], axis: int = 0) -> Any:
    """Join Mats along an axis that they have."""
    return join(*mats, axis=axis)


def stack(mats: Sequence[Any], axis: int = 0) -> Any:
    """Join Mats of one shape along a new axis."""
    return functions.stack(*[np.asarray(x) if np.isscalar(x) else x for x in mats], axis=axis)


def split(x: Any, parts: int | Sequence[int], axis: int = 0) -> Any:
    """Cut into a number of equal parts, or at the listed positions."""
    if np.ndim(parts):
        cuts = [slice(cut, None).indices(x.shape[axis])[0] for cut in np.ravel(parts)]
        if any(first > second for first, second in pairwise(cuts)):
            raise ValueError(f"the positions of a split must be in rising order, not {parts}")
    return functions.split(x, parts, axis)


@op
def index(x: Array, key: Any, add_at: Callable[[Any, Array], None]) -> Result:
    return x[key], lambda dy: add_at(key, dy)


def pick(mat: Mat, key: Any) -> Any:
    """mat[key]. It adds to `dw` itself: a whole gradient for each x[t] would make a loop slow."""

    def add_at(key: Any, dy: Array) -> None:
        parts = key if isinstance(key, tuple) else (key,)
        if all(isinstance(part, int | slice) or part is None or part is ... for part in parts):
            mat.dw[key] += dy
        else:
            xp.add.at(mat.dw, key, dy)  # `+=` would count a repeated index only once
        mat.has_grad = True

    return index(mat, key, add_at)


@op
def reshape(x: Array, *shape: Any) -> Result:
    return x.reshape(*shape), lambda dy: dy.reshape(x.shape)


@op
def transpose(x: Array, axes: Sequence[int]) -> Result:
    order = normalize_axis_tuple(axes, x.ndim)
    return x.transpose(order), lambda dy: dy.transpose(np.argsort(order).tolist())


@op
def mean(x: Array, axis: Any, keepdims: bool) -> Result:
    total, spread = tape.sum_over.__wrapped__(x, axis, keepdims)  # type: ignore[attr-defined]
    count = x.shape[axis] if isinstance(axis, int) else x.size // max(total.size, 1)
    return total / count, lambda dy: spread(dy / count)


@op
def extreme(x: Array, which: str, axis: Any, keepdims: bool) -> Result:
    """The "max" or the "min". Elements that tie for it share its gradient equally."""
    y = getattr(x, which)(axis, keepdims=True)

    def backward(dy: Array) -> Array:
        winners = (x == y).astype(x.dtype)
        return winners * (dy.reshape(y.shape) / winners.sum(axis, keepdims=True))

    return y if keepdims else y.squeeze(axis), backward


@op
def matmul(a: Array, b: Array) -> Result:
    """The core's product, for vectors too. As in NumPy, one is a row on the left, else a column."""

    def backward(dy: Array) -> tuple[Array, Array]:
        dy = dy[..., None] if b.ndim == 1 else dy
        dy = dy[..., None, :] if a.ndim == 1 else dy
        da, db = of_matrices(dy)
        return da, db[..., 0] if b.ndim == 1 else db

    A, B = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    y, of_matrices = tape.matmul.__wrapped__(A, B)  # type: ignore[attr-defined]
    y = y[..., 0, :] if a.ndim == 1 else y
    return y[..., 0] if b.ndim == 1 else y, backward


@op
def normalise(x: Array, eps: float) -> Result:
    def average(values: Array) -> Array:
        return values.sum(-1, keepdims=True) / x.shape[-1]

    centred = x - average(x)
    scale = 1 / np.sqrt(average(centred * centred) + eps)
    y = centred * scale
    return y, lambda dy: scale * (dy - average(dy) - y * average(dy * y))


def layer_norm(x: Any, gain: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    y = normalise(x, eps)
    y = y if gain is None else y * gain
    return y if bias is None else y + bias


def token_ids(tokens: Any, vocab_size: int) -> np.ndarray:
    """A checked copy on the host: NumPy wraps a negative index, and kernels check nothing."""
    ids = to_numpy(tokens)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"token ids must be integers, not {ids.dtype}")
    ids = ids.astype(np.int64, order="C")
    outside = ids.view(np.uint64) >= vocab_size  # without its sign, a negative id is huge
    if np.count_nonzero(outside):
        raise IndexError(f"token id {ids[outside][0]} is out of range: 0 to {vocab_size - 1}")
    return ids


def row_pluck(table: Any, tokens: Any) -> Any:
    """Look up rows of `table` (V, E): ids of shape (...) give (..., E)."""
    return table[xp.asarray(token_ids(tokens, len(table)))]
