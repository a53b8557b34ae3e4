"""Map the checkpoints of one run into one file, computing only the epochs that aren't there yet."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError, FastRegionsError, NotAPolicyError, OutputError, PolicyError, naming
from ..loading.load import load
from ..mapping import choose_method, partition
from ..policy import Policy
from ..policy_record import to_record
from ..region_map import RegionMap
from ..store.atomic import claim, refuse_existing
from ..store.chunks import Band, deflate_grid
from ..store.reader import open_maps
from ..store.writer import MapWriter, snapshot_of
from ..threads import thread_count
from ..window import Window
from .options import MapOptions

COLUMNS = (
    "source",
    "epoch",
    "status",
    "error",
    "map_file",
    "method",
    "cell_kind",
    "n_regions",
    "n_sampled_regions",
)
Row = dict[str, Any]
_PARAMETERS_KEPT = 1 << 19


@dataclass(frozen=True)
class Job:
    """`in_batch` adds to a finished file, goes on past a bad checkpoint, and passes over other files."""

    sources: Sequence[Path]
    output: Path
    options: MapOptions = field(default_factory=MapOptions)
    force: bool = False
    in_batch: bool = False

    def run(self, threads: int | None = None, progress: Callable[[float], None] | None = None) -> list[Row]:
        """A row for each checkpoint, in epoch order. Outside a batch, the first fault is raised."""
        return _Run(self, thread_count(threads), progress or (lambda done: None)).run()


class _Held(NamedTuple):
    """What an earlier file offers."""

    path: Path
    window: Window
    epochs: dict[int, Row]


def _fingerprint(policy: Policy) -> str:
    """Changes with the checkpoint's content, and with that of any file read beside it."""
    arrays, description = to_record(policy)
    facts = json.loads(description) | {"evidence": None}
    digest = hashlib.sha256(f"{policy.info.sha256} {facts}".encode())
    for values in arrays.values():
        digest.update(values.tobytes())
    return digest.hexdigest()


def _counts(region_map: RegionMap) -> Row:
    return {name: getattr(region_map, name) for name in COLUMNS[5:]}


class _Run:
    def __init__(self, job: Job, threads: int, progress: Callable[[float], None]) -> None:
        self.job, self.options, self.threads, self.progress = job, job.options, threads, progress
        self.rows: dict[Path, Row] = {}
        self.wanted: dict[int, tuple[Path, str]] = {}
        self._loaded: dict[Path, Policy] = {}

    def run(self) -> list[Row]:
        job = self.job
        if not job.in_batch:
            refuse_existing(job.output, job.force)
        for source in job.sources:
            with self._attempt(source):
                self._enlist(source)
        if self.wanted:
            try:
                with claim(job.output):
                    self._update()
            except FastRegionsError as error:
                if not job.in_batch:
                    raise
                for row in self.rows.values():
                    if row.get("status") not in ("failed", "unchanged"):
                        row.update(dict.fromkeys(COLUMNS[4:]), status="failed", error=str(error))
        return sorted(self.rows.values(), key=lambda row: (row["epoch"] is None, row["epoch"] or 0))

    @contextmanager
    def _attempt(self, source: Path) -> Iterator[None]:
        row = self.rows.setdefault(source, dict.fromkeys(COLUMNS) | {"source": str(source)})
        try:
            with naming(source):
                yield
        except OutputError:
            raise
        except FastRegionsError as error:
            if not self.job.in_batch:
                raise
            row.update(status="failed", error=str(error).removeprefix(f"{source}: "))
            if isinstance(error, NotAPolicyError):
                del self.rows[source]

    def _load(self, source: Path) -> Policy:
        """Only so many policies are kept, so that memory doesn't follow the length of the run."""
        if source not in self._loaded:
            policy = load(source, self.options.load)
            if len(self._loaded) * max(policy.n_parameters, 4096) > _PARAMETERS_KEPT:
                self._loaded.popitem()
            self._loaded[source] = policy
        return self._loaded[source]

    def _enlist(self, source: Path) -> None:
        policy = self._load(source)
        epoch = self.rows[source]["epoch"] = policy.info.epoch
        if epoch in self.wanted:
            raise PolicyError(
                f"it is epoch {epoch}, and so is {self.wanted[epoch][0]}. A map file holds one run: "
                "put step numbers in the names, or use `fastregions batch` for separate policies."
            )
        self.wanted[epoch] = source, _fingerprint(policy)

    def _held(self, path: Path, settings: str) -> _Held | None:
        with open_maps(path) as maps:
            if maps._settings != settings:
                return None
            stored = (maps[epoch] for epoch in maps)
            epochs = {
                each.epoch: _counts(each) | {"fingerprint": each._attributes["fingerprint"]}
                for each in stored
            }
            return _Held(path, maps.window, epochs)

    def _starting_point(self, settings: str) -> _Held | None:
        job, finished = self.job, None
        refuse_existing(job.output, job.force or job.in_batch)
        if job.output.exists() and not job.force and (finished := self._held(job.output, settings)) is None:
            raise OutputError(f"{job.output}: it was made with other settings. Use --force to replace it.")
        try:
            snapshot = self._held(snapshot_of(job.output), settings)
        except DataError:
            snapshot = None
        if (
            snapshot
            and not snapshot.epochs.keys()
            <= self.wanted.keys() | (finished.epochs if finished else {}).keys()
        ):
            snapshot = None  # left by a command with other checkpoints
        if snapshot and finished and not finished.epochs.keys() <= snapshot.epochs.keys():
            snapshot = None
        return snapshot or finished

    def _update(self) -> None:
        job, settings = self.job, self.options.settings()
        held = self._starting_point(settings)
        pending = []
        for epoch, (source, fingerprint) in sorted(self.wanted.items()):
            known = dict(held.epochs.get(epoch, {})) if held else {}
            if held and known.pop("fingerprint", None) == fingerprint:
                status = "unchanged" if held.path == job.output else "mapped"
                self.rows[source].update(known, status=status, map_file=str(job.output))
            else:
                pending.append(epoch)
        if held and held.epochs.keys() <= set(pending):
            held = None  # nothing of it would be left, its window included
        if held and held.path == job.output and not pending:
            snapshot_of(job.output).unlink(missing_ok=True)
            return
        window = held.window if held else self._window()
        if window is None:
            return
        with MapWriter(
            job.output, window, self.options.size, settings, held.path if held else None
        ) as writer:
            for done, epoch in enumerate(pending):
                source = self.wanted[epoch][0]
                with self._attempt(source):
                    self._map(source, window, writer, partial(self._report, done, len(pending)))
                writer.drop_unfinished()

    def _report(self, done: int, total: int, part: float) -> None:
        self.progress((done + part) / total)

    def _window(self) -> Window | None:
        """That of the last checkpoint that has one: a run's normaliser is best at its end."""
        for _, (source, _) in sorted(self.wanted.items(), reverse=True):
            with self._attempt(source):
                return self.options.window_for(self._load(source))
        return None

    def _map(
        self, source: Path, window: Window, writer: MapWriter, progress: Callable[[float], None]
    ) -> None:
        options, threads, loaded = self.options, self.threads, self._load(source)
        size = options.size
        method = choose_method(loaded, options.method, size)
        policy, trajectories = options.with_episodes(loaded)
        found = partition(
            policy, window, size, method, threads, options.max_regions, lambda part: progress(part / 2)
        )
        counts = np.zeros(len(found.patterns), np.int64)

        def bands() -> Iterator[Band]:
            if grid := found.grid:
                for band in deflate_grid(grid, found.label_type, threads, counts):
                    yield band
                    progress(0.5 + band[0] / grid.height / 2)

        region_map = RegionMap(
            policy,
            window,
            method,
            size,
            len(counts),
            found.patterns,
            counts,
            None,
            found.polygons,
            trajectories,
        )
        writer.write(region_map, bands(), _fingerprint(loaded))
        progress(1.0)
        self.rows[source].update(
            _counts(region_map), status="mapped", error=None, map_file=str(self.job.output)
        )
