"""Arithmetic on pieces' values and vertices. Their last axes are too short for NumPy to be quick."""

import numpy as np

from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ...support.polygons import INTERCEPT, ROUNDING, U_SLOPE, V_SLOPE
from ..jit import kernel
from ..simd import LANES, load, splat, store, where_above

_IS_X = np.array([1.0, 0.0] * (LANES // 2))


@kernel
def hold_at_limits(values: Array, sides: Array, low: Array, high: Array) -> None:
    """Make each value the constant `low` where its side is -1, and the constant `high` where it is 1."""
    for piece in range(len(values)):
        for column in range(values.shape[2]):
            if sides[piece, column] != 0:
                limit = low[column] if sides[piece, column] < 0 else high[column]
                values[piece, U_SLOPE, column] = values[piece, V_SLOPE, column] = 0.0
                values[piece, INTERCEPT, column] = limit
                values[piece, ROUNDING, column] = TOLERANCE * abs(limit)


@kernel
def move_affinely(matrix: Array, states: Array, actions: Array, following: Array) -> None:
    """Set `following` to `matrix @ (*states, *actions, 1)`, all but its rounding."""
    state_dim = states.shape[2]
    for piece in range(len(states)):
        for term in range(INTERCEPT + 1):  # both slopes, and the intercept
            for row in range(state_dim):
                total = 0.0
                for column in range(state_dim):
                    total += matrix[row, column] * states[piece, term, column]
                for column in range(actions.shape[2]):
                    total += matrix[row, state_dim + column] * actions[piece, term, column]
                if term == INTERCEPT:
                    total += matrix[row, -1]
                following[piece, term, row] = total


@kernel
def carry_rounding(states: Array, following: Array) -> None:
    """Set the rounding of the `following` states from the greatest size that each has had so far.

    A bound that added up each step's terms would always grow, even where the true error shrinks.
    """
    for piece in range(len(states)):
        for column in range(states.shape[2]):
            size = abs(following[piece, U_SLOPE, column]) + abs(following[piece, V_SLOPE, column])
            size += abs(following[piece, INTERCEPT, column])
            following[piece, ROUNDING, column] = max(states[piece, ROUNDING, column], TOLERANCE * size)


@kernel
def stretch(
    points: Array,
    areas: Array,
    x: tuple[float, float],
    y: tuple[float, float],
    new_points: Array,
    new_areas: Array,
) -> None:
    """Move polygons from the square to a rectangle.

    The arrays of points are flat: x, y, x, y and so on. They must fill at least one vector.
    """
    is_x, zero, one = load(_IS_X, 0), splat(0.0), splat(1.0)
    low = where_above(is_x, zero, splat(x[0]), splat(y[0]))
    high = where_above(is_x, zero, splat(x[1]), splat(y[1]))
    half = splat(0.5) * (high - low)
    for first in range(0, len(points), LANES):
        at = min(first, len(points) - LANES)  # The last vector overlaps the one before.
        position = load(points, at)
        # Measuring from the nearer edge puts the square's edges exactly on the rectangle's.
        from_low, from_high = low + (one + position) * half, high - (one - position) * half
        store(new_points, at, where_above(zero, position, from_low, from_high))
    for i in range(len(areas)):
        new_areas[i] = areas[i] * ((x[1] - x[0]) * (y[1] - y[0]) / 4)
