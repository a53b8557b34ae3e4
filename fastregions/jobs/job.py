"""Map the checkpoints of one run into one file, computing only the epochs that aren't there yet."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from .. import mapping
from ..errors import FastRegionsError, NotAPolicyError, OutputError, PolicyError, naming
from ..loading.load import announce_assumptions, load, with_check_of
from ..loading.names import natural_order
from ..mapping.request import choose_method
from ..policy.info import PolicyInfo, stage_columns
from ..policy.policy import Policy
from ..space.window import Window, n_dimensions
from ..store.writer import MapWriter, snapshot_of
from ..support.arrays import Band
from ..support.atomic import claim, refuse_existing
from ..support.notices import each_notice_once
from ..support.progress import Progress, part_of, unwatched
from ..support.threads import thread_count
from .earlier_attempts import COUNTS, EarlierFile, counts_of, fingerprint, starting_point
from .map_options import MapOptions

COLUMNS = ("source", "epoch", "status", "error", "map_file", *COUNTS)
Row = dict[str, Any]
_PARAMETERS_KEPT = 1 << 19
_log = logging.getLogger("fastregions")


@dataclass(frozen=True)
class Job:
    """`in_batch` adds to a finished file, goes on past a bad checkpoint, and passes over other files."""

    sources: Sequence[Path]
    output: Path
    options: MapOptions = field(default_factory=MapOptions)
    force: bool = False
    in_batch: bool = False
    shared_window: Window | None = None  # that of all the runs of a batch

    def settings(self) -> dict[str, Any]:
        return self.options.settings() | ({"same_window": True} if self.shared_window else {})

    def run(self, threads: int | None = None, progress: Progress = unwatched) -> list[Row]:
        """A row for each checkpoint, in epoch order. Outside a batch, the first fault is raised."""
        with each_notice_once():
            return _Run(self, thread_count(threads), progress).run()


class _Checkpoint(NamedTuple):
    source: Path
    fingerprint: str


class _Run:
    def __init__(self, job: Job, threads: int, progress: Progress) -> None:
        self._job, self._options, self._threads, self._progress = job, job.options, threads, progress
        self._rows: dict[Path, Row] = {}
        self._by_epoch: dict[int, _Checkpoint] = {}
        self._loaded: dict[Path, Policy] = {}
        self._checked: PolicyInfo | None = None

    def run(self) -> list[Row]:
        if not self._job.in_batch:
            refuse_existing(self._job.output, self._job.force)
        sources = self._job.sources if self._options.load.check is None else self._check()
        for source in sources:
            with self._attempt(source):
                self._enlist(source)
        if self._by_epoch:
            with self._attempt_whole_file(), claim(self._job.output):
                self._update_file()
        return sorted(self._rows.values(), key=lambda row: (row["epoch"] is None, row["epoch"] or 0))

    @contextmanager
    def _attempt(self, source: Path) -> Iterator[None]:
        """In a batch, a fault of the checkpoint fails its row alone."""
        row = self._rows.setdefault(source, dict.fromkeys(COLUMNS) | {"source": str(source)})
        try:
            with naming(source):
                yield
        except FastRegionsError as error:
            if not self._job.in_batch or isinstance(error, OutputError):
                raise
            row.update(status="failed", error=str(error).removeprefix(f"{source}: "))
            if isinstance(error, NotAPolicyError):
                del self._rows[source]

    @contextmanager
    def _attempt_whole_file(self) -> Iterator[None]:
        """In a batch, a fault of the map file fails each row that would have been written to it."""
        try:
            yield
        except FastRegionsError as error:
            if not self._job.in_batch:
                raise
            for row in self._rows.values():
                if row["status"] not in ("failed", "unchanged"):
                    row.update(dict.fromkeys(COUNTS), status="failed", error=str(error), map_file=None)

    def _check(self) -> Sequence[Path]:
        """The examples come from one checkpoint of the run, and settle how all are read."""
        sources = sorted(self._job.sources, key=lambda path: natural_order(path.name), reverse=True)
        errors: list[FastRegionsError] = []
        for source in sources:
            try:
                self._checked = load(source, self._options.load, advise=not errors).info
                _log.info("Checked: %s %s.", source, self._checked.evidence["check"])
                return self._job.sources
            except FastRegionsError as error:
                errors.append(error)
        for source in sources:
            with self._attempt(source):
                raise type(errors[0])(str(errors[0]).removeprefix(f"{sources[0]}: "))
        return []

    def _load(self, source: Path) -> Policy:
        """Only so many policies are kept, so that memory doesn't follow the length of the run."""
        if source not in self._loaded:
            policy = load(source, replace(self._options.load, check=None))
            if self._checked:
                policy = with_check_of(self._checked, policy)
            if len(self._loaded) * max(policy.n_parameters, 4096) > _PARAMETERS_KEPT:
                self._loaded.popitem()
            self._loaded[source] = policy
        return self._loaded[source]

    def _enlist(self, source: Path) -> None:
        policy = self._load(source)
        announce_assumptions(policy)
        epoch = policy.info.epoch
        self._rows[source] |= stage_columns(policy.info)
        if epoch in self._by_epoch:
            raise PolicyError(
                f"it is epoch {epoch}, and so is {self._by_epoch[epoch].source}. A map file holds one run: "
                "put step numbers in the names, or use `fastregions batch` for separate policies."
            )
        self._by_epoch[epoch] = _Checkpoint(source, fingerprint(policy))

    def _succeed(self, source: Path, status: str, counts: dict[str, Any]) -> None:
        self._rows[source].update(counts, status=status, error=None, map_file=str(self._job.output))

    def _update_file(self) -> None:
        output, settings = self._job.output, self._job.settings()
        refuse_existing(output, self._job.force or self._job.in_batch)
        earlier = starting_point(output, settings, self._by_epoch.keys(), self._job.force)
        if earlier and self._job.shared_window not in (None, earlier.window):
            if earlier.path == output:
                raise OutputError(
                    f"{output}: it has another window than the rest. Use --force to replace it."
                )
            earlier = None
        pending = self._pending_epochs(earlier)
        if earlier and earlier.epochs.keys() <= set(pending):
            earlier = None  # nothing of it would be left, its window included
        if earlier and earlier.path == output and not pending:
            snapshot_of(output).unlink(missing_ok=True)
        elif window := earlier.window if earlier else self._job.shared_window or self._choose_window():
            base, text = earlier.path if earlier else None, json.dumps(settings)
            with MapWriter(output, window, self._options.size, text, base) as writer:
                for done, epoch in enumerate(pending):
                    source = self._by_epoch[epoch].source
                    with self._attempt(source):
                        self._map(source, window, writer, part_of(self._progress, done, len(pending)))
                    writer.drop_unfinished()

    def _pending_epochs(self, earlier: EarlierFile | None) -> list[int]:
        """Those to map. The rows of the others are filled in from the earlier file."""
        pending = []
        for epoch, checkpoint in sorted(self._by_epoch.items()):
            if (
                earlier
                and epoch in earlier.epochs
                and earlier.epochs[epoch].fingerprint == checkpoint.fingerprint
            ):
                status = "unchanged" if earlier.path == self._job.output else "mapped"
                self._succeed(checkpoint.source, status, earlier.epochs[epoch].counts)
            else:
                pending.append(epoch)
        return pending

    def _choose_window(self) -> Window | None:
        """That of the last checkpoint that has one: a run's normaliser is best at its end."""
        for _, (source, _) in sorted(self._by_epoch.items(), reverse=True):
            with self._attempt(source):
                return self._options.window_for(self._load(source))
        return None

    def _map(self, source: Path, window: Window, writer: MapWriter, progress: Progress) -> None:
        options, loaded = self._options, self._load(source)
        if self._job.shared_window and n_dimensions(window) != loaded.state_dim:
            raise PolicyError(
                f"its states have {loaded.state_dim} dimensions, "
                f"and the shared window's {n_dimensions(window)}. "
                "Map each task in a batch of its own."
            )
        method = choose_method(loaded, window, options.method, options.size)
        policy = options.described(loaded)
        trajectories = options.episodes_of(policy)
        finding, storing = part_of(progress, 0, 2), part_of(progress, 1, 2)
        found = mapping.partition(
            policy, window, options.size, method, self._threads, options.max_regions, finding
        )
        region_map = found.as_map(policy, window)
        region_map.trajectories = trajectories

        def bands() -> Iterator[Band]:
            if grid := found.grid:
                for band in mapping.deflate_grid(
                    grid, found.label_type, self._threads, region_map.pixel_counts
                ):
                    yield band
                    storing(band[0] / grid.height)

        writer.write(region_map, bands(), fingerprint(loaded))
        if loaded.info.epoch == max(self._by_epoch):
            options.advise_on_slice(region_map)
        progress(1.0)
        self._succeed(source, "mapped", counts_of(region_map))
