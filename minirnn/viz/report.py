"""One HTML page about a run, which works offline."""

import io
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from minirnn.checks.cell import Cell
from minirnn.errors import InputError
from minirnn.formats.folder import RunFolder
from minirnn.formats.records import damaged
from minirnn.formats.stored_network import Maker
from minirnn.formats.storing import load
from minirnn.text.model import TextModel
from minirnn.viz.answers import answers
from minirnn.viz.curves import loss_figure
from minirnn.viz.live import NotForAPage, live_model
from minirnn.viz.page import as_base64, page_path, write_page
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
    path = page_path(folder.path / "report.html" if out is None else out)
    curves = _curves(folder)
    loaded, notes = load(run, cell, model), folder.read_notes()
    if notes is None:
        raise InputError(f"{folder.notes} is missing: resume the run, which writes it again")
    excerpt = loaded.vocabulary.only_known(notes.excerpt)
    if len(excerpt) < 2:
        raise damaged(folder.notes, "its excerpt is not from the model's text")
    records = folder.read_metrics()
    try:
        live, why_not_live = live_model(loaded), None
    except NotForAPage as refusal:
        live, why_not_live = None, str(refusal)

    write_page(
        path,
        "report.html",
        name=folder.path.resolve().name,
        model=repr(loaded.network),
        lines=loaded.lines,
        notes=notes,
        answers=answers(folder.read_best(), records, notes, len(loaded.vocabulary), loaded.lines),
        curves=curves,
        progress=folder.read_samples(),
        val_losses={record["step"]: record.get("val_loss") for record in records},
        temperatures={temperature: _sample(loaded, temperature) for temperature in TEMPERATURES},
        reading=_reading(loaded, probe(loaded, excerpt)),
        live=live,
        why_not_live=why_not_live,
    )
    return path


def _curves(folder: RunFolder) -> dict[str, str]:
    """The plot in two sizes, since the wide one's letters would be too small on a phone."""
    figure, pictures = loss_figure({"": folder.path}), {}
    for name, size, dpi in ("wide", (7, 4), 130), ("narrow", (3.8, 3.4), 190):
        figure.set_size_inches(size)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=dpi)
        pictures[name] = as_base64(picture.getvalue())
    return pictures


def _sample(model: TextModel, temperature: float) -> str:
    count, length = (20, 100) if model.lines else (1, 400)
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
                "values": as_base64(as_bytes),
            }
        )
    return units
