"""Whole-array work for solvers, in one pass over memory where the backend has kernels."""

from collections.abc import Callable, Sequence
from typing import Any

from minirnn import backend
from minirnn.backend import Array, threads
from minirnn.fuse.trace import trace_update


def measure(gradients: Sequence[Array], limit: float) -> tuple[float, float]:
    """The sum of the squares of all elements, and how many are larger in size than `limit`."""
    if kernels := backend.kernels():
        return kernels.measure(gradients, limit)
    squares = sum((g * g).sum() for g in gradients)
    return float(squares), float(sum((abs(g) > limit).sum() for g in gradients))


def apply_pointwise(rule: Callable[..., None], groups: Sequence[Sequence[Array]]) -> None:
    """Call `rule(*arrays)` for each group, to change the arrays in place.

    The rule is traced anew each time, which takes microseconds, so it may compute with Python
    numbers and branch on them as it likes. Only a change in the traced text compiles a new kernel.
    """
    kernels, fit = backend.kernels(), []
    for arrays in groups:
        if kernels and _alike(arrays):
            fit.append(arrays)
        else:
            rule(*arrays)
    if fit:
        kernels.update(*trace_update(rule, len(fit[0])), fit)


def side_by_side(task: Callable[..., None], jobs: Sequence[tuple[Any, ...]], work: float) -> None:
    """Call `task(*job)` for independent jobs, on all cores if `work` multiply-adds repay that."""
    if backend.name() == "numpy" and len(threads.shares(len(jobs), work)) > 1:
        threads.run_with_blas(task, jobs)
    else:
        for job in jobs:
            task(*job)


def _alike(arrays: Sequence[Array]) -> bool:
    """Can a kernel walk these together? Not if the user has put, say, a transposed array in `w`."""
    shape, dtype = arrays[0].shape, arrays[0].dtype
    return all(a.shape == shape and a.dtype == dtype and a.flags.c_contiguous for a in arrays)
