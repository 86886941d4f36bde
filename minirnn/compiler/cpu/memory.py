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

# NumPy's own temporary arrays have the same trouble. Once glibc has seen one block of this size
# freed, it keeps up to twice as much for reuse. The block is never touched, so it costs nothing.
np.empty(31 << 20, np.uint8)


class _Loan(weakref.ref[np.ndarray]):
    """A weak reference to the array that is using a block."""

    block: memoryview


_loans: dict[int, _Loan] = {}  # by id: a weak reference that nobody holds never calls back
_ended: dict[int, list[_Loan]] = {}  # by size


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """Like `np.empty`. A large array starts on a cache line."""
    count = math.prod(shape)
    needed = count * dtype.itemsize
    if needed < SMALL:
        return np.empty(shape, dtype)
    grain = 1 << (needed.bit_length() - 3)
    size = -(-needed // grain) * grain  # four sizes an octave, so that similar arrays share blocks
    if size not in _ended:
        # A new size means new work. Let go of what the old work used, so that sizes do not pile up.
        for ended in list(_ended.values()):
            while _reclaim(ended) is not None:
                pass
    ended = _ended.setdefault(size, [])
    if (block := _reclaim(ended)) is None:
        raw = np.empty(size + CACHE_LINE, np.uint8)
        block = raw[-raw.ctypes.data % CACHE_LINE :].data
    array = np.frombuffer(block, dtype, count)  # every view of the result keeps this alive
    # The callback is not Python code, in which a Ctrl-C could land and be ignored.
    loan = _Loan(array, ended.append)
    loan.block, _loans[id(loan)] = block, loan
    return array.reshape(shape)


def _reclaim(ended: list[_Loan]) -> memoryview | None:
    try:
        return _loans.pop(id(ended.pop())).block
    except LookupError:
        return None
