"""Save a model, and open one wherever it is kept."""

import codecs
import os
from pathlib import Path

from minirnn.checks.cell import Cell
from minirnn.errors import InputError
from minirnn.formats.checkpoint import Checkpoint, check_storable, load_checkpoint, save_checkpoint
from minirnn.formats.folder import RunFolder
from minirnn.formats.recurrentjs import import_recurrentjs
from minirnn.formats.stored_network import Maker
from minirnn.text.model import TextModel


def save(model: TextModel, path: str | os.PathLike[str]) -> None:
    """Write a file that `load` and the commands open. It has no solver state, so cannot resume."""
    if not isinstance(model, TextModel):
        raise TypeError(
            "save takes TextModel(network, vocabulary): for a layer, keep its state_dict"
        )
    check_storable(model.network)
    save_checkpoint(Path(path), Checkpoint(model))


def load(
    run: str | os.PathLike[str] | None = None, cell: Cell | None = None, model: Maker | None = None
) -> TextModel:
    """The best model of a run's folder; or a checkpoint file; or a recurrentjs JSON file.

    With no argument, the latest run in runs/. A `cell` or `model` of your own must be given.
    """
    return open_checkpoint(RunFolder.latest().path if run is None else run, cell, model).model


def open_checkpoint(
    run: str | os.PathLike[str], cell: Cell | None, model: Maker | None
) -> Checkpoint:
    """The model that `load` gives, with whatever else was stored beside it."""
    path = Path(run)
    if not path.exists():
        raise InputError(f"{path}: no such run or file")
    if path.is_dir():
        folder = RunFolder(path)
        if folder.best.exists():
            path = folder.best
        else:  # nothing was held out, or nothing has been evaluated yet
            folder.check_saved()
            path = folder.last
    elif _is_json(path):
        if model is not None:
            raise InputError(f"{path} holds a plain CharRNN: open it without `model`")
        return Checkpoint(import_recurrentjs(path, cell))

    checkpoint, folder = load_checkpoint(path, cell, model), RunFolder(path.parent)
    if checkpoint.model.lines and folder.line_prints.exists():
        checkpoint.model.line_prints = folder.read_line_prints()
    return checkpoint


def _is_json(path: Path) -> bool:
    if path.suffix == ".json":
        return True
    with path.open("rb") as file:
        start = file.read(16)
    # A checkpoint's first byte may happen to be "{", but NUL bytes always follow it.
    return b"\0" not in start and start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
