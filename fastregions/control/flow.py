"""A closed loop as a vector field: how far each point moves in one step. `coordinates.py` explains points."""

from functools import cached_property, partial

import numpy as np

from ..episodes.physics import Transition
from ..policy.head import action_range, action_slopes
from ..policy.policy import Policy, action_width
from ..space.window import Window, from_unit_square, in_unit_square
from ..support.arrays import Array
from .coordinates import StateCoordinates
from .dynamics import Dynamics
from .finite_differences import EPSILON, NOISE_LINES, rounding_noise
from .pilot_run import choose_coordinates, follow

_VISIBLE = 1e-3  # as a share of a span
_LEAST_MAGNITUDE = 0.05  # Near 0, the rounding of other terms counts for more than a value's own.
_HEAD_STEP = 1e-6  # for the finite differences of a smooth head
_RANDOM = 1e-5  # Two runs of one step that differ by this share of a span differ by more than rounding.


class Flow:
    """Making one takes a few steps, which shows at once whether a user's function works.

    The dynamics' *inputs* are a point and then any continuous action, divided by `action_spans`.

    Attributes:
        coordinates: What a point stands for.
        typical_points: A sample of the points on the window, or near the paths that start there.
        centre: The state in the middle of the window.
        spans: How far each value of the state ranges: the units in which distances are taken.
        is_slice: Whether the state leaves the window's plane or surface.
    """

    def __init__(self, policy: Policy, dynamics: Dynamics, window: Window) -> None:
        self.policy = policy
        self.dynamics = dynamics
        self.window = window
        self.coordinates, self.typical_points = choose_coordinates(self.step, window)
        self.spans = self.coordinates.spans
        self.centre = window.states(from_unit_square(np.array([[0.5, 0.5]]), window))[0]
        self.is_slice = isinstance(self.coordinates, StateCoordinates)

    def states(self, points: Array) -> Array:
        return self.coordinates.states(points)

    def starts(self, window_points: Array) -> Array:
        """The states at points in the window's own units, with any cosine and sine put on their circle."""
        states = self.window.states(window_points)
        if isinstance(self.coordinates, StateCoordinates):
            angle_axes = np.concatenate([self.coordinates.cosines, self.coordinates.sines])
            states[:, angle_axes] = self.states(self.coordinates.points(states))[:, angle_axes]
        return states

    def is_on_window(self, state: Array) -> bool:
        """Whether a state lies on the window's plane or surface, to within what a picture could show."""
        nearest = self.window.states(self.window.project(state[None]))[0]
        return bool((abs(state - nearest) <= _VISIBLE * self.spans).all())

    def is_over_window(self, states: Array, margin: float) -> Array:
        """Whether each state's projection is in the window, or within `margin` of its size beyond it."""
        points = in_unit_square(self.window.project(states), self.window)
        return np.asarray((abs(points - 0.5) <= 0.5 + margin).all(axis=1))

    def step(self, states: Array, inner_states: Array | None = None) -> Transition:
        """A simulator goes on from `inner_states`, if they are given."""
        actions = self.policy.act(states)
        if self.dynamics.simulator and inner_states is not None:
            return self.dynamics.simulator.resume(inner_states, actions)
        return self.dynamics.step(states, actions)

    def paths(self, window_points: Array, steps: int) -> list[Array]:
        """The states from each of these starts, until it terminates, diverges or has taken the steps."""
        return follow(self.step, self.starts(window_points), steps)

    def actions(self, points: Array) -> Array:
        return self.policy.act(self._finite_states(points))

    def outputs(self, points: Array) -> Array:
        return self.policy.output(self._finite_states(points))

    @np.errstate(all="ignore")
    def _finite_states(self, points: Array) -> Array:
        return _zero_unless_finite(self.states(points))

    @np.errstate(all="ignore")
    def moves(self, points: Array) -> Array:
        states = self.states(points)
        actions = self.policy.act(_zero_unless_finite(states))
        return self.coordinates.moves(points, states, self.dynamics.step(states, actions).states)

    @np.errstate(all="ignore")
    def moves_under(self, points: Array, actions: Array) -> Array:
        states = self.states(points)
        return self.coordinates.moves(points, states, self.dynamics.step(states, actions).states)

    def inputs(self, points: Array) -> Array:
        """The dynamics' inputs at these points, under the policy."""
        if self.policy.head.discrete:
            return points
        return np.hstack([points, self.actions(points) / self.action_spans])

    def open_moves(self, choices: Array | None, inputs: Array) -> Array:
        """The moves with the loop opened: under the inputs' own actions, or else under discrete `choices`.

        The inputs are in as many equal runs as there are choices.
        """
        if choices is not None:
            return self.moves_under(inputs, np.repeat(choices, len(inputs) // len(choices), axis=0))
        points, scaled_actions = inputs[:, : self.coordinates.size], inputs[:, self.coordinates.size :]
        return self.moves_under(points, np.clip(scaled_actions * self.action_spans, *self._action_range))

    def choices(self, points: Array) -> Array | None:
        """What `open_moves` needs for these points: their actions if those are discrete, and else None."""
        return self.actions(points) if self.policy.head.discrete else None

    def input_slopes(self, points: Array) -> Array:
        """Returns (n, inputs, coordinates): the derivative of `inputs`, with the network's exact Jacobian."""
        size = self.coordinates.size
        identities = np.broadcast_to(np.eye(size), (len(points), size, size))
        head = self.policy.head
        if head.discrete:
            return identities
        states = self._finite_states(points)
        outputs = self.policy.output(states)
        by_points = self.policy.jacobian(states) @ self.coordinates.tangents(points).mT
        if head.rule.slope is not None:
            gains = action_slopes(head, outputs)[..., None] * by_points
        else:
            nudges = _HEAD_STEP * np.eye(outputs.shape[1])
            changes = head.act(outputs[:, None] + nudges) - head.act(outputs[:, None] - nudges)
            gains = changes.mT / (2 * _HEAD_STEP) @ by_points
        return np.concatenate([identities, gains / self.action_spans[:, None]], axis=1)

    @cached_property
    def _action_range(self) -> tuple[Array, Array]:
        return action_range(self.policy.head, action_width(self.policy))

    @cached_property
    def action_spans(self) -> Array:
        """The size of each continuous action: the width of its bounds, or else the most that it takes."""
        low, high = self._action_range
        spans = np.where(
            np.isfinite(high - low), high - low, abs(self.actions(self.typical_points)).max(axis=0)
        )
        return np.asarray(np.where(spans > 0, spans, 1.0))

    def magnitudes(self, points: Array) -> Array:
        """For each coordinate, how large the state's values are at the points, in its units."""
        tangents = abs(self.coordinates.tangents(points)) / self.spans
        values = abs(self.states(points)) / self.spans
        sizes = (tangents @ values[..., None])[..., 0] / np.maximum((tangents**2).sum(axis=2), 1e-3)
        return np.asarray(np.maximum(np.nan_to_num(sizes), _LEAST_MAGNITUDE))

    @cached_property
    def _usual_magnitudes(self) -> Array:
        return np.asarray(np.median(self.magnitudes(self.typical_points[:NOISE_LINES]), axis=0))

    @cached_property
    def noise(self) -> Array:
        """The rounding error of a typical move, along each coordinate."""
        return self.noise_around(self.typical_points[:NOISE_LINES])

    def noise_around(self, points: Array) -> Array:
        """Measure the rounding error of a move near these points."""
        inputs = self.inputs(points)
        sizes = np.ones(inputs.shape[1])
        sizes[: self.coordinates.size] = np.maximum(np.median(self.magnitudes(points), axis=0), 1.0)
        return rounding_noise(partial(self.open_moves, self.choices(points[:1])), inputs, sizes)

    def noise_at(self, points: Array) -> Array:
        """Rounding grows with the state, so it is larger at a point that is far from the typical ones."""
        return np.asarray(self.noise * np.maximum(self.magnitudes(points) / self._usual_magnitudes, 1.0))

    @cached_property
    def usual_move(self) -> Array:
        """The median size of a move along each coordinate, if that is more than rounding."""
        usual = np.median(np.nan_to_num(abs(self.moves(self.typical_points)), posinf=0.0), axis=0)
        return np.asarray(np.where(usual > 4 * self.noise, usual, np.maximum(1e-3, 4 * self.noise)))

    @cached_property
    def relative_noise(self) -> float:
        """The rounding error as a share of the usual move, along the coordinate where that is worst."""
        return float(max((self.noise / self.usual_move).max(), EPSILON))

    @cached_property
    def is_random(self) -> bool:
        """Whether the same states lead to different ones when the step is repeated."""
        points = self.typical_points[:NOISE_LINES]
        return bool((abs(self.moves(points) - self.moves(points)) > _RANDOM).any())


def _zero_unless_finite(states: Array) -> Array:
    """A probe may fall where a surface is undefined. Its move is NaN, whatever its action is."""
    return np.where(np.isfinite(states), states, 0.0)
