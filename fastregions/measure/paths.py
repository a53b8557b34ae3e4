"""Measures along trajectories, which need no window and so work in any dimension."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..arrays import Array, real_array
from ..errors import PolicyError
from ..mapping import require_policy
from ..policy import Policy
from ..trajectories import Trajectories, random_rollout

MEASURES = ("transitions", "crossed_regions", "density", "normalized_density")
_RANDOM_EPISODES, _LINES = 2, 10


def trajectory_measures(policy: Policy, states: Any) -> dict[str, float | None]:
    """Join consecutive raw `states` by segments, and cut those exactly at the region boundaries.

    Returns `transitions` (boundaries crossed, re-entries included), `crossed_regions` (distinct
    patterns), `length` (in raw state units), `density` (transitions ÷ length) and
    `normalized_density` (also ÷ hidden units). The densities are None for a path of no length.
    """
    require_policy(policy)
    return PathCutter(policy).measure(states)


class PathCutter:
    def __init__(self, policy: Policy) -> None:
        from ..restriction import on_inputs

        if not policy.piecewise_linear:
            raise PolicyError(f"a {policy.activation} network has no straight boundaries to cut a path at.")
        self._policy, self._network = policy, on_inputs(policy)

    def measure(self, states: Any) -> dict[str, float | None]:
        from ..kernels.segments import cut_path

        policy, states = self._policy, real_array(states, "states", 2)
        if len(states) == 0 or states.shape[1] != policy.state_dim:
            raise PolicyError(
                f"states must have shape (n, {policy.state_dim}) with n > 0, not {states.shape}."
            )
        steps = np.linalg.norm(np.diff(states, axis=0), axis=1)
        # A pause on a boundary isn't a visit to its other side.
        points = states[np.r_[True, steps > 0]] if steps.any() else states[[0, 0]]
        transitions, crossed = cut_path(self._network, policy._normalize(points), policy.input_clip or np.inf)
        length, units = float(steps.sum()), sum(policy.hidden)
        return {
            "transitions": transitions,
            "crossed_regions": crossed,
            "length": length,
            "density": transitions / length if length else None,
            "normalized_density": transitions / length / units if length and units else None,
        }

    def mean(self, paths: Sequence[Array]) -> dict[str, float | None]:
        measured = [self.measure(path) for path in paths]
        known = {name: [value for each in measured if (value := each[name]) is not None] for name in MEASURES}
        return {name: float(np.mean(values)) if values else None for name, values in known.items()}


def own_paths(trajectories: Trajectories | None) -> list[Array]:
    return (
        [trajectories.states[rows] for rows in trajectories.episodes(deterministic=True)]
        if trajectories
        else []
    )


@lru_cache(maxsize=8)
def _random_action_paths(env: str) -> list[Array]:
    return own_paths(random_rollout(env, _RANDOM_EPISODES))


def reference_paths(final: Trajectories | None, env: str | None) -> dict[str, list[Array]]:
    """The paths on which every epoch of a run is measured, given the episodes of its last epoch."""
    if final is None:
        return {}
    fixed = own_paths(final)[:1]
    rng = np.random.default_rng(0)
    through = final.states[rng.integers(len(final.states), size=_LINES)]
    directions = rng.standard_normal(through.shape)
    reach = directions / np.linalg.norm(directions, axis=1, keepdims=True) * np.ptp(final.states, axis=0)
    lines = list(np.stack([through - reach, through + reach], axis=1))
    return {"fixed": fixed, "random": _random_action_paths(env) if env else [], "lines": lines}
