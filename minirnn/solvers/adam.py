"""Adam (Kingma and Ba 2015), the yardstick for the other solvers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from minirnn.backend import Array
from minirnn.checks import Mat
from minirnn.core.solver import Slots
from minirnn.solvers.base import Solver
from minirnn.solvers.mistakes import check_range


class Adam(Solver):
    """RMSprop with momentum, and with both averages corrected for having started at zero.

    m ← β₁·m + (1 − β₁)·g
    v ← β₂·v + (1 − β₂)·g²
    w ← w − lr·m̂ / (√v̂ + ε)      m̂ = m / (1 − β₁ᵗ), v̂ = v / (1 − β₂ᵗ)
    """

    slots = ("m", "v")
    pointwise = True

    def __init__(
        self,
        params: Mapping[str, Mat],
        lr: float = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        **common: Any,
    ) -> None:
        check_range(1, beta1=beta1, beta2=beta2, eps=eps)
        self.beta1, self.beta2, self.eps = beta1, beta2, eps
        super().__init__(params, lr, **common)

    def update(self, w: Array, g: Array, state: Slots, lr: float) -> None:
        m, v = state["m"], state["v"]
        m += (1 - self.beta1) * (g - m)
        v += (1 - self.beta2) * (g * g - v)
        w -= lr * adam_direction(m, v, self.beta1, self.beta2, self.eps, self.t)


def adam_direction(m: Array, v: Array, beta1: float, beta2: float, eps: float, t: int) -> Array:
    """m̂ / (√v̂ + ε)."""
    return m * (1 / (1 - beta1**t)) / (np.sqrt(v * (1 / (1 - beta2**t))) + eps)
