"""Which regions a policy's episodes visit. Always from full states, never from their projections."""

import zlib
from weakref import WeakKeyDictionary

import numpy as np

from ..episodes.trajectories import Trajectories
from ..policy.policy import Policy
from ..regions.location import locate_in_window
from ..regions.region_map import RegionMap
from ..space.window import lies_on
from ..support.arrays import Array, as_keys, bands, thinned
from ..support.progress import Progress, unwatched

_STATES_AT_ONCE = 1 << 15
# For each set of episodes: the last policy that met them, a checksum of their states, and the patterns.
_known_patterns: WeakKeyDictionary[Trajectories, tuple[Policy, int, Array]] = WeakKeyDictionary()


def counted_states(region_map: RegionMap | None, states: Array) -> Array:
    """Which states count as visits: those inside the window. A slice holds almost none, so there all do."""
    if region_map is None or not lies_on(region_map.window, states):
        return np.ones(len(states), bool)
    low, high = np.array([region_map.window.x, region_map.window.y]).T
    points = region_map.window.project(states)
    return np.asarray(((points >= low) & (points <= high)).all(axis=1))


def _patterns_along(policy: Policy, trajectories: Trajectories, progress: Progress = unwatched) -> Array:
    """The pattern of each state. They are remembered, since a page needs them for a curve and a colour."""
    states = trajectories.states
    checksum = zlib.crc32(np.ascontiguousarray(states).data)  # A user may have edited them in place.
    known = _known_patterns.get(trajectories)
    if known and known[0] is policy and known[1] == checksum:
        return known[2]
    parts = []
    for start, stop in bands(len(states), _STATES_AT_ONCE):
        parts.append(policy.patterns(states[start:stop]))
        progress(stop / len(states))
    patterns = np.concatenate(parts)
    _known_patterns[trajectories] = policy, checksum, patterns
    return patterns


def distinct_per_episode(
    policy: Policy, trajectories: Trajectories, counted: Array, progress: Progress
) -> list[int]:
    """The number of distinct regions among the `counted` states of each sampled episode."""
    keys = as_keys(_patterns_along(policy, trajectories, progress))
    return [
        len(set(keys[rows][counted[rows]].tolist())) for rows in trajectories.episodes(deterministic=False)
    ]


def visits_per_region(region_map: RegionMap, every_episode: bool = False) -> Array | None:
    """How many states of the sampled episodes, or of all the episodes, have each region's pattern."""
    if (trajectories := region_map.trajectories) is None:
        return None
    policy = region_map.policy
    steps = np.arange(len(trajectories.states))
    if not every_episode:
        steps = np.concatenate([steps[rows] for rows in trajectories.episodes(deterministic=False)])
    steps = steps[counted_states(region_map, trajectories.states[steps])]
    states, patterns = trajectories.states[steps], _patterns_along(policy, trajectories)[steps]
    regions = locate_in_window(
        policy, region_map.patterns, region_map.window, region_map.count_is_exact, states, patterns
    )
    return np.bincount(regions[regions >= 0], minlength=region_map.n_regions)


def misses_episodes(region_map: RegionMap) -> bool:
    """Whether the map is a slice in which none of the visited regions appears."""
    if (played := region_map.trajectories) is None:
        return False
    states = thinned(played.states, _STATES_AT_ONCE)
    return not lies_on(region_map.window, states) and bool((region_map.locate(states) < 0).all())
