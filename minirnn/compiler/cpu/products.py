"""Matrix products on all threads."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numba import boolean

from minirnn.compiler import host, threads
from minirnn.compiler.cpu.compiler import kernel
from minirnn.compiler.cpu.memory import empty
from minirnn.compiler.cpu.packed import (
    TOKENS,
    WORD,
    empty_panels,
    multiply,
    multiply_transposed,
    pack,
    room_for,
)
from minirnn.compiler.cpu.rounding import can_be_rounded
from minirnn.compiler.cpu.tile import ROWS, panel_width, tile_address
from minirnn.compiler.precision import get_precision

SMALL = 200_000  # multiply-adds: too few to repay packing, or for BLAS to wake its own threads
# For each multiply-add, a product rounds 1/N + 1/M numbers and scales 1/K. This is where that pays.
MOST_ROUNDING = 1 / 42

Calls = list[tuple[Callable[[], object]]]  # jobs for `threads`, to be run before a result is read


def _for_blas(work: int) -> bool:
    return work < SMALL or host.blas_has_matrix_unit()


def rounds(M: int, K: int, N: int, dtype: np.dtype[Any], *operands: np.ndarray) -> bool:
    """Is (M, K) @ (K, N) to be done in integers? `operands` are its weights and its activations.

    A gradient need not be checked. What is small beside the rest of it hardly moves the weights.
    """
    if get_precision() == "exact" or dtype != np.float32:
        return False
    pays = host.multiplies_pairs() and 1 / M + 1 / K + 1 / N < MOST_ROUNDING
    return pays and all(map(can_be_rounded, operands))


@kernel("packed[:, :, ::1], real[:, :], real[:, ::1], int64, int64")
def _pack(panels: Any, w: Any, room: Any, first: int, last: int) -> None:
    width = panels.shape[2]
    pack(panels[first:last], w[:, first * width : last * width], room)


def pack_panels(w: np.ndarray, uses: int, *left: np.ndarray) -> np.ndarray:
    """A copy of w (K, N), laid out to be the right side of products with `uses` rows in all.

    `left` is what is known of their left side, if that is not a gradient.
    """
    if w.itemsize not in w.strides:
        w = np.ascontiguousarray(w)
    K, N = w.shape
    panels = empty_panels(K, N, WORD if rounds(uses, K, N, w.dtype, w, *left) else w.dtype)
    jobs = [(room_for(panels, w.dtype), *x) for x in threads.shares(len(panels), 15 * w.size)]
    threads.run(_pack(w.dtype, panels.dtype), jobs, panels, w)
    return panels


@kernel("real[:, :], real[:, :], packed[:, :, ::1], real[:, ::1], int64, int64, int64, int64")
def _product(
    c: Any, a: Any, panels: Any, room: Any, tile: int, period: int, first: int, last: int
) -> None:
    for i in range(0, len(a), period):
        rows = slice(i + first, i + last)
        multiply(c[rows], a[rows], panels, boolean(False), room, tile)


def _share_out(a: np.ndarray, panels: np.ndarray, out: np.ndarray, period: int) -> tuple[Any, Any]:
    """The task and jobs for out = a @ w. A job is the same rows of each `period` rows."""
    compiled, tile = _product(a.dtype, panels.dtype), tile_address(a.dtype, panels.dtype)

    def task(first: int, last: int) -> None:
        compiled(out, a, panels, room_for(panels, a.dtype), tile, period, first, last)

    return task, threads.shares(period, a.size * out.shape[1])


def product(a: np.ndarray, w: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """(M, K) @ (K, N), plus any bias (N,). The rows of `a` must each be contiguous."""
    if _for_blas(a.size * w.shape[1]):
        return a.dot(w) if bias is None else a.dot(w) + bias
    out = empty((len(a), w.shape[1]), a.dtype)
    multiply_rows, jobs = _share_out(a, pack_panels(w, len(a), a), out, len(a))

    def with_bias(first: int, last: int) -> None:
        multiply_rows(first, last)
        out[first:last] += bias

    threads.run(multiply_rows if bias is None else with_bias, jobs)
    return out


def product_first(
    a: np.ndarray, w: np.ndarray, out: np.ndarray, period: int, jobs: int, task: Callable[..., None]
) -> Callable[..., None]:
    """`task`, for jobs that end in (first, last), and read those rows of each period of a @ w.

    If its rows fill its tiles, a job makes them itself. That saves waking the threads twice, and
    it finds the rows in its own cache. If not, the whole product is made now.
    """
    if _for_blas(a.size * w.shape[1]):
        np.matmul(a, w, out=out)
        return task
    panels = pack_panels(w, len(a), a)
    if jobs == 1 or period < 4 * ROWS * jobs:
        threads.run(*_share_out(a, panels, out, len(a)))
        return task
    multiply_rows, _ = _share_out(a, panels, out, period)

    def both(*job: Any) -> None:
        multiply_rows(*job[-2:])
        task(*job)

    return both


def prepare_product(a: np.ndarray, w: np.ndarray, out: np.ndarray) -> Callable[[], None]:
    """A call that makes out = a @ w for a few rows, again and again as `a` changes."""
    panels = pack_panels(w, len(a), a)
    room, tile = room_for(panels, a.dtype), tile_address(a.dtype, panels.dtype)
    return partial(_product(a.dtype, panels.dtype), out, a, panels, room, tile, len(a), 0, len(a))


def backward_products(
    dy: np.ndarray, W: np.ndarray, pairs: Sequence[tuple[np.ndarray, np.ndarray]]
) -> list[np.ndarray]:
    """dy @ W.T, and then a.T @ b for each pair. The threads are woken once for them all."""
    calls: Calls = []
    weights = [_transposed_product(a, b, calls) for a, b in reversed(pairs)]
    if _for_blas(dy.size * len(W)):
        dx = dy.dot(W.T)
    else:
        dx = empty((len(dy), len(W)), dy.dtype)
        task, jobs = _share_out(dy, pack_panels(W.T, len(dy)), dx, len(dy))
        calls += [(partial(task, *job),) for job in jobs]
    if calls:
        work = dy.size * len(W) + sum([a.size * b.shape[1] for a, b in pairs])
        if len(threads.shares(len(calls), work)) == 1:  # not worth waking a thread
            one_by_one = [call for (call,) in calls]
            calls = [(lambda: [call() for call in one_by_one],)]
        threads.run_with_blas(operator.call, calls)
    return [dx, *reversed(weights)]


def _transposed_product(a: np.ndarray, b: np.ndarray, calls: Calls) -> np.ndarray:
    """a.T @ b. In floats both sides would need packing for one use, and BLAS does that better."""
    (K, M), N = a.shape, b.shape[1]
    if _for_blas(K * M * N):
        return a.T.dot(b)
    out = empty((M, N), a.dtype)
    if M > N:
        jobs = [(a[:, i:j], b, out[i:j]) for i, j in threads.shares(M, K * M * N, 16)]
    else:
        jobs = [(a, b[:, i:j], out[:, i:j]) for i, j in threads.shares(N, K * M * N, 16)]
    if rounds(M, K, N, a.dtype):
        task = partial(_rounded_transposed, _transposed(a.dtype), tile_address(a.dtype, WORD))
        calls += [(partial(task, *job),) for job in jobs]
    else:
        calls += [(partial(np.matmul, x.T, y, part),) for x, y, part in jobs]
    return out


@kernel(
    "real[:, :], real[:, :], real[:, :], real[:, :, ::1], int32[:, :, ::1], real[:, ::1], int64"
)
def _transposed(c: Any, a: Any, b: Any, left: Any, right: Any, spare: Any, tile: int) -> None:
    multiply_transposed(c, a, b, left, right, spare, tile)


def _rounded_transposed(
    compiled: Any, tile: int, a: np.ndarray, b: np.ndarray, out: np.ndarray
) -> None:
    if not can_be_rounded(a):  # here, so that the threads share this work too
        np.matmul(a.T, b, out)
        return
    # Rows that lie an odd number of cache lines apart do not push each other out of the cache.
    lines = -(-a.shape[1] // 16) | 1
    left = empty((1, TOKENS // 2 + 1, 16 * lines), a.dtype)
    spare = np.empty((2, max(out.shape) + panel_width(WORD)), a.dtype)
    # Threads that keep writing side by side in one array take its cache lines from each other.
    own = out if out.flags.c_contiguous else empty(out.shape, out.dtype)
    compiled(own, a, b, left, empty_panels(TOKENS, b.shape[1], WORD), spare, tile)
    out[...] = own
