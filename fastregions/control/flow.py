"""A closed loop as a vector field on a window. Points run from 0 to 1 across the window, and up it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..episodes.physics import Transition
from ..policy.policy import Policy
from ..space.window import Window, curved_surface, from_unit_square, square_plane
from ..support.arrays import Array, grid_points
from .dynamics import Dynamics
from .plane_geometry import RING, surround_zero

_TANGENT_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Flow:
    policy: Policy
    dynamics: Dynamics
    window: Window

    def states(self, points: Array) -> Array:
        return self.window.states(from_unit_square(points, self.window))

    def step(self, states: Array) -> Transition:
        return self.dynamics.step(states, self.policy.act(states))

    def actions(self, points: Array) -> Array:
        return self.policy.act(self.states(points))

    @cached_property
    def spans(self) -> Array:
        """How far each value of the state ranges on the window: the units in which distances are taken."""
        grid = grid_points(np.linspace(0, 1, 17), np.linspace(0, 1, 17))
        spans = np.ptp(self.states(grid), axis=0)
        return np.asarray(np.where(spans > 0, spans, 1.0))

    def moves(self, points: Array) -> Array:
        """How far each point moves in one step. On a curved surface, this is true to first order."""
        return self.moves_under(points, self.actions(points))

    def slides_at(self, point: Array, reach: float, slack: float) -> bool:
        """Whether the discrete actions that are chosen within `reach` of a point hold the state there.

        Their moves must be able to cancel out, and at least one must lead to where another action is chosen.
        `slack` is how many radians the moves may be short of cancelling.
        """
        choices = np.unique(self.actions(point + reach * RING), axis=0)
        if len(choices) < 2:
            return False
        moves = self.moves_under(np.tile(point, (len(choices), 1)), choices)
        onward = point + 4 * reach * moves / np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), 1e-300)
        scaled = moves / np.maximum(self.usual_move, abs(moves).max(axis=0))
        return bool(surround_zero(scaled, slack)) and not np.array_equal(self.actions(onward), choices)

    @cached_property
    def usual_move(self) -> Array:
        """The median size of a move, along each side of the window."""
        points = np.random.default_rng(0).uniform(0, 1, (256, 2))
        usual = np.nanmedian(abs(self.moves(points)), axis=0)
        return np.asarray(np.where(usual > 0, usual, 1e-3))

    @np.errstate(all="ignore")
    def moves_under(self, points: Array, actions: Array) -> Array:
        states = self.states(points)
        changes = self.dynamics.step(states, actions).states - states
        if not curved_surface(self.window):
            return np.asarray(changes @ np.linalg.inv(2 * square_plane(self.window)[:2]))
        # Project the change of state onto the surface's two tangents, by least squares.
        nudges = _TANGENT_STEP * np.eye(2)
        ahead = np.clip(points + nudges[:, None], 0, 1)
        behind = np.clip(points - nudges[:, None], 0, 1)
        lengths = np.maximum((ahead - behind).sum(axis=2, keepdims=True), 1e-300)
        tangents = ((self.states(ahead) - self.states(behind)) / lengths / self.spans).transpose(1, 0, 2)
        gram = tangents @ tangents.mT + 1e-14 * np.eye(2)
        return np.asarray(np.linalg.solve(gram, tangents @ (changes / self.spans)[..., None])[..., 0])
