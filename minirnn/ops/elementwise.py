"""Ops that treat each element alone."""

from inspect import unwrap
from typing import Any

import numpy as np

from minirnn.backend import Array, xp
from minirnn.core.functions import logistic, pointwise
from minirnn.core.tape import Result, op


def _softplus(x: Array) -> Array:
    """log(1 + exp(x)), in a form that cannot overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


relu = pointwise("relu", lambda x: np.maximum(x, 0), lambda x, y: y > 0)
exp = pointwise("exp", np.exp, lambda x, y: y)
log = pointwise("log", np.log, lambda x, y: 1 / x)
sqrt = pointwise("sqrt", np.sqrt, lambda x, y: 0.5 / y)
absolute = pointwise("abs", np.absolute, lambda x, y: np.sign(x))
softplus = pointwise("softplus", _softplus, lambda x, y: logistic(x))
log_sigmoid = pointwise("log_sigmoid", lambda x: -_softplus(-x), lambda x, y: logistic(-x))


@op
def div(a: Array, b: Array) -> Result:
    y = a / b
    return y, lambda dy: (dy / b, -dy * y / b)


@op
def divide_by(x: Array, number: float) -> Result:
    return x / number, lambda dy: dy / number


unwrap(divide_by).__name__ = "div"


@op
def power(x: Array, n: float) -> Result:
    # The slope of x⁰ is 0 everywhere, but 0 · x⁻¹ would be NaN at x = 0.
    return x**n, lambda dy: dy * n * x ** (n - 1 if n else 0)


@op
def cast(x: Array, dtype: Any) -> Result:
    return x.astype(dtype), lambda dy: dy


@op
def choose(condition: Array, a: Array, b: Array) -> Result:
    y = np.where(condition, a, b)
    return y, lambda dy: (None, np.where(condition, dy, 0), np.where(condition, 0, dy))


unwrap(choose).__name__ = "where"  # as errors and drawings should call it


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where the condition holds, and `b` elsewhere."""
    on_the_host = isinstance(condition, int | list | tuple | np.ndarray | np.generic)
    return choose(xp.asarray(condition) if on_the_host else condition, a, b)


def _to_the_winner(dy: Array, wins: Array, ties: Array) -> Array:
    return np.where(wins, dy, np.where(ties, 0.5 * dy, 0))


@op
def maximum(a: Array, b: Array) -> Result:
    """The larger of each pair. In a tie each gets half the gradient, as in PyTorch."""
    y = np.maximum(a, b)
    return y, lambda dy: (_to_the_winner(dy, a > b, a == b), _to_the_winner(dy, b > a, a == b))


@op
def minimum(a: Array, b: Array) -> Result:
    y = np.minimum(a, b)
    return y, lambda dy: (_to_the_winner(dy, a < b, a == b), _to_the_winner(dy, b < a, a == b))
