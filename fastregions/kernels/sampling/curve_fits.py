"""The Taylor model of a function of one unit, given that unit's model.

The unit lies within `centre ± reach`, which x maps to [-1, 1]. The function is replaced by a cubic in x, from
which it *strays* by no more than a proven bound. That cubic is then applied to the model. docs/kernels.md
derives the bounds.
"""

from typing import Any

from numba import types

from ..simd import VECTOR, Vector
from .taylor_models import (
    CENTRE,
    ERROR,
    MODEL,
    POWERS,
    Model,
    formula,
    reach_of,
    sizes_by_degree,
    truncated_product,
    truncation_error,
    variation,
)

NODES = (-1.0, -0.5, 0.5, 1.0)  # The x at which a function is probed. These are Chebyshev's extreme points.
# The most by which max(x - k, 0)ⁿ / n! differs from its cubic through the nodes, for any k and n = 1, 2, 3.
_KINK_STRAYS = (0.1667, 0.0285, 0.0139)
_TINY = 1e-300  # It stands in for a divisor of 0.
THREE, FOUR = types.UniTuple(VECTOR, 3), types.UniTuple(VECTOR, 4)
Vectors = Any  # in annotations: a tuple of vectors


def _applied(m: Any, model: Model, cubic: list[Any], stray: Any) -> Model:
    """The model of a function that is within `stray` of the `cubic` in x."""
    to_x = 1.0 / m.maximum(_TINY, reach_of(model))
    x = {powers: to_x * value for powers, value in variation(model).items()}
    square = truncated_product(x, x)
    result = {powers: cubic[1] * value for powers, value in x.items()}
    for factor, power in ((cubic[2], square), (cubic[3], truncated_product(square, x))):
        result |= {powers: result[powers] + factor * value for powers, value in power.items()}

    sizes = sizes_by_degree(x)
    steepest = abs(cubic[1]) + 2.0 * abs(cubic[2]) + 3.0 * abs(cubic[3])
    error = (
        stray
        + steepest * (to_x * model[ERROR])
        + abs(cubic[2]) * truncation_error(sizes, sizes)
        + abs(cubic[3]) * 3.0 * (sizes[1] + sizes[2])  # x³ less the cube of its linear part
    )
    return [cubic[0], *(result[powers] for powers in POWERS[1:]), error]


@formula(MODEL, MODEL, FOUR, VECTOR, VECTOR)
def through_probes(m: Any, model: Model, probes: Vectors, fourth: Vector, kink_stray: Vector) -> Model:
    """For a smooth function, from its values at `NODES` and a bound on its fourth derivative in reach."""
    first, second, third, last = probes
    outer_even, inner_even = 0.5 * (last + first), 0.5 * (third + second)
    outer_odd, inner_odd = 0.5 * (last - first), 0.5 * (third - second)
    quadratic = 4 / 3 * (outer_even - inner_even)
    cubic = 4 / 3 * (outer_odd - 2.0 * inner_odd)
    reach = reach_of(model)
    stray = abs(fourth) * reach * reach * reach * reach * (1 / 96) + kink_stray
    return _applied(m, model, [outer_even - quadratic, outer_odd - cubic, quadratic, cubic], stray)


@formula(VECTOR, VECTOR, VECTOR, THREE)
def stray_at_zero(m: Any, centre: Vector, reach: Vector, jumps: Vectors) -> Vector:
    """What a smooth function's kink at 0 adds to its stray, given the sizes of its derivatives' jumps."""
    beyond = m.maximum(reach - abs(centre), 0.0)  # how far the range goes past the kink
    first, second, third = _KINK_STRAYS
    return (
        jumps[0] * m.minimum(beyond, first * reach)
        + jumps[1] * m.minimum(0.5 * beyond * beyond, second * reach * reach)
        + jumps[2] * m.minimum(beyond * beyond * beyond * (1 / 6), third * reach * reach * reach)
    )


@formula(MODEL, MODEL, VECTOR, VECTOR, VECTOR)
def on_one_piece(_m: Any, model: Model, value: Vector, slope: Vector, slack: Vector) -> Model:
    """For a function that is linear in reach, from its `value` at the centre. This allows for rounding."""
    size = abs(value) + abs(slope) * (abs(model[CENTRE]) + reach_of(model))
    return [value, *(slope * part for part in model[1:ERROR]), abs(slope) * model[ERROR] + slack * size]


@formula(FOUR, FOUR, VECTOR, VECTOR, VECTOR)
def plus_corner(m: Any, fit: Vectors, offset: Vector, reach: Vector, jump: Vector) -> Vectors:
    """Add a corner to the `fit` of a piecewise-linear function: the three terms of a quadratic, and a stray.

    The corner lies at `offset` from the centre, and there the slope grows by `jump`. If it is on the right,
    it adds `jump * reach * max(x - k, 0)` to the piece that the centre is on. One on the left is the mirror
    image of that.
    """
    k = m.minimum(abs(offset) / m.maximum(_TINY, reach), 1.0)
    # These follow Legendre's series. Any others would be as safe, since the residual is bounded exactly.
    linear = 0.25 * (1.0 - k) * (1.0 - k) * (2.0 + k)
    quadratic = 0.5 * (1.0 - k * k) * (1.0 - k * k)

    def residual(x: Any) -> Any:
        return m.maximum(x - k, 0.0) - x * (linear + quadratic * x)

    # It is concave on each side of k. So it is least at an end or at k, and greatest at a parabola's vertex.
    to_vertex = 0.5 / m.maximum(_TINY, quadratic)
    left_vertex = m.maximum(-linear * to_vertex, -1.0)
    right_vertex = m.minimum(m.maximum((1.0 - linear) * to_vertex, k), 1.0)
    least = m.minimum(m.minimum(linear - quadratic, 1.0 - k - linear - quadratic), residual(k))
    most = m.maximum(residual(left_vertex), residual(right_vertex))

    height = jump * reach
    return [
        fit[0] + height * 0.5 * (most + least),
        fit[1] + height * m.if_positive(offset, linear, -linear),
        fit[2] + height * quadratic,
        fit[3] + abs(height) * 0.5 * (most - least),
    ]


@formula(MODEL, MODEL, FOUR)
def through_corners(m: Any, model: Model, fit: Vectors) -> Model:
    """For a piecewise-linear function, from the result of `plus_corner`."""
    return _applied(m, model, [*fit[:3], 0.0], fit[3])


@formula(MODEL, MODEL, VECTOR, VECTOR, VECTOR)
def or_between(m: Any, result: Model, first: Vector, last: Vector, is_monotone: Vector) -> Model:
    """A monotone function lies between its `first` and `last` probes. Take that where it is tighter."""
    half_rise = 0.5 * abs(last - first)
    flat = [0.5 * (first + last), *[0.0] * (ERROR - 1), half_rise]
    keeps_result = m.if_positive(is_monotone, half_rise - result[ERROR], 1.0)
    return [m.if_positive(keeps_result, fitted, other) for fitted, other in zip(result, flat)]


@formula(MODEL, MODEL, MODEL, VECTOR)
def with_rounding(m: Any, result: Model, argument: Model, slack: Vector) -> Model:
    """Allow for rounding in a function's `result`, and in the points at which it was probed.

    A centre or reach that isn't finite makes the error NaN or infinite, whatever the function made of it.
    """
    result_reach, argument_reach = reach_of(result), reach_of(argument)
    slope = result_reach / m.maximum(_TINY, argument_reach)
    size = abs(result[CENTRE]) + slope * (abs(argument[CENTRE]) + argument_reach)
    return [*result[:ERROR], result[ERROR] + slack * size]
