"""Measures along trajectories, which need no window and so work in any dimension."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .. import mapping
from ..episodes.gym_episodes import random_rollout, recorded_env
from ..episodes.trajectories import Trajectories
from ..errors import PolicyError, SettingsError
from ..policy.policy import Policy, require_policy
from ..regions.region_map import RegionMap
from ..support.arrays import Array, real_array
from ..support.progress import Progress, share_of, unwatched
from .bisection import PathBisector

PATH_MEASURES = ("transitions", "crossed_regions", "density", "normalized_density")
Paths = dict[str, list[Array]]  # for each kind of path, such as "own" or "lines", the states of each one
RANDOM_EPISODES = 2
LINES = 10
_log = logging.getLogger("fastregions")


def trajectory_measures(policy: Policy, states: Any) -> dict[str, float | None]:
    """Join consecutive states by segments, and cut those at the region boundaries.

    It is exact for a piecewise-linear policy. The boundaries of sign cells are found by bisection.

    Args:
        policy: From `load_policy` or `Policy.from_layers`.
        states: (n, state_dim) raw states, in order.

    Returns:
        `transitions` (boundaries crossed, re-entries included), `crossed_regions` (distinct patterns),
        `length` (in raw state units), `density` (transitions ÷ length) and `normalized_density` (also ÷
        hidden units). The densities are None for a path of no length.
    """
    require_policy(policy)
    states = real_array(states, "states", 2)
    if len(states) == 0 or states.shape[1] != policy.state_dim:
        raise PolicyError(f"states must have shape (n, {policy.state_dim}) with n > 0, not {states.shape}.")
    return _measure(_cutter(policy), states, sum(policy.hidden))


def _cutter(policy: Policy) -> "mapping.PathCutter | PathBisector":
    return mapping.PathCutter(policy) if policy.piecewise_linear else PathBisector(policy)


def _measure(
    cutter: "mapping.PathCutter | PathBisector", states: Array, units: int, progress: Progress = unwatched
) -> dict[str, Any]:
    steps = np.linalg.norm(np.diff(states, axis=0), axis=1)
    # Repeated states are dropped, since a pause on a boundary isn't a visit to its other side.
    corners = states[np.r_[True, steps > 0]] if steps.any() else states[[0, 0]]
    transitions, crossed = cutter.cut(corners, progress)
    length = float(steps.sum())
    return {
        "transitions": transitions,
        "crossed_regions": crossed,
        "length": length,
        "density": transitions / length if length else None,
        "normalized_density": transitions / length / units if length and units else None,
    }


def mean_measures(policy: Policy, paths: Paths, progress: Progress) -> dict[str, float]:
    """Each measure's mean over each kind of path, by names like `density_own`."""
    cutter = _cutter(policy)
    # One path can be of two kinds: the run's fixed path is the last epoch's own. It is measured once.
    distinct = {path.tobytes(): path for of_kind in paths.values() for path in of_kind}
    steps = sum(map(len, distinct.values()))
    steps_done = 0
    results = {}
    for key, path in distinct.items():
        path_progress = share_of(progress, steps_done, len(path), steps)
        results[key] = _measure(cutter, path, sum(policy.hidden), path_progress)
        steps_done += len(path)
    means = {}
    for kind, of_kind in paths.items():
        measured = [results[path.tobytes()] for path in of_kind]
        for name in PATH_MEASURES:
            values = [row[name] for row in measured if row[name] is not None]
            if values:
                means[f"{name}_{kind}"] = float(np.mean(values))
    return means


def own_paths(trajectories: Trajectories | None) -> list[Array]:
    if trajectories is None:
        return []
    return [trajectories.states[rows] for rows in trajectories.episodes(deterministic=True)]


@lru_cache(maxsize=8)
def _random_action_paths(env: str | None, count: int) -> Sequence[Array]:
    try:
        return own_paths(random_rollout(env, count)) if env and count else []
    except SettingsError as error:
        _log.warning("No random-action measures: %s", error)
        return []


def reference_paths(final: RegionMap, lines: int = LINES, random_episodes: int = RANDOM_EPISODES) -> Paths:
    """The paths on which every epoch of a run is measured, given its last epoch."""
    if (played := final.trajectories) is None:
        return {}
    rng = np.random.default_rng(0)
    through = played.states[rng.integers(len(played.states), size=lines)]
    directions = rng.standard_normal(through.shape)
    reach = directions / np.linalg.norm(directions, axis=1, keepdims=True) * np.ptp(played.states, axis=0)
    return {
        "fixed": own_paths(played)[:1],
        "random": list(_random_action_paths(recorded_env(final.policy), random_episodes)),
        "lines": list(np.stack([through - reach, through + reach], axis=1)),
    }
