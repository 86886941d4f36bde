"""A running average of the weights. Until the rate has decayed, it predicts better than they do."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from minirnn.backend import to_numpy, xp
from minirnn.checks import Mat

EVERY = 4  # steps: the weights of neighbouring steps are too alike to be worth adding


class Average:
    def __init__(self, params: Mapping[str, Mat]) -> None:
        self.params = params
        self.arrays = {name: p.w.copy() for name, p in params.items()}

    def update(self, step: int) -> None:
        """Recent weights count most, so that their mean age is a sixth of the steps so far."""
        if step % EVERY == 0:
            share = 5 / (step // EVERY + 4)
            for name, average in self.arrays.items():
                average += share * (self.params[name].w - average)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Inside the block, the weights and their average have changed places."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for name, p in self.params.items():
            # In place, since a model may keep views of its weights.
            self.arrays[name], p.w[...] = p.w.copy(), self.arrays[name]

    def state_dict(self) -> dict[str, np.ndarray]:
        return {name: to_numpy(average) for name, average in self.arrays.items()}

    def load_state_dict(self, saved: Mapping[str, np.ndarray]) -> None:
        self.arrays = {name: xp.array(saved[name]) for name in self.arrays}
