"""Filippov equilibria of a piecewise-affine loop with discrete actions.

On a decision boundary, the actions of its two sides may push against each other. Where their moves are
opposite, the state chatters in place. Points here are in the square [-1, 1]², as in `equilibrium_solver.py`.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..kernels.exact.cases import Subdivision
from ..kernels.exact.piece_driver import square_piece
from ..regions.outlines import turned_right
from ..space.window import square_plane
from ..support.arrays import Array
from ..support.polygons import next_corners, owners
from .flow import Flow
from .loop_step import Stepper

NEAR = 1e-9  # Points this close are the same.
ACROSS = 1e-7  # a step to the other side of a boundary


def sliding_shapes(stepper: Stepper, flow: Flow, first_step: Subdivision) -> Iterator[Array]:
    """The points and segments of decision boundaries at which the actions on their sides cancel out.

    Each is given by its one or two corners. `first_step` is the window, as one step of the loop cuts it.
    """
    pieces, choices = first_step.pieces, first_step.cases
    if flow.dynamics.network:
        # Cut further, until the move under every action is affine on each piece.
        states = square_piece(square_plane(flow.window)).values
        for choice in np.unique(choices, axis=0):
            actions = stepper.encoded_actions(np.tile(choice, (len(pieces), 1)))
            pieces, parents = stepper.move(pieces, np.repeat(states, len(pieces), axis=0), actions)
            choices = choices[parents]
    starts = pieces.vertices
    sides = starts[next_corners(pieces)] - starts
    outward = turned_right(sides) / np.maximum(np.linalg.norm(sides, axis=1), 1e-300)[:, None]
    inside = choices[owners(pieces)]
    outside = flow.actions(_in_unit_square(starts + sides / 2 + ACROSS * outward)).reshape(inside.shape)
    for edge in np.flatnonzero((inside != outside).any(axis=1)).tolist():
        ends = np.array([starts[edge], starts[edge] + sides[edge]])
        inner_moves = flow.moves_under(_in_unit_square(ends), np.tile(inside[edge], (2, 1)))
        outer_moves = flow.moves_under(_in_unit_square(ends), np.tile(outside[edge], (2, 1)))
        places = _where_parallel(inner_moves, outer_moves, outward[edge])
        # A corner is always tried, since three actions may balance there.
        for shares in [*places, [0.0]]:
            shape = ends[0] + np.outer(shares, ends[1] - ends[0])
            if flow.slides_at(_in_unit_square(shape.mean(axis=0)), reach=ACROSS / 2, slack=ACROSS):
                yield shape


def _in_unit_square(points: Array) -> Array:
    return np.asarray((points + 1) / 2)


def _where_parallel(inner_moves: Array, outer_moves: Array, outward: Array) -> list[list[float]]:
    """Where on an edge two moves, each given at its two ends, are parallel.

    Returns shares of the edge's length: one for each point, or two for each segment.
    """
    # Each component of a move is linear along the edge, so their cross product is a quadratic.
    inner_x, inner_y = np.array([inner_moves[1] - inner_moves[0], inner_moves[0]]).T
    outer_x, outer_y = np.array([outer_moves[1] - outer_moves[0], outer_moves[0]]).T
    cross = np.convolve(inner_x, outer_y) - np.convolve(inner_y, outer_x)
    size = np.convolve(abs(inner_x), abs(outer_y)).max() + np.convolve(abs(inner_y), abs(outer_x)).max()
    cross[abs(cross) <= NEAR * size] = 0.0
    if cross.any():
        return [[root.real] for root in np.roots(cross) if root.imag == 0 and -NEAR <= root.real <= 1 + NEAR]
    # They are parallel all along. Split the edge where either one stops pressing against it.
    pressures = [inner_moves @ outward, -outer_moves @ outward]
    turns = [float(first / (first - last)) for first, last in pressures if first * last < 0]
    return [list(span) for span in pairwise(sorted([0.0, 1.0, *turns]))]
