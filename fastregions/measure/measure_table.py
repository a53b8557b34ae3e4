"""The table of measures. Summaries, the terminal's table, curves, the viewer and studies all read it.

To add a measure, add an entry to `MEASURES`, and define it in docs/statistics.md.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import mapping
from ..errors import LimitError
from ..regions.outlines import boundary_length
from ..regions.region_map import RegionMap
from ..space.window import lies_on
from ..support.arrays import Array, find_rows
from ..support.progress import Progress, part_of, unwatched
from .transitions import PATH_MEASURES, Paths, mean_measures, own_paths
from .visits import visited_per_episode

_MOST_PLANE_REGIONS = 3_000_000
_log = logging.getLogger("fastregions")


@dataclass
class MeasuredEpoch:
    """One epoch's map, with the intermediate results that several measures share."""

    map: RegionMap
    previous: RegionMap | None
    paths: Paths | None  # the run's reference paths, or None to leave out whatever runs a kernel
    progress: Progress = unwatched
    count_plane: bool = True

    @cached_property
    def visited(self) -> list[int]:
        return visited_per_episode(self.map, part_of(self.progress, 0, 2))

    @cached_property
    def n_kept_patterns(self) -> int | None:
        """How many of its patterns the previous epoch had."""
        now, before = self.map, self.previous
        if before is None or (before.policy.hidden, before.n_bits) != (now.policy.hidden, now.n_bits):
            return None
        return int((find_rows(before.patterns, now.patterns) >= 0).sum())

    @cached_property
    def along_paths(self) -> dict[str, float]:
        if not self.paths:
            return {}
        paths = {"own": own_paths(self.map.trajectories)} | self.paths
        try:
            return mean_measures(self.map.policy, paths, part_of(self.progress, 1, 2))
        except LimitError as error:
            _log.warning("No measures along paths: %s", error)
            return {}

    @cached_property
    def unchanging_units(self) -> tuple[int, int]:
        """How many units are off throughout the window, and how many on. A saturated unit counts as off."""
        network = self.map.policy.network
        ever_set = np.unpackbits(np.bitwise_or.reduce(self.map.patterns))
        always_set = np.unpackbits(np.bitwise_and.reduce(self.map.patterns))
        off = on = 0
        for number in network.hidden_layers:
            activation = network.activations[number]
            bits = always_set[network.bit_ranges[number]]
            is_steady_bit = bits == ever_set[network.bit_ranges[number]]
            is_steady = is_steady_bit.reshape(len(activation.hinges), -1).all(axis=0)
            is_on: Array = bits == 1
            if len(activation.hinges) > 1:
                slopes, _ = activation.piece(bits[None])
                is_on = slopes[0] != 0
            off += int((is_steady & ~is_on).sum())
            on += int((is_steady & is_on).sum())
        return off, on


class Measure(NamedTuple):
    """One entry of the table."""

    compute: Callable[[MeasuredEpoch], Any]  # It returns None where the measure doesn't apply.
    heading: str | None = None  # With one, the measure is a column of the terminal's table.
    label: str | None = None  # What an axis calls it. By default, its name.
    meaning: str | None = None  # With this sentence, the viewer draws its curve.
    minor: bool = False  # Whether its column comes after the others.


def _missed(epoch: MeasuredEpoch) -> int | None:
    if epoch.map.method != "exact" or epoch.map.resolution is None:
        return None
    return epoch.map.n_regions - epoch.map.n_sampled_regions


def _plane_regions(epoch: MeasuredEpoch) -> int | None:
    wanted = epoch.paths is not None and epoch.count_plane
    if not wanted or epoch.map.policy.state_dim != 2 or epoch.map.cell_kind != "linear":
        return None
    try:
        return mapping.count_regions(epoch.map.policy, max_regions=_MOST_PLANE_REGIONS)
    except LimitError:
        _log.warning("The whole plane has too many regions to count here. Try fastregions.count_regions.")
        return None


def _boundary_per_area(epoch: MeasuredEpoch) -> float | None:
    polygons, window = epoch.map.polygons, epoch.map.window
    return boundary_length(polygons, window) / window.area if polygons else None


def _births(epoch: MeasuredEpoch) -> int | None:
    return None if epoch.n_kept_patterns is None else epoch.map.n_regions - epoch.n_kept_patterns


def _deaths(epoch: MeasuredEpoch) -> int | None:
    if epoch.previous is None or epoch.n_kept_patterns is None:
        return None
    return epoch.previous.n_regions - epoch.n_kept_patterns


def _mean_return(epoch: MeasuredEpoch, deterministic: bool) -> float | None:
    if (played := epoch.map.trajectories) is None or played.rewards is None:
        return None
    return float(np.mean([played.rewards[rows].sum() for rows in played.episodes(deterministic)]))


def _ratio(epoch: MeasuredEpoch) -> float | None:
    played = epoch.map.trajectories
    # A slice lacks most of the regions that an episode visits, so a ratio would mean nothing there.
    if played is None or not lies_on(epoch.map.window, played.states) or not epoch.visited:
        return None
    return float(np.mean(epoch.visited)) / epoch.map.n_regions


def _path_measure(name: str, kind: str, words: str) -> Measure:
    heading = {"transitions": "transitions", "crossed_regions": "crossed", "density": "density"}.get(name)
    label = f"{name.replace('_', ' ')},\n{words}"
    return Measure(
        lambda epoch: epoch.along_paths.get(f"{name}_{kind}"), heading if kind == "own" else None, label
    )


_PATH_KINDS = {"own": "own path", "fixed": "final path", "random": "random actions", "lines": "random lines"}
MEASURES = {
    "n_regions": Measure(
        lambda epoch: epoch.map.n_regions,
        heading="regions",
        label="generated regions",
        meaning="How many regions the window holds. A sampled map has only those that its grid found.",
    ),
    "n_sampled_regions": Measure(lambda epoch: epoch.map.n_sampled_regions, "on grid", "regions on the grid"),
    "n_missed_regions": Measure(_missed, "missed"),
    "n_plane_regions": Measure(_plane_regions, "whole plane"),
    "dead_units": Measure(
        lambda epoch: epoch.unchanging_units[0],
        "off in window",
        "units off throughout the window",
        minor=True,
    ),
    "always_on_units": Measure(
        lambda epoch: epoch.unchanging_units[1], "on in window", "units on throughout the window", minor=True
    ),
    "boundary_per_area": Measure(_boundary_per_area, "boundary/area", minor=True),
    "births": Measure(_births, "births", minor=True),
    "deaths": Measure(_deaths, "deaths", minor=True),
    "return": Measure(
        lambda epoch: _mean_return(epoch, deterministic=True),
        "return",
        meaning="The sum of the deterministic episode's rewards.",
    ),
    "sampled_return": Measure(lambda epoch: _mean_return(epoch, deterministic=False)),
    "visited": Measure(
        lambda epoch: float(np.mean(epoch.visited)) if epoch.visited else None,
        heading="visited",
        label="visited regions",
        meaning="How many distinct regions hold the states of a sampled episode, on average.",
    ),
    "visited_std": Measure(lambda epoch: float(np.std(epoch.visited)) if epoch.visited else None, "±"),
    "ratio": Measure(
        _ratio, "ratio", "visited ÷ generated", "The share of the regions that an episode uses."
    ),
    **{
        f"{name}_{kind}": _path_measure(name, kind, words)
        for kind, words in _PATH_KINDS.items()
        for name in PATH_MEASURES
    },
}
HEADINGS = {"epoch": "epoch"} | {
    name: measure.heading
    for name, measure in sorted(MEASURES.items(), key=lambda entry: entry[1].minor)
    if measure.heading
}


def measure_label(name: str) -> str:
    label = MEASURES[name].label if name in MEASURES else None
    return label or name.replace("_", " ")
