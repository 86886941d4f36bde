"""What happens around every op: its constants are fixed, and its errors are explained."""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import unwrap
from numbers import Real
from typing import Any

import numpy as np

from minirnn.backend import xp
from minirnn.checks.graph import Graph, Origin, clock, mats_among
from minirnn.checks.mat import Mat
from minirnn.checks.watching import watch
from minirnn.core import cells, functions, tape
from minirnn.core.tape import Result, current_graph
from minirnn.ops import arrays, elementwise

WATCH = unwrap(cells.watch)
# Which arguments of an op are numbers to compute with. For our other ops, it is the first alone.
NUMBERS = {
    unwrap(op): slice(None)
    for op in (
        *(tape.add, tape.sub, tape.mul, tape.matmul, functions.stack, arrays.join, arrays.matmul),
        *(elementwise.div, elementwise.maximum, elementwise.minimum),
    )
} | {unwrap(elementwise.choose): slice(1, None)}


def checked(forward: Callable[..., Result], inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """The core's `run`, with all that a careful user would do around it."""
    if forward is WATCH:
        return watch(*inputs, **options)
    graph = current_graph.get()
    for x in inputs:
        if type(x) is not Mat and type(x) is not float and x is not None:
            inputs = _with_constants_fixed(forward, inputs, recording=graph is not None)
            break
    if options:
        if mats_among([*options.values()]):
            raise TypeError(f"{forward.__name__} takes its Mats by position, not by keyword")
        if graph is not None:
            options = {name: _copied(x, forward) for name, x in options.items()}
    try:
        if isinstance(graph, Graph):
            return graph.run(forward, inputs, options)
        result = tape.run(forward, inputs, options)
    except ValueError as error:
        shapes = " and ".join(str(x.shape) for x in inputs if hasattr(x, "shape"))
        raise ValueError(f"{forward.__name__} of shapes {shapes}: {error}") from error
    origin = Origin(next(clock))
    for y in result if isinstance(result, tuple) else (result,):
        y.origin = origin
    return result


def _with_constants_fixed(forward: Any, inputs: Sequence[Any], recording: bool) -> list[Any]:
    """Numbers take the Mats' precision, so that float32 stays float32."""
    fixed = [x if isinstance(x, Mat) or not recording else _copied(x, forward) for x in inputs]
    if hasattr(forward, "by_user"):  # its integers may be indices
        return fixed
    for i in range(len(fixed))[NUMBERS.get(forward, slice(1))]:
        x = fixed[i]
        if getattr(x, "dtype", None) in ("complex64", "complex128"):
            raise TypeError(f"{forward.__name__} takes real numbers, not {x.dtype}")
        if isinstance(x, Real | np.bool_):
            fixed[i] = float(x)
        elif isinstance(x, (list, tuple, range, np.ndarray, xp.ndarray)):
            fixed[i] = xp.asarray(x, _precision([mat.w for mat in mats_among(inputs)] or [x]))
    return fixed


def _precision(arguments: Sequence[Any]) -> str:
    kinds = {str(getattr(x, "dtype", None)) for x in arguments}
    return "float32" if "float32" in kinds and "float64" not in kinds else "float64"


def _copied(constant: Any, forward: Any) -> Any:
    """The backward pass must see a constant as it was, though the user may edit it before then."""
    if isinstance(constant, (np.ndarray, xp.ndarray)):
        constant = constant.copy()
        if isinstance(constant, np.ndarray) and hasattr(forward, "by_user"):
            constant.flags.writeable = False  # a write into the copy would be lost without a word
        return constant
    if type(constant) in (list, tuple):
        return type(constant)(_copied(part, forward) for part in constant)
    if type(constant) is dict:
        return {key: _copied(part, forward) for key, part in constant.items()}
    if type(constant) is slice:
        return slice(*_copied((constant.start, constant.stop, constant.step), forward))
    if isinstance(constant, Mat):
        raise TypeError(
            f"{forward.__name__} would lose the gradient of a Mat inside a list: "
            "pass each Mat as an argument, or join them with stack"
        )
    return constant


def op(forward: Callable[..., Result]) -> Callable[..., Any]:
    """Turn a function of arrays into a differentiable function of Mats.

    `forward` returns its value (or a tuple of values) and a function `backward`. That takes each
    value's gradient and returns the gradients of the leading arguments, in order. The tape undoes
    broadcasting. Arguments that are not Mats are constants.
    """

    @wraps(forward)
    def users_forward(*arguments: Any, **options: Any) -> Result:
        result = forward(*arguments, **options)
        if not (type(result) is tuple and len(result) == 2 and callable(result[1])):
            raise TypeError(f"{forward.__name__} must return its value and a backward function")
        return result

    users_forward.by_user = True  # type: ignore[attr-defined]

    @wraps(users_forward)
    def on_mats(*inputs: Any, **options: Any) -> Any:
        result = checked(users_forward, inputs, options)
        if mats := mats_among(inputs):  # whatever the constants, the result has their precision
            precision = _precision([mat.w for mat in mats])
            for y in result if isinstance(result, tuple) else (result,):
                if y.w.dtype != precision:
                    y.w = y.w.astype(precision)
        return result

    return on_mats


def pointwise(name: str, f: Callable[..., Any], slope: Callable[..., Any]) -> Callable[..., Any]:
    """An op that applies y = f(x) to each element. `slope(x, y)` is dy/dx."""
    forward = unwrap(functions.pointwise(name, f, slope))
    forward.linear_in_dy = True
    return op(forward)
