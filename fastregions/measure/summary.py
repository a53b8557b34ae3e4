"""One row of statistics for a map."""

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array, find_rows
from ..errors import LimitError, SettingsError
from ..mapping import count_regions
from ..region_map import RegionMap
from ..trajectories import recorded_env
from .geometry import boundary_length
from .paths import MEASURES, PathCutter, own_paths, reference_paths
from .visits import visited_per_episode

if TYPE_CHECKING:
    from ..store.reader import MapFile

_PATH_KINDS = ("own", "fixed", "random", "lines")
_EPISODE_MEASURES = ("return", "sampled_return", "visited", "visited_std", "ratio")
_PATH_MEASURES = tuple(f"{name}_{kind}" for kind in _PATH_KINDS for name in MEASURES)
MEASURE_NAMES = (
    *("n_regions", "n_sampled_regions", "n_missed_regions", "n_plane_regions"),
    *("dead_units", "always_on_units", "boundary_per_area", "births", "deaths"),
    *_EPISODE_MEASURES,
    *_PATH_MEASURES,
)
_MOST_PLANE_REGIONS = 3_000_000
_log = logging.getLogger("fastregions")


def summarize(maps: "RegionMap | MapFile", *, quick: bool = False) -> list[dict[str, Any]]:
    """A row of statistics for a map, or for each epoch of a map file. docs/statistics.md defines them.

    A measure that doesn't apply is None. `quick` leaves out those that run a kernel: the count on the
    whole plane, and the measures along trajectories.
    """
    if isinstance(maps, RegionMap):
        return [summary_row(maps, None, None if quick else paths_for(maps))]
    return list(summarize_file(maps, maps.epochs, quick))


def summarize_file(maps: "MapFile", epochs: Sequence[int], quick: bool) -> Iterator[dict[str, Any]]:
    paths = None if quick or not maps.epochs else paths_for(maps[maps.epochs[-1]])
    before = dict(zip(maps.epochs[1:], maps.epochs))
    for epoch in epochs:
        yield summary_row(maps[epoch], maps[before[epoch]] if epoch in before else None, paths)


def paths_for(final: RegionMap) -> dict[str, list[Array]]:
    try:
        return reference_paths(final.trajectories, recorded_env(final.policy) if final.trajectories else None)
    except SettingsError as error:
        _log.warning("No random-action measures: %s", error)
        return reference_paths(final.trajectories, None)


def summary_row(
    region_map: RegionMap, previous: RegionMap | None, paths: dict[str, list[Array]] | None
) -> dict[str, Any]:
    """`paths` are the run's reference paths, or None to leave out the measures that run a kernel."""
    policy, polygons, window = region_map.policy, region_map.polygons, region_map.window
    gridded = region_map.resolution is not None
    ever, always = (
        np.unpackbits(combine.reduce(region_map.patterns), count=sum(policy.hidden))
        for combine in (np.bitwise_or, np.bitwise_and)
    )
    row = {
        "epoch": region_map.epoch,
        "method": region_map.method,
        "cell_kind": region_map.cell_kind,
        "n_regions": region_map.n_regions,
        "n_sampled_regions": region_map.n_sampled_regions,
        "n_missed_regions": region_map.n_regions - region_map.n_sampled_regions
        if polygons and gridded
        else None,
        "n_plane_regions": None if paths is None else _plane_regions(region_map),
        "dead_units": int((ever == 0).sum()),
        "always_on_units": int(always.sum()),
        "boundary_per_area": boundary_length(polygons, window) / window.area if polygons else None,
        "births": None,
        "deaths": None,
    }
    if previous is not None and previous.policy.hidden == policy.hidden and previous.n_bits == policy.n_bits:
        kept = int((find_rows(previous.patterns, region_map.patterns) >= 0).sum())
        row |= {"births": region_map.n_regions - kept, "deaths": previous.n_regions - kept}
    return row | _episode_measures(region_map) | _path_measures(region_map, paths)


def _plane_regions(region_map: RegionMap) -> int | None:
    if region_map.policy.state_dim != 2 or region_map.cell_kind != "linear":
        return None
    try:
        return count_regions(region_map.policy, max_regions=_MOST_PLANE_REGIONS)
    except LimitError:
        _log.warning("The whole plane holds millions of regions. Count them with fastregions.count_regions.")
        return None


def _episode_measures(region_map: RegionMap) -> dict[str, float | None]:
    row: dict[str, float | None] = dict.fromkeys(_EPISODE_MEASURES)
    if (trajectories := region_map.trajectories) is None:
        return row
    if (rewards := trajectories.rewards) is not None:
        for name, deterministic in (("return", True), ("sampled_return", False)):
            row[name] = float(np.mean([rewards[rows].sum() for rows in trajectories.episodes(deterministic)]))
    visited = visited_per_episode(region_map)
    row["visited"], row["visited_std"] = float(np.mean(visited)), float(np.std(visited))
    if region_map.policy.state_dim == 2:
        row["ratio"] = float(np.mean(visited)) / region_map.n_regions
    return row


def _path_measures(region_map: RegionMap, paths: dict[str, list[Array]] | None) -> dict[str, float | None]:
    row: dict[str, float | None] = dict.fromkeys(_PATH_MEASURES)
    if paths and region_map.cell_kind == "linear":
        cutter = PathCutter(region_map.policy)
        for kind, states in ({"own": own_paths(region_map.trajectories)} | paths).items():
            row |= {f"{name}_{kind}": value for name, value in cutter.mean(states).items()}
    return row
