"""Find the region of a state, also where it lies on a boundary or in a sliver too thin to be a region.

Such a state may have a pattern that no region has. It then gets the region of the nearest state that has one,
among those a short way towards a few fixed states of the window or box.
"""

import numpy as np

from ..policy.policy import Policy, checked_states
from ..space.box import Box
from ..space.window import Window, curved_surface, from_unit_square
from ..support.arrays import Array, find_rows, grid_points

_N_TARGETS = 3
_ROUNDING = 2.0**-40  # A state this far outside, as a share of the window's own numbers, still counts as in.
# The shares of the way to a target that are tried. Only a window far narrower than its distance from 0 needs
# the long ones. A sampled map lacks some regions altogether, so there a long step would find a wrong one.
_STEPS = 2.0 ** np.arange(-48, -3, 2)
_SAMPLED_STEPS = np.array([2.0**-38])


def locate_in_window(
    policy: Policy,
    patterns: Array,
    window: Window,
    is_exact: bool,
    states: Array,
    state_patterns: Array | None = None,
) -> Array:
    """The row of `patterns` for each state, or -1. Give the states' own patterns if they are known."""
    states = checked_states(policy, states)
    regions = find_rows(patterns, policy.patterns(states) if state_patterns is None else state_patterns)
    if (regions >= 0).all() or curved_surface(window):
        return regions
    lost = np.flatnonzero(regions < 0)
    nearest = window.states(np.clip(window.project(states[lost]), *np.array([window.x, window.y]).T))
    sizes = abs(window.states(grid_points(window.x, window.y))).max(axis=0)
    is_inside = (abs(nearest - states[lost]) <= _ROUNDING * sizes).all(axis=1)
    targets = window.states(from_unit_square(np.random.default_rng(0).random((_N_TARGETS, 2)), window))
    steps = _STEPS if is_exact else _SAMPLED_STEPS
    regions[lost[is_inside]] = _regions_beside(policy, patterns, nearest[is_inside], targets, steps)
    return regions


def locate_in_box(policy: Policy, patterns: Array, box: Box, states: Array) -> Array:
    """The row of `patterns` for each state, or -1."""
    states = checked_states(policy, states)
    regions = find_rows(patterns, policy.patterns(states))
    lost = (regions < 0) & box.contains(states)
    targets = np.random.default_rng(0).uniform(box.low, box.high, (_N_TARGETS, policy.state_dim))
    regions[lost] = _regions_beside(policy, patterns, states[lost], targets, _STEPS)
    return regions


def _regions_beside(policy: Policy, patterns: Array, states: Array, targets: Array, steps: Array) -> Array:
    regions = np.full(len(states), -1)
    for step in steps:
        for target in targets:
            lost = regions < 0
            if not lost.any():
                return regions
            moved = states[lost] + step * (target - states[lost])
            regions[lost] = find_rows(patterns, policy.patterns(moved))
    return regions
