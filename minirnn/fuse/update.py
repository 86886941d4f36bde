"""Whole-array work for solvers, in one pass over memory."""

from collections.abc import Callable, Sequence
from typing import Any

from minirnn import backend
from minirnn.backend import Array, threads
from minirnn.fuse.symbol import Symbol
from minirnn.fuse.trace import trace_update


def apply_pointwise(
    rule: Callable[..., None], groups: Sequence[Sequence[Array]], only_if: Array = True
) -> None:
    """Call `rule(*arrays)` for each group, to change the arrays in place.

    The rule is traced anew each time, which takes microseconds, so it may compute with Python
    numbers and branch on them as it likes. Only a change in the traced text compiles a new kernel.
    `only_if` may be a flag on the GPU: the kernel reads it, so the host need not wait for it.
    """
    fit = []
    for arrays in groups:
        if _alike(arrays):
            fit.append(arrays)
        elif only_if:
            rule(*arrays)
    if fit:
        backend.kernels().apply_rule(*trace_update(rule, len(fit[0])), fit, only_if)


def unchanged(before: Array, after: Array) -> bool:
    """For a rule's arrays, or the symbols that stand for them."""
    return before.name == after.name if isinstance(after, Symbol) else bool((before == after).all())


def side_by_side(task: Callable[..., None], jobs: Sequence[tuple[Any, ...]], work: float) -> None:
    """Call `task(*job)` for independent jobs, on all cores if `work` multiply-adds repay that."""
    if backend.name() == "numpy" and jobs and len(threads.shares(len(jobs), work)) > 1:
        threads.run_with_blas(task, jobs)
    else:
        for job in jobs:
            task(*job)


def _alike(arrays: Sequence[Array]) -> bool:
    """Can a kernel walk these together? Not if the user has put, say, a transposed array in `w`."""
    shape, dtype = arrays[0].shape, arrays[0].dtype
    for array in arrays:
        if array.shape != shape or array.dtype != dtype or not array.flags.c_contiguous:
            return False
    return True
