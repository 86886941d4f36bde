"""What all solvers share: state, clipping, weight decay and the schedule."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minirnn.backend import Array, to_numpy, xp
from minirnn.engine import Mat
from minirnn.fuse.update import apply_pointwise, measure

Slots: TypeAlias = dict[str, Array]  # what a solver remembers about one parameter


class Stats(NamedTuple):
    """What happened in one step."""

    lr: float  # the rate, after the schedule
    grad_norm: float  # over all parameters, before clipping
    ratio_clipped: float  # the share of all elements that were beyond `clip`
    skipped: bool  # the gradient was not finite, so nothing was changed


class Solver:
    """Moves parameters against their gradients. A subclass names its `slots` and writes `update`.

    clip: limit each element of the gradient to ±clip. None or 0 is no limit.
    clip_norm: first scale the whole gradient down to this norm, if it is longer.
    weight_decay: shrink every weight by lr·weight_decay each step, apart from the gradient.
    schedule: a function of the step t = 1, 2, ... that multiplies `lr`.
    """

    slots: tuple[str, ...] = ()  # arrays shaped like the parameter, which start at zero
    pointwise = False  # promises that `update` treats each element alone, so it can be compiled
    rescale_grad = 1.0

    def __init__(
        self,
        params: Mapping[str, Mat],
        lr: float = 1e-3,
        *,
        clip: float | None = None,
        clip_norm: float | None = None,
        weight_decay: float = 0.0,
        schedule: Callable[[int], float] | None = None,
    ) -> None:
        check_range(math.inf, lr=lr, clip=clip, clip_norm=clip_norm, weight_decay=weight_decay)
        # A parameter that is shared under two names must still move only once.
        self.params = dict({id(p): (name, p) for name, p in params.items()}.values())
        self.lr, self.clip, self.clip_norm = lr, clip, clip_norm
        self.weight_decay, self.schedule = weight_decay, schedule
        self.t = 0
        self.state = {name: self.new_state(p.w) for name, p in self.params.items()}

    def new_state(self, w: Array) -> Slots:
        return {slot: xp.zeros_like(w, order="C") for slot in self.slots}

    def observe(self, g: Array, state: Slots) -> None:
        """Look at a gradient before it is clipped by value. Most rules have no need to."""

    def update(self, w: Array, g: Array, state: Slots, lr: float) -> None:
        """Change `w` and the arrays in `state`, in place."""
        raise NotImplementedError

    def step(self) -> Stats:
        """Update every parameter from its `dw`, and clear the gradients."""
        gradients = [p.dw for p in self.params.values()]
        scale, limit = self.rescale_grad, self.clip or math.inf
        squares, beyond = measure(gradients, limit / scale)
        norm = scale * math.sqrt(squares)
        lr = float(self.lr * (self.schedule(self.t + 1) if self.schedule else 1))
        if math.isfinite(norm):
            if self.clip_norm and norm > self.clip_norm:
                scale *= self.clip_norm / norm
                beyond = beyond and measure(gradients, limit / scale)[1]
            self.t += 1
            self.apply(scale, lr)
        else:
            logging.getLogger("minirnn").warning("Skipped a step: its gradient is not finite.")
        for p in self.params.values():
            p.zero_grad()
        return Stats(lr, norm, beyond / sum(g.size for g in gradients), not math.isfinite(norm))

    def apply(self, scale: float, lr: float) -> None:
        def rule(w: Array, g: Array, *slots: Array) -> None:
            state = dict(zip(self.slots, slots, strict=True))
            self.move(w, g, state, scale, lr)
            # The rule may have put other arrays in the slots.
            replaced = [
                (a, b.copy()) for a, b in zip(slots, state.values(), strict=True) if a is not b
            ]
            for slot, value in replaced:
                slot[...] = value

        if self.pointwise:
            arrays = [(p.w, p.dw, *self.state[name].values()) for name, p in self.params.items()]
            apply_pointwise(rule, arrays)
        else:
            for name, p in self.params.items():
                self.move(p.w, p.dw, self.state[name], scale, lr)

    def move(self, w: Array, g: Array, state: Slots, scale: float, lr: float) -> None:
        """One parameter's whole step."""
        if scale != 1 or self.clip_norm:
            g = g * scale
        self.observe(g, state)
        if self.clip:
            g = g.clip(-self.clip, self.clip)
        if self.weight_decay:
            w *= 1 - lr * self.weight_decay
        self.update(w, g, state, lr)

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of the state, as host arrays named "t" and "parameter/slot"."""
        arrays = {key: to_numpy(array).copy() for key, array in self._arrays().items()}
        return {"t": np.array(self.t), **arrays}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Restore what `state_dict` gave, from a solver with the same options and parameters."""
        arrays = self._arrays()
        wanted = {"t": (), **{key: array.shape for key, array in arrays.items()}}
        for key in sorted(wanted.keys() | saved.keys()):
            if key not in saved or np.shape(saved[key]) != wanted.get(key):
                raise ValueError(f"the saved state does not fit this solver: see {key!r}")
        self.t = int(saved["t"])
        for key, array in arrays.items():
            array[...] = xp.asarray(saved[key])

    def _arrays(self) -> dict[str, Array]:
        return {
            f"{name}/{slot}": array
            for name, slots in self.state.items()
            for slot, array in slots.items()
        }


def check_range(below: float, **options: float | None) -> None:
    """Refuse any option that is negative, NaN, or not below the bound."""
    for name, value in options.items():
        if value is not None and not 0 <= value < below:
            bound = "finite" if below == math.inf else f"below {below}"
            raise ValueError(f"{name} must be at least 0 and {bound}, not {value}")
