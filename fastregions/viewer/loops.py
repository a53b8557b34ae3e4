"""Packs a run's closed loops for the page: equilibria, basins of attraction, and whether the goal is held."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import control, draw
from ..control.equilibrium import Equilibrium
from ..draw.basins import equilibria_text
from ..episodes.physics import PHYSICS
from ..errors import FastRegionsError
from ..jobs.episode_options import NO_ENV
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..space.window import in_unit_square
from .page_data import Json, packed

_MOST_QUICK_REGIONS = 2000  # An exact loop with no more than this is solved sooner than its map is packed.
_log = logging.getLogger("fastregions")


def evenly_spread(epochs: Sequence[int], count: int) -> list[int]:
    """Picks up to `count` of the epochs. The last one is always among them."""
    places = np.linspace(len(epochs) - 1, 0, min(count, len(epochs))).round().astype(int)
    return [epochs[place] for place in places[::-1]]


def known_goal(policy: Policy) -> Sequence[float] | None:
    """The state that its task is to reach, if its file or its environment says."""
    physics = PHYSICS.get(policy.info.env or "")
    if policy.info.goal or not physics or physics.state_dim != policy.state_dim:
        return policy.info.goal
    return physics.goal


class RunLoops:
    """Call `add` with each epoch's map in turn, and then `goal_text`.

    A few epochs are studied in full. The others get no basins, and unless solving for all their equilibria is
    quick, only those near the goal.
    """

    def __init__(self, dynamics: Any, epochs: Sequence[int], n_full: int) -> None:
        self._dynamics = dynamics
        self._n_epochs = len(epochs)
        self._full_epochs = evenly_spread(epochs, n_full)
        self._is_slow = False  # A simulator is too slow for any but the full epochs.
        self._is_held: dict[int, bool] = {}
        self._has_goal = False

    def add(self, region_map: RegionMap, epoch: int) -> Json | None:
        """Returns the map's loop, or None if it has none."""
        is_full = epoch in self._full_epochs
        if not self._full_epochs or (self._is_slow and not is_full):
            return None
        loop = _closed_loop(region_map, self._dynamics)
        if loop is None:
            return None
        dynamics = loop.flow.dynamics
        self._is_slow = bool(dynamics.simulator)
        self._has_goal = bool(loop.policy.info.goal or dynamics.goal)
        if self._is_slow and not is_full:
            return None

        goal = control.default_goal(loop)
        is_quick = loop.finds_every_equilibrium and not loop.policy.head.discrete  # Sliding modes are slow.
        if is_full or (is_quick and region_map.n_regions <= _MOST_QUICK_REGIONS):
            equilibria = loop.equilibria
            summary = equilibria_text(loop)
        else:
            equilibria = control.equilibria_near(loop, goal)
            summary = f"Only the equilibria near {self._goal_name} are marked"
        self._is_held[epoch] = control.holds_goal(loop, equilibria, goal)
        return {
            "basins": _pack_basins(loop, len(self._full_epochs)) if is_full else None,
            "equilibria": [_pack_equilibrium(loop, equilibrium) for equilibrium in equilibria],
            "summary": summary,
        }

    @property
    def _goal_name(self) -> str:
        return "the goal" if self._has_goal else "the window's centre"

    def goal_text(self, unit: str, n_stored: int) -> str:
        """What `control` says of the run. `n_stored` is how many epochs its file has."""
        first = control.held_since(self._is_held) if self._is_held else None  # which spares importing it
        if first is None and not self._has_goal:
            return ""
        if first is None:
            when = "" if self._n_epochs == 1 else f" at the last {unit}"
            return f"No stable equilibrium is near enough to hold the goal{when}"
        holds = f"A stable equilibrium holds {self._goal_name}"
        if self._n_epochs == 1:
            return holds
        if len(self._is_held) < n_stored:
            return f"{holds} from {unit} {first} on, judged from {len(self._is_held)} of {n_stored} maps"
        return f"{holds} from {unit} {first} on"


def _closed_loop(region_map: RegionMap, dynamics: Any) -> "control.ClosedLoop | None":
    """If `dynamics` is None, uses those of the map's environment, or returns None if that can't be done.

    An environment that steps one state at a time would make every page slow, so it has to be asked for.
    """
    policy = region_map.policy
    if isinstance(dynamics, str) and dynamics == NO_ENV:
        return None
    if dynamics is None and (policy.info.env not in PHYSICS or policy.info.is_critic):
        return None
    try:
        return control.closed_loop(
            policy, policy.info.env if dynamics is None else dynamics, region_map.window
        )
    except FastRegionsError as error:
        if dynamics is not None:
            raise
        _log.info("No equilibria or basins: %s", error)
        return None


def _pack_basins(loop: "control.ClosedLoop", n_loops: int) -> Json:
    outcomes = loop.simulate(loop.affordable_side(n_loops * loop.flow.dynamics.episode_steps))
    keys = draw.basin_keys(outcomes)
    bins = np.zeros(outcomes.basin.shape)
    for index, key in enumerate(keys):
        bins[np.isin(outcomes.basin, key.codes)] = index
    return {
        "bins": packed(bins, "u1"),
        "names": [key.label for key in keys],
        "palette": "".join(key.color.removeprefix("#") for key in keys),
    }


def _pack_equilibrium(loop: "control.ClosedLoop", equilibrium: Equilibrium) -> Json:
    window = loop.window
    return {
        "point": in_unit_square(window.project(equilibrium.state[None]), window)[0].tolist(),
        "extent": [in_unit_square(window.project(part), window).tolist() for part in equilibrium.extent],
        "onWindow": loop.flow.is_on_window(equilibrium.state),
        "state": equilibrium.state.tolist(),
        "kind": equilibrium.kind,
        "stable": equilibrium.stable,
        "poles": [[z.real, z.imag] for z in equilibrium.eigenvalues.tolist() if np.isfinite(z)],
    }
