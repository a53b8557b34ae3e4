"""Open map files. Arrays are read, and checked, only when they are first used."""

import json
import math
import os
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..episodes.trajectories import Trajectories
from ..errors import DataError, MissingEpochError, PolicyError, SettingsError
from ..policy.policy import Policy
from ..policy.record import from_record
from ..regions.intervals import rectangles_of
from ..regions.region_map import RegionMap
from ..space.window import Window, n_dimensions, require_fit, stored_window
from ..support import notebook_views
from ..support.arrays import Array
from ..support.file_faults import raising
from ..support.fixed_paths import fixed_path
from ..support.polygons import Polygons
from . import hdf5
from .array_checks import check_intervals, check_patterns, check_pixel_counts, check_polygons, require
from .hdf5_reading import (
    StoredArray,
    integer_attribute,
    members,
    open_array,
    open_for_reading,
    open_group,
    text_attribute,
)

# These are what h5py, our checks and the constructors of policies and windows raise for a damaged file.
_DAMAGE = (OSError, KeyError, RuntimeError, ValueError, TypeError, PolicyError, SettingsError)
_METHODS_AND_CELL_KINDS = (("exact", "linear"), ("sample", "linear"), ("sample", "sign"))


class _OpenFile:
    """The HDF5 file that a `MapFile` shares with its maps."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.root = open_for_reading(path)
        except OSError as error:
            if os.access(path, os.R_OK) and not h5py.is_hdf5(path):
                remedy = "If it is a checkpoint, map it first: `fastregions map FILE -o OUT.h5`."
                raise DataError("it isn't a map file.", source=path, remedy=remedy) from None
            cause = f"it isn't a map file, or is truncated ({error})."
            raise DataError(cause, source=path, remedy="Make one with `fastregions map`.") from None

    @contextmanager
    def reading(self, key: str) -> Iterator[None]:
        """Report a failure inside the block as damage to `key`, which is a path in the file."""
        if not self.root:
            raise DataError(f"it is closed. Read {key} inside the `with` block.", source=self.path)
        try:
            yield
        except _DAMAGE as error:
            remedy = "Restore the file, or map again with --force."
            raise DataError(f"{key} is damaged ({error}).", source=self.path, remedy=remedy) from None


def open_maps(path: str | os.PathLike[str]) -> "MapFile":
    """Open a map file for reading.

    Args:
        path: A file from `fastregions map`, `batch`, `train` or `save_maps`.

    Returns:
        A `MapFile`. Use it in a `with` block, and index it by epoch.
    """
    return MapFile(path)


def as_map(given: Any) -> RegionMap:
    """The map that a user means: a map itself, or the last one in a map file, given open or by its path."""
    if isinstance(given, str | os.PathLike):
        given = MapFile(given)
    if isinstance(given, MapFile):
        return given[given.epochs[-1]]
    if not isinstance(given, RegionMap):
        cause = f"expected a map, a map file or its path, not a {type(given).__name__}."
        raise SettingsError(cause, remedy="Make one with map_regions.")
    return given


class MapFile:
    """The maps of one file. `maps[epoch]` is a `RegionMap`, whose arrays are read when first asked for.

    Attributes:
        path: The file's absolute path.
        epochs: The epochs that it holds, in order.
        window, resolution: The window and the grid's (width, height), which all epochs share.
        provenance: What wrote the file, and when.
        settings: The options that it was made with, which resuming compares.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = fixed_path(path)
        if not self.path.is_file():
            raise DataError("no such file. Give a map file written by `fastregions map`.", source=path)
        self._file = _OpenFile(self.path)
        try:
            with self._file.reading("/"):
                self._check_format()
                self._read_root()
        except BaseException:
            self.close()
            raise

    def _check_format(self) -> None:
        root = self._file.root
        if str(root.attrs.get("format")) != hdf5.FORMAT:
            remedy = "If it is a Keras policy, map it first: `fastregions map FILE -o OUT.h5`."
            raise DataError("it is HDF5, but not a map file.", source=self.path, remedy=remedy)
        version = integer_attribute(root.id, "format_version")
        if version > hdf5.FORMAT_VERSION:
            cause = f"its format, version {version}, is newer."
            raise DataError(cause, source=self.path, remedy="Upgrade fastregions.")
        if version < 1:
            cause = f"its format, version {version}, is too old."
            raise DataError(cause, source=self.path, remedy="Map the policy again.")

    def _read_root(self) -> None:
        root = self._file.root
        window_json = text_attribute(root.id, "window")
        checksum = integer_attribute(root.id, "window_crc32")
        require(zlib.crc32(window_json.encode()) == checksum, "the window doesn't match its checksum")
        self.window = stored_window(json.loads(window_json))
        self.resolution: tuple[int, int] | None = None
        if "x" in root or "y" in root:
            self.resolution = len(root["x"]), len(root["y"])
            require(min(self.resolution) > 0, "the grid has no pixels")
            require(self.resolution[1] == 1 or not self.window.is_line, "a line's grid isn't a single row")
        self.provenance: dict[str, str] = json.loads(text_attribute(root.id, "provenance"))
        self.settings: dict[str, Any] = json.loads(text_attribute(root.id, "settings") or "{}")
        self._group_names = {int(name): name for name in members(open_group(root.id, "epochs"))}
        self.epochs = sorted(self._group_names)
        require(self.epochs, "it has no epochs")

    def __getitem__(self, epoch: int) -> "StoredMap":
        if not isinstance(epoch, Hashable) or epoch not in self._group_names:
            listed = self.epochs if len(self) < 9 else [*self.epochs[:3], "...", self.epochs[-1]]
            remedy = f"Choose from: {', '.join(map(str, listed))}."
            raise MissingEpochError(f"it has no epoch {epoch}.", source=self.path, remedy=remedy)
        return StoredMap(self._file, f"/epochs/{self._group_names[epoch]}", self.window, self.resolution)

    def __iter__(self) -> Iterator[int]:
        return iter(self.epochs)

    def __len__(self) -> int:
        return len(self.epochs)

    def to_dataframe(self, *, quick: bool = False, **options: Any) -> Any:
        """Returns `summarize` as a pandas DataFrame, with a row per epoch. It gets `quick` and `options`."""
        return notebook_views.provider.to_dataframe(self, quick=quick, **options)

    def to_xarray(self) -> Any:
        """Returns a lazy xarray Dataset, whose `labels` have the dimensions (epoch, y, x)."""
        return notebook_views.provider.to_xarray(self)

    def _repr_html_(self) -> str:
        return notebook_views.provider.viewer_frame(self)

    def __repr__(self) -> str:
        return f"<MapFile {format(self.path)!r}: {len(self):,} map(s), grid {self.resolution}>"

    def close(self) -> None:
        """Close the file. Arrays that were read already stay usable."""
        self._file.root.close()

    def __enter__(self) -> "MapFile":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


MapSource = RegionMap | MapFile | str | os.PathLike[str]


class StoredLabels:
    """A label grid on disk. Slice it like an array, or take all of it with `np.asarray`."""

    ndim = 2

    def __init__(self, file: _OpenFile, key: str, dataset: Any, n_regions: int) -> None:
        self._file = file
        self._key = key
        self._dataset = dataset
        self._n_regions = n_regions
        self.shape: tuple[int, int] = dataset.shape
        self.dtype: np.dtype[Any] = dataset.dtype
        self.size = self.shape[0] * self.shape[1]

    def __getitem__(self, index: Any) -> Any:
        try:
            labels = self._dataset[index]
        except (OSError, RuntimeError):  # Any other error is a fault in the index, not in the file.
            with self._file.reading(self._key):
                raise
        with self._file.reading(self._key):
            require(np.max(labels, initial=0) < self._n_regions, "it names a region that the table lacks")
        return labels

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[:], dtype)

    def __eq__(self, other: object) -> Any:
        return self[:] == other

    def __ne__(self, other: object) -> Any:
        return self[:] != other


class StoredMap(RegionMap):
    """A RegionMap whose arrays stay in the file until they are used."""

    # RegionMap computes these from the policy and the arrays. Here they are read from the attributes.
    epoch: int = 0
    n_bits: int = 0
    n_sampled_regions: int = 0
    cell_kind: str = ""

    def __init__(self, file: _OpenFile, key: str, window: Window, resolution: tuple[int, int] | None) -> None:
        self._file = file
        self._key = key
        self.window = window
        self.resolution = resolution
        with file.reading(key):
            self._group = open_group(file.root.id, key)
            self._members = members(self._group)
            self.epoch = integer_attribute(self._group, "epoch")
            self.n_bits = integer_attribute(self._group, "n_bits")
            self.n_regions = integer_attribute(self._group, "n_regions")
            self.n_sampled_regions = integer_attribute(self._group, "n_sampled_regions")
            self.method = text_attribute(self._group, "method")
            self.cell_kind = text_attribute(self._group, "cell_kind")
            # Resuming compares this with the checkpoint's.
            self.fingerprint = text_attribute(self._group, "fingerprint")
            self._source = text_attribute(self._group, "source")
            self._sha256 = text_attribute(self._group, "source_sha256")
            self._check_attributes()
            self._patterns = self._dataset("patterns", "u", (self.n_regions, math.ceil(self.n_bits / 8)))

    def _check_attributes(self) -> None:
        require(self.epoch == int(self._key.rpartition("/")[2]), "its epoch isn't the one in its name")
        if ("intervals" if self.window.is_line else "polygons") in self._members:
            fits = self.method == "exact"
        else:
            fits = self.method == "sample" and self.resolution is not None
        is_known = (self.method, self.cell_kind) in _METHODS_AND_CELL_KINDS
        require(is_known and fits, "its method contradicts its contents")
        counts_fit = self.n_regions > 0 and 0 <= self.n_sampled_regions <= self.n_regions
        require(counts_fit, "its counts are impossible")

    def _dataset(self, name: str, kinds: str, shape: tuple[int | None, ...] | None = None) -> StoredArray:
        """A dataset that is checked but not yet read, so that a false shape can't exhaust memory.

        `kinds` has the NumPy dtype kinds that are allowed. A None in `shape` allows any size.
        """
        dataset = open_array(self._group, name)
        if dataset.dtype.kind not in kinds:
            raise ValueError(f"{name} has the type {dataset.dtype}")
        if shape is not None:
            sizes_fit = all(expected in (None, size) for expected, size in zip(shape, dataset.shape))
            require(len(shape) == len(dataset.shape) and sizes_fit, f"{name} has the shape {dataset.shape}")
        return dataset

    def _arrays(self, group: str) -> dict[str, Array]:
        """Every array in one of the epoch's groups, by name."""
        names = members(open_group(self._group, group))
        return {name: self._dataset(f"{group}/{name}", "fiubS").read() for name in names}

    @cached_property
    def patterns(self) -> Array:  # type: ignore[override]
        with self._file.reading(f"{self._key}/patterns"):
            patterns = self._patterns.read()
            check_patterns(patterns, self.n_bits)
        return patterns

    @cached_property
    def pixel_counts(self) -> Array:  # type: ignore[override]
        with self._file.reading(f"{self._key}/pixel_counts"):
            counts = self._dataset("pixel_counts", "iu", (self.n_regions,)).read()
            check_pixel_counts(counts, self.resolution, self.n_sampled_regions)
        return counts

    @cached_property
    def labels(self) -> StoredLabels | None:
        if not self.resolution:
            return None
        key = f"{self._key}/labels"
        width, height = self.resolution
        with self._file.reading(key):
            dataset = h5py.Dataset(self._dataset("labels", "u", (height, width)).id, readonly=True)
            return StoredLabels(self._file, key, dataset, self.n_regions)

    @cached_property
    def polygons(self) -> Polygons | None:  # type: ignore[override]
        if self.method != "exact":
            return None
        if self.window.is_line:
            with self._file.reading(f"{self._key}/intervals"):
                intervals = np.asarray(
                    self._dataset("intervals", "f", (self.n_regions, 2)).read(), np.float64
                )
                check_intervals(intervals, self.window)
            return rectangles_of(intervals)
        with self._file.reading(f"{self._key}/polygons"), np.errstate(all="ignore"):
            polygons = Polygons(
                np.asarray(self._dataset("polygons/vertices", "f", (None, 2)).read(), np.float64),
                np.asarray(self._dataset("polygons/offsets", "iu", (self.n_regions + 1,)).read(), np.int64),
                np.asarray(self._dataset("polygons/areas", "f", (self.n_regions,)).read(), np.float64),
            )
            check_polygons(polygons, self.window)
        return polygons

    @cached_property
    def trajectories(self) -> Trajectories | None:  # type: ignore[override]
        with self._file.reading(f"{self._key}/trajectories"):
            if "trajectories" not in self._members:
                return None
            arrays = self._arrays("trajectories")
            fits = arrays["states"].shape[1:] == (n_dimensions(self.window),)
            require(fits, "its states don't fit the window")
            parts: list[Any] = [arrays.get(entry.name) for entry in fields(Trajectories)]
            with raising(PolicyError):  # so that `reading` reports it as damage
                return Trajectories(*parts)

    @cached_property
    def policy(self) -> Policy:  # type: ignore[override]
        with self._file.reading(f"{self._key}/policy"):
            arrays = self._arrays("policy")
            policy = from_record(arrays, json.loads(arrays["description"].item()), stored_window)
            require_fit(self.window, policy.state_dim)
            fits = policy.n_bits == self.n_bits and policy.piecewise_linear == (self.cell_kind == "linear")
            require(fits, "it isn't the network that the patterns are of")
        return replace(policy, info=replace(policy.info, source=self._source, sha256=self._sha256))
