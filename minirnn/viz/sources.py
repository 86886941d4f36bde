"""Sort what `plot` is given into runs and plain losses, and give each a name."""

import math
import os
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from minirnn.errors import InputError
from minirnn.formats.folder import RunFolder
from minirnn.viz.style import drawable

Runs = str | os.PathLike[str] | Iterable[Any]


class Losses(NamedTuple):
    steps: np.ndarray  # (N,)
    values: np.ndarray  # (N,)
    every_step: bool  # they came as a list, and not as {step: loss}


def named_sources(runs: Runs) -> list[tuple[str, RunFolder | Losses]]:
    """Each curve's name and source, in the order given."""
    given = _flattened(runs)
    if not given:
        raise InputError("there is nothing to plot: give a run, or some losses")
    paths = [RunFolder(x).path for name, x in given if name is None and _is_run(x)]
    names_differ = len({path.resolve().name for path in paths}) == len(paths)
    named = []
    for i, (name, x) in enumerate(given, 1):
        source = RunFolder(x) if _is_run(x) else _losses(x)
        if name is None and isinstance(source, RunFolder):
            name = source.path.resolve().name if names_differ else str(source.path)
        elif name is None:
            name = "loss" if len(given) == 1 else f"loss {i}"
        named.append((name if drawable(name) else f"run {i}", source))
    return named


def _flattened(given: Any) -> list[tuple[str | None, Any]]:
    """Pairs of a name, if one was given, and a run or a series of losses."""
    if _is_run(given) or _is_number(given):
        return [(None, given)]
    if isinstance(given, Mapping):
        if any(map(_is_number, given.values())):
            return [(None, given)]
        return [(str(name), x) for name, x in given.items()]
    parts = list(given)
    if any(map(_is_number, parts)):
        return [(None, parts)]
    return [pair for part in parts for pair in _flattened(part)]


def _losses(given: Any) -> Losses:
    by_step = isinstance(given, Mapping)
    try:
        points = given.items() if by_step else enumerate(given, 1)
        pairs = sorted((float(step), float(loss)) for step, loss in points)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"losses must be a list of numbers or {{step: loss}}, not {reprlib.repr(given)}"
        ) from error
    steps, values = np.reshape(pairs, (-1, 2)).T
    return Losses(steps, values, every_step=not by_step)


def _is_run(x: Any) -> bool:
    return isinstance(x, str | os.PathLike)


def _is_number(x: Any) -> bool:
    """Is it one loss, rather than a run or a series? A Mat or an array of one element is."""
    if hasattr(x, "shape"):
        return math.prod(x.shape) == 1
    return not _is_run(x) and not isinstance(x, Iterable)
