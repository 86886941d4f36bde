"""A stand-in for an array that writes down what is done to it."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from minirnn.backend.program import FUNCTIONS

# How each NumPy function is spelt in a line of code.
SPELLING = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "square": "{0} * {0}",
    "reciprocal": "1.0 / {}",
    "power": "pow({}, {})",
    "absolute": "fabs({})",
    "sign": "({0} > 0.0) - ({0} < 0.0)",
    "clip": "minimum(maximum({}, {}), {})",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "maximum": "maximum({}, {})",
    "minimum": "minimum({}, {})",
    "where": "where({}, {}, {})",
}


class TraceError(TypeError):
    """A function does something that a pointwise kernel cannot do."""


class Trace:
    """The lines written so far."""

    def __init__(self, literals: bool = True) -> None:
        """Without `literals`, numbers become c0, c1, ...: the text is the same for any values."""
        self.names: dict[str, str] = {}  # by expression, so that none is computed twice
        self.constants: list[float] = []
        self.literals = literals

    def write(self, spelling: str, *operands: Any) -> Symbol:
        expression = spelling.format(*map(self.spell, operands))
        return Symbol(self, self.names.setdefault(expression, f"v{len(self.names)}"))

    def spell(self, value: Any) -> str:
        if type(value) is Symbol:
            return value.name
        if not isinstance(value, (float, int, Real)):
            raise TraceError("it uses an array that is not one of its arguments")
        if self.literals:
            return repr(float(value))
        self.constants.append(float(value))
        return f"c{len(self.constants) - 1}"

    def lines(self) -> list[str]:
        return [f"{name} = {expression}" for expression, name in self.names.items()]


def _operators(function: str) -> tuple[Callable[..., Any], ...]:
    """The methods behind `a + b`, `number + a` and `a += b`, for one NumPy function."""
    spelling = SPELLING[function]

    def left(a: Symbol, b: Any) -> Symbol:
        return a.trace.write(spelling, a, b)

    def right(a: Symbol, b: Any) -> Symbol:
        return a.trace.write(spelling, b, a)

    def in_place(a: Symbol, b: Any) -> Symbol:
        a.name = a.trace.write(spelling, a, b).name
        return a

    return left, right, in_place


class _Unknown:
    """A symbol's length. Were it a number, dropout would draw one mask and keep it for ever."""

    def __index__(self) -> NoReturn:
        raise TraceError("it makes an array of its own")


class Symbol:
    """Any one element of an array. Like an array, it can be changed in place."""

    __slots__ = ("name", "trace")
    shape, dtype = (_Unknown(),), None

    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __gt__, __ge__ = _operators("greater")[0], _operators("greater_equal")[0]
    __lt__, __le__ = _operators("less")[0], _operators("less_equal")[0]
    __eq__, __ne__ = _operators("equal")[0], _operators("not_equal")[0]

    __and__, __or__ = __mul__, _operators("maximum")[0]  # a comparison gives 1 or 0

    def __neg__(self) -> Symbol:
        return self.call("negative", self)

    def __abs__(self) -> Symbol:
        return self.call("absolute", self)

    def __pow__(self, n: Any) -> Symbol:
        if isinstance(n, Real) and n in (1, 2, 3, 4):  # far cheaper than a call to pow
            return self.trace.write(" * ".join(["{0}"] * round(float(n))), self)
        return self.call("sqrt", self) if n == 0.5 else self.call("power", self, n)

    def clip(self, low: Any, high: Any) -> Symbol:
        return self.call("clip", self, low, high)

    def astype(self, *_: Any, **__: Any) -> Symbol:
        return Symbol(self.trace, self.name)

    copy = astype

    def __setitem__(self, key: Any, value: Any) -> None:
        if key not in (..., slice(None)):
            raise TraceError("it assigns to a part of an array")
        self.name = self.trace.spell(value)

    def call(self, function: str, *operands: Any, out: Any = None) -> Symbol:
        if function not in SPELLING and function not in FUNCTIONS:
            raise TraceError(f"kernels have no np.{function}")
        result = self.trace.write(SPELLING.get(function, function + "({})"), *operands)
        if out is None:
            return result
        target = out[0] if isinstance(out, tuple) else out
        target[...] = result
        return target

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return self.call(name, *operands, **options)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        return self.call(function.__name__, *operands, **options)

    def __bool__(self) -> NoReturn:
        raise TraceError("it branches on a value, and only one branch would be kept: use `where`")

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TraceError("it does something that is not pointwise")

    __array__ = __getitem__ = __len__ = __matmul__ = __rmatmul__ = item = _refuse
    sum = mean = max = min = reshape = transpose = _refuse
    ndim = size = property(_refuse)
