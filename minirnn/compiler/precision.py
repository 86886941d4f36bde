"""Whether the layers' matrix products may round their operands, to be quicker."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from minirnn.errors import InputError

Precision = Literal["exact", "fast"]

_chosen: Precision = "exact"
_for_now: ContextVar[Precision | None] = ContextVar("precision", default=None)


def set_precision(precision: Precision) -> None:
    """With "fast", float32 layers multiply to about four digits wherever that saves time."""
    global _chosen
    if precision not in ("exact", "fast"):
        raise InputError(f"the precision must be 'exact' or 'fast', not {precision!r}")
    _chosen = precision


def get_precision() -> Precision:
    return _for_now.get() or _chosen


@contextmanager
def at_precision(precision: Precision) -> Iterator[None]:
    """Overrule `set_precision` inside the block, for this thread alone."""
    before = _for_now.set(precision)
    try:
        yield
    finally:
        _for_now.reset(before)
