"""A checkpoint holds no code. For a user's cell, it holds enough to know that cell again."""

from pathlib import Path
from typing import Any

import numpy as np

from minirnn.backend import to_numpy
from minirnn.checks import Mat
from minirnn.checks.cell import Cell
from minirnn.errors import InputError
from minirnn.formats.records import CELL_UNITS, CellDeclaration, ModelRecord, damaged
from minirnn.layers.cells import CELLS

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
    name = model.cell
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
    return {"gates": cell.gates, "states": [*cell.states], "recurrent_bias": cell.recurrent_bias}


def _values(cell: Cell) -> list[list[float]]:
    """The new state, for fixed inputs. Unlike a hash of the code, it survives a change of names."""
    G = cell.gates
    numbers = np.arange((2 * G + len(cell.states)) * CELL_UNITS)
    inputs = [Mat(row) for row in 3 * np.sin(numbers**2).reshape(-1, 1, CELL_UNITS)]
    with np.errstate(all="ignore"):
        state = cell(inputs[:G], inputs[G : 2 * G], inputs[2 * G :])
    return [np.nan_to_num(to_numpy(mat.w)).ravel().tolist() for mat in state]
