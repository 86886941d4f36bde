"""Plot what runs have logged, and the losses of a loop of your own."""

import io
import os
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from minirnn.errors import InputError
from minirnn.formats.atomic import write_atomically
from minirnn.formats.folder import RunFolder
from minirnn.viz.sources import Losses, Runs, named_sources
from minirnn.viz.style import COLOURS, new_axes, paler, show_live

TITLES = {
    "loss": "loss, nats a character",
    "lr": "learning rate",
    "grad_norm": "gradient norm",
    "ratio_clipped": "share clipped",
}
FIRST_STEPS = 0.05  # the share of a curve that may run off the top of a plot of losses
CUT = "cut"  # marks the note that says so


def plot(
    runs: Runs,
    axes: Axes | None = None,
    *,
    x: str = "step",
    y: str = "loss",
    smooth: float = 0.7,
    live: bool = False,
) -> Axes:
    """Draw one quantity of one or more runs, finished or not, and return the axes.

    runs: a run; or your own losses, as a list with one for each step or as {step: loss}; or
        several of these, in a list or in a dict by name.
    x: "step" or "seconds". y: "loss", "lr", "grad_norm" or "ratio_clipped".
    smooth: from 0 (none) up to 1, for a run's training loss and for a list of losses.
    live: show the picture at once in a notebook, in place of the cell's output so far.
    """
    if x not in ("step", "seconds") or y not in TITLES:
        raise InputError(f"x must be step or seconds, and y one of {', '.join(TITLES)}")
    if not 0 <= smooth < 1:
        raise InputError(f"`smooth` must be at least 0 and below 1, not {smooth}")
    sources = named_sources(runs)
    only_runs = all(isinstance(source, RunFolder) for _, source in sources)
    if not only_runs and (x, y) != ("step", "loss"):
        raise InputError(f"only a run has {y} against {x}: your own losses go by step")
    axes = axes or new_axes()
    if live:
        axes.clear()
    legend, baselines = [], {}
    for (name, source), colour in zip(sources, cycle(COLOURS)):
        if isinstance(source, Losses):
            legend.append((name, _draw_losses(axes, source, colour, smooth)))
            continue
        source.check_saved()
        records = source.read_metrics()
        if not records:
            raise InputError(f"{source.path} has logged no steps yet")
        if y != "loss":
            (line,) = axes.plot(*_series(records, x, y), color=colour)
            legend.append((name, line))
            continue
        # Among several runs a hue stands for a run, so its training loss is a paler shade.
        training, validation = COLOURS[:2] if len(sources) == 1 else (paler(colour), colour)
        prefix = f"{name}, " if name else ""
        at, losses = _series(records, x, "train_loss")
        (line,) = axes.plot(at, _smoothed(losses, smooth), color=training, linewidth=1.2)
        legend.append((f"{prefix}training", line))
        at, losses = _series(records, x, "val_loss")
        if losses:
            (line,) = axes.plot(at, losses, "o--", color=validation, markersize=4)
            legend.append((f"{prefix}validation", line))
        notes = source.read_notes()
        if notes and notes.ngram:  # runs on the same text share one baseline
            baselines[notes.ngram.loss] = f"{notes.ngram.order}-gram baseline", name, colour

    for loss, (label, name, colour) in baselines.items():
        alone = len(baselines) == 1
        line = axes.axhline(loss, linestyle=":", color="0.3" if alone else colour)
        legend.append((label if alone else f"{name}, {label}", line))
    if y == "loss" or len(sources) > 1:
        labels, lines = zip(*legend, strict=True)
        for text in axes.legend(lines, labels, loc="best").get_texts():
            text.set_parse_math(False)  # a run called "$x$" is not a formula
    # The unit of your own losses is not known.
    axes.set(xlabel=x, ylabel=TITLES[y] if only_runs else "loss", xlim=(0, None))
    axes.grid(alpha=0.25)
    if y == "loss" and axes.get_autoscaley_on():  # limits that the caller has set stay
        _leave_out_the_first_fall(axes)
    if live:
        show_live(axes)
    return axes


def _leave_out_the_first_fall(axes: Axes) -> None:
    """A loss falls furthest in its first few steps, which would squeeze the rest into a strip."""
    for old in [text for text in axes.texts if text.get_gid() == CUT]:
        old.remove()
    everywhere: list[float] = []
    later: list[float] = []
    for line in axes.lines:
        at, losses = np.asarray(line.get_xydata()).T
        finite = np.isfinite(losses)
        everywhere += losses[finite].tolist()
        later += losses[finite & (at >= FIRST_STEPS * at.max(initial=0))].tolist()
    if not later:
        return
    low, highest = min(everywhere), max(everywhere)
    span = max(later) - low
    if 0 < 2 * span < highest - low:
        axes.set_ylim(low - 0.06 * span, low + 1.3 * span, auto=None)
        note = f"↑ falls from {highest:.3g}"
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        axes.annotate(note, (0, 1), (0, 4), fontsize="small", gid=CUT, **place)


def _draw_losses(axes: Axes, losses: Losses, colour: str, smooth: float) -> Line2D:
    """A list is drawn as a run's training loss is, and a dict as its validation loss."""
    if not losses.every_step:
        return axes.plot(losses.steps, losses.values, "o--", color=colour, markersize=4)[0]
    values, finite = losses.values.copy(), np.isfinite(losses.values)
    values[finite] = _smoothed(values[finite], smooth)  # a NaN leaves a gap, and spoils no average
    return axes.plot(losses.steps, values, color=colour, linewidth=1)[0]


def _series(records: list[Any], x: str, y: str) -> tuple[list[float], list[float]]:
    having = [record for record in records if y in record]
    return [record[x] for record in having], [record[y] for record in having]


def _smoothed(values: list[float] | np.ndarray, smooth: float) -> np.ndarray:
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
