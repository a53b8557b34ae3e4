"""A surface's expressions as a program, run on a pixel or bounded over a tile.

An instruction is (operation, first operand, second operand, slot or -1). Its operands are the numbers of
earlier instructions, and a result with a slot is an input of the network. Instructions 0 and 1 are u and v.
"""

import math

import numpy as np

from ...support.arrays import Array
from ..jit import helper, subroutine
from .affine_bounds import ACROSS, CENTRE, ERROR, SLACK, UP

OPERATIONS = (
    *("number", "add", "subtract", "multiply", "reciprocal", "power", "mod", "min", "max", "atan2"),
    *("sin", "cos", "tan", "exp", "log", "sqrt", "abs", "tanh", "sinh", "cosh", "asin", "acos", "atan"),
    *("sign", "floor"),
)
NUMBER, ADD, SUBTRACT, MULTIPLY, RECIPROCAL, POWER, MOD, MIN, MAX, ATAN2 = range(10)
SIN, COS, TAN, EXP, LOG, SQRT, ABS, TANH, SINH, COSH, ASIN, ACOS, ATAN, SIGN, FLOOR = range(10, 25)
Plane = tuple[float, float, float, float]


@subroutine
def _value(operation: int, a: float, b: float) -> float:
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
    """A bound on the second derivative between `low` and `high`; infinite where none is known."""
    nearest, farthest = max(low, -high, 0.0), max(-low, high)
    if operation in (SIN, COS, TANH, ATAN):
        return 1.0
    if operation in (EXP, SINH, COSH):
        return math.exp(high if operation == EXP else farthest)
    if operation in (ABS, SIGN):
        return 0.0 if nearest > 0 else math.inf
    if operation == LOG and low > 0:
        return 1.0 / (low * low)
    exponent = -1.0 if operation == RECIPROCAL else 0.5 if operation == SQRT else exponent
    is_smooth = low > 0 or (exponent % 1 == 0 and (exponent >= 2 or high < 0))
    if operation in (POWER, RECIPROCAL, SQRT) and is_smooth:
        return abs(exponent * (exponent - 1)) * math.pow(farthest if exponent >= 2 else nearest, exponent - 2)
    return math.inf


@helper
def _bound(operation: int, a: Array, b: Array) -> Plane:
    reach, other_reach = abs(a[ACROSS]) + abs(a[UP]) + a[ERROR], abs(b[ACROSS]) + abs(b[UP]) + b[ERROR]
    centre = _value(operation, a[CENTRE], b[CENTRE])
    if operation in (ADD, SUBTRACT):
        sign = 1.0 if operation == ADD else -1.0
        return centre, a[ACROSS] + sign * b[ACROSS], a[UP] + sign * b[UP], a[ERROR] + b[ERROR]
    if operation == MULTIPLY:
        across, up = a[CENTRE] * b[ACROSS] + b[CENTRE] * a[ACROSS], a[CENTRE] * b[UP] + b[CENTRE] * a[UP]
        return centre, across, up, abs(a[CENTRE]) * b[ERROR] + abs(b[CENTRE]) * a[ERROR] + reach * other_reach
    if operation in (MIN, MAX) and abs(a[CENTRE] - b[CENTRE]) > reach + other_reach:
        chosen = a if centre == a[CENTRE] else b
        return centre, chosen[ACROSS], chosen[UP], chosen[ERROR]
    if operation == POWER and other_reach != 0:
        return centre, 0.0, 0.0, math.inf
    low, high = a[CENTRE] - reach, a[CENTRE] + reach
    stray = _curvature(operation, low, high, b[CENTRE]) * reach * reach / 8
    low, high = _value(operation, low, b[CENTRE]), _value(operation, high, b[CENTRE])
    slope, gap = (high - low) / (2 * reach) if reach > 0 else 0.0, centre - (low + high) / 2
    error = abs(slope) * a[ERROR] + abs(gap) / 2 + stray + SLACK * (abs(low) + abs(high))
    return centre - gap / 2, slope * a[ACROSS], slope * a[UP], error


@subroutine
def at_pixel(program: Array, constants: Array, planes: Array, inputs: Array) -> bool:
    """The centres of `planes[:2]` are u and v. Returns whether all inputs are finite."""
    is_finite = True
    for index in range(2, len(program)):
        operation, first, second, slot = (
            program[index, 0],
            program[index, 1],
            program[index, 2],
            program[index, 3],
        )
        value = constants[index]
        if operation != NUMBER:
            value = _value(operation, planes[first, CENTRE], planes[second, CENTRE])
        planes[index, CENTRE] = value
        if slot >= 0:
            inputs[slot], is_finite = value, is_finite and math.isfinite(value)
    return is_finite


@subroutine
def over_tile(program: Array, constants: Array, planes: Array, values: Array) -> None:
    """`planes[:2]` are u and v."""
    for index in range(2, len(program)):
        operation, first, second, slot = (
            program[index, 0],
            program[index, 1],
            program[index, 2],
            program[index, 3],
        )
        centre, across, up, error = constants[index], 0.0, 0.0, 0.0
        if operation != NUMBER:
            centre, across, up, error = _bound(operation, planes[first], planes[second])
        if operation != NUMBER or slot >= 0:
            error += SLACK * (abs(centre) + abs(across) + abs(up))
        for part, value in enumerate((centre, across, up, error)):
            planes[index, part] = value
            if slot >= 0:
                values[part, slot] = value
