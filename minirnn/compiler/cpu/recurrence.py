"""Wrap a traced cell in loops over time, batch and units.

Sequences in a batch never meet, so each thread takes some of them through every time step, with
no waiting in between. Every value is a vector: of neighbouring units, or of one number repeated.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from minirnn.compiler import threads
from minirnn.compiler.cpu.compiler import generated
from minirnn.compiler.cpu.memory import empty
from minirnn.compiler.cpu.packed import room_for
from minirnn.compiler.cpu.products import pack_panels, product, product_first
from minirnn.compiler.cpu.tile import tile_address
from minirnn.compiler.program import (
    SPELLING,
    CellProgram,
    Load,
    Node,
    Place,
    Stage,
    Statement,
    Workspace,
)

# While a kernel works on one sequence, it fetches the rows of the next but one: (soon_t, soon_b).
# Those are never another thread's, or the two cores would pass them back and forth.
FORWARD = """\
def cell_forward(
    z, states, vectors, noise, numbers, table, ids, Wh, r, scratch, room, tile, first, last
):
    T, H = len(z), states.shape[3]
    for t in range(T):
        {product}
        for b in range(first, last):
            token = ids[t, b]
            soon_t, soon_b = (t, b + 2) if b + 2 < last else (t + 1, first + b + 2 - last)
{stages}
"""
BACKWARD = """\
def cell_backward(
    z, states, vectors, noise, numbers, dhs, dstate, WhT, sums, scratch, room, tile, first, last
):
    T, H = len(z), states.shape[3]
    for t in range(T - 1, -1, -1):
        for b in range(first, last):
            soon_t, soon_b = (t, b + 2) if b + 2 < last else (t - 1, first + b + 2 - last)
{stages}
        {product}
"""
RANK_2, RANK_3, RANK_4 = "real[:, ::1]", "real[:, :, ::1]", "real[:, :, :, ::1]"
WORKSPACE = f"{RANK_3}, {RANK_4}, {RANK_2}, {RANK_4}, {RANK_3}"
LAST = f"packed[:, :, ::1], {RANK_2}, {RANK_2}, {RANK_2}, int64, int64, int64"
FORWARD_TYPES = f"{WORKSPACE}, {RANK_2}, int64[:, ::1], {LAST}"
BACKWARD_TYPES = f"{WORKSPACE}, {RANK_3}, {RANK_3}, {LAST}"

# A wide place is an array and an index into it. The others are single numbers.
PLACES = {
    "table": "table, (token, {row} * H + j)",
    "r": "r, (b - first, {row} * H + j)",
    "old": "states, ({row}, {t}, {b}, j)",
    "new": "states, ({row}, {t} + 1, {b}, j)",
    "dhs": "dhs, ({t}, {b}, j)",
    "dstate": "dstate, ({row}, {b}, j)",
    "z": "z, ({t}, {b}, {row} * H + j)",
    "noise": "noise, ({t}, {row}, {b}, j)",
    "vectors": "vectors, ({row}, j)",
    "sums": "sums, ({row}, j)",
    "scratch": "scratch, ({row}, j)",
    "numbers": "numbers[t, {b}, {row}]",
    "scalars": "vectors[{row}, 0]",
    "units": "H",
}
# How a reduction starts, takes in one vector, and ends.
REDUCE = {
    "sum": ("splat(z, 0)", "{} + keep({}, n, 0)", "splat(z, lane_sum({}))"),
    "max": ("splat(z, -inf)", "maximum({}, keep({}, n, -inf))", "splat(z, lane_max({}))"),
}


def assignment(node: Node, array: str = "z") -> str:
    """`array` is any array of the kernel's precision."""
    spelling = SPELLING | {"number": f"splat({array}, {{}})"}
    return f"{node.name} = {node.spell(spelling, repr)}"


def _line(statement: Statement) -> str:
    if isinstance(statement, Node):
        return assignment(statement)
    name, place = statement
    at = PLACES[place.array].format(row=place.row, t="t", b="b")
    if isinstance(statement, Load):
        return f"{name} = load({at}, n)" if place.wide else f"{name} = splat(z, {at})"
    if place.array == "sums":
        return f"store({at}, n, load({at}, n) + {name})"
    return f"store({at}, n, {name})" if place.wide else f"{at} = first_lane({name})"


def _stage_lines(stage: Stage, fetched: Sequence[str]) -> Iterator[str]:
    def reductions(part: int) -> list[str]:
        return [
            f"{x.name} = {REDUCE[x.op][part].format(x.name, *x.operands)}" for x in stage.reductions
        ]

    loop = ["n = H - j", *(f"prefetch({at})" for at in fetched), *map(_line, stage.loop)]
    yield from map(_line, stage.before)
    yield from reductions(0)
    yield "for j in range(0, H, lanes(z)):"
    yield from (f"    {line}" for line in loop + reductions(1))
    yield from reductions(2)


def _stages(plan: Sequence[Stage], fetched: Sequence[Place]) -> str:
    """Each stage takes its share of the fetching, so that memory is kept busy throughout."""
    soon = [PLACES[array].format(row=row, t="soon_t", b="soon_b") for array, row in fetched]
    lines = [x for i, stage in enumerate(plan) for x in _stage_lines(stage, soon[i :: len(plan)])]
    return "\n".join(" " * 12 + line for line in lines)


def _forward_source(cell: CellProgram) -> str:
    fetched = [Place("z", row) for row in range(cell.z_rows)]
    fetched += [Place("new", s) for s in range(cell.states)]
    step = ""
    if cell.recurrent:
        step = "multiply(r, states[0, t, first:last], Wh, boolean(False), room, tile)"
    return FORWARD.format(stages=_stages(cell.forward, fetched), product=step)


def _backward_source(cell: CellProgram) -> str:
    fetched = [Place("z", row) for row in range(cell.z_rows)]
    fetched += [Place("old", s) for s in range(cell.states)] + [Place("dhs")]
    step = ""
    if cell.dr_row is not None:
        dr = f"z[t, first:last, {cell.dr_row} * H : {cell.dr_row + cell.gates} * H]"
        step = f"multiply(dstate[0, first:last], {dr}, WhT, boolean(True), room, tile)"
    return BACKWARD.format(stages=_stages(cell.backward, fetched), product=step)


def cell_source(cell: CellProgram) -> str:
    """The text of both kernels."""
    return f"{_forward_source(cell)}\n\n{_backward_source(cell)}"


@lru_cache(maxsize=64)
def _forward(cell: CellProgram, *dtypes: np.dtype[Any]) -> Any:
    return generated(_forward_source(cell), FORWARD_TYPES, *dtypes)


@lru_cache(maxsize=64)
def _backward(cell: CellProgram, *dtypes: np.dtype[Any]) -> Any:
    return generated(_backward_source(cell), BACKWARD_TYPES, *dtypes)


def _jobs(cell: CellProgram, work: Workspace, panels: np.ndarray) -> list[tuple[Any, ...]]:
    """Each thread's arrays and share of the batch. A value in z costs about 30 multiply-adds."""
    (T, B, values), H, dtype = work.z.shape, work.states.shape[3], work.z.dtype
    tile = tile_address(dtype, panels.dtype) if panels.size else 0
    return [
        (empty((cell.scratch, H), dtype), room_for(panels, dtype), tile, i, j)
        for i, j in threads.shares(B, T * B * (cell.gates * H * H if panels.size else 30 * values))
    ]


def _forward_jobs(
    cell: CellProgram, work: Workspace, table: np.ndarray, ids: np.ndarray, Wh: np.ndarray
) -> tuple[Any, list[Any]]:
    dtype, H = table.dtype, work.states.shape[3]
    panels = np.empty((0, 0, 0), dtype)
    if cell.recurrent:
        panels = pack_panels(Wh, ids.size, work.states[0, 0])
    jobs = [
        (empty((j - i, cell.gates * H), dtype), *own, i, j)
        for *own, i, j in _jobs(cell, work, panels)
    ]
    return partial(_forward(cell, dtype, panels.dtype), *work, table, ids, panels), jobs


def prepare_scan(
    cell: CellProgram, work: Workspace, table: np.ndarray, ids: np.ndarray, Wh: np.ndarray
) -> Callable[[], None]:
    """A call that fills the workspace from its first state on. input @ Wx is table[ids[t, b]]."""
    task, jobs = _forward_jobs(cell, work, table, ids, Wh)
    return partial(threads.run, task, jobs) if len(jobs) > 1 else partial(task, *jobs[0])


def scan_forward(
    cell: CellProgram,
    work: Workspace,
    state: Sequence[np.ndarray],
    inputs: np.ndarray,
    Wx: np.ndarray,
    ids: np.ndarray | None,
    Wh: np.ndarray,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Fill the workspace, from the first state on. Returns the last state (S, B, H), and `ids`.

    The input is inputs[ids[t, b]]. With no ids, `inputs` is (T·B, D), and its product goes into z.
    """
    for s, start in enumerate(state):
        work.states[s, 0] = start
    if ids is None:
        table, rows = work.as_table()
        task, jobs = _forward_jobs(cell, work, table, rows, Wh)
        x = table[:, : Wx.shape[1]]
        threads.run(product_first(inputs, Wx, x, rows.shape[1], len(jobs), task), jobs)
    else:
        prepare_scan(cell, work, product(inputs, Wx), ids, Wh)()
    return work.states[:, -1].copy(), ids


def scan_backward(
    cell: CellProgram, work: Workspace, dhs: np.ndarray, dlast: Sequence[np.ndarray], Wh: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Put dx and dr in `work.z`. Returns the gradients of the first state and of `work.vectors`."""
    dtype, (T, B, H) = dhs.dtype, dhs.shape
    dstate = np.concatenate(dlast).reshape(-1, B, H)
    panels = np.empty((0, 0, 0), dtype) if cell.dr_row is None else pack_panels(Wh.T, T * B)
    jobs = [(np.zeros(work.vectors.shape, dtype), *job) for job in _jobs(cell, work, panels)]
    threads.run(_backward(cell, dtype, panels.dtype), jobs, *work, dhs, dstate, panels)
    return dstate, reduce(np.add, [sums for sums, *_ in jobs])
