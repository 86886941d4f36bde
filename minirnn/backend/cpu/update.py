"""Kernels for solvers: measure the gradients, and run a traced rule over whole arrays."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from minirnn.backend import threads
from minirnn.backend.cpu.compiler import generated, kernel
from minirnn.backend.cpu.maths import fabs
from minirnn.backend.cpu.simd import lane_sum, lanes, load, prefetch, splat
from minirnn.backend.program import UpdateProgram

SMALL = 4096  # elements: for so few, calls cost more than arithmetic
RUN = 1024  # elements summed in the arrays' own precision, before the sum moves to float64


@kernel("real[::1], float64, float64[:, ::1], int64, int64, int64")
def _measure(g: Any, limit: float, totals: Any, part: int, first: int, last: int) -> None:
    for start in range(first, last, RUN):
        squares = beyond = splat(g, 0)
        for j in range(start, min(start + RUN, last), lanes(g)):
            prefetch(g, (j + 512,))
            x = load(g, (j,), last - j)
            squares, beyond = squares + x * x, beyond + (fabs(x) > limit)
        totals[part, 0] += lane_sum(squares)
        totals[part, 1] += lane_sum(beyond)


def measure(gradients: Sequence[np.ndarray], limit: float) -> tuple[float, float]:
    """The sum of the squares of all elements, and how many are larger in size than `limit`."""
    totals = np.zeros((threads.get_threads(), 2))
    if len(small := [g for g in gradients if g.size < SMALL]) > 1:
        gradients = [np.concatenate(small, axis=None), *(g for g in gradients if g.size >= SMALL)]
    for g in gradients:
        jobs = [(part, *share) for part, share in enumerate(threads.shares(g.size, 8 * g.size))]
        threads.run(_measure(g.dtype), jobs, g.ravel(), limit, totals)
    squares, beyond = np.add.reduce(totals).tolist()
    return squares, beyond


@lru_cache(maxsize=64)
def _compiled(rule: UpdateProgram, dtype: np.dtype[Any]) -> Any:
    arrays = range(len(rule.results))
    lines = [
        f"def update({''.join(f'array{i}, ' for i in arrays)}constants, first, last):",
        *(f"    c{i} = splat(array0, constants[{i}])" for i in range(rule.constants)),
        "    for j in range(first, last, lanes(array0)):",
        *(f"        a{i} = load(array{i}, (j,), last - j)" for i in arrays),
        *(f"        prefetch(array{i}, (j + 256,))" for i in arrays),
        *(f"        {line}" for line in rule.lines),
        *(f"        store(array{i}, (j,), last - j, {result})" for i, result in rule.changes),
    ]
    signature = "real[::1], " * len(arrays) + "float64[::1], int64, int64"
    return generated("\n".join(lines) + "\n", signature, dtype)


def apply_rule(
    rule: UpdateProgram,
    constants: list[float],
    groups: Sequence[Sequence[np.ndarray]],
    only_if: Any,
) -> None:
    """Apply the rule to each group of arrays. A group is contiguous, of one shape and one type."""
    if not only_if:
        return
    numbers = np.array(constants, np.float64)
    for arrays in groups:
        flat = [array.ravel() for array in arrays]
        size, compiled = flat[0].size, _compiled(rule, flat[0].dtype)
        if size < SMALL:
            compiled(*flat, numbers, 0, size)
        else:
            jobs = threads.shares(size, 20 * size, 16)
            threads.run(compiled, jobs, *flat, numbers)
