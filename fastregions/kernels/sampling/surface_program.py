"""A surface's expressions as a straight-line program, run at a pixel or bounded over a tile.

An instruction's operands are the numbers of earlier instructions. The first two stand for u and v.
"""

import math

import numpy as np

from ...support.arrays import Array
from ..jit import helper, subroutine
from ..simd import LANES, largest, splat, store
from . import taylor_models as models
from .curve_fits import NODES, through_probes
from .stepped_network import U, V
from .taylor_models import CENTRE, Model, load_model, store_model

# The constants below number these, in the same order.
OPERATIONS = (
    *("number", "add", "subtract", "multiply", "reciprocal", "power", "mod", "min", "max", "atan2"),
    *("sin", "cos", "tan", "exp", "log", "sqrt", "abs", "tanh", "sinh", "cosh", "asin", "acos", "atan"),
    *("sign", "floor", "scale", "shift"),
)
NUMBER, ADD, SUBTRACT, MULTIPLY, RECIPROCAL, POWER, MOD, MIN, MAX, ATAN2 = range(10)
SIN, COS, TAN, EXP, LOG, SQRT, ABS, TANH, SINH, COSH, ASIN, ACOS, ATAN, SIGN, FLOOR = range(10, 25)
SCALE, SHIFT = 25, 26  # These multiply by the instruction's own number, or add it.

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
def _fourth_derivative(operation: int, low: float, high: float, exponent: float) -> float:
    """A bound on the fourth derivative between `low` and `high`. It is infinite where none is known."""
    nearest, farthest = max(low, -high, 0.0), max(-low, high)  # from 0
    if operation in (SIN, COS):
        return 1.0
    if operation in (TANH, ATAN):
        return 4.7
    if operation in (EXP, SINH, COSH):
        return math.exp(high if operation == EXP else farthest)
    if operation in (ABS, SIGN):
        return 0.0 if nearest > 0 else math.inf
    if operation == LOG and low > 0:
        return 6.0 / (low * low * low * low)
    if operation == RECIPROCAL:
        exponent = -1.0
    elif operation == SQRT:
        exponent = 0.5
    elif operation != POWER:
        return math.inf
    if not (low > 0 or (exponent % 1 == 0 and (exponent >= 0 or high < 0))):
        return math.inf
    factor = abs(exponent * (exponent - 1) * (exponent - 2) * (exponent - 3))
    return factor * math.pow(farthest if exponent >= 4 else nearest, exponent - 4) if factor else 0.0


@helper
def _bounded(operation: int, a: Model, b: Model) -> Model:
    """Apply an operation to two Taylor models, each of which is the same in every lane."""
    if operation in (ADD, SUBTRACT):
        return models.add(a, models.scaled(b, splat(1.0 if operation == ADD else -1.0)))
    if operation == MULTIPLY:
        return models.multiply(a, b)
    a_centre, a_reach = largest(a[CENTRE]), largest(models.reach(a))
    b_centre, b_reach = largest(b[CENTRE]), largest(models.reach(b))
    if operation in (MIN, MAX) and abs(a_centre - b_centre) > a_reach + b_reach:
        return a if (a_centre < b_centre) == (operation == MIN) else b
    fourth = _fourth_derivative(operation, a_centre - a_reach, a_centre + a_reach, b_centre)
    if operation == POWER and b_reach != 0:
        fourth = math.inf
    probes = (
        splat(_value(operation, a_centre + NODES[0] * a_reach, b_centre)),
        splat(_value(operation, a_centre + NODES[1] * a_reach, b_centre)),
        splat(_value(operation, a_centre + NODES[2] * a_reach, b_centre)),
        splat(_value(operation, a_centre + NODES[3] * a_reach, b_centre)),
    )
    return through_probes(a, probes, splat(fourth), splat(0.0))


@subroutine
def run_at_pixel(program: Array | None, results: Array, inputs: Array) -> None:
    """Fill in the computed `inputs`, whose first two slots hold u and v. `results` is room to work in."""
    if program is None:
        return
    results[U] = inputs[U]
    results[V] = inputs[V]
    for index in range(2, len(program)):
        instruction = program[index]
        value = instruction.number
        if instruction.operation == SCALE:
            value *= results[instruction.first]
        elif instruction.operation == SHIFT:
            value += results[instruction.first]
        elif instruction.operation != NUMBER:
            value = _value(instruction.operation, results[instruction.first], results[instruction.second])
        results[index] = value
        if instruction.slot >= 0:
            if not math.isfinite(value):
                raise InputNotFinite
            inputs[instruction.slot] = value


@subroutine
def bound_over_tile(program: Array | None, results: Array, inputs: Array, slack: float) -> None:
    """The same for Taylor models. `results` has a block of slots for each instruction."""
    if program is None:
        return
    for part in range(models.PARTS):
        store(results, part * results.shape[1] + U * LANES, splat(inputs[part, U]))
        store(results, part * results.shape[1] + V * LANES, splat(inputs[part, V]))
    for index in range(2, len(program)):
        instruction = program[index]
        result, number = load_model(results, instruction.first * LANES), splat(instruction.number)
        if instruction.operation == SCALE:
            result = models.scaled(result, number)
        elif instruction.operation == SHIFT:
            result = models.shifted(result, number)
        elif instruction.operation == NUMBER:
            result = models.constant(number)
        else:
            result = _bounded(instruction.operation, result, load_model(results, instruction.second * LANES))
        if instruction.operation != NUMBER:
            result = models.with_slack(result, splat(slack))
        store_model(results, index * LANES, result)
        if instruction.slot >= 0:
            for part in range(models.PARTS):
                inputs[part, instruction.slot] = results[part, index * LANES]
