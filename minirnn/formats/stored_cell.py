"""A checkpoint holds no code. For a user's cell, it holds enough to know that cell again."""

import math
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from minirnn.backend import to_numpy
from minirnn.checks import Mat
from minirnn.checks.cell import Cell
from minirnn.checks.graph import recording_on
from minirnn.errors import InputError
from minirnn.formats.records import CELL_UNITS, CellDeclaration, ModelRecord, damaged
from minirnn.layers.cells import CELLS
from minirnn.layers.sequence import first_vectors

CUSTOM = "custom:"


def cell_name(cell: Cell) -> str:
    return cell.name if cell in CELLS.values() else CUSTOM + cell.name


def describe_cell(cell: Cell) -> dict[str, Any]:
    """The fields that stand for it in a ModelRecord."""
    if cell in CELLS.values():
        return {"cell": cell.name}
    values = _values(cell)
    repeatable = values == _values(cell)  # not if the cell draws random numbers
    return {
        "cell": cell_name(cell),
        "cell_declaration": _declaration(cell),
        "cell_values": values if repeatable else None,
    }


def stored_cell(model: ModelRecord, given: Cell | None, path: Path) -> Cell:
    """The cell that `describe_cell` described: a built-in one, or the one given if it is that."""
    name = model.cell or ""
    if given is None:
        if name.startswith(CUSTOM):
            raise InputError(f"{path} uses the cell {name!r}: open it from Python, with cell=...")
        if name not in CELLS:
            raise damaged(path, f"there is no cell called {name!r}")
        return CELLS[name]
    if cell_name(given) != name:
        raise InputError(f"{path} uses the cell {name!r}, not {cell_name(given)!r}")

    changed = f"the cell {given.name} has changed since {path} was trained"
    then, now = model.cell_declaration, _declaration(given)
    if then is not None and then != now:
        raise InputError(f"{changed}: it had {then}, and has {now}")
    if model.cell_values:
        values = _values(given)
        if len(values) != len(model.cell_values) or not np.allclose(model.cell_values, values):
            raise InputError(f"{changed}: put its equations back, or train a new run")
    return given


def _declaration(cell: Cell) -> CellDeclaration:
    declared = CellDeclaration(
        gates=cell.gates, states=[*cell.states], recurrent_bias=cell.recurrent_bias
    )
    if cell.params:
        declared["params"] = sorted(name for name, _ in cell.params)
    return declared


@recording_on(None)
def _values(cell: Cell) -> list[list[float]]:
    """The new state, for fixed inputs. Unlike a hash of the code, it survives a change of names."""
    G, taken = cell.gates, count()

    def made_up(shape: tuple[int, ...]) -> Mat:
        n = np.array([*islice(taken, math.prod(shape))])
        return Mat(3 * np.sin(n**2).reshape(shape))

    inputs = [made_up((1, CELL_UNITS)) for _ in range(2 * G + len(cell.states))]
    try:
        vectors = first_vectors(cell, np.random.default_rng(0), CELL_UNITS, "float64")
        params = {name: made_up(vectors[name].shape) for name in sorted(vectors)}
        with np.errstate(all="ignore"):
            state = cell(inputs[:G], inputs[G : 2 * G], inputs[2 * G :], **params)
    except (ValueError, IndexError):  # the cell is written for one width or one batch
        return []
    return [np.nan_to_num(to_numpy(mat.w)).ravel().tolist() for mat in state]
