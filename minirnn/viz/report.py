"""One HTML page about a run, which works offline."""

import base64
import io
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from minirnn.checks.cell import Cell
from minirnn.errors import InputError
from minirnn.formats.atomic import write_atomically
from minirnn.formats.folder import RunFolder
from minirnn.formats.records import damaged
from minirnn.formats.stored_network import Maker
from minirnn.formats.storing import load
from minirnn.text.model import TextModel
from minirnn.text.terminal import printable
from minirnn.viz.curves import loss_figure
from minirnn.viz.probe import Probe, probe
from minirnn.viz.signals import SIGNALS

TEMPERATURES = 0.3, 0.7, 1.0, 1.3
MOST_UNITS = 600  # each adds a byte to the page for every character of the excerpt
GUESSES = 5


def report(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    cell: Cell | None = None,
    model: Maker | None = None,
) -> Path:
    """Write the page, by default to report.html in the run's folder, and return its path."""
    folder = RunFolder(run)
    folder.check_saved()
    path = folder.path / "report.html" if out is None else Path(out)
    if path.suffix.lower() != ".html":
        raise InputError(f"{path}: the page's name must end in .html")
    curves = io.BytesIO()
    loss_figure(run).savefig(curves, format="png")
    loaded, notes = load(run, cell, model), folder.read_notes()
    if notes is None:
        raise InputError(f"{folder.notes} is missing: resume the run, which writes it again")
    excerpt = loaded.vocabulary.only_known(notes.excerpt)
    if len(excerpt) < 2:
        raise damaged(folder.notes, "its excerpt is not from the model's text")
    evaluations = [record for record in folder.read_metrics() if "val_loss" in record]

    templates = jinja2.Environment(loader=jinja2.PackageLoader("minirnn.viz", ""), autoescape=True)
    templates.filters["printable"] = printable
    page = templates.get_template("report.html").render(
        name=folder.path.resolve().name,
        model=repr(loaded.network),
        notes=notes,
        uniform=math.log(len(loaded.vocabulary)),
        best=min(evaluations, key=lambda record: record["val_loss"], default=None),
        curves=base64.b64encode(curves.getvalue()).decode(),
        progress=folder.read_samples(),
        temperatures={temperature: _sample(loaded, temperature) for temperature in TEMPERATURES},
        reading=_reading(loaded, probe(loaded, excerpt)),
    )
    write_atomically(path, page.encode("utf-8", "replace"))
    return path


def _sample(model: TextModel, temperature: float) -> str:
    count, length = (8, 100) if model.lines else (1, 400)
    return "\n".join(model.samples(count, "", length, temperature=temperature, seed=0))


def _reading(model: TextModel, seen: Probe) -> dict[str, Any]:
    """What the page's script needs, to colour the text."""
    likeliest = np.argsort(-seen.probabilities[:-1], axis=1)[:, :GUESSES]
    chars = model.vocabulary.chars
    return {
        "chars": list(seen.text),
        "losses": seen.losses.astype(float).round(3).tolist(),
        "guesses": [
            [(chars[i], round(float(p[i]), 3)) for i in ids]
            for ids, p in zip(likeliest, seen.probabilities, strict=False)
        ],
        "units": _units(seen),
    }


class _Match(NamedTuple):
    """A unit, and the signal that it follows most closely."""

    signal: str
    correlation: float
    layer: int
    state: str
    number: int


def _matches(seen: Probe) -> list[_Match]:
    """First the unit that follows each signal best, if one does; then the rest, closest first."""
    titles = list(SIGNALS)
    signals = [signal(seen.text) for signal in SIGNALS.values()]
    matches = []
    for layer, states in enumerate(seen.states):
        for state in states:
            table = np.array([seen.correlations(signal, layer, state) for signal in signals])
            for number, best in enumerate(abs(table).argmax(0)):
                matches.append(_Match(titles[best], table[best, number], layer, state, number))
    matches.sort(key=lambda match: -abs(match.correlation))

    leaders: dict[str, _Match] = {}
    for match in matches:
        if abs(match.correlation) > 0.5:
            leaders.setdefault(match.signal, match)
    return [*leaders.values(), *(match for match in matches if match not in leaders.values())]


def _units(seen: Probe) -> list[dict[str, Any]]:
    units = []
    for signal, correlation, layer, state, number in _matches(seen)[:MOST_UNITS]:
        values = seen.values[layer][state][:, number]
        largest = max(float(abs(values).max()), 1e-6)
        as_bytes = (values / largest * 127).round().astype(np.int8).tobytes()
        units.append(
            {
                "label": f"layer {layer}, {state}[{number}]: {signal} (r = {correlation:+.2f})",
                "largest": largest,
                "values": base64.b64encode(as_bytes).decode(),
            }
        )
    return units
