"""Vectors of eight float64 for Numba (SIMD), and a few operations on the bits of a word.

LLVM maps them to whatever the processor has. Spelling the vectors out keeps sums in registers and turns a
comparison into a byte of a pattern, and auto-vectorisation does neither.

Vectors have `+`, `-`, `*` and `/`. Each function below is written as the LLVM instructions that it emits, and
kernels call it without `builder`: `load(array, index)`. Loads and stores take a contiguous array and a flat
index, and check bounds only under NUMBA_BOUNDSCHECK=1.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .jit import CHECKING_BOUNDS

LANES = 8
Vector = Any  # in annotations: a value that exists only inside compiled code

_I32, _I64 = ir.IntType(32), ir.IntType(64)
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
WORDS = ir.VectorType(_I64, LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="float64x8")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, DOUBLES)


register_model(_VectorType)(_VectorModel)
VECTOR = _VectorType()
ARRAY = (
    None  # as the first parameter of an `operation`: any array, which `emit` gets as a pointer to its data
)


def operation(result: Any, *parameters: Any, n_bytes: int = 0) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from kernels, with these Numba types.

    If its first two parameters are an array and an index, `n_bytes` says how much it reads or writes there.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = list(values)
            if parameters[0] is ARRAY:
                array = context.make_array(signature.args[0])(context, builder, values[0])
                arguments[0] = array.data
                if CHECKING_BOUNDS:
                    _check_bounds(context, builder, array, values[1], n_bytes)
            emitted = emit(builder, *arguments)
            return context.get_dummy_value() if result is types.none else emitted

        @functools.wraps(emit)  # Numba counts an intrinsic's parameters from its Python signature.
        def choose_types(context: Any, first_type: Any, *other_types: Any) -> Any:
            if parameters[0] is ARRAY:
                return result(first_type, *parameters[1:]), generate
            return result(*parameters), generate

        return intrinsic(choose_types)

    return define


def _check_bounds(context: Any, builder: Any, array: Any, index: Any, n_bytes: int) -> None:
    first_byte = builder.mul(index, array.itemsize)
    for byte in (first_byte, builder.add(first_byte, _I64(n_bytes - 1))):
        cgutils.do_boundscheck(context, builder, byte, builder.mul(array.nitems, array.itemsize))


def call(builder: Any, name: str, *values: Any) -> Any:
    """Emit a call to a function of LLVM or of the C library, whose result has its first argument's type."""
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def emit_load(builder: Any, data: Any, index: Any) -> Any:
    return builder.load(_address(builder, data, index), align=1)


def _address(builder: Any, data: Any, index: Any, kind: Any = DOUBLES) -> Any:
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def _repeat(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(ir.Constant(kind, None), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_I32, LANES), None))


@operation(VECTOR, ARRAY, types.int64, n_bytes=64)
def load(builder: Any, data: Any, index: Any) -> Any:
    return emit_load(builder, data, index)


@operation(types.none, ARRAY, types.int64, VECTOR, n_bytes=64)
def store(builder: Any, data: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, data, index), align=1)


@operation(types.none, ARRAY, types.int64, types.int64, n_bytes=64)
def store_words(builder: Any, data: Any, index: Any, word: Any) -> None:
    """Write eight copies of a 64-bit word."""
    builder.store(_repeat(builder, word, WORDS), _address(builder, data, index, WORDS), align=1)


@operation(types.none, ARRAY, types.int64, types.int64, n_bytes=8)
def store_word(builder: Any, data: Any, index: Any, word: Any) -> None:
    builder.store(word, _address(builder, data, index, _I64), align=1)


@operation(VECTOR, types.float64)
def splat(builder: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return _repeat(builder, value, DOUBLES)


@operation(VECTOR, VECTOR, VECTOR, VECTOR)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused if the processor can."""
    return call(builder, "llvm.fmuladd.v8f64", a, b, c)


@operation(VECTOR, VECTOR)
def magnitude(builder: Any, a: Any) -> Any:
    return call(builder, "llvm.fabs.v8f64", a)


@operation(VECTOR, VECTOR, VECTOR)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """The larger in each lane. Where either is NaN, this and `smaller` give `b`."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@operation(VECTOR, VECTOR, VECTOR)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@operation(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR)
def where_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(a > b, then, otherwise)`."""
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@operation(types.int64, VECTOR, VECTOR)
def above(builder: Any, a: Any, b: Any) -> Any:
    """A byte whose bit i is set where lane i of `a` is greater than that of `b`."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES)), _I64)


def _across_lanes(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Reduce a vector to one number, by combining lanes in pairs."""
    for distance in (4, 2, 1):
        order = ir.Constant(ir.VectorType(_I32, LANES), [lane ^ distance for lane in range(LANES)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, order))
    return builder.extract_element(vector, _I32(0))


@operation(types.float64, VECTOR)
def largest(builder: Any, vector: Any) -> Any:
    return _across_lanes(builder, vector, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@operation(types.float64, VECTOR)
def total(builder: Any, vector: Any) -> Any:
    return _across_lanes(builder, vector, builder.fadd)


@operation(types.int64, types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    """The position of the lowest set bit. `word &= word - 1` then clears it, to loop over set bits."""
    return builder.cttz(word, ir.IntType(1)(0))


@operation(types.int64, types.int64)
def count_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@operation(types.int64, types.int64)
def highest_bit(builder: Any, word: Any) -> Any:
    return builder.sub(_I64(63), builder.ctlz(word, ir.IntType(1)(0)))


@operation(types.int64, types.int64, types.int64)
def shift_right(builder: Any, word: Any, count: Any) -> Any:
    """Shift in zeros. Words are int64 throughout, since Numba turns mixed signs into floats."""
    return builder.lshr(word, count)


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda context: lambda a, b: VECTOR if a == b == VECTOR else None)
    lower_builtin(function, VECTOR, VECTOR)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
