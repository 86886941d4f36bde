"""The packed matrix product: a tile of the result stays in registers while its sums grow.

The right-hand matrix (K, N) is first laid out as panels (N / width, K, width), as wide as a tile.
A tile then reads its weights from consecutive addresses, at the processor's full speed.
"""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minirnn.compiler import host
from minirnn.compiler.cpu import simd
from minirnn.compiler.cpu.compiler import helper
from minirnn.compiler.cpu.simd import INT64, Vector, gather, lanes, load, store

ROWS = 6
VECTORS = host.vector_registers() // 8  # ROWS x VECTORS sums take three quarters of the registers
BLOCK = 1 << 17  # bytes of panels that stay in the second-level cache while all rows pass
DEPTH = 512  # the longest run of k in a tile, so that its rows of `a` stay in the first-level cache


@cache
def panel_width(dtype: np.dtype[Any]) -> int:
    return VECTORS * host.vector_bytes() // dtype.itemsize


@helper
def pack(panels: Any, w: Any) -> None:
    """Lay w out as panels. What fills the last panel past w's last column is never used."""
    (K, N), width = w.shape, VECTORS * lanes(w)
    if w.strides[1] == w.itemsize:
        for k in range(K):
            for j in range(0, len(panels) * width, lanes(w)):
                store(panels, (j // width, k, j % width), width, load(w, (k, j), N - j))
    else:  # a transposed matrix
        for j in range(0, len(panels) * width, lanes(w)):
            for k in range(K):
                store(panels, (j // width, k, j % width), width, gather(w, (k, j), N - j))


@helper
def multiply(c: Any, a: Any, panels: Any, add: bool) -> None:
    """c = a @ w, or with `add` c += a @ w, where `panels` is w packed. Rows are contiguous.

    Callers write boolean(True): for a bare True or False, Numba would compile this once each.
    """
    (M, N), (P, K, width) = c.shape, panels.shape
    tiles = (M + ROWS - 1) // ROWS  # of even height: 25 rows are 5 x 5, not 4 x 6 and a slow 1
    runs = (K + DEPTH - 1) // DEPTH
    for run in range(runs):
        k, depth = K * run // runs, K * (run + 1) // runs - K * run // runs
        block = BLOCK // (depth * width * panels.itemsize) + 1
        for first in range(0, P, block):
            for tile in range(tiles):
                i, rows = M * tile // tiles, M * (tile + 1) // tiles - M * tile // tiles
                for p in range(first, min(first + block, P)):
                    _tile(c, a, panels, (i, p, k), (rows, N - p * width, depth), add or run > 0)


@intrinsic
def _tile(_: Any, c: Any, a: Any, panels: Any, at: Any, size: Any, add: Any) -> Any:
    """With at = (i, p, k) and size = (rows, columns, depth), in the first `columns` of panel p:

    c[i:i+rows] (+)= a[i:i+rows, k:k+depth] @ panels[p, k:k+depth]

    This writes LLVM code, so its Python loops run only once, and leave straight lines behind.
    """
    vector = Vector(c.dtype)

    def emit(context: Any, build: Any, _: Any, args: Any) -> None:
        i, p, k = cgutils.unpack_tuple(build, args[3])
        rows, columns, depth = cgutils.unpack_tuple(build, args[4])
        j = build.mul(p, INT64(VECTORS * vector.lanes))
        weights = simd.element(context, build, panels, args[2], [p, k, INT64(0)])
        # A last panel with few columns, such as the 65th of 65, gets a tile of one vector.
        narrow = build.icmp_signed("<=", columns, INT64(vector.lanes))
        for height, across in product(range(1, ROWS + 1), (1, VECTORS)):
            wanted = build.icmp_signed("==", rows, INT64(height))
            with build.if_then(build.and_(wanted, narrow if across == 1 else build.not_(narrow))):
                each = [build.add(i, INT64(m)) for m in range(height)]
                outs = [simd.element(context, build, c, args[0], [row, j]) for row in each]
                lefts = [simd.element(context, build, a, args[1], [row, k]) for row in each]
                for out in outs:  # c comes to the cache while the sums are made
                    for n in range(0, across * vector.lanes, 512 // c.dtype.bitwidth):
                        simd.fetch(build, build.gep(out, [INT64(n)]))
                for (m, n), total in _sums(build, vector, lefts, weights, depth, across).items():
                    skip = INT64(n * vector.lanes)
                    place = build.gep(outs[m], [skip]), build.sub(columns, skip)
                    with build.if_then(args[5]):
                        _add_to(build, total, simd.read(build, vector, *place))
                    simd.write(build, vector, *place, build.load(total))

    triple = types.UniTuple(types.int64, 3)
    return types.void(c, a, panels, triple, triple, types.boolean), emit


def _sums(
    build: Any, vector: Vector, lefts: list[Any], weights: Any, depth: Any, across: int
) -> dict[Any, Any]:
    """sums[m, n] is the sum over k of lefts[m][k] times vector n of the weights' row k."""
    # A multiply-add takes four cycles. A low tile has too few sums to fill that time, so it works
    # on several k at once, each in a chain of sums of its own.
    chains = [
        {
            at: cgutils.alloca_once_value(build, vector.ir(None))
            for at in np.ndindex(len(lefts), across)
        }
        for _ in range(min(4, ROWS // len(lefts)))
    ]
    weights = build.bitcast(weights, vector.ir.as_pointer())

    def accumulate(sums: dict[Any, Any], k: ir.Value) -> None:
        row = build.gep(weights, [build.mul(k, INT64(VECTORS))])
        w = [build.load(build.gep(row, [INT64(n)]), align=1) for n in range(across)]
        for m, left in enumerate(lefts):
            x = simd.repeat(build, build.load(build.gep(left, [k])), vector.lanes)
            for n in range(across):
                _add_to(build, sums[m, n], build.fmul(x, w[n], flags=["contract"]))

    stride = INT64(len(chains))
    whole = build.sub(depth, build.urem(depth, stride))
    with cgutils.for_range_slice(build, INT64(0), whole, stride) as (k, _):
        for offset, sums in enumerate(chains):
            accumulate(sums, build.add(k, INT64(offset)))
    with cgutils.for_range_slice(build, whole, depth, INT64(1)) as (k, _):
        accumulate(chains[0], k)
    for sums in chains[1:]:
        for at, total in sums.items():
            _add_to(build, chains[0][at], build.load(total))
    return chains[0]


def _add_to(build: Any, total: ir.Value, term: ir.Value) -> None:
    build.store(build.fadd(build.load(total), term, flags=["contract"]), total)
