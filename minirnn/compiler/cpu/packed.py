"""Products with a packed right side, in floats or in rounded integers.

The right side (K, N) is laid out as panels (N / width, rows, width), as wide as a tile. A tile then
reads its weights from consecutive addresses, at the processor's full speed. Panels of floats have K
rows. Rounded ones, of int32, have the words of one run of k after another.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from minirnn.compiler.cpu.compiler import OPTIONS, helper
from minirnn.compiler.cpu.memory import empty
from minirnn.compiler.cpu.rounding import round_columns, round_rows
from minirnn.compiler.cpu.simd import gather, lanes, load, store
from minirnn.compiler.cpu.tile import ROWS, VECTORS, panel_width, sweep

WORD = np.dtype("int32")
DEPTH = 512  # the longest run of k in a tile, so that its rows of `a` stay in the first-level cache
ROOM = 16 * ROWS, DEPTH // 2 + 48  # for the rows that are rounded at once
TOKENS = 256  # that a weight's gradient sums over at once


@register_jitable
def _runs(K: int) -> tuple[int, int]:
    """How many runs K is cut into, and half the length of one."""
    runs = (K + DEPTH - 1) // DEPTH
    return runs, (K + 2 * runs - 1) // (2 * runs)


def empty_panels(K: int, N: int, kind: np.dtype[Any]) -> np.ndarray:
    (runs, half), width = _runs(K), panel_width(kind)
    return empty((-(-N // width), runs * (half + 1) if kind == WORD else K, width), kind)


def room_for(panels: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """What one thread needs to pack these panels, or to multiply by them."""
    return empty(ROOM, dtype) if panels.dtype == WORD else np.empty((0, 0), dtype)


@helper
def _lay_out(panels: Any, w: Any) -> None:
    """What fills the last panel past w's last column is never used."""
    (K, N), width = w.shape, VECTORS * lanes(w)
    if w.strides[1] == w.itemsize:
        for k in range(K):
            for j in range(0, len(panels) * width, lanes(w)):
                store(panels, (j // width, k, j % width), width, load(w, (k, j), N - j))
    else:  # a transposed matrix
        for j in range(0, len(panels) * width, lanes(w)):
            for k in range(K):
                store(panels, (j // width, k, j % width), width, gather(w, (k, j), N - j))


def _pack_floats(panels: Any, w: Any, room: Any) -> None:
    _lay_out(panels, w)


def _pack_rounded(panels: Any, w: Any, room: Any) -> None:
    (runs, half), width = _runs(len(w)), panels.shape[2]
    transposed = w.strides[1] != w.itemsize
    most = 1 if transposed else (room.shape[1] - lanes(w)) // width  # panels that the room holds
    for run in range(runs):
        for p in range(0, len(panels), most):
            part = w[run * 2 * half : (run + 1) * 2 * half, p * width : (p + most) * width]
            words = panels[p : p + most, run * (half + 1) :]
            if transposed:
                round_rows(room, part.T, half)
                _lay_out(words, room[: part.shape[1], : half + 1].T)
            else:
                round_columns(words, part, half, room)


def _multiply_floats(c: Any, a: Any, panels: Any, add: bool, room: Any, tile: int) -> None:
    runs, half = _runs(a.shape[1])
    for run in range(runs):
        k = run * 2 * half
        sweep(c, a[:, k : k + 2 * half], panels[:, k:], add or run > 0, tile)


def _multiply_rounded(c: Any, a: Any, panels: Any, add: bool, room: Any, tile: int) -> None:
    runs, half = _runs(a.shape[1])
    for top in range(0, len(a), len(room)):
        rows = min(len(room), len(a) - top)
        for run in range(runs):
            round_rows(room, a[top : top + rows, run * 2 * half : (run + 1) * 2 * half], half)
            words = panels[:, run * (half + 1) :]
            sweep(c[top : top + rows], room[:rows, : half + 1], words, add or run > 0, tile)


def pack(panels: Any, w: Any, room: Any) -> None:
    """Lay w out as panels. Its rows or its columns are contiguous. Only kernels can call this."""


def multiply(c: Any, a: Any, panels: Any, add: bool, room: Any, tile: int) -> None:
    """c = a @ w, or with `add` c += a @ w, where `panels` is w packed. Rows are contiguous.

    `room` is from `room_for`, and `tile` from `tile_address`. Kernels write boolean(True): for a
    bare True or False, Numba would compile this once each.
    """


# Numba picks by the panels' type while it compiles, so a kernel holds only the code that it needs.
@overload(pack, jit_options=OPTIONS, strict=False)
def _pack_for(panels: Any, *_: Any) -> Any:
    return _pack_rounded if panels.dtype == types.int32 else _pack_floats


@overload(multiply, jit_options=OPTIONS, strict=False)
def _multiply_for(c: Any, a: Any, panels: Any, *_: Any) -> Any:
    return _multiply_rounded if panels.dtype == types.int32 else _multiply_floats


@helper
def multiply_transposed(
    c: Any, a: Any, b: Any, left: Any, right: Any, spare: Any, tile: int
) -> None:
    """c = a.T @ b, rounded. Both sides are rounded by columns, so nothing has to be transposed."""
    runs = (len(a) + TOKENS - 1) // TOKENS
    for run in range(runs):
        first, last = len(a) * run // runs, len(a) * (run + 1) // runs
        half = (last - first + 1) // 2
        round_columns(left, a[first:last], half, spare)
        round_columns(right, b[first:last], half, spare)
        sweep(c, left[0, : half + 1].T, right, run > 0, tile)
