"""Plot what runs have logged."""

import io
import os
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from minirnn.errors import InputError
from minirnn.formats.atomic import write_atomically
from minirnn.formats.folder import RunFolder
from minirnn.viz.style import COLOURS, drawable, new_axes

Runs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
TITLES = {
    "loss": "loss, nats a character",
    "lr": "learning rate",
    "grad_norm": "gradient norm",
    "ratio_clipped": "share clipped",
}


def plot(
    runs: Runs, axes: Axes | None = None, *, x: str = "step", y: str = "loss", smooth: float = 0.7
) -> Axes:
    """Draw one quantity of one or more runs, finished or not, and return the axes.

    x: "step" or "seconds". y: "loss", "lr", "grad_norm" or "ratio_clipped".
    smooth: from 0 (none) up to 1, for the training loss.
    """
    if x not in ("step", "seconds") or y not in TITLES:
        raise InputError(f"x must be step or seconds, and y one of {', '.join(TITLES)}")
    if not 0 <= smooth < 1:
        raise InputError(f"`smooth` must be at least 0 and below 1, not {smooth}")
    folders = list(map(RunFolder, [runs] if isinstance(runs, str | os.PathLike) else runs))
    axes = axes or new_axes()
    legend, baselines = [], {}
    for folder, name, colour in zip(folders, _names(folders), cycle(COLOURS)):
        folder.check_saved()
        records = folder.read_metrics()
        if not records:
            raise InputError(f"{folder.path} has logged no steps yet")
        if y != "loss":
            (line,) = axes.plot(*_series(records, x, y), color=colour)
            legend.append((name, line))
            continue
        at, losses = _series(records, x, "train_loss")
        (line,) = axes.plot(at, _smoothed(losses, smooth), color=colour, linewidth=1, alpha=0.7)
        legend.append((f"{name}, training", line))
        at, losses = _series(records, x, "val_loss")
        if losses:
            (line,) = axes.plot(at, losses, "o--", color=colour, markersize=4)
            legend.append((f"{name}, validation", line))
        notes = folder.read_notes()
        if notes and notes.ngram:  # runs on the same text share one baseline
            baselines[notes.ngram.loss] = f"{notes.ngram.order}-gram baseline", name, colour

    for loss, (label, name, colour) in baselines.items():
        alone = len(baselines) == 1
        line = axes.axhline(loss, linestyle=":", color="0.3" if alone else colour)
        legend.append((label if alone else f"{name}, {label}", line))
    if y == "loss" or len(folders) > 1:
        labels, lines = zip(*legend, strict=True)
        for text in axes.legend(lines, labels, loc="best").get_texts():
            text.set_parse_math(False)  # a run called "$x$" is not a formula
    axes.set(xlabel=x, ylabel=TITLES[y], xlim=(0, None))
    axes.grid(alpha=0.25)
    return axes


def _names(folders: list[RunFolder]) -> list[str]:
    names = [folder.path.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [str(folder.path) for folder in folders]
    return [name if drawable(name) else f"run {i}" for i, name in enumerate(names, 1)]


def _series(records: list[Any], x: str, y: str) -> tuple[list[float], list[float]]:
    having = [record for record in records if y in record]
    return [record[x] for record in having], [record[y] for record in having]


def _smoothed(values: list[float], smooth: float) -> np.ndarray:
    """A moving average centred on each point, so that a falling curve is not shifted."""
    n, sums = len(values), np.append(0, np.cumsum(values))
    i = np.arange(n)
    reach = np.minimum(round(smooth / (1 - smooth)), np.minimum(i, n - 1 - i))
    return (sums[i + reach + 1] - sums[i - reach]) / (2 * reach + 1)


def loss_figure(runs: Runs, also: Sequence[str] = (), **options: Any) -> Figure:
    """The loss, with a panel below it for each of `also`."""
    figure = Figure((7, 4 + 1.6 * len(also)), dpi=130, layout="constrained")
    heights = [2.5] + [1] * len(also)
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    for axes, y in zip(panels[:, 0], ["loss", *also], strict=True):
        plot(runs, axes, y=y, **options).label_outer()
        if y != "loss" and (legend := axes.get_legend()):
            legend.remove()  # the colours are those above
    return figure


def save_plot(runs: Runs, out: str | os.PathLike[str], **options: Any) -> None:
    """Write `loss_figure` to a PNG or SVG file."""
    path = Path(out)
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg"):
        raise InputError(f"{out}: the file's name must end in .png or .svg")
    picture = io.BytesIO()
    loss_figure(runs, **options).savefig(picture, format=kind)
    write_atomically(path, picture.getvalue())
