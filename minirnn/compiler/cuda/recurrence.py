"""Run a traced cell over a sequence: in one launch if its weights fit on a multiprocessor."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from minirnn.backend import Array, xp
from minirnn.compiler.cuda.cell_kernels import general_source, has_product, persistent_source
from minirnn.compiler.cuda.launch import THREADS, Kernel, Limits, card_limits, kernel
from minirnn.compiler.cuda.products import dot
from minirnn.compiler.program import CellProgram, Workspace

WORKING_REGISTERS = {4: 48, 8: 72}  # what a thread needs beside its weights, by a number's bytes
_limits = cache(card_limits)


def cell_source(cell: CellProgram) -> str:
    """The text of both kernels, in the form that takes any size."""
    return "\n".join(general_source(cell, direction) for direction in ("forward", "backward"))


@lru_cache(maxsize=64)
def general(cell: CellProgram, direction: str, dtype: np.dtype[Any]) -> Kernel:
    return kernel(general_source(cell, direction), dtype)


@lru_cache(maxsize=64)
def persistent(
    cell: CellProgram, direction: str, H: int, dtype: np.dtype[Any], limits: Limits
) -> Kernel | None:
    """The kernel that keeps the weights on the chip, or None if the cell or the card is unfit."""
    if not has_product(cell, direction) or len(getattr(cell, direction)) > 1:
        return None
    threads = cell.gates * H
    # Registers are handed out 8 to a thread at a time, to 4 warps of 32 threads at a time.
    registers = min(248, limits.registers // (-(-threads // 128) * 128) // 8 * 8)
    kept = min(H, (registers - WORKING_REGISTERS[dtype.itemsize]) * 4 // dtype.itemsize)
    shared_bytes = (2 + H - kept) * threads * dtype.itemsize
    if threads > limits.threads or kept < 1 or shared_bytes > limits.shared_bytes:
        return None
    return kernel(persistent_source(cell, direction, H, kept), dtype, shared_bytes)


def _general_launch(
    cell: CellProgram, direction: str, work: Workspace, arguments: tuple[Any, ...]
) -> Callable[..., None]:
    (_, _, B, H), dtype = work.states.shape, work.z.dtype
    threads = min(THREADS, max(32, 1 << (H - 1).bit_length()))  # a sum needs a power of two
    scratch = xp.empty((B, cell.scratch, H), dtype)
    return partial(general(cell, direction, dtype), B, threads, *arguments, scratch)


def prepare_scan(
    cell: CellProgram, work: Workspace, table: Array, ids: Array, Wh: Array
) -> Callable[[], None]:
    (T, B), H, dtype = ids.shape, work.states.shape[3], table.dtype
    arguments = *work, work.noise.shape[1], table, ids, table.shape[1]
    if all_steps := persistent(cell, "forward", H, dtype, _limits()):
        return partial(all_steps, B, cell.gates * H, *arguments, xp.ascontiguousarray(Wh), T, B)
    launch = _general_launch(cell, "forward", work, arguments)
    if not cell.recurrent:
        return partial(launch, T, B, H)
    r = xp.empty((B, cell.gates * H), dtype)

    def run() -> None:
        for t in range(T):
            launch(dot(work.states[0, t], Wh, r), T, B, H, t)

    return run


def scan_inputs(cell: CellProgram, work: Workspace, inputs: Array, Wx: Array, Wh: Array) -> None:
    _, ids = work.as_table()
    prepare_scan(cell, work, dot(inputs, Wx), ids, Wh)()  # cuBLAS cannot write into a part of z


def scan_backward(
    cell: CellProgram, work: Workspace, dhs: Array, dstate: Array, Wh: Array
) -> Array:
    (T, B, H), dtype = dhs.shape, dhs.dtype
    sums = xp.zeros((B, *work.vectors.shape), dtype)
    arguments = *work, work.noise.shape[1], dhs, dstate, sums, len(work.vectors)
    if all_steps := persistent(cell, "backward", H, dtype, _limits()):
        all_steps(B, cell.gates * H, *arguments, xp.ascontiguousarray(Wh.T), T, B)
    elif cell.dr_slot is None:
        _general_launch(cell, "backward", work, arguments)(T, B, H)
    else:
        launch, dh = _general_launch(cell, "backward", work, arguments), xp.zeros((B, H), dtype)
        dr = work.z[:, :, cell.dr_slot * H :][:, :, : cell.gates * H]
        for t in reversed(range(T)):
            launch(dh, T, B, H, t)
            dot(dr[t], Wh.T, dh)
        dstate[0] += dh
    return sums.sum(0)
