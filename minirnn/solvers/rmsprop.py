"""Clipped RMSprop, exactly as in recurrentjs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from minirnn.backend import Array
from minirnn.engine import Mat
from minirnn.solvers.base import Slots, Solver, check_range


class RMSprop(Solver):
    """Divide each element of the gradient by its recent size.

        s ← ρ·s + (1 − ρ)·g²                  g is not yet clipped
        w ← w − lr·clip(g) / √(s + ε) − λ·w   λ is `regc`, and is not scaled by lr

    There is no bias correction, so the first step is lr / √(1 − ρ): about 32·lr.
    """

    slots = ("s",)
    pointwise = True

    def __init__(
        self,
        params: Mapping[str, Mat],
        lr: float = 1e-3,
        *,
        decay_rate: float = 0.999,
        eps: float = 1e-8,
        regc: float = 0.0,
        clip: float | None = 5.0,
        **common: Any,
    ) -> None:
        check_range(1, decay_rate=decay_rate, eps=eps, regc=regc)
        self.decay_rate, self.eps, self.regc = decay_rate, eps, regc
        super().__init__(params, lr, clip=clip, **common)

    def observe(self, g: Array, state: Slots) -> None:
        state["s"] *= self.decay_rate
        state["s"] += (1 - self.decay_rate) * g * g

    def update(self, w: Array, g: Array, state: Slots, lr: float) -> None:
        w -= lr * g / np.sqrt(state["s"] + self.eps) + self.regc * w
