"""Cut an array of any rank into a stack of equal blocks, and put it together again."""

import math

from minirnn.backend import Array, xp


class Blocks:
    """Each axis is cut into equal pieces of at most `longest`, and zeros fill up the last."""

    def __init__(self, shape: tuple[int, ...], longest: int | None) -> None:
        self.whole = shape
        shape = shape or (1,)
        self.grid = tuple(math.ceil(d / (longest or d)) for d in shape)
        self.block = tuple(math.ceil(d / n) for d, n in zip(shape, self.grid, strict=True))
        self.shape = (math.prod(self.grid), *self.block)
        self._padded = tuple(n * b for n, b in zip(self.grid, self.block, strict=True))
        self._used = tuple(slice(d) for d in shape)

    def cut(self, x: Array) -> Array:
        """(d₁, d₂, ...) to (blocks, b₁, b₂, ...)."""
        if x.size < math.prod(self._padded):
            padded = xp.zeros(self._padded, x.dtype)
            padded[self._used] = x
            x = padded
        k = len(self.block)
        x = x.reshape([size for pair in zip(self.grid, self.block, strict=True) for size in pair])
        x = x.transpose(*range(0, 2 * k, 2), *range(1, 2 * k, 2))
        return xp.ascontiguousarray(x).reshape(self.shape)

    def join(self, stack: Array) -> Array:
        k = len(self.block)
        x = stack.reshape(self.grid + self.block)
        x = x.transpose([axis for i in range(k) for axis in (i, k + i)])
        return xp.ascontiguousarray(x.reshape(self._padded)[self._used]).reshape(self.whole)
