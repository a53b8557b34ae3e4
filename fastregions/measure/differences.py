"""How two maps differ."""

import logging
from typing import Any

import numpy as np

from ..errors import SettingsError
from ..policy.policy import Policy, action_width
from ..regions.adjacency import inner_edges
from ..regions.outlines import centres_and_elongations
from ..regions.region_map import RegionMap
from ..space.window import Window, describe_window, pixel_centres, same_states
from ..store.reader import MapSource, as_map
from ..support.arrays import Array, grid_points
from ..support.threads import map_in_order, thread_count
from .measure_table import MeasuredEpoch
from .summary import summary_row
from .transitions import reference_paths

_ACTION_GRID = 256
_PARAMETERS_AT_FULL_SIDE = 1 << 17
_LEAST_WORK = 1 << 15  # activations cost a small network as much as this many parameters
_MOST_FOR_PLANE_COUNT = 200_000
_log = logging.getLogger("fastregions")


def compare(first: MapSource, second: MapSource) -> dict[str, Any]:
    """Compare two maps.

    Args:
        first, second: Maps; or map files or their paths, for their last epochs.

    Returns:
        `a` and `b`, the statistics of each. `area_distance`, the Wasserstein distance between their
        distributions of log10(region area ÷ window area). `action_difference`, the mean distance between
        their actions where the windows overlap, or None if they share no states or no action space.
    """
    first, second = as_map(first), as_map(second)
    _warn_of_other_windows(first.window, second.window)
    try:
        difference = float(action_difference(first, second, _ACTION_GRID)[0].mean())
    except SettingsError:
        difference = None
    first_row, second_row = map_in_order(_statistics, (first, second), thread_count())
    distance = _wasserstein_distance(log_areas(first), log_areas(second))
    return {"a": first_row, "b": second_row, "area_distance": distance, "action_difference": difference}


def _wasserstein_distance(first: Array, second: Array) -> float:
    """The area between two sorted samples' distribution functions. Importing scipy.stats takes longer."""
    steps = np.sort(np.concatenate([first, second]))
    first_share = np.searchsorted(first, steps[:-1], "right") / len(first)
    second_share = np.searchsorted(second, steps[:-1], "right") / len(second)
    return float(abs(first_share - second_share) @ np.diff(steps))


def _warn_of_other_windows(first: Window, second: Window) -> None:
    if (first.x, first.y) != (second.x, second.y) or not same_states(first, second):
        _log.warning(
            "The windows differ, so the counts and sizes of regions don't compare: A is %s, and B is %s. "
            "`batch --same-window` maps several policies on one.",
            *map(describe_window, (first, second)),
        )


def _statistics(region_map: RegionMap) -> dict[str, Any]:
    # Counting the whole plane takes several times as long as the map did.
    small = region_map.n_regions <= _MOST_FOR_PLANE_COUNT
    row = summary_row(MeasuredEpoch(region_map, None, reference_paths(region_map), count_plane=small))
    row["median_area"] = float(np.median(region_map.areas))
    row["median_elongation"] = row["mean_vertices"] = None
    if polygons := region_map.polygons:
        row["median_elongation"] = float(np.median(centres_and_elongations(polygons, region_map.window)[1]))
        row["mean_vertices"] = len(polygons.vertices) / len(polygons)
        sides = int(inner_edges(polygons, region_map.window).sum())
    else:
        sides = 2 * len(region_map.adjacency())
    return row | {"mean_neighbors": sides / region_map.n_regions}


def log_areas(region_map: RegionMap) -> Array:
    """Sorted log10 of each region's share of the window."""
    return np.sort(np.log10(np.maximum(region_map.areas / region_map.window.area, 1e-300)))


def affordable_side(side: int, *policies: Policy, passes: int = 1) -> int:
    """The side of a grid of forward passes. It shrinks for very large networks, to limit the work."""
    work = max(max(policy.n_parameters for policy in policies), _LEAST_WORK) * passes
    share = _PARAMETERS_AT_FULL_SIDE / work
    return max(min(side, 32), int(side * min(1.0, share) ** 0.5))


def action_difference(first: RegionMap, second: RegionMap, side: int) -> tuple[Array, tuple[float, ...]]:
    """A grid of the distance between the actions (1 where discrete ones differ), and its extent.

    It covers the part of the plane that both windows hold.
    """
    a, b = first.policy, second.policy
    if (a.state_dim, a.head.discrete, action_width(a)) != (b.state_dim, b.head.discrete, action_width(b)):
        raise SettingsError(
            "the policies have different state or action spaces, so their actions can't be compared."
        )
    x = _overlap(first.window.x, second.window.x)
    y = _overlap(first.window.y, second.window.y)
    if not same_states(first.window, second.window) or x[0] >= x[1] or y[0] >= y[1]:
        raise SettingsError(
            "the maps share no states, so their actions can't be compared. Map both on one window."
        )
    side = affordable_side(side, a, b)
    states = first.window.states(grid_points(pixel_centres(x, side), pixel_centres(y, side)))
    apart = np.linalg.norm((a.act(states) - b.act(states)).reshape(side, side, -1), axis=-1)
    if a.head.discrete:
        apart = (apart > 0).astype(float)
    return apart, (*x, *y)


def _overlap(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    return max(first[0], second[0]), min(first[1], second[1])
