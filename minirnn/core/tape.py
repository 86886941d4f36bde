"""Automatic differentiation: a `Graph` records ops on `Mat`s, and then plays them backwards.

with Graph() as graph:
    loss = (x * x).sum()     # computes the loss, and puts two ops on the tape
graph.backward(loss)         # x.dw is now d loss / d x, which is 2x
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self

import numpy as np

from minirnn.backend import Array, xp  # xp is np, unless arrays are to be made on a GPU

Result = tuple[Any, Callable[..., Any]]  # what an op returns: its value and its backward function
current_graph: ContextVar[Any] = ContextVar("graph", default=None)  # a global for each thread


@dataclass(slots=True)
class Record:
    """One op on the tape."""

    forward: Callable[..., Result]
    inputs: Sequence[Any]  # Mats, and constants
    outputs: Sequence[Mat]
    backward: Callable[..., Any]  # from the outputs' gradients to the inputs' gradients


class Graph:
    """The tape: a list of the ops that ran inside `with Graph()`, in order."""

    def __init__(self) -> None:
        self.tape: list[Record] = []

    def __enter__(self) -> Self:
        self._before = current_graph.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current_graph.reset(self._before)

    def backward(self, loss: Mat) -> None:
        """Add d loss / d x to each `x.dw`, for a loss that was computed inside the block."""
        loss.add_grad(xp.ones(loss.w.shape, loss.w.dtype))  # d loss / d loss is 1
        self.play()

    def play(self) -> None:
        """The chain rule: from the last op to the first, pass gradients from outputs to inputs.

        Every use of an output came later on the tape, so its gradient is complete by its turn.
        """
        while self.tape:
            record = self.tape.pop()
            if not any(y.has_grad for y in record.outputs):
                continue  # the loss does not depend on this op
            dxs = record.backward(*[y.dw for y in record.outputs])
            dxs = dxs if isinstance(dxs, (tuple, list)) else [dxs]
            for x, dx in zip(record.inputs, dxs, strict=False):  # a constant needs no gradient
                if isinstance(x, Mat) and dx is not None:
                    x.add_grad(dx)


def op(forward: Callable[..., Result]) -> Callable[..., Any]:
    """Turn a function of arrays into a differentiable function of Mats.

    `forward` returns its value y (or a tuple of values) and a function `backward`. That is given
    dy, which is short for d loss / d y, and returns d loss / d x for each argument x, in order.
    It may leave out constants at the end, and need not undo broadcasting: `add_grad` does that.
    """

    @wraps(forward)
    def on_mats(*inputs: Any, **options: Any) -> Any:
        return hook(forward, inputs, options)  # this is `run`, below

    return on_mats


def run(forward: Callable[..., Result], inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """Compute one op, and record it if a graph is open."""
    y, backward = forward(*[x.w if isinstance(x, Mat) else x for x in inputs], **options)
    several = isinstance(y, tuple)
    outputs = tuple(map(Mat.wrap, y)) if several else (Mat.wrap(y),)
    if (graph := current_graph.get()) is not None:
        graph.tape.append(Record(forward, inputs, outputs, backward))
    return outputs if several else outputs[0]


hook = run  # minirnn.checks puts a function here that calls `run`, and looks out for mistakes


class Mat:
    """An array `w` of any rank, and the gradient `dw` of the loss with respect to it.

    Here it has only + - * @ and sum, with the Mat on the left. minirnn.ops adds the rest.
    """

    has_grad = False  # until a gradient arrives
    _dw: Array = None

    def __init__(self, w: Any, dtype: Any = None) -> None:
        """Copy `w`. A float32 array stays float32, and anything else becomes float64."""
        is_float32 = getattr(w, "dtype", None) == "float32"
        self.w: Array = xp.array(w, dtype or ("float32" if is_float32 else "float64"), order="C")

    @classmethod
    def wrap(cls, w: Array) -> Self:
        """A Mat around `w` itself, with no copy."""
        mat = cls.__new__(cls)
        mat.w = w
        return mat

    @property
    def dw(self) -> Array:
        if self._dw is None:
            self._dw = xp.zeros(self.w.shape, self.w.dtype)
        return self._dw

    def add_grad(self, gradient: Array) -> None:
        """A Mat that was used twice gets the sum of both uses' gradients."""
        if gradient.shape != self.w.shape:
            gradient = unbroadcast(gradient, self.w.shape)
        if self._dw is None:  # astype copies, as it must: `add` hands one array to both inputs
            self._dw = gradient.astype(self.w.dtype, order="C")
        else:
            self._dw += gradient
        self.has_grad = True

    def zero_grad(self) -> None:
        self._dw, self.has_grad = None, False

    def __add__(self, other: Any) -> Any:
        return add(self, other)

    def __sub__(self, other: Any) -> Any:
        return sub(self, other)

    def __mul__(self, other: Any) -> Any:
        return mul(self, other)

    def __matmul__(self, other: Any) -> Any:
        return matmul(self, other)

    def sum(self, axis: Any = None, keepdims: bool = False) -> Any:
        return sum_over(self, axis, keepdims)


def unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    """Broadcasting is reuse too: in (B, H) + (H,), the vector is used B times, so sum over B."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    repeated = tuple(axis for axis, length in enumerate(gradient.shape) if length != padded[axis])
    return gradient.sum(repeated, keepdims=True).reshape(shape)


@op
def add(a: Array, b: Array) -> Result:
    return a + b, lambda dy: (dy, dy)


@op
def sub(a: Array, b: Array) -> Result:
    return a - b, lambda dy: (dy, -dy)


@op
def mul(a: Array, b: Array) -> Result:
    return a * b, lambda dy: (dy * b, dy * a)


@op
def matmul(a: Array, b: Array) -> Result:
    """(M, K) @ (K, N), or stacks of such matrices, but not vectors. swapaxes transposes each."""
    return a @ b, lambda dy: (dy @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ dy)


@op
def sum_over(x: Array, axis: Any, keepdims: bool) -> Result:
    """Each term of a sum gets the sum's whole gradient."""
    y = x.sum(axis, keepdims=True)
    value = y if keepdims else y.squeeze(axis)
    return value, lambda dy: np.broadcast_to(dy.reshape(y.shape), x.shape)
