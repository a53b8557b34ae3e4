"""Make pieces, cut them by a network that takes their values as its input, and move them to a window."""

import threading

import numpy as np

from ...policy.lowering import TOLERANCE
from ...policy.policy import Policy
from ...support.arrays import Array
from ...support.polygons import Polygons, fields_of, join_polygons, sliced
from ..simd import LANES
from ..stack_layout import stacked_with_output
from .cell_stack import DONE, OUTPUT_FULL, enlarged_stack, new_stack
from .convex_polygon import SQUARE_CORNERS, SQUARE_NORMALS
from .piece_values import stretch
from .square_cutter import cut_pieces
from .square_driver import NO_QUOTA, REGIONS_PER_TASK, new_output


def square_piece(plane: Array) -> Polygons:
    """The whole square as one piece, with the values that `plane` (3, count) gives in terms of (u, v, 1)."""
    values = np.vstack([plane, TOLERANCE * abs(plane).sum(axis=0)])
    return Polygons(SQUARE_CORNERS, np.array([0, 4]), np.array([4.0]), SQUARE_NORMALS, values[None])


def on_rectangle(polygons: Polygons, x: tuple[float, float], y: tuple[float, float]) -> Polygons:
    """Stretch polygons from the square to the rectangle with those ranges, and drop any values."""
    points = polygons.vertices.ravel()
    if len(points) < LANES:  # at most one triangle
        points = np.resize(points, LANES)
    vertices, areas = np.empty((len(points) // 2, 2)), np.empty(len(polygons.areas))
    stretch(points, polygons.areas, x, y, vertices.ravel(), areas)
    return Polygons(vertices[: len(polygons.vertices)], polygons.offsets, areas)


def unscale(pieces: Polygons, divisors: Array) -> None:
    """Laying out a network divides each output by a power of two. Undo that in the values, in place."""
    # With the divisors written out for all four rows, NumPy's inner loop is four times as long.
    np.multiply(pieces.values, divisors[None].repeat(4, axis=0), out=pieces.values)


class PieceCutter(threading.local):
    """Cuts pieces by a policy's network. Each thread that uses it gets a stack of its own."""

    def __init__(self, policy: Policy) -> None:
        self._network, self._divisors = stacked_with_output(policy.network, None)
        self._stack = new_stack(self._network)
        self._mean, self._std = np.zeros(policy.state_dim), np.ones(policy.state_dim)
        if policy.normalizer:
            self._mean[:], self._std[:] = policy.normalizer.mean, policy.normalizer.std

    def cut(self, pieces: Polygons, max_pieces: int) -> tuple[Polygons, Array] | None:
        """Cut pieces whose values are the policy's raw input into parts whose values are its output.

        Returns the parts and the piece that each came from, or None if they overflow a buffer that is
        already larger than `max_pieces`.
        """
        network = self._network
        all_parts, all_parents = [], []
        room = 2 * len(pieces) + REGIONS_PER_TASK
        n_done = 0
        while True:
            out, patterns = new_output(network, self._stack, room, len(self._divisors))
            parents = np.empty(room, np.int64)
            buffers = self._stack, fields_of(out), patterns, NO_QUOTA, parents
            status, count, n_done = cut_pieces(
                network, *buffers, fields_of(pieces), n_done, self._mean, self._std
            )
            all_parts.append(sliced(out, 0, count))
            all_parents.append(parents[:count])
            if status == DONE:
                parts = join_polygons(all_parts)
                unscale(parts, self._divisors)
                return parts, np.concatenate(all_parents)
            if status != OUTPUT_FULL:
                self._stack = enlarged_stack(network, self._stack, status)
            elif room > max_pieces:
                return None
            else:
                room *= 4
