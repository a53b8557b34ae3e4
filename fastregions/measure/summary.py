"""A row of statistics for each epoch of a run."""

import hashlib
import json
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..policy.info import stage_columns
from ..regions.region_map import RegionMap
from ..space.window import describe_window
from ..store.reader import MapFile
from ..support.progress import Progress, part_of, unwatched
from ..support.text import Row
from .measure_table import MEASURES
from .measured_epoch import MeasuredEpoch, Subject
from .reference_paths import DEFAULT_PATHS, PathOptions, ReferencePaths

_MAP_COLUMNS = ("method", "count_is_exact", "window", "window_id", "resolution")


@dataclass
class MeasuredRun:
    """The epochs of one run, which may be maps or checkpoints."""

    epochs: Sequence[int]
    load: Callable[[int], Subject]  # It may have to play episodes.
    maps: MapFile | None = None
    trusts_env: bool = False  # as for `ReferencePaths`
    _epoch_before: dict[int, int] = field(init=False)

    def __post_init__(self) -> None:
        self._epoch_before = dict(zip(self.epochs[1:], self.epochs))

    @cached_property
    def last(self) -> Subject:
        return self.load(self.epochs[-1])

    def subject(self, epoch: int) -> Subject:
        return self.last if epoch == self.epochs[-1] else self.load(epoch)

    def map_before(self, epoch: int, at_hand: RegionMap | None) -> RegionMap | None:
        """`at_hand` is a map that is read already. If it is the one that is wanted, it isn't read again."""
        if self.maps is None or epoch not in self._epoch_before:
            return None
        wanted = self._epoch_before[epoch]
        return at_hand if at_hand is not None and at_hand.epoch == wanted else self.maps[wanted]


def summarize_file(maps: MapFile, epochs: Sequence[int], quick: bool) -> Iterator[dict[str, Any]]:
    """The rows of a map file, from the episodes that it stores."""
    run = MeasuredRun(maps.epochs, lambda epoch: Subject.of_map(maps[epoch]), maps)
    return summarize_run(run, epochs, None if quick else DEFAULT_PATHS)


def summarize_run(
    run: MeasuredRun,
    epochs: Sequence[int],
    options: PathOptions | None,
    names: Collection[str] = MEASURES.keys(),
    progress: Progress = unwatched,
) -> Iterator[dict[str, Any]]:
    """With no `options`, whatever runs a kernel is left out."""
    paths = ReferencePaths(run.last.policy, run.last.played, options, run.trusts_env) if options else None
    latest_map = None
    for done, epoch in enumerate(epochs):
        epoch_progress = part_of(progress, done, len(epochs))
        subject = run.subject(epoch)
        yield summary_row(
            MeasuredEpoch(subject, run.map_before(epoch, latest_map), paths, epoch_progress), names
        )
        latest_map = subject.map
        epoch_progress(1.0)


def summary_row(epoch: MeasuredEpoch, names: Collection[str] = MEASURES.keys()) -> dict[str, Any]:
    """What was measured, and then every measure. Those that aren't among `names` are left as None."""
    policy, _, region_map = epoch.subject
    row = stage_columns(policy.info) | {"cell_kind": "linear" if policy.piecewise_linear else "sign"}
    row |= _map_columns(region_map)
    row["length_units"] = epoch.paths.options.length_units if epoch.paths else None
    row |= {name: measured(epoch, name) if name in names else None for name in MEASURES}
    epoch.warn_of_costly_paths()
    return row


def measured(epoch: MeasuredEpoch, name: str) -> Any:
    """The value of one measure, or None where it doesn't apply."""
    measure = MEASURES[name]
    if measure.needs_map and epoch.subject.map is None:
        return None
    value = measure.compute(epoch)
    # A user's rewards may hold NaN, which JSON can't.
    return value if value is not None and math.isfinite(value) else None


def _map_columns(region_map: RegionMap | None) -> dict[str, Any]:
    if region_map is None:
        return dict.fromkeys(_MAP_COLUMNS)
    window = region_map.window
    # The window's description is rounded, so two that differ may read the same. The letter keeps a
    # spreadsheet from taking the hash for a number.
    window_id = "w" + hashlib.sha256(json.dumps(window.to_dict()).encode()).hexdigest()[:10]
    grid = "x".join(map(str, region_map.resolution)) if region_map.resolution else None
    values = (region_map.method, region_map.count_is_exact, describe_window(window), window_id, grid)
    return dict(zip(_MAP_COLUMNS, values))


def is_sampled(row: Row) -> bool:
    """Whether the row's count is only a lower bound. A checkpoint's row has None there, or NaN in pandas."""
    return bool(row.get("count_is_exact") == False)  # noqa: E712 (it may be NumPy's False)


def qualifier(row: Row, name: str) -> str:
    """The words that must go with this value of a measure, such as "at least"; or ""."""
    return MEASURES[name].if_sampled if name in MEASURES and is_sampled(row) else ""


def conditions(row: Row, name: str) -> dict[str, str]:
    """What this measure depends on, besides the policy. Only values that share it may be averaged."""
    if name not in MEASURES:
        return {}
    measure = MEASURES[name]
    columns = []
    if measure.of_window:
        columns.append("window_id")
    if measure.of_grid or qualifier(row, name):
        columns.append("resolution")
    if measure.uses_lengths:
        columns.append("length_units")
    return {column: row[column] for column in columns if isinstance(row.get(column), str)}
