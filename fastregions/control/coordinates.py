"""The coordinates in which a loop's states are searched and linearised. A *point* is a row of them.

They have one number for each way in which the state can really vary, and about 1 is a large change in each.
So a cosine and its sine are one coordinate, and a Jacobian has no pole for a change that can't happen.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..space.window import Window, curved_surface, from_unit_square, in_unit_square, square_plane
from ..support.arrays import Array

_TANGENT_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class WindowCoordinates:
    """For a loop that stays on its window's plane or surface. Points run from 0 to 1 across the window."""

    window: Window
    spans: Array
    size = 2

    @cached_property
    def _plane(self) -> tuple[Array, Array]:
        return self.window.plane()

    @cached_property
    def _sides(self) -> Array:
        """(2, state_dim): how the state changes across a flat window, along x and along y."""
        return 2 * square_plane(self.window)[:2]

    @cached_property
    def _onto_sides(self) -> Array:
        """The matrix that takes a change of state, in spans, to the nearest move on a flat window."""
        return np.linalg.pinv(self._sides / self.spans)

    def states(self, points: Array) -> Array:
        window_points = from_unit_square(points, self.window)
        if curved_surface(self.window):
            return self.window.states(window_points)
        origin, basis = self._plane
        return np.asarray(origin + window_points @ basis)

    def points(self, states: Array) -> Array:
        return in_unit_square(self.window.project(states), self.window)

    @np.errstate(all="ignore")
    def tangents(self, points: Array) -> Array:
        """Returns (n, 2, state_dim): the derivative of the state by each coordinate."""
        if not curved_surface(self.window):
            return np.asarray(np.broadcast_to(self._sides, (len(points), *self._sides.shape)))
        nudges = _TANGENT_STEP * np.eye(2)
        here = self.states(points[:, None])
        ahead = (self.states(points[:, None] + nudges) - here) / _TANGENT_STEP
        behind = (here - self.states(points[:, None] - nudges)) / _TANGENT_STEP
        # A surface may be undefined just beyond the window.
        central = np.where(np.isnan(behind), ahead, (ahead + behind) / 2)
        return np.asarray(np.where(np.isnan(ahead), behind, central))

    def moves(self, points: Array, states: Array, following: Array) -> Array:
        """How far the points move if their states become `following`. On a curved surface, to first order."""
        changes = (following - states) / self.spans
        if not curved_surface(self.window):
            return np.asarray(changes @ self._onto_sides)
        # Project the change of state onto the surface's two tangents, by least squares.
        tangents = self.tangents(points) / self.spans
        gram = tangents @ tangents.mT + 1e-14 * np.eye(2)
        return np.asarray(np.linalg.solve(gram, tangents @ changes[..., None])[..., 0])


@dataclass(frozen=True, eq=False)
class StateCoordinates:
    """For a loop that leaves its window: each of the `plain` axes over its span, then each angle over π."""

    centre: Array  # the state at which the plain coordinates are 0. Axes that are in neither list stay here.
    spans: Array
    plain: Array
    cosines: Array
    sines: Array

    @property
    def size(self) -> int:
        return len(self.plain) + len(self.cosines)

    def states(self, points: Array) -> Array:
        lengths, angles = points[:, : len(self.plain)], points[:, len(self.plain) :]
        states = np.tile(self.centre, (len(points), 1))
        states[:, self.plain] += lengths * self.spans[self.plain]
        states[:, self.cosines] = np.cos(np.pi * angles)
        states[:, self.sines] = np.sin(np.pi * angles)
        return states

    def points(self, states: Array) -> Array:
        lengths = ((states - self.centre) / self.spans)[:, self.plain]
        return np.hstack([lengths, np.arctan2(states[:, self.sines], states[:, self.cosines]) / np.pi])

    def tangents(self, points: Array) -> Array:
        """Returns (n, size, state_dim): the derivative of the state by each coordinate."""
        lengths, angles = np.split(np.arange(self.size), [len(self.plain)])
        tangents = np.zeros((len(points), self.size, len(self.centre)))
        tangents[:, lengths, self.plain] = self.spans[self.plain]
        tangents[:, angles, self.cosines] = -np.pi * np.sin(np.pi * points[:, angles])
        tangents[:, angles, self.sines] = np.pi * np.cos(np.pi * points[:, angles])
        return tangents

    def moves(self, points: Array, states: Array, following: Array) -> Array:
        """How far the points move if their states become `following`. Angles take the shorter way round."""
        lengths = ((following - states) / self.spans)[:, self.plain]
        turns = (self.points(following) - points)[:, len(self.plain) :]
        return np.hstack([lengths, (turns + 1) % 2 - 1])


Coordinates = WindowCoordinates | StateCoordinates
