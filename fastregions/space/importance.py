"""Which of a state's dimensions matter, and which visited state is typical."""

from typing import Any

import numpy as np

from ..errors import PolicyError
from ..policy.policy import Policy, checked_states, require_policy
from ..support.arrays import Array

_FEWEST_TRIALS, _MOST_TRIALS = 1024, 2048


def rank_axes(policy: Policy, states: Any) -> dict[int, float]:
    """Rank the state's dimensions by how much they move the action on visited states.

    This is permutation importance: one dimension at a time takes its value from another of the states,
    chosen at random with a fixed seed.

    Args:
        policy: From `load_policy` or `Policy.from_layers`.
        states: (n, state_dim) raw states, or the `Trajectories` that hold them.

    Returns:
        Each axis with its effect, the largest first. That is the mean distance that the deterministic action
        moves, in its own units; or for discrete actions, the share of states whose choice changes.
    """
    require_policy(policy)
    visited = checked_states(policy, getattr(states, "states", states))
    if len(visited) < 2:
        raise PolicyError("ranking axes needs two states or more. Give the states of some episodes.")
    rng = np.random.default_rng(0)
    n_trials = int(np.clip(len(visited), _FEWEST_TRIALS, _MOST_TRIALS))
    originals = visited[np.resize(rng.permutation(len(visited)), n_trials)]  # repeated if there are too few
    donors = rng.choice(visited, n_trials)
    original_actions = policy.act(originals)
    effects = {}
    for axis in range(policy.state_dim):
        changed = originals.copy()
        changed[:, axis] = donors[:, axis]
        distances = np.linalg.norm((policy.act(changed) - original_actions).reshape(n_trials, -1), axis=1)
        effects[axis] = float(np.mean(distances > 0 if policy.head.discrete else distances))
    return dict(sorted(effects.items(), key=lambda entry: -entry[1]))


def typical_state(states: Array) -> Array:
    """The state nearest to the median of all, with each dimension in units of its standard deviation."""
    spreads = states.std(axis=0)
    distances = abs(states - np.median(states, axis=0)) / np.where(spreads > 0, spreads, 1.0)
    return np.asarray(states[distances.sum(axis=1).argmin()])
