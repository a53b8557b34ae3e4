"""Taylor models (Makino and Berz): arithmetic on polynomials that carry a proven bound on their error.

With s and t running from -1 to 1 across a tile, a unit's *model* is a cubic in s and t, and an *error*. The
unit is within that error of the cubic all over the tile. Its *reach* is how far it can be from the cubic's
*centre*, which is its constant term.

A model is a tuple of `PARTS` vectors, for eight units at once: the coefficient of each of `POWERS`, and then
the error. The functions marked `formula` are run once, while a kernel compiles, as in `vector_math.py`.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types

from ...support.arrays import Array
from ..jit import helper
from ..simd import DOUBLES, VECTOR, Vector, load, operation, store
from ..vector_math import TracedVector, VectorMath, raw_vector

DEGREE = 3
POWERS = [(degree - of_t, of_t) for degree in range(DEGREE + 1) for of_t in range(degree + 1)]  # of s and t
CENTRE, S, T, SS, ST, TT, SSS, SST, STT, TTT, ERROR = range(11)
PARTS = ERROR + 1
MODEL = types.UniTuple(VECTOR, PARTS)
Model = Any  # in annotations: a tuple of vectors
Polynomial = dict[tuple[int, int], Any]  # The coefficients by their powers. Those left out are 0.


def formula(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `function(m, *values)` callable from kernels, without `m`. Each type is a vector or a tuple."""

    def define(function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def emit(builder: Any, *values: Any) -> Any:
            def traced(value: Any) -> Any:
                if value.type == DOUBLES:
                    return TracedVector(builder, value)
                return [traced(builder.extract_value(value, index)) for index in range(value.type.count)]

            returned = function(VectorMath(builder), *map(traced, values))
            if result is VECTOR:
                return raw_vector(returned)
            packed = ir.Constant(ir.ArrayType(DOUBLES, len(returned)), None)
            for index, part in enumerate(returned):
                packed = builder.insert_value(packed, raw_vector(part), index)
            return packed

        return operation(result, *parameters)(emit)

    return define


def summed(values: Iterable[Any]) -> Any:
    return functools.reduce(operator.add, values)


def variation(model: Model) -> Polynomial:
    """A model's cubic without its centre."""
    return dict(zip(POWERS[1:], model[1:ERROR]))


def sizes_by_degree(polynomial: Polynomial) -> list[Any]:
    """Bounds on its linear, its quadratic and its cubic part."""
    return [
        summed(abs(value) for powers, value in polynomial.items() if sum(powers) == degree)
        for degree in range(1, DEGREE + 1)
    ]


def truncated_product(first: Polynomial, second: Polynomial) -> Polynomial:
    """The terms of the product up to the cubic ones."""
    product: Polynomial = {}
    for (s1, t1), a in first.items():
        for (s2, t2), b in second.items():
            if (powers := (s1 + s2, t1 + t2)) in POWERS:
                product[powers] = product[powers] + a * b if powers in product else a * b
    return product


def truncation_error(first: list[Any], second: list[Any]) -> Any:
    """A bound on what `truncated_product` leaves out, given each factor's `sizes_by_degree`."""
    return first[0] * second[2] + first[1] * (second[1] + second[2]) + first[2] * summed(second)


def reach_of(model: Model) -> Any:
    return summed(sizes_by_degree(variation(model))) + model[ERROR]


@formula(VECTOR, MODEL)
def reach(_m: Any, model: Model) -> Vector:
    return reach_of(model)


@formula(MODEL, VECTOR)
def constant(_m: Any, value: Vector) -> Model:
    return [value, *[0.0] * (PARTS - 1)]


@formula(MODEL, MODEL, MODEL)
def add(_m: Any, first: Model, second: Model) -> Model:
    return [a + b for a, b in zip(first, second)]


@formula(MODEL, MODEL, VECTOR)
def shifted(_m: Any, model: Model, amount: Vector) -> Model:
    return [model[CENTRE] + amount, *model[1:]]


@formula(MODEL, MODEL, VECTOR)
def scaled(_m: Any, model: Model, factor: Vector) -> Model:
    return [*(factor * part for part in model[:ERROR]), abs(factor) * model[ERROR]]


@formula(MODEL, MODEL, VECTOR)
def widened(_m: Any, model: Model, more_error: Vector) -> Model:
    return [*model[:ERROR], model[ERROR] + more_error]


@formula(MODEL, MODEL, VECTOR)
def with_slack(_m: Any, model: Model, slack: Vector) -> Model:
    """Add that share of the model's greatest magnitude to its error, to cover rounding."""
    return [*model[:ERROR], model[ERROR] + slack * (abs(model[CENTRE]) + reach_of(model))]


@formula(MODEL, MODEL, VECTOR)
def masked(m: Any, model: Model, is_kept: Vector) -> Model:
    """Zero in the lanes where `is_kept` is 0, whatever they held."""
    return [m.if_positive(is_kept, part, 0.0) for part in model]


@formula(MODEL, MODEL)
def sum_of_lanes(m: Any, model: Model) -> Model:
    """The model of the eight units' sum, in every lane."""
    return [m.sum_of_lanes(part) for part in model]


@formula(MODEL, MODEL, MODEL)
def multiply(_m: Any, first: Model, second: Model) -> Model:
    product = truncated_product(dict(zip(POWERS, first)), dict(zip(POWERS, second)))
    first_sizes, second_sizes = sizes_by_degree(variation(first)), sizes_by_degree(variation(second))
    error = (
        truncation_error(first_sizes, second_sizes)
        + first[ERROR] * (abs(second[CENTRE]) + summed(second_sizes) + second[ERROR])
        + second[ERROR] * (abs(first[CENTRE]) + summed(first_sizes))
    )
    return [*(product[powers] for powers in POWERS), error]


@helper
def load_model(values: Array, slot: int) -> Model:
    """The models of the block that starts at `slot`. `values` has a row for each part."""
    row = values.shape[1]
    return (
        load(values, slot),
        load(values, slot + row),
        load(values, slot + 2 * row),
        load(values, slot + 3 * row),
        load(values, slot + 4 * row),
        load(values, slot + 5 * row),
        load(values, slot + 6 * row),
        load(values, slot + 7 * row),
        load(values, slot + 8 * row),
        load(values, slot + 9 * row),
        load(values, slot + 10 * row),
    )


@helper
def store_model(values: Array, slot: int, model: Model) -> None:
    for part in range(PARTS):
        store(values, slot + part * values.shape[1], model[part])
