"""Collect the values that cells name with `watch`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from minirnn.checks.mat import Mat

watched: ContextVar[dict[str, list[Mat]] | None] = ContextVar("watched", default=None)


def watch(name: str, value: Any) -> Any:
    """Name a value inside a cell, so that `watching` can show it."""
    if (seen := watched.get()) is not None:
        seen.setdefault(name, []).append(value)
    return value


@contextmanager
def watching(into: dict[str, list[Mat]] | None = None) -> Iterator[dict[str, list[Mat]]]:
    """Collect by name the watched values of every step inside the block, where layers `unroll`."""
    seen = {} if into is None else into
    before = watched.set(seen)
    try:
        yield seen
    finally:
        watched.reset(before)
