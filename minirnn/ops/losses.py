"""The softmax, and the core's loss with a mask and with its targets checked."""

from typing import Any

import numpy as np

from minirnn.backend import Array, to_numpy, xp
from minirnn.core import functions
from minirnn.core.functions import log_probabilities
from minirnn.core.tape import Result, op
from minirnn.ops.arrays import token_ids
from minirnn.ops.elementwise import where
from minirnn.ops.methods import Mat


@op
def softmax(x: Array, axis: int = -1) -> Result:
    p = np.exp(log_probabilities(x, axis))
    return p, lambda dp: p * (dp - (dp * p).sum(axis, keepdims=True))


@op
def log_softmax(x: Array, axis: int = -1) -> Result:
    y = log_probabilities(x, axis)
    return y, lambda dy: dy - np.exp(y) * dy.sum(axis, keepdims=True)


def loss_terms(shape: tuple[int, ...], targets: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
    """For logits (..., V): each position's target, and its weight in the mean loss. Both (...)."""
    for name, given in ("targets", targets), ("mask", mask):
        if given is not None and np.shape(given) != shape[:-1]:
            raise ValueError(f"{name} must have shape {shape[:-1]}, not {np.shape(given)}")
    if 0 in shape:
        raise ValueError(f"logits of shape {shape} have no mean loss")
    if mask is None:
        ids = token_ids(targets, shape[-1])
        return ids, np.full(ids.shape, 1 / ids.size)
    weights = to_numpy(mask).astype(np.float64)
    if not (weights >= 0).all():
        raise ValueError("a mask holds True and False, or weights that are at least 0")
    ids = np.where(weights != 0, to_numpy(targets), 0)  # padding may hold any id
    return token_ids(ids, shape[-1]), weights / (weights.sum() or 1)


def cross_entropy(logits: Any, targets: Any, mask: Any = None) -> Any:
    """The mean of −log softmax(logits)[target], in nats, over the positions that `mask` keeps.

    logits: (..., V). targets and mask: (...).
    """
    logits = logits if isinstance(logits, Mat) else Mat(logits)
    ids, weights = loss_terms(logits.shape, targets, mask)
    weights = xp.asarray(weights, logits.w.dtype)
    if mask is not None:
        logits = where(weights[..., None] != 0, logits, 0)  # 0 times a NaN would still be NaN
    return functions.cross_entropy(logits, xp.asarray(ids), weights)


def each_loss(logits: Array, targets: Any) -> np.ndarray:
    """−log softmax(logits)[target] at each position, on the host. It has no gradient."""
    ids = xp.asarray(loss_terms(logits.shape, targets, None)[0])[..., None]
    return -to_numpy(xp.take_along_axis(log_probabilities(logits), ids, -1))[..., 0]
