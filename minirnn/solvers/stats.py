"""What a solver reports about a step."""

import numpy as np

from minirnn.backend import Array


class Stats:
    """What happened in one step. On a GPU, the numbers are fetched only when they are read."""

    def __init__(self, lr: float, norm: Array, beyond: Array, elements: int, loss: Array) -> None:
        self.lr = lr  # after the schedule
        self.finite = norm < np.inf  # False for NaN too. On a GPU this stays on the device
        if loss is not None:
            self.finite = self.finite & np.isfinite(loss)
        self._norm, self._beyond, self._elements = norm, beyond, elements

    def __repr__(self) -> str:
        names = "lr", "grad_norm", "ratio_clipped", "skipped"
        return f"Stats({', '.join(f'{name}={getattr(self, name)}' for name in names)})"

    @property
    def grad_norm(self) -> float:
        """Over all parameters, before clipping."""
        return float(self._norm)

    @property
    def ratio_clipped(self) -> float:
        """The share of all elements that were beyond `clip`."""
        return float(self._beyond) / self._elements

    @property
    def skipped(self) -> bool:
        """The loss or the gradient was not finite, so no weight and no slot was changed."""
        return not self.finite
