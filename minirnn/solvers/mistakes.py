"""Refuse options and rules that would train wrongly without a word."""

import dis
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from minirnn.backend import Array, xp


def check_range(below: float, **options: float | None) -> None:
    """Refuse any option that is negative, NaN, or not below the bound."""
    for name, value in options.items():
        if value is not None and not 0 <= value < below:
            bound = "finite" if below == math.inf else f"below {below}"
            raise ValueError(f"{name} must be at least 0 and {bound}, not {value}")


def check_in_place(solver: Any, w: Array) -> None:
    """A rule may leave the weights alone in some steps, so only a suspect one is put on trial."""
    if _may_make_a_new_w(solver.update):
        trial = xp.ones_like(w)
        solver.update(trial, xp.ones_like(w), solver.new_state(w), 0.5)
        if (trial == 1).all():
            name = type(solver).__name__
            raise TypeError(f"{name} left the weights as they were: write `w -= step`, in place")


def _may_make_a_new_w(update: Callable[..., Any]) -> bool:
    """Does the method return a value, or assign to its `w` other than with `-=` and its like?"""
    if not hasattr(update, "__func__") or update.__code__.co_argcount < 2:
        return False
    w = update.__code__.co_varnames[1]
    for before, this in pairwise(dis.get_instructions(update)):
        target = this.argval[0] if type(this.argval) is tuple and this.argval else this.argval
        if this.opname.startswith("STORE_") and target == w and not before.argrepr.endswith("="):
            return True
        if this.opname == "RETURN_VALUE" and before.opname != "LOAD_CONST":
            return True
    return False
