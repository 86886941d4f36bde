"""Arithmetic on vectors: the operators and functions that traced lines may use.

A plain number that meets a vector takes the vector's precision. The only fast-math flag is that for
fused multiply-adds, so NaN and infinity behave as they do in NumPy.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from minirnn.compiler.cpu.simd import INT32, Vector, as_vector, call, larger, suffix


def define(function: Any, arity: int, emit: Callable[..., ir.Value]) -> None:
    """Let `function` take vectors, or vectors and numbers. `emit` gets them all as vectors."""

    def result(*kinds: Any) -> Vector | None:
        return next((kind for kind in kinds if isinstance(kind, Vector)), None)

    typers = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        3: lambda a, b, c: result(a, b, c),
    }
    type_callable(function)(lambda _: typers[arity])

    def lower(context: Any, build: Any, signature: Any, args: Any) -> ir.Value:
        vector, given = signature.return_type, zip(args, signature.args, strict=True)
        return emit(context, build, vector, *[as_vector(context, build, *x, vector) for x in given])

    for first in range(arity):  # the position of the first vector
        kinds = [types.Number] * first + [Vector] + [types.Any] * (arity - first - 1)
        lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    return lambda _, build, __, *args: getattr(build, instruction)(*args, flags=["contract"])


def _comparison(order: str) -> Callable[..., ir.Value]:
    def emit(_: Any, build: Any, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
        compare = build.fcmp_unordered if order == "!=" else build.fcmp_ordered
        return build.uitofp(compare(order, a, b), vector.ir)

    return emit


def _instruction(name: str) -> Callable[..., ir.Value]:
    return lambda _, build, vector, x: call(build, f"llvm.{name}.{suffix(vector)}", vector.ir, x)


def _select(_: Any, build: Any, vector: Vector, test: ir.Value, *choices: ir.Value) -> ir.Value:
    return build.select(build.fcmp_unordered("!=", test, vector.ir(None)), *choices)


def _function(arity: int, emit: Callable[..., ir.Value]) -> Any:
    def only_in_kernels(*_: Any) -> None:
        raise TypeError("this function works on vectors, inside a kernel")

    define(only_in_kernels, arity, emit)
    return only_in_kernels


def _lane_by_lane(function: Any, float32: Any = None) -> Callable[..., ir.Value]:
    """The C library's function on each lane, or for float32 a vectorised version, if given."""

    def emit(context: Any, build: Any, vector: Vector, *args: ir.Value) -> ir.Value:
        if float32 and vector.dtype == types.float32:
            return context.compile_internal(build, float32, vector(vector), args)
        scalar = context.get_function(function, vector.dtype(*[vector.dtype] * len(args)))
        result = vector.ir(ir.Undefined)
        for lane in map(INT32, range(vector.lanes)):
            value = scalar(build, [build.extract_element(arg, lane) for arg in args])
            result = build.insert_element(result, value, lane)
        return result

    return emit


def _times_power_of_two(_: Any, build: Any, vector: Vector, x: ir.Value, n: ir.Value) -> ir.Value:
    """x * 2**n in float32, for a whole n that is already added to the exponent's bias."""
    whole = ir.VectorType(INT32, vector.lanes)
    bits = build.shl(build.bitcast(n, whole), whole([23] * vector.lanes))
    return build.fmul(x, build.bitcast(bits, vector.ir))


def _exp32(x: Any) -> Any:
    """exp(x) = 2**n * exp(t), with n whole and |t| <= ln(2) / 2. Results below 2e-38 are 0."""
    magic = 1.5 * 2**23 + 126  # adding this rounds, and leaves n − 1 + 127 in the low bits
    biased = minimum(x, 89.0) * 1.4426950408889634 + magic
    n = biased - magic
    t = minimum(x, 89.0) - n * 0.693359375 + n * 2.1219444005469057e-4  # ln 2, in two parts
    series = 1 / 3 + t * (1 / 12 + t * (1 / 60 + t * (1 / 360 + t * (1 / 2520))))
    doubled = 2 + t * (2 + t * (1 + t * series))  # 2 exp(t), since 2**128 is no float32
    return where(x < -86.9, 0.0, times_power_of_two(doubled, biased))


def _tanh32(x: Any) -> Any:
    """A minimax rational fit on [−9.5, 9.5], beyond which tanh is ±1. Relative error 4e-7."""
    x = minimum(maximum(x, -9.5), 9.5)
    u = x * x
    p = 1 + u * (0.133512671 + u * (0.00346022357 + u * (2.00279273e-05 + u * 1.25545764e-08)))
    q = 1 + u * (0.466845815 + u * (0.0257424781 + u * (0.000322781211 + u * 7.44778677e-07)))
    return minimum(maximum(x * p / q, -1.0), 1.0)


define(operator.neg, 1, _arithmetic("fneg"))
for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    define(getattr(operator, _name), 2, _arithmetic(_code))
for _name, _code in {"gt": ">", "ge": ">=", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}.items():
    define(getattr(operator, _name), 2, _comparison(_code))

maximum = _function(2, lambda _, build, __, a, b: larger(build, a, b))
minimum = _function(2, lambda _, build, __, a, b: larger(build, a, b, "<"))
where = _function(3, _select)
sqrt = _function(1, _instruction("sqrt"))
fabs = _function(1, _instruction("fabs"))
times_power_of_two = _function(2, _times_power_of_two)
exp = _function(1, _lane_by_lane(math.exp, _exp32))
tanh = _function(1, _lane_by_lane(math.tanh, _tanh32))
log = _function(1, _lane_by_lane(math.log))
sin = _function(1, _lane_by_lane(math.sin))
cos = _function(1, _lane_by_lane(math.cos))
log1p = _function(1, _lane_by_lane(math.log1p))
expm1 = _function(1, _lane_by_lane(math.expm1))
pow = _function(2, _lane_by_lane(math.pow))
