"""The processor's peak: large float32 matrix products in BLAS, on all cores."""

from collections.abc import Callable

import numpy as np

SIZE = 2000
FLOPS = 2 * SIZE**3


def peak() -> Callable[[], object]:
    a, b, out = np.ones((3, SIZE, SIZE), np.float32)
    return lambda: np.matmul(a, b, out=out)
