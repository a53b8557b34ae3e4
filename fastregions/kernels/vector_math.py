"""Formulas as vector code.

While a kernel compiles, a formula is run once, on values whose arithmetic emits LLVM instructions. So one
formula serves both NumPy and the kernels.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from .simd import DOUBLES, LANES, WORDS, call

_ROUNDER = 1.5 * 2.0**52 + 1023  # Adding it rounds to a whole number, and leaves a biased exponent.
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, 0, -1))
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10  # ln 2 - _LN2_HIGH


def raw_vector(value: Any) -> Any:
    """The LLVM vector for a traced vector or a number."""
    return value.raw if isinstance(value, TracedVector) else ir.Constant(DOUBLES, [float(value)] * LANES)


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[["TracedVector", Any], "TracedVector"]:
    def emit(self: "TracedVector", other: Any) -> "TracedVector":
        operands = (raw_vector(other), self.raw) if reflected else (self.raw, raw_vector(other))
        return TracedVector(self.builder, getattr(self.builder, instruction)(*operands))

    return emit


class TracedVector:
    """An LLVM vector, on which Python's operators emit instructions."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder = builder
        self.raw = raw

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__ = _arithmetic("fsub")
    __rsub__ = _arithmetic("fsub", reflected=True)
    __truediv__ = _arithmetic("fdiv")
    __rtruediv__ = _arithmetic("fdiv", reflected=True)

    def __neg__(self) -> "TracedVector":
        return TracedVector(self.builder, self.builder.fneg(self.raw))

    def __abs__(self) -> "TracedVector":
        return TracedVector(self.builder, call(self.builder, "llvm.fabs.v8f64", self.raw))


class VectorMath:
    """The namespace `m` that formulas take, with the same functions as `activations.NUMPY`."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def _if_above(self, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        above = self._builder.fcmp_ordered(">", raw_vector(left), raw_vector(right))
        return TracedVector(
            self._builder, self._builder.select(above, raw_vector(then), raw_vector(otherwise))
        )

    def _multiply_add(self, *operands: Any) -> Any:
        return TracedVector(
            self._builder, call(self._builder, "llvm.fmuladd.v8f64", *map(raw_vector, operands))
        )

    def _lane_by_lane(self, name: str, x: Any) -> Any:
        """Call a function of the C library on each lane."""
        builder = self._builder
        result = x.raw
        for lane in map(ir.IntType(32), range(LANES)):
            value = call(builder, name, builder.extract_element(x.raw, lane))
            result = builder.insert_element(result, value, lane)
        return TracedVector(builder, result)

    def _exp_parts(self, x: Any) -> tuple[Any, Any]:
        """Return (p, q) such that exp(x) = p + p * q, where p is a power of two.

        This is Cody and Waite's range reduction, followed by a Taylor series in Horner's form.
        """
        builder = self._builder
        x = self.minimum(self.maximum(x, -700.0), 700.0)
        rounded = self._multiply_add(x, 1 / math.log(2), _ROUNDER)
        power = rounded - _ROUNDER
        rest = self._multiply_add(power, -_LN2_LOW, self._multiply_add(power, -_LN2_HIGH, x))
        series: Any = _TAYLOR[0]
        for coefficient in _TAYLOR[1:]:
            series = self._multiply_add(series, rest, coefficient)
        exponent = builder.shl(builder.bitcast(rounded.raw, WORDS), ir.Constant(WORDS, [52] * LANES))
        return TracedVector(builder, builder.bitcast(exponent, DOUBLES)), series * rest

    def sum_of_lanes(self, x: Any) -> Any:
        """The sum of all eight lanes, in each of them. Only Taylor models use this, so NumPy has no twin."""
        for distance in (4, 2, 1):
            order = ir.Constant(
                ir.VectorType(ir.IntType(32), LANES), [lane ^ distance for lane in range(LANES)]
            )
            x = x + TracedVector(self._builder, self._builder.shuffle_vector(x.raw, x.raw, order))
        return x

    def if_positive(self, test: Any, then: Any, otherwise: Any) -> Any:
        return self._if_above(test, 0.0, then, otherwise)

    def maximum(self, first: Any, second: Any) -> Any:
        return self._if_above(first, second, first, second)

    def minimum(self, first: Any, second: Any) -> Any:
        return self._if_above(second, first, first, second)

    def exp(self, x: Any) -> Any:
        power, series = self._exp_parts(x)
        return self._multiply_add(power, series, power)

    def expm1(self, x: Any) -> Any:
        power, series = self._exp_parts(x)
        return self._multiply_add(power, series, power - 1.0)

    def tanh(self, x: Any) -> Any:
        growth = self.expm1(x + x)
        return growth / (growth + 2.0)

    def sqrt(self, x: Any) -> Any:
        return TracedVector(self._builder, call(self._builder, "llvm.sqrt.v8f64", x.raw))

    def reciprocal(self, x: Any) -> Any:
        return 1.0 / x

    def sin(self, x: Any) -> Any:
        return self._lane_by_lane("sin", x)

    def cos(self, x: Any) -> Any:
        return self._lane_by_lane("cos", x)

    def log1p(self, x: Any) -> Any:
        return self._lane_by_lane("log1p", x)

    def erfc(self, x: Any) -> Any:
        return self._lane_by_lane("erfc", x)
