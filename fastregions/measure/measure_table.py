"""The table of measures. Summaries, the terminal's table, curves, the viewer and studies all read it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import mapping
from ..errors import LimitError
from ..regions.polygons import boundary_length
from ..regions.region_map import RegionMap
from ..space.window import lies_on
from ..support.arrays import Array, find_rows
from ..support.progress import Progress, part_of, unwatched
from .transitions import PATH_MEASURES, Paths, mean_measures, own_paths
from .visits import visited_per_episode

_MOST_PLANE_REGIONS = 3_000_000
_log = logging.getLogger("fastregions")


@dataclass
class Epoch:
    """What is measured, with the work that several measures share."""

    map: RegionMap
    previous: RegionMap | None
    paths: Paths | None  # the run's reference paths, or None to leave out whatever runs a kernel
    progress: Progress = unwatched
    count_plane: bool = True

    @cached_property
    def visited(self) -> list[int]:
        return visited_per_episode(self.map, part_of(self.progress, 0, 2))

    @cached_property
    def kept(self) -> int | None:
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
        """How many units are off throughout the window, and how many on. With two kinks, off is saturated."""
        patterns, network = self.map.patterns, self.map.policy.network
        ever, always = (
            np.unpackbits(each.reduce(patterns))[None] for each in (np.bitwise_or, np.bitwise_and)
        )
        off = on = 0
        for number, step in enumerate(network.steps, 1):
            if step.activation:
                lowest, highest = (bits[:, network.bit_ranges[number]] for bits in (always, ever))
                steady = (lowest == highest).reshape(-1, step.width).all(axis=0)
                is_on: Array = (
                    lowest[0] == 1 if step.n_bits == step.width else step.activation.piece(lowest)[0][0] != 0
                )
                off, on = off + int((steady & ~is_on).sum()), on + int((steady & is_on).sum())
        return off, on


class Measure(NamedTuple):
    compute: Callable[[Epoch], Any]  # None where it doesn't apply
    heading: str | None = None  # in the terminal's table, if it is shown there
    label: str | None = None  # on an axis, if its name won't do
    meaning: str | None = None  # for the viewer, which draws the curves of those that have one
    minor: bool = False  # shown after the others


def _missed(epoch: Epoch) -> int | None:
    both = epoch.map.method == "exact" and epoch.map.resolution is not None
    return epoch.map.n_regions - epoch.map.n_sampled_regions if both else None


def _plane_regions(epoch: Epoch) -> int | None:
    wanted = epoch.paths is not None and epoch.count_plane
    if not wanted or epoch.map.policy.state_dim != 2 or epoch.map.cell_kind != "linear":
        return None
    try:
        return mapping.count_regions(epoch.map.policy, max_regions=_MOST_PLANE_REGIONS)
    except LimitError:
        _log.warning("The whole plane has too many regions to count here. Try fastregions.count_regions.")
        return None


def _boundary_per_area(epoch: Epoch) -> float | None:
    polygons, window = epoch.map.polygons, epoch.map.window
    return boundary_length(polygons, window) / window.area if polygons else None


def _births(epoch: Epoch) -> int | None:
    return None if epoch.kept is None else epoch.map.n_regions - epoch.kept


def _deaths(epoch: Epoch) -> int | None:
    return None if epoch.kept is None or epoch.previous is None else epoch.previous.n_regions - epoch.kept


def _mean_return(epoch: Epoch, deterministic: bool) -> float | None:
    if (played := epoch.map.trajectories) is None or played.rewards is None:
        return None
    return float(np.mean([played.rewards[rows].sum() for rows in played.episodes(deterministic)]))


def _ratio(epoch: Epoch) -> float | None:
    played = epoch.map.trajectories
    whole_space = played is not None and lies_on(epoch.map.window, played.states)
    return float(np.mean(epoch.visited)) / epoch.map.n_regions if epoch.visited and whole_space else None


def _along(name: str, kind: str, words: str) -> Measure:
    heading = {"transitions": "transitions", "crossed_regions": "crossed", "density": "density"}.get(name)
    label = f"{name.replace('_', ' ')},\n{words}"
    return Measure(
        lambda epoch: epoch.along_paths.get(f"{name}_{kind}"), heading if kind == "own" else None, label
    )


_PATH_KINDS = {"own": "own path", "fixed": "final path", "random": "random actions", "lines": "random lines"}
MEASURES = {
    "n_regions": Measure(
        lambda epoch: epoch.map.n_regions,
        "regions",
        "generated regions",
        "How many regions the window holds. A sampled map has only those that its grid found.",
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
        lambda epoch: _mean_return(epoch, True),
        "return",
        meaning="The sum of the deterministic episode's rewards.",
    ),
    "sampled_return": Measure(lambda epoch: _mean_return(epoch, False)),
    "visited": Measure(
        lambda epoch: float(np.mean(epoch.visited)) if epoch.visited else None,
        "visited",
        "visited regions",
        "How many distinct regions hold the states of a sampled episode, on average.",
    ),
    "visited_std": Measure(lambda epoch: float(np.std(epoch.visited)) if epoch.visited else None, "±"),
    "ratio": Measure(
        _ratio, "ratio", "visited ÷ generated", "The share of the regions that an episode uses."
    ),
    **{
        f"{name}_{kind}": _along(name, kind, words)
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
    return (name in MEASURES and MEASURES[name].label) or name.replace("_", " ")
