"""A policy and dynamics, closed into a loop."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import PolicyError, SettingsError
from ..kernels.stack_layout import stacked
from ..mapping.planes import window_plane
from ..mapping.precision import require_cuttable
from ..mapping.request import grid_size
from ..policy.policy import Policy, require_policy
from ..space.window import Window, curved_surface, lies_on, require_fit
from ..space.window_choice import choose_window
from ..space.window_request import WindowRequest
from ..support.arrays import Array, real_array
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
from .loop_step import Stepper, is_piecewise_affine
from .outcomes import Outcomes, simulate
from .reachable_sets import states_reaching


class ClosedLoop:
    """A policy's deterministic action fed to dynamics, on a window. Get one from `closed_loop`.

    Attributes:
        policy, window: The policy in the loop, and the window in which the loop is studied.
        exact: Whether the loop is piecewise affine, so that its equilibria are solved for and `reaching`
            works.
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

    @cached_property
    def _stepper(self) -> Stepper:
        network, plane = self.policy.network, window_plane(self.policy, self.window)
        require_cuttable(network, stacked(network, plane), plane, "Give the dynamics as a function.")
        return Stepper(self.policy, self.flow.dynamics, self._max_pieces)

    @cached_property
    def equilibria(self) -> list[Equilibrium]:
        """The equilibria in the window, from left to right.

        Each has `state`, `eigenvalues`, `stable`, `kind` and `exact`.
        """
        found = EquilibriumSolver(self._stepper, self.flow).equilibria() if self.exact else search(self.flow)
        return sorted(found, key=lambda equilibrium: self.window.project(equilibrium.state[None])[0].tolist())

    def step(self, states: Any) -> Array:
        """Returns the (n, state_dim) states that follow (n, state_dim) `states`."""
        return self.flow.step(real_array(states, "states", 2)).states

    def reaching(self, corners: Any, steps: int, *, progress: Progress = unwatched) -> Polygons:
        """The window's states that are in a target after exactly so many steps. They may leave it on the way.

        Args:
            corners: (n, 2) states: the corners of a convex polygon.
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
        resolution: Any = 128,
        steps: int | None = None,
        radius: float = 0.02,
        *,
        progress: Progress = unwatched,
    ) -> Outcomes:
        """Run the loop from the centre of every pixel.

        Args:
            resolution: Pixels a side, or (width, height).
            steps: By default, the environment's episode, or 1,000.
            radius: A state within this distance of where it ends counts as settled. Each value of the state
                is measured in units of its range on the window.
            progress: Called with the share that is done.

        Returns:
            `Outcomes`, with the grids `basin`, `time`, `returns` and `end`, and the basins' `shares`.
        """
        if steps is None:
            steps = self.flow.dynamics.episode_steps
        steps = checked_number("steps", steps, 1, MAX_STEPS)
        radius = checked_number("radius", radius, 0, 1, whole=False)
        size = grid_size(resolution) or (1, 1)
        threads = self._threads if self.flow.dynamics.is_thread_safe else 1
        return simulate(self.flow, self.equilibria, size, steps, radius, threads, progress)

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
            next state; a function of (n, state_dim) states and their actions; an environment id; or None,
            if the policy's action is the next state. docs/control.md has the details.
        window: All of a 2-D state, or a surface that the loop stays on. By default, the policy's own.
        threads: By default, all cores. No result depends on it.
        max_pieces: The limit on exact pieces.

    Returns:
        A `ClosedLoop`, with `equilibria`, `reaching`, `simulate` and `step`.
    """
    require_policy(policy)
    window = choose_window(policy, WindowRequest())[0] if window is None else window
    if not isinstance(window, Window):
        raise SettingsError("window must be a Window, such as Window(x=(-1, 1), y=(-1, 1)).")
    require_fit(window, policy.state_dim)
    flow = Flow(policy, dynamics_of(dynamics, policy), window)
    # One step on a few states also shows at once whether a user's function returns the right shapes.
    following = flow.step(flow.states(np.random.default_rng(0).uniform(0.2, 0.8, (16, 2)))).states
    if policy.state_dim != 2 and not _is_on_surface(window, following):
        raise SettingsError(
            f"the window is a slice of states with {policy.state_dim} values, and a closed loop needs the "
            "full state. Use a 2-D state, or a surface that the loop stays on, such as Pendulum's "
            "--phase-plane."
        )
    return ClosedLoop(flow, thread_count(threads), checked_number("max_pieces", max_pieces, 1, math.inf))


def _is_on_surface(window: Window, states: Array) -> bool:
    return bool(curved_surface(window) and np.isfinite(states).all() and lies_on(window, states))
