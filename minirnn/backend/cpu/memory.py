"""Large arrays from recycled memory.

The system takes large blocks back when they are freed and hands out fresh pages next time, which
costs about as much as the arithmetic that fills them. A block comes back here only when the last
array that looks at it is gone, so nothing that a graph or the user still holds is ever reused.
"""

import math
import weakref
from typing import Any

import numpy as np

SMALL = 1 << 15  # bytes; malloc recycles these well by itself
CACHE_LINE = 64

_idle: dict[int, list[memoryview]] = {}  # by size


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """Like `np.empty`. A large array starts on a cache line."""
    count = math.prod(shape)
    needed = count * dtype.itemsize
    if needed < SMALL:
        return np.empty(shape, dtype)
    grain = 1 << (needed.bit_length() - 3)
    size = -(-needed // grain) * grain  # four sizes an octave, so that similar arrays share blocks
    try:
        block = _idle[size].pop()
    except (KeyError, IndexError):
        block = _new_block(size)
    lease = np.frombuffer(block, dtype, count)  # every view of the result keeps this alive
    weakref.finalize(lease, _give_back, size, block).atexit = False
    return lease.reshape(shape)


def _give_back(size: int, block: memoryview) -> None:
    _idle.setdefault(size, []).append(block)


def _new_block(size: int) -> memoryview:
    if size not in _idle:
        # A new size means new work. Let go of what the old work used, so that sizes do not pile up.
        for blocks in list(_idle.values()):
            blocks.clear()
    raw = np.empty(size + CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :].data
