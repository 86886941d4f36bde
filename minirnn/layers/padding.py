"""Batches of sequences of different lengths, which are padded to the longest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minirnn.backend import Array, to_numpy, xp
from minirnn.core.tape import Result, op


def pad(sequences: Sequence[Any], value: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Sequences (length, ...) as one array (T, B, ...), padded with `value`, and their lengths."""
    arrays = [to_numpy(sequence) for sequence in sequences]
    if any(array.dtype.kind not in "fiub" or not array.ndim for array in arrays):
        raise TypeError("pad takes sequences of numbers: encode text with a Vocabulary first")
    lengths = np.array([len(array) for array in arrays])
    if not arrays or not lengths.all() or len({array.shape[1:] for array in arrays}) > 1:
        raise ValueError("pad needs sequences of at least one step, whose steps have one shape")
    dtype = np.result_type(*{array.dtype for array in arrays}, value)
    padded = np.full((lengths.max(), len(arrays), *arrays[0].shape[1:]), value, dtype)
    for i, array in enumerate(arrays):
        padded[: len(array), i] = array
    return padded, lengths


def length_mask(lengths: Any) -> np.ndarray:
    """(T, B), as `pad` lays sequences out: True on their steps, and False on the padding."""
    return live_steps(lengths, int(np.max(lengths)), len(lengths))


def live_steps(lengths: Any, T: int, B: int) -> np.ndarray:
    """(T, B), on the host: False on padding."""
    lengths = to_numpy(lengths)
    whole = lengths.shape == (B,) and lengths.dtype.kind in "iu"
    if not whole or lengths.min() < 1 or lengths.max() > T:
        raise ValueError(f"lengths must be {B} whole numbers from 1 to {T}, not {lengths.tolist()}")
    return np.arange(T)[:, None] < lengths


@op
def arrange(x: Array, reverse: bool, live: np.ndarray | None, fill: str) -> Result:
    """x (T, B, N), reversed in time if asked, with constants where the result is not `live`.

    fill: "zeros", or "first" for each sequence's own first step.
    """
    order = slice(None, None, -1 if reverse else 1)
    padding = None if live is None else tuple(map(xp.asarray, np.nonzero(~live)))
    y = x[order].copy()
    if padding:
        y[padding] = x[0][padding[1]] if fill == "first" else 0

    def backward(dy: Array) -> Array:
        if padding:
            dy = dy.copy()
            dy[padding] = 0
        return dy[order]

    return y, backward
