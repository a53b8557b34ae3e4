"""The table of activations as vector code. Each formula is run once, on values that emit instructions."""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from ..policy.activations import KINDS
from .simd import DOUBLES, LANES, VECTOR, WORDS, call, operation

CODES = {name: code for code, name in enumerate(KINDS)}
MOST_PARAMETERS = 2
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves a biased exponent in the low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, 0, -1))
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10  # ln 2 - _LN2_HIGH


def _raw(value: Any) -> Any:
    return value.raw if isinstance(value, _Value) else ir.Constant(DOUBLES, [float(value)] * LANES)


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[["_Value", Any], "_Value"]:
    def emit(self: "_Value", other: Any) -> "_Value":
        operands = (_raw(other), self.raw) if reflected else (self.raw, _raw(other))
        return _Value(self.builder, getattr(self.builder, instruction)(*operands))

    return emit


class _Value:
    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", reflected=True)

    def __neg__(self) -> "_Value":
        return _Value(self.builder, self.builder.fneg(self.raw))


class _VectorMath:
    """The namespace that formulas take."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def _if_above(self, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        above = self._builder.fcmp_ordered(">", _raw(left), _raw(right))
        return _Value(self._builder, self._builder.select(above, _raw(then), _raw(otherwise)))

    def _multiply_add(self, *operands: Any) -> Any:
        return _Value(self._builder, call(self._builder, "llvm.fmuladd.v8f64", *map(_raw, operands)))

    def _lane_by_lane(self, name: str, x: Any) -> Any:
        builder, result = self._builder, x.raw
        for lane in map(ir.IntType(32), range(LANES)):
            result = builder.insert_element(
                result, call(builder, name, builder.extract_element(x.raw, lane)), lane
            )
        return _Value(builder, result)

    def _exp_parts(self, x: Any) -> tuple[Any, Any]:
        """(p, q) such that exp(x) = p + p * q, with p a power of two."""
        builder, x = self._builder, self.minimum(self.maximum(x, -700.0), 700.0)
        rounded = self._multiply_add(x, 1 / math.log(2), _ROUNDER)
        power = rounded - _ROUNDER
        rest = self._multiply_add(power, -_LN2_LOW, self._multiply_add(power, -_LN2_HIGH, x))
        series: Any = _TAYLOR[0]
        for coefficient in _TAYLOR[1:]:
            series = self._multiply_add(series, rest, coefficient)
        exponent = builder.shl(builder.bitcast(rounded.raw, WORDS), ir.Constant(WORDS, [52] * LANES))
        return _Value(builder, builder.bitcast(exponent, DOUBLES)), series * rest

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

    def log1p(self, x: Any) -> Any:
        return self._lane_by_lane("log1p", x)

    def erfc(self, x: Any) -> Any:
        return self._lane_by_lane("erfc", x)


@operation(VECTOR, types.int64, VECTOR, VECTOR, VECTOR)
def activate(builder: Any, code: Any, z: Any, *parameters: Any) -> Any:
    """The activation with that code, given `MOST_PARAMETERS` parameters. Any other code leaves z as it is."""
    done = builder.append_basic_block()
    results, switch = [(z, builder.block)], builder.switch(code, done)
    for name, kind in KINDS.items():
        switch.add_case(code.type(CODES[name]), case := builder.append_basic_block())
        builder.position_at_end(case)
        arguments = (_Value(builder, raw) for raw in (z, *parameters[: len(kind.defaults)]))
        results.append((kind.value(_VectorMath(builder), *arguments).raw, case))
        builder.branch(done)
    builder.position_at_end(done)
    merged = builder.phi(DOUBLES)
    for result in results:
        merged.add_incoming(*result)
    return merged
