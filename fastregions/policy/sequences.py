"""The states that a policy meets in users' episodes, which may hold observations or whole states."""

from typing import Any

import numpy as np

from ..support.arrays import Array, real_array
from .policy import Policy, checked_states, layout_of, unroller_of

_PROBED_STEPS = 256
_MEMORY_TOLERANCE = 0.02  # as a share of the memory's size. A log written with three decimals must pass.


def states_met(policy: Policy, given: Any) -> Array:
    """Whole states are taken as they are, and observations are unrolled.

    `given` is the rows of one episode, or `Trajectories`.
    """
    rows = real_array(getattr(given, "states", given), "states")
    if rows.ndim == 2 and rows.shape[1] in layout_of(policy).widths[:-1]:
        return unroller_of(policy).along(rows, getattr(given, "offsets", np.array([0, len(rows)])))
    return checked_states(policy, rows)


def observations_for(policy: Policy, source: Policy, states: Array) -> Array:
    """What `policy` would have observed in the states of `source`, which has the same task."""
    layout = layout_of(source)
    if policy.info.history == layout.history:
        return states[:, : layout.n_observed]
    return np.asarray(states[:, layout.newest])


def has_own_memory(policy: Policy, states: Array, offsets: Array) -> bool:
    """Whether the memory in these episodes is what the policy makes of the steps before, by a sample."""
    if not policy.n_memory:
        return True
    steps = np.setdiff1d(np.arange(len(states)), offsets)
    if not len(steps):
        return True
    steps = np.random.default_rng(0).permutation(steps)[:_PROBED_STEPS]
    given = states[steps, layout_of(policy).memory]
    errors = np.linalg.norm(unroller_of(policy).next_memory(states[steps - 1]) - given, axis=1)
    return bool(np.median(errors) <= _MEMORY_TOLERANCE * np.median(np.linalg.norm(given, axis=1)))
