"""The differentiable operations that are not operators or methods of `Mat`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minirnn.backend import Array, to_numpy, xp
from minirnn.engine import Mat, Result, op


def concatenate(mats: Sequence[Mat], axis: int = 0) -> Mat:
    """Join Mats along an axis that they have."""

    @op
    def concatenate(*xs: Array) -> Result:
        y = xp.concatenate(xs, axis)
        ends = np.cumsum([x.shape[axis] for x in xs]).tolist()
        return y, lambda dy: xp.split(dy, ends[:-1], axis)

    return concatenate(*mats)


def stack(mats: Sequence[Mat], axis: int = 0) -> Mat:
    """Join Mats of one shape along a new axis."""

    @op
    def stack(*xs: Array) -> Result:
        return xp.stack(xs, axis), lambda dy: tuple(xp.moveaxis(dy, axis, 0))

    return stack(*mats)


@op
def split(x: Array, parts: int | Sequence[int], axis: int = 0) -> Result:
    """Cut into a number of equal parts, or at the listed positions."""
    return tuple(xp.split(x, parts, axis)), lambda *dys: xp.concatenate(dys, axis)


@op
def where(condition: Array, a: Array, b: Array) -> Result:
    """`a` where the condition holds, and `b` elsewhere."""
    y = np.where(condition, a, b)
    return y, lambda dy: (None, np.where(condition, dy, 0), np.where(condition, 0, dy))


def token_ids(tokens: Any, vocab_size: int) -> np.ndarray:
    """Check token ids on the host: NumPy wraps a negative index, and kernels check nothing."""
    ids = to_numpy(tokens)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"token ids must be integers, not {ids.dtype}")
    ids = ids.astype(np.int64, order="C")
    if np.count_nonzero(outside := ids.view(np.uint64) >= vocab_size):  # a negative id is now huge
        raise IndexError(f"token id {ids[outside][0]} is out of range: 0 to {vocab_size - 1}")
    return ids


def row_pluck(table: Mat, tokens: Any) -> Mat:
    """Look up rows of `table` (V, E): ids of shape (...) give (..., E)."""
    return table[xp.asarray(token_ids(tokens, len(table)))]


@op
def dropout(
    x: Array, p: float, rng: np.random.Generator | None = None, shape: Any = None
) -> Result:
    """Zero each element with probability `p`, and scale up the rest to keep the mean.

    With `shape`, the mask has that shape and is broadcast.
    """
    if not 0 <= p < 1:
        raise ValueError(f"the probability must be at least 0 and below 1, not {p}")
    keep = np.random.default_rng(rng).random(shape or x.shape, dtype=np.float32) >= p
    scale = xp.asarray(keep / (1 - p), dtype=x.dtype)
    return x * scale, lambda dy: dy * scale


def _log_softmax(x: Array, axis: int) -> Array:
    x = x - x.max(axis, keepdims=True)  # changes nothing, except that exp cannot overflow
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


@op
def softmax(x: Array, axis: int = -1) -> Result:
    p = np.exp(_log_softmax(x, axis))
    return p, lambda dp: p * (dp - (dp * p).sum(axis, keepdims=True))


@op
def log_softmax(x: Array, axis: int = -1) -> Result:
    y = _log_softmax(x, axis)
    return y, lambda dy: dy - np.exp(y) * dy.sum(axis, keepdims=True)


def loss_terms(shape: tuple[int, ...], targets: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
    """For logits of this shape: each row's target, and its weight in the mean loss. Both flat."""
    for name, given in ("targets", targets), ("mask", mask):
        if given is not None and np.shape(given) != shape[:-1]:
            raise ValueError(f"{name} must have shape {shape[:-1]}, not {np.shape(given)}")
    if mask is None:
        ids = token_ids(targets, shape[-1]).ravel()
        return ids, np.full(ids.size, 1 / ids.size)
    weights = to_numpy(mask).astype(np.float64).ravel()
    ids = np.where(weights != 0, to_numpy(targets).ravel(), 0)  # padding may hold any id
    return token_ids(ids, shape[-1]), weights / (weights.sum() or 1)


@op
def cross_entropy(logits: Array, targets: Any, mask: Any = None) -> Result:
    """The mean of −log softmax(logits)[target], in nats, over the positions that `mask` keeps.

    logits: (..., V). targets and mask: (...).
    """
    ids, weights = loss_terms(logits.shape, targets, mask)
    weights = xp.asarray(weights, dtype=logits.dtype)
    chosen = xp.arange(len(ids)), xp.asarray(ids)
    log_p = _log_softmax(logits.reshape(len(ids), -1), -1)

    def backward(dloss: Array) -> Array:
        dlogits = np.exp(log_p)  # the probabilities, less 1 at the target
        dlogits[chosen] -= 1
        return (dlogits * (dloss * weights[:, None])).reshape(logits.shape)

    return -(weights * np.where(weights != 0, log_p[chosen], 0)).sum(), backward
