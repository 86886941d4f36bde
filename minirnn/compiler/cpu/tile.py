"""The heart of a matrix product: a tile of the result stays in registers while its sums grow.

The same loops serve floats, and the pairs of 16-bit integers that `rounding` makes.
"""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minirnn.compiler import host
from minirnn.compiler.cpu import simd
from minirnn.compiler.cpu.compiler import kernel
from minirnn.compiler.cpu.simd import INT32, INT64, Vector

ROWS = 6
VECTORS = host.vector_registers() // 8  # ROWS x VECTORS sums take three quarters of the registers
BLOCK = 1 << 17  # bytes of panels that stay in the second-level cache while all rows pass
PAIR_PRODUCTS = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}

# For one k: each place (m, n) in the tile, with row m's number in all lanes, and vector n of w.
Operands = Iterator[tuple[tuple[int, int], ir.Value, ir.Value]]


@cache
def panel_width(dtype: np.dtype[Any]) -> int:
    return VECTORS * host.vector_bytes() // dtype.itemsize


@cache
def tile_address(real: np.dtype[Any], packed: np.dtype[Any]) -> int:
    """Where `_sweep`'s machine code lies.

    Numba compiles a function anew inside each of its callers, and this one takes seconds. So it is
    compiled once, and other kernels are given its address.
    """
    (compiled,) = _sweep(real, packed).overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def sweep(_: Any, c: Any, a: Any, panels: Any, add: Any, address: Any) -> Any:
    """Call `_sweep`. The address must be the one for the types of `c` and `panels`."""
    kinds = *(array.copy(layout="A") for array in (c, a, panels)), types.boolean

    def emit(context: Any, build: Any, _: Any, args: Any) -> None:
        pointer = context.call_conv.get_function_type(types.void, kinds).as_pointer()
        function = build.inttoptr(args[-1], pointer)
        context.call_conv.call_function(build, function, types.void, kinds, args[:-1])

    return types.void(*kinds, types.int64), emit


@kernel("real[:, :], real[:, :], packed[:, :, :], boolean")
def _sweep(c: Any, a: Any, panels: Any, add: bool) -> None:
    """c = a @ w, or with `add` c += a @ w, where w is the first rows of the panels."""
    (M, N), width = c.shape, panels.shape[2]
    tiles = (M + ROWS - 1) // ROWS  # of even height: 25 rows are 5 x 5, not 4 x 6 and a slow 1
    block = BLOCK // (a.shape[1] * width * panels.itemsize) + 1
    for first in range(0, len(panels), block):
        for tile in range(tiles):
            i, rows = M * tile // tiles, M * (tile + 1) // tiles - M * tile // tiles
            for p in range(first, min(first + block, len(panels))):
                _tile(c, a, panels, (i, p, rows, N - p * width), add)


@intrinsic
def _tile(_: Any, c: Any, a: Any, panels: Any, at: Any, add: Any) -> Any:
    """With at = (i, p, rows, columns), in the first `columns` of panel p:

    c[i:i+rows] (+)= a[i:i+rows] @ panels[p]

    This writes LLVM code, so its Python loops run only once, and leave straight lines behind.
    """
    vector = Vector(c.dtype)
    sums = _rounded_sums if panels.dtype == types.int32 else _float_sums

    def emit(context: Any, build: Any, _: Any, args: Any) -> None:
        i, p, rows, columns = cgutils.unpack_tuple(build, args[3])
        depth = build.extract_value(context.make_array(a)(context, build, args[1]).shape, 1)
        j = build.mul(p, INT64(VECTORS * vector.lanes))
        weights = simd.element(context, build, panels, args[2], [p, INT64(0), INT64(0)])
        weights = build.bitcast(weights, vector.ir.as_pointer())

        def operands(k: ir.Value) -> Operands:
            row = build.gep(weights, [build.mul(k, INT64(VECTORS))])
            rights = [build.load(build.gep(row, [INT64(n)]), align=1) for n in range(across)]
            for m in range(height):
                x = build.load(simd.element(context, build, a, args[1], [each[m], k]))
                x = simd.repeat(build, build.bitcast(x, vector.ir.element), vector.lanes)
                yield from (((m, n), x, w) for n, w in enumerate(rights))

        # A last panel with few columns, such as the 65th of 65, gets a tile of one vector.
        narrow = build.icmp_signed("<=", columns, INT64(vector.lanes))
        for height, across in product(range(1, ROWS + 1), (1, VECTORS)):
            wanted = build.icmp_signed("==", rows, INT64(height))
            with build.if_then(build.and_(wanted, narrow if across == 1 else build.not_(narrow))):
                each = [build.add(i, INT64(m)) for m in range(height)]
                outs = [simd.element(context, build, c, args[0], [row, j]) for row in each]
                for out in outs:  # c comes to the cache while the sums are made
                    for n in range(0, across * vector.lanes, 512 // c.dtype.bitwidth):
                        simd.fetch(build, build.gep(out, [INT64(n)]))
                for (m, n), value in sums(build, vector, (height, across), operands, depth):
                    skip, total = INT64(n * vector.lanes), cgutils.alloca_once_value(build, value)
                    place = build.gep(outs[m], [skip]), build.sub(columns, skip)
                    with build.if_then(args[4]):
                        _add_to(build, total, simd.read(build, vector, *place))
                    simd.write(build, vector, *place, build.load(total))

    return types.void(c, a, panels, types.UniTuple(types.int64, 4), types.boolean), emit


def _float_sums(build: Any, vector: Vector, shape: Any, operands: Any, depth: Any) -> Iterable[Any]:
    term = partial(build.fmul, flags=["contract"])
    return _sums(build, vector.ir(None), shape, operands, depth, term).items()


def _rounded_sums(
    build: Any, vector: Vector, shape: Any, operands: Any, depth: Any
) -> Iterable[Any]:
    """The last word of each row and of each column is its scale."""
    half, zero = build.sub(depth, INT64(1)), ir.VectorType(INT32, vector.lanes)(None)
    sums = _sums(build, zero, shape, operands, half, lambda x, w: pair_products(build, x, w))
    for at, row_scale, column_scale in operands(half):
        yield at, build.fmul(build.fmul(build.sitofp(sums[at], vector.ir), column_scale), row_scale)


def pair_products(build: Any, x: ir.Value, w: ir.Value) -> ir.Value:
    """low(x)·low(w) + high(x)·high(w) in each word. With VNNI, LLVM fuses this with the sum."""
    lanes = x.type.count
    halves = [build.bitcast(y, ir.VectorType(ir.IntType(16), 2 * lanes)) for y in (x, w)]
    name = f"llvm.x86.{PAIR_PRODUCTS[4 * lanes]}"
    return simd.call(build, name, ir.VectorType(INT32, lanes), *halves)


def _sums(
    build: Any, zero: ir.Value, shape: Any, operands: Any, depth: Any, term: Any
) -> dict[Any, ir.Value]:
    """For each place in the tile, the sum over k of the `term` of its two operands."""
    # A multiply-add takes four cycles. A low tile has too few sums to fill that time, so it works
    # on several k at once, each in a chain of sums of its own.
    chains = [
        {at: cgutils.alloca_once_value(build, zero) for at in np.ndindex(shape)}
        for _ in range(min(4, ROWS // shape[0]))
    ]

    def accumulate(sums: dict[Any, Any], k: ir.Value) -> None:
        for at, x, w in operands(k):
            _add_to(build, sums[at], term(x, w))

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
    return {at: build.load(total) for at, total in chains[0].items()}


def _add_to(build: Any, total: ir.Value, term: ir.Value) -> None:
    add = build.add if term.type.element == INT32 else partial(build.fadd, flags=["contract"])
    build.store(add(build.load(total), term), total)
