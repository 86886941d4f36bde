"""The layers without a state."""

from typing import Any

import numpy as np

from minirnn.checks import Mat
from minirnn.compiler.dense import linear, linear_cross_entropy, linear_losses, look_up
from minirnn.layers.base import Layer, Seed, as_mat, check_sizes, uniform
from minirnn.ops.arrays import row_pluck
from minirnn.ops.losses import cross_entropy, each_loss


class Embedding(Layer):
    """A learned vector for each token: ids (...) give (..., size)."""

    def __init__(
        self,
        vocab_size: int,
        size: int,
        *,
        seed: Seed = None,
        dtype: Any = "float32",
        fused: bool = True,
    ) -> None:
        check_sizes(vocab_size=vocab_size, size=size)
        self.W = Mat(np.random.default_rng(seed).standard_normal((vocab_size, size)), dtype)
        self.fused = fused

    def __call__(self, tokens: Any) -> Mat:
        return self._either(look_up, row_pluck, self.W, tokens=tokens)


class Linear(Layer):
    """x @ W + b: (..., inputs) gives (..., outputs)."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        seed: Seed = None,
        dtype: Any = "float32",
        fused: bool = True,
    ) -> None:
        check_sizes(inputs=inputs, outputs=outputs)
        self.W = uniform(np.random.default_rng(seed), (inputs, outputs), inputs**-0.5, dtype)
        self.b = Mat(np.zeros(outputs), dtype)
        self.fused = fused

    def _operands(self, x: Any) -> tuple[Mat, Mat, Mat]:
        W = self.W
        x, b = as_mat(x, W.w.dtype), as_mat(self.b, W.w.dtype)
        if x.w.shape[-1:] + b.w.shape != W.w.shape or W.w.ndim != 2 or not x.w.size:
            raise ValueError(
                f"linear of shapes {x.shape}, {W.shape} and {b.shape}: x, W and b must be "
                "(..., D), (D, N) and (N,), with no axis of length 0"
            )
        return x, W, b

    def __call__(self, x: Any) -> Mat:
        return self._either(linear, _plain_linear, *self._operands(x))

    def cross_entropy(self, x: Any, targets: Any, mask: Any = None) -> Mat:
        """The loss of this layer's outputs, taken as logits."""
        if type(self).__call__ is not Linear.__call__:
            return cross_entropy(self(x), targets, mask)
        operands = self._operands(x)
        return self._either(
            linear_cross_entropy, _plain_loss, *operands, targets=targets, mask=mask
        )

    def losses(self, x: Any, targets: Any) -> np.ndarray:
        """The loss for each target, as a host array."""
        if type(self).__call__ is not Linear.__call__:
            return each_loss(self(x).w, targets)
        return self._either(linear_losses, _plain_losses, *self._operands(x), targets=targets)


def _plain_linear(x: Mat, W: Mat, b: Mat) -> Mat:
    return x @ W + b


def _plain_loss(x: Mat, W: Mat, b: Mat, *, targets: Any, mask: Any) -> Mat:
    return cross_entropy(_plain_linear(x, W, b), targets, mask)


def _plain_losses(x: Mat, W: Mat, b: Mat, *, targets: Any) -> np.ndarray:
    return each_loss(_plain_linear(x, W, b).w, targets)
