"""The packed matrix product: a tile of the result stays in registers while its sums grow.

The right-hand matrix (K, N) is first laid out as panels (N / width, K, width), where `width` is that
of a tile. A tile then reads its weights from consecutive addresses, at the processor's full speed.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minirnn.backend import host
from minirnn.backend.cpu.compiler import helper
from minirnn.backend.cpu.simd import INT64, Vector, call, element, fetch, read, repeat, suffix, write, gather, lanes, load, store

ROWS = 6
VECTORS = host.vector_registers() // 8  # ROWS x VECTORS sums take three quarters of the registers
BLOCK = 1 << 17  # bytes of panels that stay in the second-level cache while all rows pass
DEPTH = 512  # the longest run of k in a tile, so that its rows of `a` stay in the first-level cache


def panel_width(dtype: np.dtype[Any]) -> int:
    return VECTORS * host.vector_bytes() // dtype.itemsize


@intrinsic
def _tile(_: Any, c: Any, a: Any, panels: Any, at: Any, size: Any, add: Any) -> Any:
    """With at = (i, p, k) and size = (rows, depth), and only where c has those columns:

    c[i:i+rows, panel p] (+)= a[i:i+rows, k:k+depth] @ panels[p, k:k+depth]
    """
    vector = Vector(c.dtype)
    width = VECTORS * vector.lanes

    def emit(context: Any, build: Any, _: Any, args: Any) -> None:
        i, p, k = cgutils.unpack_tuple(build, args[3])
        rows, depth = cgutils.unpack_tuple(build, args[4])
        column = build.mul(p, INT64(width))
        columns = build.sub(build.extract_value(context.make_array(c)(context, build, args[0]).shape, 1), column)
        weights = element(context, build, panels, args[2], [p, k, INT64(0)])

        def unrolled(rows: int, vectors: int) -> None:
            lefts = [element(context, build, a, args[1], [build.add(i, INT64(m)), k]) for m in range(rows)]
            outs = [element(context, build, c, args[0], [build.add(i, INT64(m)), column]) for m in range(rows)]
            # A multiply-add takes four cycles, so a low tile takes several k at once, in sums of their own.
            chains = ROWS // rows if rows > 1 else 4
            sums = {
                (chain, m, n): cgutils.alloca_once_value(build, vector.ir(None))
                for chain in range(chains)
                for m in range(rows)
                for n in range(vectors)
            }

            def accumulate(chain: int, k: ir.Value) -> None:
                row = build.bitcast(build.gep(weights, [build.mul(k, INT64(width))]), vector.ir.as_pointer())
                w = [build.load(build.gep(row, [INT64(n)]), align=1) for n in range(vectors)]
                for m in range(rows):
                    x = repeat(build, build.load(build.gep(lefts[m], [k])), vector.lanes)
                    for n in range(vectors):
                        total = sums[chain, m, n]
                        name = f"llvm.fmuladd.{suffix(vector)}"
                        build.store(call(build, name, vector.ir, x, w[n], build.load(total)), total)

            for out in outs:  # have c on its way to the cache while the sums are made
                for n in range(0, vectors * vector.lanes, 512 // c.dtype.bitwidth):
                    fetch(build, build.gep(out, [INT64(n)]))
            whole = build.sub(depth, build.urem(depth, INT64(chains)))
            with cgutils.for_range_slice(build, INT64(0), whole, INT64(chains)) as (first, _):
                for chain in range(chains):
                    accumulate(chain, build.add(first, INT64(chain)))
            with cgutils.for_range_slice(build, whole, depth, INT64(1)) as (last, _):
                accumulate(0, last)

            for m, n in np.ndindex(rows, vectors):
                address = build.gep(outs[m], [INT64(n * vector.lanes)])
                count = build.sub(columns, INT64(n * vector.lanes))
                total = build.load(sums[0, m, n])
                for chain in range(1, chains):
                    total = build.fadd(total, build.load(sums[chain, m, n]))
                build.store(total, sums[0, m, n])
                with build.if_then(args[5]):
                    build.store(build.fadd(total, read(build, vector, address, count)), sums[0, m, n])
                write(build, vector, address, count, build.load(sums[0, m, n]))

        for height in range(1, ROWS + 1):
            with build.if_then(build.icmp_signed("==", rows, INT64(height))):
                unrolled(height, VECTORS)

    three, two = types.UniTuple(types.int64, 3), types.UniTuple(types.int64, 2)
    return types.void(c, a, panels, three, two, types.boolean), emit


@helper
def multiply(c: Any, a: Any, panels: Any, add: bool) -> None:
    """c = a @ w, or with `add` c += a @ w, where `panels` is w packed. Rows are contiguous."""
    (M, K), width = a.shape, panels.shape[2]
    P = (c.shape[1] + width - 1) // width
    tiles = (M + ROWS - 1) // ROWS  # of even height: 25 rows are five fives, not four sixes and a one
    runs = (K + DEPTH - 1) // DEPTH
    for run in range(runs):
        k, depth = K * run // runs, K * (run + 1) // runs - K * run // runs
        block = BLOCK // (depth * width * panels.itemsize) + 1
        for first in range(0, P, block):
            for tile in range(tiles):
                i, end = M * tile // tiles, M * (tile + 1) // tiles
                for p in range(first, min(first + block, P)):
                    _tile(c, a, panels, (i, p, k), (end - i, depth), add or run > 0)


@helper
def pack(panels: Any, w: Any) -> None:
    """Lay w out as panels, with zeros after its last column."""
    (K, N), width = w.shape, panels.shape[2]
    if w.strides[1] == w.itemsize:
        for k in range(K):
            for p in range((N + width - 1) // width):
                for j in range(0, width, lanes(w)):
                    store(panels, (p, k, j), width, load(w, (k, p * width + j), N - p * width - j))
    else:  # a transposed matrix
        for p in range((N + width - 1) // width):
            for j in range(0, width, lanes(w)):
                for k in range(K):
                    store(panels, (p, k, j), width, gather(w, (k, p * width + j), N - p * width - j))
