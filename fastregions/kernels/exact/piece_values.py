"""Arithmetic on the values that pieces carry, whose axes are too short for NumPy to be quick."""

from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ..jit import kernel


@kernel
def hold_at_limits(values: Array, sides: Array, limits: Array) -> None:
    """Make a value the constant `limits[0]` where its side is -1, and `limits[1]` where it is 1."""
    for piece in range(len(values)):
        for value in range(values.shape[2]):
            side = sides[piece, value]
            if side != 0:
                limit = limits[0, value] if side < 0 else limits[1, value]
                values[piece, 0, value] = values[piece, 1, value] = 0.0
                values[piece, 2, value], values[piece, 3, value] = limit, TOLERANCE * abs(limit)


@kernel
def move_affinely(matrix: Array, states: Array, actions: Array, following: Array) -> None:
    """`following = matrix @ (*states, *actions, 1)`. It sets no tolerances."""
    size = states.shape[2]
    for piece in range(len(states)):
        for part in range(3):
            for row in range(size):
                total = 0.0
                for value in range(size):
                    total += matrix[row, value] * states[piece, part, value]
                for action in range(actions.shape[2]):
                    total += matrix[row, size + action] * actions[piece, part, action]
                following[piece, part, row] = total + matrix[row, -1] if part == 2 else total


@kernel
def carry_tolerances(states: Array, following: Array) -> None:
    """Each follows the greatest size that its state has had.

    One that summed its terms would grow with every step, even where the true error shrinks.
    """
    for piece in range(len(states)):
        for value in range(states.shape[2]):
            size = 0.0
            for part in range(3):
                size += abs(following[piece, part, value])
            following[piece, 3, value] = max(states[piece, 3, value], TOLERANCE * size)
