"""Explicit SIMD vectors for numba: loads, stores, arithmetic and the two gate functions.

Numba's own vectoriser keeps no tile of a matrix product in registers, and calls scalar `exp`.
LLVM lowers these vectors to whatever the host has: AVX-512, AVX2 or NEON.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
"""Floats in the vectors of element-wise work."""
STRIP = 64 if binding.get_host_cpu_features().get("avx512f") else 16
"""Floats in one row of a matrix product's tile. Six such rows must fit in the registers."""


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"float32x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.width))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), pointee.as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), vector.width)(None))


def _loader(vector: Vector) -> Any:
    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, signature, args, context.get_value_type(vector)), align=4)

        return vector(array, types.intp), build

    return load


def _filler(vector: Vector) -> Any:
    @intrinsic
    def fill(_: Any, value: Any) -> Any:
        return vector(value), lambda context, builder, _, args: _as_vector(context, builder, args[0], value, vector)

    return fill


# An offset counts floats from the start of a C-contiguous float32 array. Nothing checks its bounds.
load, load_strip = _loader(Vector(LANES)), _loader(Vector(STRIP))
fill, fill_strip = _filler(Vector(LANES)), _filler(Vector(STRIP))


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, vector), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring one cache line into the second-level cache. Any address is safe."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, word = _address(context, builder, signature, args, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind),
            [address, word(0), word(2), word(1)],
        )
        return context.get_dummy_value()

    return types.none(array, types.intp), build


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two vectors, or on a vector and a number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(args, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

        return vector(left, right), build

    return apply


def _define(symbol: Any, instruction: str) -> None:
    # "contract" lets a product and a sum become one FMA, and allows no other rewriting.
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    @overload(symbol, strict=False)
    def _(left: Any, right: Any) -> Any:
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

# A NaN passes through both, so that a diverged model is seen to diverge.
_at_most = _binary(lambda builder, x, limit: builder.select(builder.fcmp_ordered("<", limit, x), limit, x))
_at_least = _binary(lambda builder, x, limit: builder.select(builder.fcmp_ordered(">", limit, x), limit, x))


@intrinsic
def _low_bits_as_exponent(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), vector.width)
        shifted = builder.shl(builder.bitcast(args[0], integers), integers([23] * vector.width))
        return builder.bitcast(shifted, args[0].type)

    return vector(vector), build


# Adding this rounds a float32 to a whole number, and leaves that number's biased exponent in the low bits.
_ROUNDER = 1.5 * 2**23 + 127
_EXP2 = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5]).convert(kind=np.polynomial.Polynomial).coef.tolist()
)
_LOG2_E = math.log2(math.e)


@njit(forceinline=True)
def _exp2(x: Any) -> Any:
    """2 ** x to float32's precision: a whole power of two times a polynomial in the rest."""
    x = _at_least(_at_most(x, 60.0), -60.0)
    rounded = x + _ROUNDER
    rest = x - (rounded - _ROUNDER)
    upper = (rest * _EXP2[5] + _EXP2[4]) * rest + _EXP2[3]
    return (((upper * rest + _EXP2[2]) * rest + _EXP2[1]) * rest + _EXP2[0]) * _low_bits_as_exponent(rounded)


@njit(forceinline=True)
def sigmoid(x: Any) -> Any:
    return 1.0 / (1.0 + _exp2(x * -_LOG2_E))


@njit(forceinline=True)
def tanh(x: Any) -> Any:
    return 2.0 / (1.0 + _exp2(x * (-2 * _LOG2_E))) - 1.0
