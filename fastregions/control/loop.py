"""A policy and dynamics, closed into a loop."""

import logging
import math
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import PolicyError, SettingsError
from ..kernels.stack_layout import stacked
from ..mapping.default_window import choose_window
from ..mapping.planes import window_plane
from ..mapping.precision import require_cuttable
from ..mapping.request import grid_size
from ..policy.policy import Policy, checked_states, layout_of, require_action, require_policy
from ..space.window import Window, curved_surface, from_unit_square, in_unit_square, require_fit
from ..support.arrays import Array
from ..support.limits import MAX_PIECES, MAX_STEPS
from ..support.option_tables import checked_number
from ..support.polygons import Polygons
from ..support.progress import Progress, unwatched
from ..support.threads import thread_count
from .dynamics import dynamics_of
from .equilibrium import Equilibrium
from .equilibrium_search import search
from .equilibrium_solver import EquilibriumSolver
from .flow import Flow
from .grid_simulation import simulate
from .loop_step import Stepper, is_piecewise_affine
from .outcomes import Outcomes
from .reachable_sets import states_reaching

_USUAL_SIDE = 128  # of the grid of starts
# A grid is affordable if it takes about this much work, in starts × steps × parameters of the policy.
_WORK_BUDGET = 1e11
_STEP_OVERHEAD, _SIMULATOR_OVERHEAD = 8000, 600_000  # Each step also costs as much as this many parameters.
_SMALLEST_SIDE, _SMALLEST_SIMULATOR_SIDE = 16, 4
_PROBES = np.array([[0.3, 0.4], [0.7, 0.4], [0.3, 0.8]])  # a point, and one along each axis from it
_log = logging.getLogger("fastregions")


class ClosedLoop:
    """A policy's deterministic action fed to dynamics, on a window. Get one from `closed_loop`.

    Attributes:
        policy, window: The policy in the loop, and the window in which the loop is studied.
        exact: Whether the loop is piecewise affine, so that `reaching` works.
        finds_every_equilibrium: Whether `equilibria` is complete, as it is for an exact loop with a 2-D
            state. Otherwise they come from a numerical search, and there may be others.
    """

    def __init__(self, flow: Flow, threads: int, max_pieces: int) -> None:
        self.flow = flow
        self.policy = flow.policy
        self.window = flow.window
        self._threads = threads
        self._max_pieces = max_pieces
        network = flow.dynamics.network
        has_exact_dynamics = is_piecewise_affine(network) if network else flow.dynamics.matrix is not None
        self.exact = (
            has_exact_dynamics and is_piecewise_affine(self.policy) and not curved_surface(self.window)
        )
        self.finds_every_equilibrium = self.exact and self.policy.state_dim == 2

    @cached_property
    def _stepper(self) -> Stepper:
        network, plane = self.policy.network, window_plane(self.policy, self.window)
        require_cuttable(network, stacked(network, plane), plane, "Give the dynamics as a function.")
        return Stepper(self.policy, self.flow.dynamics, self._max_pieces)

    @cached_property
    def equilibria(self) -> list[Equilibrium]:
        """The equilibria whose projections are in the window, from left to right.

        Each has `state`, `eigenvalues`, `stable`, `kind` and `exact`.
        """
        if self.finds_every_equilibrium:
            found = EquilibriumSolver(self._stepper, self.flow).equilibria()
        else:
            found = search(self.flow)

        def place(equilibrium: Equilibrium) -> list[float]:
            """Several may share one projection, up to rounding, and then their states decide."""
            point = in_unit_square(self.window.project(equilibrium.state[None]), self.window)[0]
            return [*np.round(point, 7).tolist(), *equilibrium.state.tolist()]

        return sorted(found, key=place)

    def step(self, states: Any) -> Array:
        """Returns the (n, state_dim) states that follow (n, state_dim) `states`."""
        return self.flow.step(checked_states(self.policy, states)).states

    def reaching(self, corners: Any, steps: int, *, progress: Progress = unwatched) -> Polygons:
        """The window's states that are in a target after exactly so many steps. They may leave it on the way.

        Args:
            corners: (n, 2) corners of a convex polygon. They are states if those have two values. Otherwise
                they are points of the window, and a state is in the target if its projection is.
            steps: 0 or more.
            progress: Called with the share that is done.

        Returns:
            `Polygons`, with a piece for each sequence of regions, choices and saturations.
        """
        if not self.exact:
            raise PolicyError(
                "reachable sets need a piecewise-affine loop: matrices or a ReLU network as the dynamics, a "
                "piecewise-linear policy whose head doesn't squash, and a flat window. "
                "Use `simulate` for any other."
            )
        steps = checked_number("steps", steps, 0, MAX_STEPS)
        return states_reaching(self._stepper, self.window, corners, steps, self._threads, progress)

    def simulate(
        self,
        resolution: Any = None,
        steps: int | None = None,
        radius: float = 0.02,
        *,
        progress: Progress = unwatched,
    ) -> Outcomes:
        """Run the loop from the centre of every pixel.

        Args:
            resolution: Pixels a side, or (width, height). By default 128. On a slice or in a simulator, it
                is lower if that would be slow.
            steps: By default, the environment's episode, or 1,000.
            radius: A state within this distance of where it ends counts as settled. Each value of the state
                is measured in units of its range on the window, or near it for a slice.
            progress: Called with the share that is done.

        Returns:
            `Outcomes`, with the grids `basin`, `time`, `returns` and `end`, and the basins' `shares`.
        """
        if steps is None:
            steps = self.flow.dynamics.episode_steps
        steps = checked_number("steps", steps, 1, MAX_STEPS)
        radius = checked_number("radius", radius, 0, 1, whole=False)
        is_costly = self.flow.is_slice or self.flow.dynamics.simulator
        size = grid_size(resolution) or (self.affordable_side(steps) if is_costly else _USUAL_SIDE,) * 2
        threads = self._threads if self.flow.dynamics.is_thread_safe else 1
        return simulate(self.flow, self.equilibria, size, steps, radius, threads, progress)

    def affordable_side(self, steps: int) -> int:
        """Returns a resolution at which this many `steps` take seconds, or about a minute in a simulator."""
        overhead, smallest = _STEP_OVERHEAD, _SMALLEST_SIDE
        if self.flow.dynamics.simulator:
            overhead, smallest = _SIMULATOR_OVERHEAD, _SMALLEST_SIMULATOR_SIDE
        n_starts = _WORK_BUDGET / (steps * (self.policy.n_parameters + overhead))
        return int(np.clip(math.sqrt(n_starts), smallest, _USUAL_SIDE))

    def __repr__(self) -> str:
        return f"<ClosedLoop of {self.policy!r}, {'exact' if self.exact else 'numerical'}>"


def closed_loop(
    policy: Policy,
    dynamics: Any,
    window: Window | None = None,
    *,
    threads: int | None = None,
    max_pieces: int = MAX_PIECES,
) -> ClosedLoop:
    """Feed a policy's deterministic action to dynamics.

    Args:
        policy: From `load_policy` or `Policy.from_layers`.
        dynamics: `(A, B)` or `(A, B, c)`, for `next = A @ s + B @ a + c`; a `Policy` from `[s, a]` to the
            next state; a function of (n, state_dim) states and their actions; a Gymnasium environment, or
            its id; or None, if the policy's action is the next state. docs/control.md has the details.
        window: Where the loop starts. It may be a slice of a larger state, which then moves in all its
            dimensions. By default it is `choose_window(policy)`.
        threads: By default, all cores. No result depends on it.
        max_pieces: The limit on the pieces of an exact loop.

    Returns:
        A `ClosedLoop`, with `equilibria`, `reaching`, `simulate` and `step`.
    """
    require_policy(policy)
    require_action(policy, "a closed loop")
    if policy.info.is_critic:
        raise PolicyError("a critic gives values, not actions, so it closes no loop. Load the actor instead.")
    if policy.state_dim == 1:
        raise SettingsError(
            "a closed loop needs a state of two dimensions or more. With one, only the exact law of a "
            "piecewise-linear policy is analysed, and that takes no dynamics."
        )
    if not layout_of(policy).is_plain:
        raise SettingsError(
            f"its state has {layout_of(policy)}, and a closed loop needs a policy that acts on the present "
            "observation alone. To see it in a loop, play its episodes with --env ID (`rollout` in Python)."
        )
    threads = thread_count(threads)
    max_pieces = checked_number("max_pieces", max_pieces, 1, math.inf)
    window = choose_window(policy) if window is None else window
    if not isinstance(window, Window):
        raise SettingsError("window must be a Window, such as Window(x=(-1, 1), y=(-1, 1)).")
    require_fit(window, policy.state_dim)
    flow = Flow(policy, dynamics_of(dynamics, policy), window)
    _check_starts(flow)
    loop = ClosedLoop(flow, threads, max_pieces)
    if max_pieces != MAX_PIECES and not loop.exact:
        raise SettingsError(
            "--max-pieces (max_pieces=) limits an exact loop, and this one is numerical. Leave it out."
        )
    return loop


def _check_starts(flow: Flow) -> None:
    """Say so if the loop can't start from the very states that the window holds."""
    points = from_unit_square(_PROBES, flow.window)
    states = flow.window.states(points)
    if not np.allclose(flow.starts(points), states, rtol=0, atol=0.01):
        _log.warning(
            "The window holds cosines and sines that no angle has, so the loop starts from the nearest "
            "states that can exist. `map --phase-plane` shows real ones."
        )
    if not (simulator := flow.dynamics.simulator):
        return
    for axis_name, change in zip("xy", states[1:] - states[0]):
        if not change[simulator.settable_axes].any():
            raise SettingsError(
                f"the window's {axis_name} changes only values that the environment works out from its "
                f"state, so they can't be set. Choose --axes from {simulator.settable_axes}."
            )
    if n_derived := flow.policy.state_dim - len(simulator.settable_axes):
        _log.info(
            "The environment works out %d of the observed values itself, so the window's own apply to the "
            "first action only.",
            n_derived,
        )
