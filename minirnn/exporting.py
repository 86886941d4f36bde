"""Write a model to a file that can be handed on."""

import os
from collections.abc import Callable
from pathlib import Path

from minirnn.checks.cell import Cell
from minirnn.errors import InputError
from minirnn.formats.recurrentjs import export_recurrentjs
from minirnn.formats.stored_network import Maker
from minirnn.formats.storing import load, save
from minirnn.text.model import TextModel
from minirnn.viz.live import live_model
from minirnn.viz.page import page_path, write_page


def _export_html(model: TextModel, path: Path) -> None:
    write_page(page_path(path), "live.html", live=live_model(model), lines=model.lines)


WRITERS: dict[str, Callable[[TextModel, Path], None]] = {
    "html": _export_html,
    "safetensors": save,
    "recurrentjs": export_recurrentjs,
}
SUFFIXES = {".html": "html", ".safetensors": "safetensors", ".json": "recurrentjs"}


def export(
    run: str | os.PathLike[str] | TextModel,
    out: str | os.PathLike[str],
    format: str | None = None,
    *,
    cell: Cell | None = None,
    model: Maker | None = None,
) -> Path:
    """Write a new file with the weights and the vocabulary, and no path or text. Returns its path.

    run: a TextModel, or anything that `load` opens, with a `cell` or `model` of your own.
    format: "html" for a page that runs the model, "safetensors" for a file that `load` opens, or
        "recurrentjs". If it is not given, the ending of `out` tells.
    """
    path = Path(out)
    if format is None and path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: give a `format`, or a name that ends in {', '.join(SUFFIXES)}")
    format = SUFFIXES[path.suffix.lower()] if format is None else format
    if format not in WRITERS:
        raise InputError(f"`format` must be one of {', '.join(WRITERS)}, not {format!r}")
    if path.exists():  # it might be a run's checkpoint, which holds more than we would write
        raise InputError(f"{path} already exists: choose another name")
    if not isinstance(run, str | os.PathLike | TextModel):
        raise TypeError(
            f"export takes a run or TextModel(network, vocabulary), not a {type(run).__name__}"
        )
    WRITERS[format](run if isinstance(run, TextModel) else load(run, cell, model), path)
    return path
