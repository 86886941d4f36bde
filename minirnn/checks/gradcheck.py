"""Check gradients against finite differences."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from minirnn.backend import to_numpy
from minirnn.checks.graph import Inspection, gradients_kept
from minirnn.checks.mat import Mat


class GradientError(AssertionError):
    """The tape's gradient disagrees with finite differences."""


class _Trial(Inspection):
    training = True  # so that dropout with a fixed seed can be checked too


@contextmanager
def _in_float64(mats: list[Mat]) -> Iterator[None]:
    """A layer in float32 would round the small steps away."""
    saved = [mat.w for mat in mats]
    try:
        for mat in mats:
            mat.w = mat.w.astype("float64")
        yield
    finally:
        for mat, w in zip(mats, saved, strict=True):
            mat.w = w


def gradcheck(f: Callable[..., Any], *inputs: Any, step: float = 1e-6, tol: float = 1e-6) -> float:
    """Compare the tape's gradients of `f(*inputs)` with central differences, in float64.

    `f` takes Mats and returns a Mat or a tuple of Mats. The inputs, and any layers that `f`
    uses, are left as they are. An error is |tape − numeric| / max(1, |numeric|). Returns the
    largest one, or raises GradientError naming every input whose error is above `tol`.
    """
    mats = [Mat(x, "float64") for x in inputs]

    def loss() -> Mat:
        # Random weights, because a plain sum hides mistakes: a softmax always sums to 1.
        rng = np.random.default_rng(0)
        ys = f(*mats)
        first, *others = (
            (y * rng.uniform(0.5, 1.5, y.shape)).sum()
            for y in ([ys] if isinstance(ys, Mat) else ys)
        )
        return sum(others, first)

    def slope(x: Mat, at: tuple[int, ...]) -> float:
        centre, values = float(x.w[at]), []
        for moved in centre + step, centre - step:
            x.w[at] = moved
            with _Trial():  # keeps these ops off any tape that the caller has open
                values.append(float(loss()))
        x.w[at] = centre
        return (values[0] - values[1]) / (2 * step)

    with _Trial() as rehearsal:
        loss()
    with _in_float64(rehearsal.leaves()), gradients_kept(rehearsal.leaves()):
        with _Trial() as graph:
            recorded = loss()
        graph.backward(recorded)
        by_tape = [to_numpy(x.dw) for x in mats]
        by_steps = [np.reshape([slope(x, at) for at in np.ndindex(x.shape)], x.shape) for x in mats]

    largest, complaints = 0.0, []
    for i, (tape, numeric) in enumerate(zip(by_tape, by_steps, strict=True)):
        errors = abs(tape - numeric) / np.maximum(1, abs(numeric))
        largest = max(largest, errors.max(initial=0))
        if not (errors <= tol).all():  # written so that NaN fails
            at = tuple(map(int, np.unravel_index(errors.argmax(), tape.shape)))
            complaints.append(
                f"input {i} is wrong by {errors[at]:.3g} at index {at}: "
                f"the tape gives {tape[at]:.6g}, finite differences {numeric[at]:.6g}"
            )
    if complaints:
        raise GradientError("\n".join(complaints))
    return float(largest)
