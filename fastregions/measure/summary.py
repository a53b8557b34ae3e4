"""One row of statistics for a map."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SettingsError
from ..policy.info import stage_columns
from ..store.reader import MapFile, MapSource, as_map
from ..support.limits import MAX_EPISODES
from ..support.option_tables import OptionTable, option
from ..support.progress import Progress, part_of, unwatched
from .measure_table import MEASURES, MeasuredEpoch
from .transitions import LINES, RANDOM_EPISODES, reference_paths

_PANEL = "Along trajectories"


@dataclass(frozen=True)
class Sampling(OptionTable):
    """How many reference paths each epoch is measured along."""

    lines: int = option(LINES, "Random lines to measure along.", panel=_PANEL, bounds=(0, MAX_EPISODES))
    random_episodes: int = option(
        RANDOM_EPISODES,
        "Episodes of random actions to measure along.",
        panel=_PANEL,
        bounds=(0, MAX_EPISODES),
    )


_DEFAULT_SAMPLING = Sampling()


def summarize(
    maps: MapSource, *, quick: bool = False, lines: int = LINES, random_episodes: int = RANDOM_EPISODES
) -> list[dict[str, Any]]:
    """The statistics that `fastregions stats` prints. docs/statistics.md defines them.

    Args:
        maps: One map; or a map file, or its path.
        quick: Leave out what runs a kernel: the count on the whole plane, and the measures along paths.
        lines, random_episodes: How many random lines, and episodes of random actions, to measure along.

    Returns:
        A dict per epoch, with None for a measure that doesn't apply.
    """
    sampling = Sampling(lines, random_episodes)
    if isinstance(maps, str | os.PathLike):
        with MapFile(maps) as opened:
            return list(summarize_file(opened, opened.epochs, quick, sampling=sampling))
    if isinstance(maps, MapFile):
        return list(summarize_file(maps, maps.epochs, quick, sampling=sampling))
    if isinstance(maps, list | tuple):
        raise SettingsError("summarize takes one map or file. For several files, use to_dataframe.")
    region_map = as_map(maps)
    paths = None if quick else reference_paths(region_map, lines, random_episodes)
    return [summary_row(MeasuredEpoch(region_map, None, paths))]


def summarize_file(
    maps: MapFile,
    epochs: Sequence[int],
    quick: bool,
    progress: Progress = unwatched,
    sampling: Sampling = _DEFAULT_SAMPLING,
) -> Iterator[dict[str, Any]]:
    paths = None if quick else reference_paths(as_map(maps), sampling.lines, sampling.random_episodes)
    epoch_before = dict(zip(maps.epochs[1:], maps.epochs))
    for done, epoch in enumerate(epochs):
        previous = maps[epoch_before[epoch]] if epoch in epoch_before else None
        yield summary_row(MeasuredEpoch(maps[epoch], previous, paths, part_of(progress, done, len(epochs))))
        progress((done + 1) / len(epochs))


def summary_row(epoch: MeasuredEpoch) -> dict[str, Any]:
    row = stage_columns(epoch.map.policy.info)
    row |= {"method": epoch.map.method, "cell_kind": epoch.map.cell_kind}
    return row | {name: measure.compute(epoch) for name, measure in MEASURES.items()}
