"""Shampoo (Gupta, Koren and Singer 2018): precondition each axis of a gradient with a matrix."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from minirnn.backend import Array, xp
from minirnn.checks import Mat
from minirnn.compiler.rule import apply_pointwise, side_by_side
from minirnn.core.solver import Slots
from minirnn.solvers.adam import adam_direction
from minirnn.solvers.base import Solver
from minirnn.solvers.blocks import Blocks
from minirnn.solvers.mistakes import check_range
from minirnn.solvers.roots import eigen_root, iterative_root

Setting: TypeAlias = float | Callable[[int], float]  # a number, or a function of the step t
ROOTS = {"eigen": eigen_root, "iterative": iterative_root}
blocks_of = lru_cache(Blocks)


@dataclass
class _Part:
    """One parameter, during a step. `g` and `step` are stacks of blocks: (blocks, d₁, ..., dₖ)."""

    w: Array
    blocks: Blocks
    state: Slots
    g: Array
    step: Array


class Shampoo(Solver):
    """RMSprop evens out the sizes of a gradient's elements. Shampoo also undoes their correlations.

    For a block of rank k, let Fᵢ be its gradient with axis i, of length dᵢ, as the rows.

        m  ← β·m + γ·g                      momentum, momentum_weight
        Sᵢ ← a·Sᵢ + b·q·Fᵢ·Fᵢᵀ              stats_decay, stats_weight; every q = stats_every steps
        Pᵢ ← (Sᵢ/dᵢ + ridge·I)^(−alpha/k)   every roots_every steps
        w  ← w − lr·(m with each Pᵢ applied along its axis)      for a matrix, P₁·m·P₂

    alpha: one number for all axes, or one for each. The larger, the more an axis is evened out.
    ridge: is eps + relative_eps · (the mean eigenvalue).
    graft: give each block's step the length of Adam's, and leave vectors to Adam altogether.
    block: cut axes into pieces of at most this length. None leaves them whole.
    max_size: an axis that is still longer than this gets only a diagonal Pᵢ.
    warm_start: before the first regular root, update Sᵢ at every step and Pᵢ at t = 1, 2, 4, ...
    """

    def __init__(
        self,
        params: Mapping[str, Mat],
        lr: float = 1e-2,
        *,
        momentum: Setting = 0.8,
        momentum_weight: Setting | None = None,
        stats_decay: Setting = 0.96,
        stats_weight: Setting = 0.01,
        stats_every: Setting = 4,
        roots_every: Setting = 40,
        alpha: Setting | Sequence[float] = 1.0,
        eps: float = 0.0,
        relative_eps: float = 0.05,
        root: str = "eigen",
        graft: bool = True,
        graft_decay: float = 0.99,
        block: int | None = 128,
        max_size: int = 768,
        warm_start: bool = True,
        **common: Any,
    ) -> None:
        self.momentum, self.momentum_weight = momentum, momentum_weight
        self.stats_decay, self.stats_weight = stats_decay, stats_weight
        self.stats_every, self.roots_every, self.warm_start = stats_every, roots_every, warm_start
        self.alpha, self.eps, self.relative_eps, self.root = alpha, eps, relative_eps, root
        self.graft, self.graft_decay = graft, graft_decay
        self.block, self.max_size = block, max_size
        self.t = 1
        check_range(1, momentum=self._now(momentum), graft_decay=graft_decay)
        check_range(math.inf, eps=eps, relative_eps=relative_eps)
        for each in alpha if isinstance(alpha, Sequence) else [self._now(alpha)]:
            check_range(math.inf, alpha=each)
        if min(self._now(stats_every), self._now(roots_every), 1 if block is None else block) < 1:
            raise ValueError("stats_every, roots_every and block must be at least 1")
        if root not in ROOTS or eps + relative_eps == 0:
            raise ValueError(f"root must be one of {list(ROOTS)}, and eps or relative_eps above 0")
        super().__init__(params, lr, **common)

    @classmethod
    def tensorflow(
        cls,
        params: Mapping[str, Mat],
        *,
        learning_rate: Setting = 1.0,
        gbar_decay: Setting = 0.0,
        gbar_weight: Setting = 1.0,
        mat_gbar_decay: Setting = 1.0,
        mat_gbar_weight: Setting = 1.0,
        precond_update_interval: Setting = 1,
        svd_interval: Setting = 1,
        max_matrix_size: int = 768,
        epsilon: float = 1e-4,
        alpha: Setting = 0.5,
        use_iterative_root: bool = False,
        use_locking: bool = False,  # this and `name` do not affect the numbers
        name: str = "Shampoo",
        **common: Any,
    ) -> "Shampoo":
        """The rule of `tf.contrib.opt.ShampooOptimizer`, from its option names and defaults."""
        if callable(learning_rate):
            common["schedule"], learning_rate = learning_rate, 1.0
        return cls(
            params,
            learning_rate,
            momentum=gbar_decay,
            momentum_weight=gbar_weight,
            stats_decay=mat_gbar_decay,
            stats_weight=mat_gbar_weight,
            stats_every=precond_update_interval,
            roots_every=svd_interval,
            alpha=alpha,
            eps=epsilon,
            relative_eps=0.0,
            root="iterative" if use_iterative_root else "eigen",
            graft=False,
            block=None,
            max_size=max_matrix_size,
            warm_start=False,
            **common,
        )

    def _now(self, setting: Setting) -> float:
        return setting(self.t) if callable(setting) else setting

    def _due(self, every: Setting) -> bool:
        return self.t % self._now(every) == 0

    def new_state(self, w: Array) -> Slots:
        count, *block = shape = blocks_of(w.shape, self.block).shape
        state = {"m": xp.zeros(shape, w.dtype)}
        if self.graft:
            state["v"] = xp.zeros(shape, w.dtype)
            if w.ndim < 2:  # Adam's step is all that it gets
                return state
        for i, d in enumerate(block):
            if isinstance(self.alpha, Sequence) and len(self.alpha) != len(block):
                raise ValueError(f"alpha must have one number for each axis of shape {w.shape}")
            if d > self.max_size:
                state[f"S{i}"] = xp.zeros((count, d), w.dtype)
            else:
                state[f"S{i}"] = xp.zeros((count, d, d), w.dtype)
                state[f"P{i}"] = xp.tile(xp.eye(d, dtype=w.dtype), (count, 1, 1))
        return state

    def _unless_skipped(self, rule: Callable[..., None], groups: Sequence[Any]) -> None:
        """Weights and averages change only through this, which a GPU can skip by itself."""
        apply_pointwise(rule, groups, only_if=self.stats.finite)

    def apply(self, params: Mapping[str, Any], lr: float) -> None:
        parts = []
        for name, p in sorted(params.items(), key=lambda item: -item[1].w.size):
            state, blocks = self.state[name], blocks_of(p.shape, self.block)
            g = blocks.cut(self.clipped(p.dw))
            parts.append(_Part(p.w, blocks, state, g, step=xp.empty(g.shape, g.dtype)))

        if self.graft:
            self._unless_skipped(
                self._adam_step, [(x.g, x.state["m"], x.state["v"], x.step) for x in parts]
            )
        else:
            self._unless_skipped(self._add_momentum, [(x.g, x.state["m"]) for x in parts])
        with np.errstate(all="ignore"):  # statistics that overflow are dealt with below
            jobs = [(part,) for part in parts if "S0" in part.state]
            side_by_side(self._shampoo_step, jobs, work=100 * sum(x.w.size for x in parts))

        def descend(w: Array, step: Array) -> None:
            self.decay(w, lr)
            w -= lr * step

        self._unless_skipped(descend, [(x.w, x.blocks.join(x.step)) for x in parts])

    def _shampoo_step(self, part: _Part) -> None:
        step = part.state["m"]
        for i in range(step.ndim - 1):
            step = self._precondition(step, part.g, part.state, i)
        if self.graft:
            step *= _ratio_of_lengths(part.step, step)
        part.step = step

    def _add_momentum(self, g: Array, m: Array) -> None:
        beta, gamma = self._now(self.momentum), self.momentum_weight
        m *= beta
        m += (1 - beta if gamma is None else self._now(gamma)) * g

    def _adam_step(self, g: Array, m: Array, v: Array, out: Array) -> None:
        self._add_momentum(g, m)
        v += (1 - self.graft_decay) * (g * g - v)
        out[...] = adam_direction(m, v, self._now(self.momentum), self.graft_decay, 1e-8, self.t)

    def _precondition(self, step: Array, g: Array, state: Slots, i: int) -> Array:
        """Bring Sᵢ and Pᵢ up to date, and apply Pᵢ to the first axis of `step`, which is axis i.

        That axis then goes last, so after k calls the axes are in their first order again.
        """
        S, P, k = state[f"S{i}"], state.get(f"P{i}"), g.ndim - 1
        count, d = S.shape[:2]
        a, b = self._now(self.stats_decay), self._now(self.stats_weight)
        alpha = self.alpha[i] if isinstance(self.alpha, Sequence) else self._now(self.alpha)
        exponent = -alpha / k
        early = self.warm_start and self.t < self._now(self.roots_every)
        rows = step.reshape(count, d, -1).swapaxes(1, 2)

        def accumulate(S: Array, new: Array) -> None:
            S[...] = a * S + b * (1 if P is None else self._now(self.stats_every)) * new

        if P is None or early or self._due(self.stats_every):
            F = xp.moveaxis(g, i + 1, 1).reshape(count, d, -1)
            new = (F * F).sum(2) / (d if k > 1 else 1) if P is None else F @ F.swapaxes(1, 2)
            self._unless_skipped(accumulate, [(S, new)])
        if P is None:
            S[...] = np.where(np.isfinite(S), S, 0)
            result = rows * np.where(S > 0, S**exponent, 0)[:, None, :]
        else:
            if self._due(self.roots_every) or (early and self.t.bit_count() == 1):
                self._refresh_root(S, P, exponent)
            result = rows @ P  # P is symmetric
        return result.reshape(count, *step.shape[2:], d)

    def _refresh_root(self, S: Array, P: Array, exponent: float) -> None:
        """A block whose statistics or new root are of no use keeps the root that it had."""
        finite = np.isfinite(S).all((1, 2))
        S[...] = np.where(finite[:, None, None], S, 0)  # start again, or it would never recover
        A = S.astype(np.float64) / S.shape[1]
        ridge = self.eps + self.relative_eps * A.trace(0, 1, 2) / S.shape[1]
        with suppress(np.linalg.LinAlgError):
            root = ROOTS[self.root](A, np.where(ridge > 0, ridge, 1), exponent)
            if self.graft:  # only the direction counts, so keep the numbers near 1
                root /= abs(root).max((1, 2), keepdims=True)
            root = root.astype(P.dtype)
            usable = finite & (ridge > 0) & np.isfinite(root).all((1, 2))
            P[...] = np.where(usable[:, None, None], root, P)


def _ratio_of_lengths(a: Array, b: Array) -> Array:
    """‖a‖ / ‖b‖ for each block, shaped to multiply it; 0 where b is 0."""
    aa, bb = (x.reshape(len(x), 1, -1) @ x.reshape(len(x), -1, 1) for x in (a, b))
    return np.where(bb > 0, np.sqrt(aa) / np.sqrt(bb), 0).reshape(-1, *[1] * (a.ndim - 1))
