"""Clipped RMSprop: the core's rule, with options and with all that the other solvers have."""

from collections.abc import Mapping
from typing import Any

from minirnn.checks import Mat
from minirnn.core import solver as core
from minirnn.solvers.base import Solver
from minirnn.solvers.mistakes import check_range


class RMSprop(Solver, core.RMSprop):
    """Divide each element of the gradient by its recent size, exactly as recurrentjs does.

        s ← ρ·s + (1 − ρ)·g²                  g is not yet clipped
        w ← w − lr·clip(g) / √(s + ε) − λ·w   λ is `regc`, and is not scaled by lr

    There is no bias correction, so the first step is lr / √(1 − ρ): about 32·lr.
    """

    pointwise = True
    clips_itself = True
    _depends_on = "decay_rate", "eps", "regc"

    def __init__(
        self,
        params: Mapping[str, Mat],
        lr: float = 1e-3,
        *,
        decay_rate: float = core.RMSprop.decay_rate,
        eps: float = core.RMSprop.eps,
        regc: float = core.RMSprop.regc,
        clip: float | None = core.RMSprop.clip,
        **common: Any,
    ) -> None:
        check_range(1, decay_rate=decay_rate, eps=eps, regc=regc)
        self.decay_rate, self.eps, self.regc = decay_rate, eps, regc
        super().__init__(params, lr, clip=clip, **common)
