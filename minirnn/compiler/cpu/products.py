"""Matrix products on all threads."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numba import boolean

from minirnn.compiler import threads
from minirnn.compiler.cpu.compiler import kernel
from minirnn.compiler.cpu.memory import empty
from minirnn.compiler.cpu.tile import ROWS, multiply, pack, panel_width

SMALL = 200_000  # multiply-adds: too few to repay packing, or for BLAS to wake its own threads


@kernel("real[:, :, ::1], real[:, :], int64, int64")
def _pack(panels: Any, w: Any, first: int, last: int) -> None:
    width = panels.shape[2]
    pack(panels[first:last], w[:, first * width : last * width])


def pack_panels(w: np.ndarray) -> np.ndarray:
    """A copy of a matrix (K, N), laid out to be the right side of many products."""
    (K, N), width = w.shape, panel_width(w.dtype)
    panels = empty((-(-N // width), K, width), w.dtype)
    if w.size < SMALL // 15:
        _pack(w.dtype)(panels, w, 0, len(panels))
    else:
        threads.run(_pack(w.dtype), threads.shares(len(panels), 15 * w.size), panels, w)
    return panels


@kernel("real[:, :], real[:, :], real[:, :, ::1], int64, int64, int64")
def _product(c: Any, a: Any, panels: Any, period: int, first: int, last: int) -> None:
    for i in range(0, len(a), period):
        multiply(c[i + first : i + last], a[i + first : i + last], panels, boolean(False))


Calls = list[tuple[Callable[[], object]]]  # jobs for `threads`, to be run before a result is read


def _share_out(a: np.ndarray, w: np.ndarray, out: np.ndarray, period: int) -> tuple[Any, Any]:
    """The task and jobs for out = a @ w. A job is the same rows of each `period` rows."""
    task = partial(_product(a.dtype), out, a, pack_panels(w), period)
    return task, threads.shares(period, a.size * w.shape[1])


def product(a: np.ndarray, w: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """(M, K) @ (K, N), plus any bias (N,). The rows of `a` must each be contiguous."""
    if a.size * w.shape[1] < SMALL:
        return a.dot(w) if bias is None else a.dot(w) + bias
    out = empty((len(a), w.shape[1]), a.dtype)
    multiply_rows, jobs = _share_out(a, w, out, len(a))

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
    if a.size * w.shape[1] < SMALL:
        np.matmul(a, w, out=out)
        return task
    if jobs == 1 or period < 4 * ROWS * jobs:
        threads.run(*_share_out(a, w, out, len(a)))
        return task
    multiply_rows, _ = _share_out(a, w, out, period)

    def both(*job: Any) -> None:
        multiply_rows(*job[-2:])
        task(*job)

    return both


def prepare_product(a: np.ndarray, w: np.ndarray, out: np.ndarray) -> Callable[[], None]:
    """A call that makes out = a @ w for a few rows, again and again as `a` changes."""
    return partial(_product(a.dtype), out, a, pack_panels(w), len(a), 0, len(a))


def backward_products(
    dy: np.ndarray, W: np.ndarray, pairs: Sequence[tuple[np.ndarray, np.ndarray]]
) -> list[np.ndarray]:
    """dy @ W.T, and then a.T @ b for each pair. The threads are woken once for them all."""
    calls: Calls = []
    weights = [_transposed_product(a, b, calls) for a, b in reversed(pairs)]
    if dy.size * len(W) < SMALL:
        dx = dy.dot(W.T)
    else:
        dx = empty((len(dy), len(W)), dy.dtype)
        task, jobs = _share_out(dy, W.T, dx, len(dy))
        calls += [(partial(task, *job),) for job in jobs]
    if calls:
        work = dy.size * len(W) + sum([a.size * b.shape[1] for a, b in pairs])
        if len(threads.shares(len(calls), work)) == 1:  # not worth waking a thread
            one_by_one = [call for (call,) in calls]
            calls = [(lambda: [call() for call in one_by_one],)]
        threads.run_with_blas(operator.call, calls)
    return [dx, *reversed(weights)]


def _transposed_product(a: np.ndarray, b: np.ndarray, calls: Calls) -> np.ndarray:
    """a.T @ b. Both sides would need packing, for one use each, and BLAS does that better."""
    (K, M), N = a.shape, b.shape[1]
    if K * M * N < SMALL:
        return a.T.dot(b)
    out = empty((M, N), a.dtype)
    if M > N:
        jobs = [(a[:, i:j].T, b, out[i:j]) for i, j in threads.shares(M, K * M * N, 16)]
    else:
        jobs = [(a.T, b[:, i:j], out[:, i:j]) for i, j in threads.shares(N, K * M * N, 16)]
    calls += [(partial(np.matmul, *job),) for job in jobs]
    return out
