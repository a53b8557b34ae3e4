"""A surface's expressions as a straight-line program, run at a pixel or bounded over a tile.

An instruction's operands are the numbers of earlier instructions. The first two stand for u and v.
"""

import math

import numpy as np

from ...support.arrays import Array
from ..jit import helper, subroutine
from .affine_bounds import ACROSS, CENTRE, ERROR, SLACK, UP

# The constants below number these, in the same order.
OPERATIONS = (
    *("number", "add", "subtract", "multiply", "reciprocal", "power", "mod", "min", "max", "atan2"),
    *("sin", "cos", "tan", "exp", "log", "sqrt", "abs", "tanh", "sinh", "cosh", "asin", "acos", "atan"),
    *("sign", "floor"),
)
NUMBER, ADD, SUBTRACT, MULTIPLY, RECIPROCAL, POWER, MOD, MIN, MAX, ATAN2 = range(10)
SIN, COS, TAN, EXP, LOG, SQRT, ABS, TANH, SINH, COSH, ASIN, ACOS, ATAN, SIGN, FLOOR = range(10, 25)

U, V = range(2)
# If an instruction's slot isn't -1, its result is the network's input in that slot.
INSTRUCTION = np.dtype(
    [
        ("operation", np.int64),
        ("first", np.int64),
        ("second", np.int64),
        ("number", float),
        ("slot", np.int64),
    ]
)


class InputNotFinite(Exception):
    """An expression is NaN or infinite at some pixel."""


@subroutine
def _value(operation: int, a: float, b: float) -> float:
    """Apply an operation to two numbers. One that takes a single number ignores `b`."""
    if operation == ADD:
        return a + b
    if operation == SUBTRACT:
        return a - b
    if operation == MULTIPLY:
        return a * b
    if operation == RECIPROCAL:
        return 1.0 / a
    if operation == POWER:
        return math.pow(a, b)
    if operation == MOD:
        return a % b
    if operation == MIN:
        return float(np.minimum(a, b))
    if operation == MAX:
        return float(np.maximum(a, b))
    if operation == ATAN2:
        return math.atan2(a, b)
    if operation == SIN:
        return math.sin(a)
    if operation == COS:
        return math.cos(a)
    if operation == TAN:
        return math.tan(a)
    if operation == EXP:
        return math.exp(a)
    if operation == LOG:
        return math.log(a)
    if operation == SQRT:
        return math.sqrt(a)
    if operation == ABS:
        return abs(a)
    if operation == TANH:
        return math.tanh(a)
    if operation == SINH:
        return math.sinh(a)
    if operation == COSH:
        return math.cosh(a)
    if operation == ASIN:
        return math.asin(a)
    if operation == ACOS:
        return math.acos(a)
    if operation == ATAN:
        return math.atan(a)
    return float(np.sign(a) if operation == SIGN else np.floor(a))


@helper
def _curvature(operation: int, low: float, high: float, exponent: float) -> float:
    """A bound on the second derivative between `low` and `high`. It is infinite where none is known."""
    nearest, farthest = max(low, -high, 0.0), max(-low, high)  # from 0
    if operation in (SIN, COS, TANH, ATAN):
        return 1.0
    if operation in (EXP, SINH, COSH):
        return math.exp(high if operation == EXP else farthest)
    if operation in (ABS, SIGN):
        return 0.0 if nearest > 0 else math.inf
    if operation == LOG and low > 0:
        return 1.0 / (low * low)
    if operation == RECIPROCAL:
        exponent = -1.0
    elif operation == SQRT:
        exponent = 0.5
    elif operation != POWER:
        return math.inf
    if low > 0 or (exponent % 1 == 0 and (exponent >= 2 or high < 0)):
        return abs(exponent * (exponent - 1)) * math.pow(farthest if exponent >= 2 else nearest, exponent - 2)
    return math.inf


@helper
def _form(operation: int, a: Array, b: Array) -> tuple[float, float, float, float]:
    """Apply an operation to two affine forms, as `affine_bounds.py` defines them."""
    a_reach = abs(a[ACROSS]) + abs(a[UP]) + a[ERROR]
    b_reach = abs(b[ACROSS]) + abs(b[UP]) + b[ERROR]
    centre = _value(operation, a[CENTRE], b[CENTRE])
    if operation in (ADD, SUBTRACT):
        sign = 1.0 if operation == ADD else -1.0
        return centre, a[ACROSS] + sign * b[ACROSS], a[UP] + sign * b[UP], a[ERROR] + b[ERROR]
    if operation == MULTIPLY:
        across = a[CENTRE] * b[ACROSS] + b[CENTRE] * a[ACROSS]
        up = a[CENTRE] * b[UP] + b[CENTRE] * a[UP]
        return centre, across, up, abs(a[CENTRE]) * b[ERROR] + abs(b[CENTRE]) * a[ERROR] + a_reach * b_reach
    if operation in (MIN, MAX) and abs(a[CENTRE] - b[CENTRE]) > a_reach + b_reach:
        chosen = a if centre == a[CENTRE] else b
        return centre, chosen[ACROSS], chosen[UP], chosen[ERROR]
    if operation == POWER and b_reach != 0:
        return centre, 0.0, 0.0, math.inf

    # Any other function is replaced by its chord, moved halfway to its value at the centre.
    start, end = a[CENTRE] - a_reach, a[CENTRE] + a_reach
    stray = _curvature(operation, start, end, b[CENTRE]) * a_reach * a_reach / 8
    low, high = _value(operation, start, b[CENTRE]), _value(operation, end, b[CENTRE])
    slope = (high - low) / (2 * a_reach) if a_reach > 0 else 0.0
    gap = centre - (low + high) / 2
    error = abs(slope) * a[ERROR] + abs(gap) / 2 + stray + SLACK * (abs(low) + abs(high))
    return centre - gap / 2, slope * a[ACROSS], slope * a[UP], error


@subroutine
def run_at_pixel(program: Array, results: Array, u: float, v: float, inputs: Array) -> None:
    """Write the computed inputs at (u, v) to `inputs`. `results` has a row for each instruction."""
    results[U, CENTRE] = u
    results[V, CENTRE] = v
    for index in range(2, len(program)):
        instruction = program[index]
        value = instruction.number
        if instruction.operation != NUMBER:
            a, b = results[instruction.first, CENTRE], results[instruction.second, CENTRE]
            value = _value(instruction.operation, a, b)
        results[index, CENTRE] = value
        if instruction.slot >= 0:
            if not math.isfinite(value):
                raise InputNotFinite
            inputs[instruction.slot] = value


@subroutine
def bound_over_tile(program: Array, results: Array, places: Array, inputs: Array) -> None:
    """Write the computed inputs' forms to `inputs`, given those of u and v in the columns of `places`."""
    for part in range(4):
        results[U, part] = places[part, U]
        results[V, part] = places[part, V]
    for index in range(2, len(program)):
        instruction = program[index]
        centre = instruction.number
        across = up = error = 0.0
        if instruction.operation != NUMBER:
            a, b = results[instruction.first], results[instruction.second]
            centre, across, up, error = _form(instruction.operation, a, b)
            error += SLACK * (abs(centre) + abs(across) + abs(up))
        for part, value in enumerate((centre, across, up, error)):
            results[index, part] = value
            if instruction.slot >= 0:
                inputs[part, instruction.slot] = value
