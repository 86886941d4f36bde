"""Recognise a cell that provably does the same each time, so that it need not be traced again.

Such a function reaches nothing but its arguments, numbers, and minirnn's own functions. Any doubt
only costs time: the cell is then run on symbols at every call.
"""

import dis
from collections.abc import Hashable
from functools import lru_cache
from inspect import unwrap
from types import CodeType, FunctionType
from typing import Any

import minirnn
from minirnn.checks.cell import Cell

PURE_BUILTINS = {"abs", "enumerate", "len", "list", "map", "range", "sum", "tuple", "zip"}


def all_that_it_reads(cell: Cell) -> Hashable:
    """A key that changes whenever the cell's meaning may, or None if there is no telling."""
    if cell.built_in:
        return cell
    f = cell.equations
    if type(f) is not FunctionType or cell.params or f.__closure__:
        return None
    names = _globals_of(f.__code__)
    if names is None or f.__defaults__ or f.__kwdefaults__:
        return None
    values = [f.__globals__.get(x) for x in names if x in f.__globals__ or x not in PURE_BUILTINS]
    return (cell, f.__code__, *values) if all(map(_never_changes, values)) else None


@lru_cache(maxsize=64)
def _globals_of(code: CodeType) -> tuple[str, ...] | None:
    """The global names that it loads, or None if it imports or assigns one."""
    names: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("IMPORT_NAME", "STORE_GLOBAL", "LOAD_NAME"):
            return None
        if instruction.opname == "LOAD_GLOBAL":
            names.append(instruction.argval)
        elif isinstance(instruction.argval, CodeType):  # a comprehension, or a function inside
            if (inner := _globals_of(instruction.argval)) is None:
                return None
            names += inner
    return tuple(names)


def _never_changes(value: Any) -> bool:
    if type(value) is not FunctionType:
        return value is minirnn or type(value) in (int, float, str)
    ours = getattr(unwrap(value), "__globals__", {}).get("__name__", "").startswith("minirnn.")
    return ours and not hasattr(value, "by_user")
