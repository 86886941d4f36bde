"""A solver moves each parameter against its gradient. With it, a training step is complete:

Wx, Wh, b, Wy = (Mat(rng.normal(0, 0.1, s)) for s in [(V, 4 * H), (H, 4 * H), (4 * H,), (H, V)])
solver = RMSprop({"Wx": Wx, "Wh": Wh, "b": b, "Wy": Wy}, lr=0.01)
xs, zeros = Mat(np.eye(V)[ids[:-1]]), Mat(np.zeros((B, H)))  # ids (T + 1, B) are B pieces of text
with Graph() as graph:
    hs, _ = unroll(lstm, xs, [zeros, zeros], Wx, Wh, b)
    loss = cross_entropy(hs @ Wy, ids[1:])
graph.backward(loss)
solver.step()
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from minirnn.backend import Array, xp
from minirnn.core.tape import Mat

Slots = dict[str, Array]  # what a solver remembers about one parameter


class Solver:
    """The loop over the parameters. A subclass names its `slots`, and writes `update`."""

    slots: tuple[str, ...] = ()  # arrays shaped like the parameter, which start at zero

    def __init__(self, params: Mapping[str, Mat], lr: float) -> None:
        self.params, self.lr = dict(params), lr  # lr is the learning rate
        self.state = {name: self.new_state(p.w) for name, p in params.items()}

    def new_state(self, w: Array) -> Slots:
        return {slot: xp.zeros(w.shape, w.dtype) for slot in self.slots}

    def step(self) -> Any:
        """Update each parameter that has a gradient, and clear the gradients for the next batch."""
        self.move({name: p for name, p in self.params.items() if p.has_grad}, self.lr)
        for p in self.params.values():
            p.zero_grad()

    def move(self, params: Mapping[str, Mat], lr: float) -> None:
        for name, p in params.items():
            self.update(p.w, p.dw, self.state[name], lr)

    def update(self, w: Array, g: Array, state: Slots, lr: float) -> None:
        """Change the weights `w` in place, given their gradient `g`."""
        raise NotImplementedError


class RMSprop(Solver):
    """Divide each element of the gradient by its recent size (Tieleman and Hinton 2012)."""

    slots: tuple[str, ...] = ("s",)  # a running mean of g². It starts at 0, so early steps are long
    decay_rate = 0.999  # the share of s that is kept at each step
    eps = 1e-8  # so that nothing is divided by zero
    clip: Any = 5.0  # one huge gradient must not throw the weights far away
    regc = 0.0  # pulls each weight towards zero

    def update(self, w: Array, g: Array, state: Slots, lr: float) -> None:
        clipped = g.clip(-self.clip, self.clip) if self.clip else g  # s sees all of g
        state["s"] = self.decay_rate * state["s"] + (1 - self.decay_rate) * g * g
        w -= lr * clipped / np.sqrt(state["s"] + self.eps) + self.regc * w
