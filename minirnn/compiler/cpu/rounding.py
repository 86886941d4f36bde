"""Round matrices to 16-bit integers, which x86 multiplies faster than it does float32.

Each row of a product's left side, and each column of its right side, is scaled to a length just
under 2^15. Every element then fits 16 bits, and by Cauchy-Schwarz no sum of products can overflow
32 bits, whatever the data. K numbers become `words(K)` words of 32 bits: number k shares a word
with number k + half, and the last word is the scale, as a float.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from minirnn.compiler.cpu.compiler import helper, kernel
from minirnn.compiler.cpu.maths import fabs, maximum, sqrt, where
from minirnn.compiler.cpu.simd import (
    INT32,
    first_lane,
    lane_max,
    lane_sum,
    lanes,
    load,
    splat,
    store,
)

LENGTH = 32700.0  # rounding 512 numbers adds at most √512 / 2 to a length, so it stays under 2^15
SPREAD = 512  # a number this many times smaller than its neighbour keeps only six bits


@kernel("real[:, :]")
def _is_even(x: Any) -> bool:
    (M, N), largest, total = x.shape, splat(x, 0), splat(x, 0)
    for i in range(M):
        in_row = row_total = splat(x, 0)
        for j in range(0, N, lanes(x)):
            size = fabs(load(x, (i, j), N - j))
            in_row, row_total = where(size > in_row, size, in_row), row_total + size
        largest, total = maximum(largest, in_row), total + row_total
    small, balance = lane_max(largest) / SPREAD, splat(x, 0)
    for i in range(0, M, M // 32 | 1):  # a few dozen rows show what is typical
        for j in range(0, N, lanes(x)):
            size = fabs(load(x, (i, j), N - j))
            balance = balance + ((size > 0) - 2 * (size > small))
    return lane_sum(balance) <= 0 and lane_sum(total) < np.inf


def can_be_rounded(x: np.ndarray) -> bool:
    """No if it is not finite, or if most of its elements would drown beside its largest."""
    return _is_even(x.dtype)(x if x.strides[1] == x.itemsize else x.T)


@intrinsic
def _pair(_: Any, low: Any, high: Any) -> Any:
    """Round two vectors to 16 bits, and put them in the two halves of each word."""

    def emit(_: Any, build: Any, __: Any, args: Any) -> ir.Value:
        def each(number: int) -> ir.Value:
            return ir.VectorType(INT32, low.lanes)([number] * low.lanes)

        # Adding 1.5 · 2^23 leaves the nearest integer in a float's lowest bits.
        magic = low.ir([1.5 * 2**23] * low.lanes)
        a, b = (build.bitcast(build.fadd(x, magic, flags=["contract"]), each(0).type) for x in args)
        both = build.or_(build.and_(a, each(0xFFFF)), build.shl(b, each(16)))
        return build.bitcast(both, low.ir)

    return low(low, high), emit


@helper
def _boost(squares: Any) -> Any:
    """1, unless these sums of squares have left the range of float32. Then what brings them in."""
    return where(squares < 1e-24, 2.0**80, where(squares > 1e36, 2.0**-80, 1.0))


@helper
def _scale(squares: Any, boost: Any) -> Any:
    """What one integer step stands for. It is never 0, and it is NaN or infinite if the data is."""
    return sqrt(squares) * (1 / LENGTH) * (1 / boost) + 2e-38


@helper
def _squares_along(a: Any, i: int, boost: Any) -> Any:
    K, step = a.shape[1], lanes(a)
    whole, even, odd = K - K % (2 * step), splat(a, 0), splat(a, 0)
    for k in range(0, whole, 2 * step):  # two sums, since each addition waits for the one before
        x, y = load(a, (i, k), step) * boost, load(a, (i, k + step), step) * boost
        even, odd = even + x * x, odd + y * y
    for k in range(whole, K, step):
        x = load(a, (i, k), K - k) * boost
        even = even + x * x
    return splat(a, lane_sum(even + odd))


@helper
def round_rows(q: Any, a: Any, half: int) -> None:
    """a (M, K) into q[:M, :half + 1]. A row of q must have room for two vectors more."""
    (M, K), step = a.shape, lanes(a)
    whole, spare = max(K - half, 0) // step * step, half + step
    for i in range(M):
        squares = _squares_along(a, i, 1.0)
        boost = _boost(squares)
        if first_lane(boost) != 1:
            squares = _squares_along(a, i, boost)
        store(q, (i, spare), step, _scale(squares, boost))
    for i in range(M):  # in a pass of its own, so that no row waits for its square root
        factor = 1 / load(q, (i, spare), step)
        for k in range(0, whole, step):
            low, high = load(a, (i, k), step), load(a, (i, half + k), step)
            store(q, (i, k), step, _pair(low * factor, high * factor))
        for k in range(whole, half, step):
            low, high = load(a, (i, k), K - k), load(a, (i, half + k), K - half - k)
            store(q, (i, k), step, _pair(low * factor, high * factor))
        q[i, half] = q[i, spare]


@helper
def _squares_down(sums: Any, w: Any, boosts: Any) -> None:
    (K, N), step = w.shape, lanes(w)
    sums[:] = 0
    for k in range(0, K, 4):
        for j in range(0, N, step):
            total, boost = load(sums, (j,), step), load(boosts, (j,), step)
            if k + 4 <= K and j + step <= N:
                for row in range(4):
                    x = load(w, (k + row, j), step) * boost
                    total = total + x * x
            else:
                for row in range(k, min(k + 4, K)):
                    x = load(w, (row, j), N - j) * boost
                    total = total + x * x
            store(sums, (j,), step, total)


@helper
def round_columns(panels: Any, w: Any, half: int, spare: Any) -> None:
    """w (K, N) into panels[:, :half + 1]. `spare` is two rows, each a vector longer than N."""
    (K, N), width, step = w.shape, panels.shape[2], lanes(w)
    sums, factors = spare[0, : N + step], spare[1, : N + step]
    factors[:] = 1
    _squares_down(sums, w, factors)
    boosted = splat(w, 0)
    for j in range(0, N, step):
        store(factors, (j,), N - j, _boost(load(sums, (j,), step)))
        boosted = boosted + (load(factors, (j,), step) != 1)
    if lane_sum(boosted):
        _squares_down(sums, w, factors)
    for j in range(0, N, step):
        scale = _scale(load(sums, (j,), step), load(factors, (j,), step))
        store(panels, (j // width, half, j % width), step, scale)
        store(factors, (j,), step, 1 / scale)
    for k in range(0, half, 4):
        p = at = 0
        for j in range(0, N, step):
            factor = load(factors, (j,), step)
            if half + k + 4 <= K and j + step <= N:
                for row in range(4):
                    low, high = load(w, (k + row, j), step), load(w, (half + k + row, j), step)
                    store(panels, (p, k + row, at), step, _pair(low * factor, high * factor))
            else:
                for row in range(k, min(k + 4, half)):
                    low = load(w, (row, j), (N - j) * (row < K))
                    high = load(w, (half + row, j), (N - j) * (half + row < K))
                    store(panels, (p, row, at), step, _pair(low * factor, high * factor))
            p, at = (p, at + step) if at + step < width else (p + 1, 0)
