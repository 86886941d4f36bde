"""Check gradients against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minirnn.backend import to_numpy
from minirnn.engine import Graph, Mat


class GradientError(AssertionError):
    """The tape's gradient disagrees with finite differences."""


def gradcheck(f: Callable[..., Any], *inputs: Any, step: float = 1e-6, tol: float = 1e-6) -> float:
    """Compare the tape's gradients of `f(*inputs)` with central differences, in float64.

    `f` takes Mats and returns a Mat or a tuple of Mats. The inputs are copied and left as they
    are. An error is |tape − numeric| / max(1, |numeric|). Returns the largest one, or raises
    GradientError naming every input whose error is above `tol`.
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
            with Graph():  # keeps these ops off any tape that the caller has open
                values.append(float(loss()))
        x.w[at] = centre
        return (values[0] - values[1]) / (2 * step)

    with Graph() as graph:
        recorded = loss()
    graph.backward(recorded)

    largest, complaints = 0.0, []
    for i, x in enumerate(mats):
        tape = to_numpy(x.dw)
        numeric = np.reshape([slope(x, at) for at in np.ndindex(x.shape)], x.shape)
        errors = abs(tape - numeric) / np.maximum(1, abs(numeric))
        largest = max(largest, errors.max(initial=0))
        if not (errors <= tol).all():  # written so that NaN fails
            at = tuple(map(int, np.unravel_index(errors.argmax(), x.shape)))
            complaints.append(
                f"input {i} is wrong by {errors[at]:.3g} at index {at}: "
                f"the tape gives {tape[at]:.6g}, finite differences {numeric[at]:.6g}"
            )
    if complaints:
        raise GradientError("\n".join(complaints))
    return float(largest)
