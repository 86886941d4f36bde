"""Give Numba a type for one vector register, with loads and stores.

Left to find vectors by itself, the compiler gives up on loops that touch many arrays, and they run
ten times slower. Code written with this type is always vectorised.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from minirnn.compiler.host import vector_bytes

INT32, INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    """Words of 32 bits are only ever moved, so a vector holds them as if they were floats."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.lanes = 8 * vector_bytes() // dtype.bitwidth
        self.ir = ir.VectorType(
            ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.lanes
        )
        super().__init__(name=f"{dtype}x{self.lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.ir)


# Pieces of LLVM code. `build` is the builder that writes it.


def call(build: Any, name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return build.call(cgutils.get_or_insert_function(build.module, kind, name), args)


def suffix(vector: Vector) -> str:
    return f"v{vector.lanes}f{vector.dtype.bitwidth}"


def repeat(build: Any, number: ir.Value, lanes: int) -> ir.Value:
    blank = ir.VectorType(number.type, lanes)(ir.Undefined)
    first = ir.VectorType(INT32, lanes)([0] * lanes)
    return build.shuffle_vector(build.insert_element(blank, number, INT32(0)), blank, first)


def as_vector(context: Any, build: Any, value: ir.Value, kind: Any, vector: Vector) -> ir.Value:
    if isinstance(kind, Vector):
        return value
    return repeat(build, context.cast(build, value, kind, vector.dtype), vector.lanes)


def _first_lanes(build: Any, vector: Vector, count: ir.Value) -> ir.Value:
    numbers = ir.VectorType(INT32, vector.lanes)(list(range(vector.lanes)))
    return build.icmp_signed("<", numbers, repeat(build, build.trunc(count, INT32), vector.lanes))


def read(build: Any, vector: Vector, address: ir.Value, count: ir.Value) -> ir.Value:
    """A vector from memory. Only its first `count` lanes are touched; the rest are 0."""
    address = build.bitcast(address, vector.ir.as_pointer())
    result = cgutils.alloca_once(build, vector.ir)
    with build.if_else(build.icmp_signed(">=", count, INT64(vector.lanes)), True) as (whole, part):
        with whole:
            build.store(build.load(address, align=1), result)
        with part:
            args = address, INT32(1), _first_lanes(build, vector, count), vector.ir(None)
            name = f"llvm.masked.load.{suffix(vector)}.p0"
            build.store(call(build, name, vector.ir, *args), result)
    return build.load(result)


def write(build: Any, vector: Vector, address: ir.Value, count: ir.Value, value: ir.Value) -> None:
    """Put the first `count` lanes in memory."""
    address = build.bitcast(address, vector.ir.as_pointer())
    with build.if_else(build.icmp_signed(">=", count, INT64(vector.lanes)), True) as (whole, part):
        with whole:
            build.store(value, address, align=1)
        with part:
            args = value, address, INT32(1), _first_lanes(build, vector, count)
            call(build, f"llvm.masked.store.{suffix(vector)}.p0", ir.VoidType(), *args)


def fetch(build: Any, address: ir.Value) -> None:
    address = build.bitcast(address, cgutils.voidptr_t)
    call(build, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))


def element(context: Any, build: Any, kind: Any, array: ir.Value, at: list[ir.Value]) -> ir.Value:
    """The address of array[at]."""
    return cgutils.get_item_pointer(
        context, build, kind, context.make_array(kind)(context, build, array), at
    )


# What kernels call.


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of this array's elements fill a vector."""
    return types.int64(array), lambda *_: INT64(Vector(array.dtype).lanes)


@intrinsic
def load(_: Any, array: Any, at: Any, count: Any) -> Any:
    """The vector that starts at array[at], or only `count` elements if that is fewer."""
    vector = Vector(array.dtype)

    def emit(context: Any, build: Any, _: Any, args: Any) -> ir.Value:
        address = element(context, build, array, args[0], cgutils.unpack_tuple(build, args[1]))
        return read(build, vector, address, args[2])

    return vector(array, types.UniTuple(types.int64, array.ndim), types.int64), emit


@intrinsic
def gather(_: Any, array: Any, at: Any, count: Any) -> Any:
    """`load` from a matrix whose rows are not contiguous. Lanes past `count` repeat the last."""
    vector = Vector(array.dtype)

    def emit(context: Any, build: Any, _: Any, args: Any) -> ir.Value:
        (i, j), result = cgutils.unpack_tuple(build, args[1]), vector.ir(None)
        last = build.sub(args[2], INT64(1))
        for lane in map(INT64, range(vector.lanes)):
            column = build.add(j, build.select(build.icmp_signed("<", lane, last), lane, last))
            number = build.load(element(context, build, array, args[0], [i, column]))
            result = build.insert_element(result, number, lane)
        return result

    return vector(array, types.UniTuple(types.int64, 2), types.int64), emit


@intrinsic
def store(_: Any, array: Any, at: Any, count: Any, value: Any) -> Any:
    """The reverse of `load`. `value` is a vector or a number."""
    vector = Vector(array.dtype)

    def emit(context: Any, build: Any, _: Any, args: Any) -> None:
        address = element(context, build, array, args[0], cgutils.unpack_tuple(build, args[1]))
        write(build, vector, address, args[2], as_vector(context, build, args[3], value, vector))

    return types.void(array, types.UniTuple(types.int64, array.ndim), types.int64, value), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start array[at] on its way to the cache. Any index is safe, even outside the array."""

    def emit(context: Any, build: Any, _: Any, args: Any) -> None:
        fetch(build, element(context, build, array, args[0], cgutils.unpack_tuple(build, args[1])))

    return types.void(array, types.UniTuple(types.int64, array.ndim)), emit


@intrinsic
def splat(_: Any, array: Any, number: Any) -> Any:
    """A vector of this array's precision, with the number in every lane."""
    vector = Vector(array.dtype)
    return vector(array, number), lambda c, b, _, args: as_vector(c, b, args[1], number, vector)


@intrinsic
def keep(_: Any, vector: Any, count: Any, number: Any) -> Any:
    """The first `count` lanes as they are, and the number in the rest."""

    def emit(context: Any, build: Any, _: Any, args: Any) -> ir.Value:
        rest = as_vector(context, build, args[2], number, vector)
        return build.select(_first_lanes(build, vector, args[1]), args[0], rest)

    return vector(vector, types.int64, number), emit


def _across(combine: Callable[..., ir.Value]) -> Any:
    """A function that combines all lanes of a vector into one number."""

    def emit(_: Any, build: Any, signature: Any, args: Any) -> ir.Value:
        value, width = args[0], signature.args[0].lanes
        while width := width // 2:
            halves = [ir.VectorType(INT32, width)(list(range(i, i + width))) for i in (0, width)]
            value = combine(build, *[build.shuffle_vector(value, value, half) for half in halves])
        return build.extract_element(value, INT32(0))

    return intrinsic(lambda _, vector: (vector.dtype(vector), emit))


def larger(build: Any, a: ir.Value, b: ir.Value, order: str = ">") -> ir.Value:
    """As np.maximum: NaN if either is NaN."""
    choice = build.select(build.fcmp_ordered(order, b, a), b, a)
    return build.select(build.fcmp_unordered("uno", b, b), b, choice)


lane_sum = _across(lambda build, a, b: build.fadd(a, b))
lane_max = _across(larger)
first_lane = _across(lambda build, a, b: a)
