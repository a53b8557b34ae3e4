"""Write map files. docs/format.md is the specification."""

import json
import os
import platform
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from ..errors import FastRegionsError, SettingsError
from ..policy.record import to_record
from ..regions.region_map import RegionMap
from ..space.window import Window, pixel_centres
from ..support.arrays import CHUNK, Band
from ..support.atomic import (
    beside,
    claim,
    new_temporary,
    publish,
    refuse_existing,
    replacing,
    uninterrupted,
    writing,
)
from ..support.threads import thread_count
from ..version import __version__
from . import hdf5
from .chunks import deflate_array

# Finished epochs are set aside this often, or more rarely if that would take over this share of the time.
SNAPSHOT_SECONDS, SNAPSHOT_SHARE = 1.0, 0.1


def snapshot_of(path: Path) -> Path:
    """Where the finished epochs of an unfinished `path` are kept."""
    return beside(path, "partial")


class MapWriter:
    """Builds a map file aside, and puts it in place when the block ends well. Hold `claim(path)` around it.

    `base` is a map file to start from, with the same window, size and settings.
    """

    def __init__(
        self,
        path: Path,
        window: Window,
        size: tuple[int, int] | None,
        settings: str = "",
        base: Path | None = None,
    ) -> None:
        self.path = path
        self._window, self._size, self._settings, self._base = window, size, settings, base
        self._root: hdf5.Group = None
        self._unfinished: str | None = None
        self._has_epochs = base is not None
        self._next_snapshot = time.monotonic() + SNAPSHOT_SECONDS

    def __enter__(self) -> Self:
        with writing(self.path):
            self._temporary = new_temporary(self.path)
        try:
            with writing(self.path):
                if self._base:
                    self._start_from(self._base)
                self._open()
            if self._base:
                with self._step():
                    self._root.attrs.modify("format_version", hdf5.FORMAT_VERSION)
            else:
                self._write_root()
        except BaseException:
            self._discard()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        try:
            if kind is None and self._has_epochs:
                with self._step():
                    self._finish()
                self._close()
                with writing(self.path):
                    publish(self._temporary, self.path)
                    snapshot_of(self.path).unlink(missing_ok=True)
            elif kind and issubclass(kind, KeyboardInterrupt) and self._root:
                with suppress(FastRegionsError, OSError):
                    self.drop_unfinished()
                    if self._has_epochs:
                        self._close()
                        publish(self._temporary, snapshot_of(self.path))
        finally:
            self._discard()

    def _start_from(self, base: Path) -> None:
        shutil.copyfile(base, self._temporary)

    def _finish(self) -> None:
        hdf5.list_users_of_scales(self._root)

    @contextmanager
    def _step(self) -> Iterator[None]:
        with writing(self.path), uninterrupted():
            try:
                yield
            finally:
                if self._file.error:
                    raise self._file.error

    def _open(self) -> None:
        self._file = hdf5.GuardedFile(self._temporary, "r+")
        with self._step():
            self._root = hdf5.open_for_writing(self._file)

    def _close(self) -> None:
        with self._step(), self._file:
            root, self._root = self._root, None
            root.close()

    def _discard(self) -> None:
        if self._root:
            with suppress(Exception):
                self._close()
        with suppress(OSError):
            self._temporary.unlink()

    def _write_root(self) -> None:
        window = json.dumps(self._window.to_dict())
        provenance = {
            "software": "fastregions",
            "version": __version__,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "python": platform.python_version(),
            "numpy": np.__version__,
        }
        attributes: dict[str, str | int] = {
            "format": hdf5.FORMAT,
            "format_version": hdf5.FORMAT_VERSION,
            "window": window,
            "window_crc32": zlib.crc32(window.encode()),
            "provenance": json.dumps(provenance),
            "settings": self._settings,
        }
        with self._step():
            hdf5.add_attributes(self._root, attributes)
            hdf5.add_group(self._root, "epochs")
            for name, bounds, count in zip("xy", (self._window.x, self._window.y), self._size or ()):
                hdf5.add_arrays(self._root, {name: pixel_centres(bounds, count)})
                self._root[name].make_scale(name)

    def _remove(self, name: str) -> None:
        if name in self._root["epochs"]:
            del self._root["epochs"][name]

    def drop_unfinished(self) -> None:
        """Forget an epoch whose writing was cut short."""
        if self._unfinished:
            with self._step():
                self._remove(self._unfinished)
                self._unfinished = None

    def write(self, region_map: RegionMap, bands: Iterable[Band], fingerprint: str = "") -> None:
        """Add or replace an epoch. Its `pixel_counts` need be complete only once `bands` is used up."""
        name = f"{region_map.epoch:06d}"
        with self._step():
            self._remove(name)
            self._unfinished = name
            group = hdf5.add_group(self._root["epochs"], name)
        if self._size:
            self._write_labels(group, np.min_scalar_type(region_map.n_regions - 1), self._size, bands)
        with self._step():
            _write_tables(group, region_map, fingerprint)
            self._unfinished, self._has_epochs = None, True
        if time.monotonic() >= self._next_snapshot:
            self._snapshot()

    def _write_labels(
        self, group: hdf5.Group, dtype: np.dtype[Any], size: tuple[int, int], bands: Iterable[Band]
    ) -> None:
        with self._step():
            labels = hdf5.add_labels(group, size[::-1], dtype)
        for row, chunks in bands:
            with self._step():
                for index, chunk in enumerate(chunks):
                    labels.id.write_direct_chunk((row, index * CHUNK), chunk)

    def _snapshot(self) -> None:
        started = time.monotonic()
        self._close()
        with replacing(snapshot_of(self.path), like=self.path) as copy:
            shutil.copyfile(self._temporary, copy)
        with writing(self.path):
            self._open()
        self._next_snapshot = time.monotonic() + max(
            SNAPSHOT_SECONDS, (time.monotonic() - started) / SNAPSHOT_SHARE
        )


def _write_tables(group: hdf5.Group, region_map: RegionMap, fingerprint: str) -> None:
    info = region_map.policy.info
    attributes: dict[str, str | int] = {
        "epoch": region_map.epoch,
        "method": region_map.method,
        "cell_kind": region_map.cell_kind,
        "n_bits": region_map.n_bits,
        "n_regions": region_map.n_regions,
        "n_sampled_regions": region_map.n_sampled_regions,
        "source": info.source,
        "source_sha256": info.sha256,
        "fingerprint": fingerprint,
    }
    hdf5.add_attributes(group, attributes)
    hdf5.add_arrays(group, {"patterns": region_map.patterns, "pixel_counts": region_map.pixel_counts})
    record = to_record(region_map.policy)
    hdf5.add_arrays(
        hdf5.add_group(group, "policy"),
        record.arrays | {"description": np.array(record.description.encode())},
    )
    for name, part in (("polygons", region_map.polygons), ("trajectories", region_map.trajectories)):
        if part is not None:
            hdf5.add_arrays(hdf5.add_group(group, name), vars(part))


def save_maps(
    path: str | os.PathLike[str], maps: RegionMap | dict[int, RegionMap], *, force: bool = False
) -> None:
    """Write maps to a new map file, which appears whole or not at all.

    Args:
        path: The file, usually NAME.h5.
        maps: One map, or a dict of maps by epoch, all with one window and resolution.
        force: Replace the file if it exists.
    """
    by_epoch = {maps.epoch: maps} if isinstance(maps, RegionMap) else dict(maps)
    if len({(each.window, each.resolution) for each in by_epoch.values()}) != 1 or min(by_epoch) < 0:
        raise SettingsError(
            "a map file holds one or more maps with the same window and resolution, at epochs from 0."
        )
    path, first = Path(path), next(iter(by_epoch.values()))
    with claim(path):
        refuse_existing(path, force)
        with MapWriter(path, first.window, first.resolution) as writer:
            for epoch, each in sorted(by_epoch.items()):
                policy = replace(each.policy, info=replace(each.policy.info, epoch=int(epoch)))
                fields = {name: getattr(each, name) for name in RegionMap.__dataclass_fields__}
                bands = deflate_array(each.labels, thread_count()) if each.resolution else ()
                writer.write(replace(RegionMap(**fields), policy=policy), bands)
