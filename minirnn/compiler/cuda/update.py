"""Kernels for solvers. One launch takes many parameters, as a launch costs more than its work."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from minirnn.backend import Array, xp
from minirnn.compiler.cuda.launch import THREADS, Kernel, blocks_for, declaration, indent, kernel
from minirnn.compiler.cuda.reduction import ACROSS_BLOCK
from minirnn.compiler.program import RuleProgram

GROUPS = 16  # in a launch, whose arguments may take 4 KB in all
MOST_BLOCKS = 1024
EACH_ELEMENT = (
    "for (int64 i = (int64)blockIdx.x * blockDim.x + threadIdx.x; i < size; "
    "i += (int64)gridDim.x * blockDim.x)"
)

MEASURE = """\
extern "C" __global__ void measure(double* totals, real limit, {parameters}) {{
  real squares = 0;
  double beyond = 0;
  auto visit = [&](const real* g, int64 size) {{
    {each_element} {{
      squares += g[i] * g[i];
      if (fabs(g[i]) > limit) beyond += 1;
    }}
  }};
{visits}
  const double all_squares = block_sum((double)squares), all_beyond = block_sum(beyond);
  if (threadIdx.x == 0) {{
    totals[2 * blockIdx.x] = all_squares;
    totals[2 * blockIdx.x + 1] = all_beyond;
  }}
}}
"""

UPDATE = """\
extern "C" __global__ void update(const bool* allowed, {constants}{parameters}) {{
  if (!*allowed) return;
  auto visit = [&]({arrays}int64 size) {{
    {each_element} {{
{body}
    }}
  }};
{visits}
}}
"""


def _groups_text(groups: int, arrays: int) -> dict[str, str]:
    """The parameters for several groups of arrays, each with its size, and a visit to each."""
    names = [[f"p{g}_{a}" for a in range(arrays)] for g in range(groups)]
    parameters = [f"real* {', real* '.join(own)}, int64 size{g}" for g, own in enumerate(names)]
    visits = [f"visit({', '.join(own)}, size{g});" for g, own in enumerate(names)]
    return {
        "parameters": ",\n    ".join(parameters),
        "visits": indent(visits, 1),
        "each_element": EACH_ELEMENT,
    }


def _launches(groups: Sequence[Sequence[Array]]) -> Iterator[tuple[Any, int, int, list[Any]]]:
    """For each launch: the precision, the number of groups, of blocks, and the arguments."""
    for dtype in dict.fromkeys(arrays[0].dtype for arrays in groups):
        alike = [arrays for arrays in groups if arrays[0].dtype == dtype]
        for some in (alike[i : i + GROUPS] for i in range(0, len(alike), GROUPS)):
            blocks = min(MOST_BLOCKS, blocks_for(max(1, *(arrays[0].size for arrays in some))))
            arguments = [x for arrays in some for x in (*arrays, arrays[0].size)]
            yield dtype, len(some), blocks, arguments


@lru_cache(maxsize=64)
def measure_kernel(groups: int, dtype: np.dtype[Any]) -> Kernel:
    return kernel(ACROSS_BLOCK + MEASURE.format(**_groups_text(groups, 1)), dtype)


def measure(gradients: Sequence[Array], limit: float) -> tuple[Array, Array]:
    """The sum of all squares, and how many elements are beyond ±limit. Both stay on the device."""
    totals = None
    for dtype, groups, blocks, arguments in _launches([[g] for g in gradients]):
        by_block = xp.empty((blocks, 2), np.float64)
        measure_kernel(groups, dtype)(blocks, THREADS, by_block, limit, *arguments)
        totals = by_block.sum(0) if totals is None else totals + by_block.sum(0)
    assert totals is not None
    return totals[0], totals[1]


@lru_cache(maxsize=64)
def update_kernel(rule: RuleProgram, groups: int, dtype: np.dtype[Any]) -> Kernel:
    arrays = range(len(rule.results))
    body = [f"const real a{a} = array{a}[i];" for a in arrays]
    body += map(declaration, rule.nodes)
    body += [f"array{a}[i] = {result};" for a, result in rule.changes]
    source = UPDATE.format(
        constants="".join(f"real c{i}, " for i in range(rule.constants)),
        arrays="".join(f"real* array{a}, " for a in arrays),
        body=indent(body, 3),
        **_groups_text(groups, len(arrays)),
    )
    return kernel(source, dtype)


def apply_rule(
    rule: RuleProgram, constants: list[float], groups: Sequence[Sequence[Array]], only_if: Array
) -> None:
    """Apply the rule to each group of arrays, if the flag allows. The host never reads it."""
    for dtype, count, blocks, arguments in _launches(groups):
        update_kernel(rule, count, dtype)(
            blocks, THREADS, xp.asarray(only_if), *constants, *arguments
        )
