"""Nesterov's accelerated gradient, exactly as in MXNet."""

import math
from collections.abc import Mapping
from typing import Any

from minirnn.backend import Array
from minirnn.checks import Mat
from minirnn.core.solver import Slots
from minirnn.solvers.base import Solver
from minirnn.solvers.mistakes import check_range


class NAG(Solver):
    """Momentum that steps to where it is about to go. With momentum 0 it is SGD.

    d = clip(rescale_grad·g) + l2·w
    m ← μ·m − lr·d          lr is inside m, so each past gradient keeps the rate of its step
    w ← w + μ·m − lr·d
    """

    pointwise = True
    _depends_on = "momentum", "l2"

    def __init__(
        self,
        params: Mapping[str, Mat],
        lr: float = 0.1,
        *,
        momentum: float = 0.9,
        l2: float = 0.0,
        rescale_grad: float = 1.0,
        **common: Any,
    ) -> None:
        check_range(1, momentum=momentum)
        check_range(math.inf, l2=l2)
        if not rescale_grad > 0:
            raise ValueError(f"rescale_grad must be above 0, not {rescale_grad}")
        self.momentum, self.l2, self.rescale_grad = momentum, l2, rescale_grad
        self.slots = ("m",) if momentum else ()
        super().__init__(params, lr, **common)

    def update(self, w: Array, g: Array, state: Slots, lr: float) -> None:
        descent = g + self.l2 * w  # formed first: MXNet's class slips here, and uses the new w
        descent *= lr
        w -= descent
        if self.momentum:
            m = state["m"]
            m *= self.momentum
            m -= descent
            w += self.momentum * m
