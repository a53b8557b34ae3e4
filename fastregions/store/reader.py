"""Read map files lazily."""

import json
import os
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..episodes.trajectories import Trajectories
from ..errors import DataError, MissingEpochError, PolicyError, SettingsError
from ..policy.policy import Policy
from ..policy.record import from_record
from ..regions.polygons import Polygons
from ..regions.region_map import RegionMap
from ..space.window import Window, n_dimensions, require_fit, stored_window
from ..support import notebook_views
from ..support.arrays import Array
from ..support.file_faults import raising
from . import hdf5
from .checks import check_patterns, check_pixel_counts, check_polygons, require

_DAMAGE = (OSError, KeyError, RuntimeError, ValueError, TypeError, PolicyError, SettingsError)
_COUNTS = ("epoch", "n_bits", "n_regions", "n_sampled_regions")
_TEXTS = ("method", "cell_kind", "source", "source_sha256", "fingerprint")
_Shape = tuple[int | None, ...]


class _Source:
    """An open file, which reports what goes wrong in reading it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.root = hdf5.open_for_reading(path)
        except OSError as error:
            raise DataError(
                f"{path}: it isn't a map file, or is truncated ({error}). Make one with `fastregions map`."
            ) from None

    @contextmanager
    def reading(self, key: str) -> Iterator[None]:
        if not self.root:
            raise DataError(f"{self.path}: it is closed. Read {key} inside the `with` block.")
        try:
            yield
        except _DAMAGE as error:
            raise DataError(
                f"{self.path}: {key} is damaged ({error}). Restore the file, or map again with --force."
            ) from None


def _whole(attributes: Any, name: str) -> int:
    require(isinstance(attributes[name], np.integer), f"{name} isn't a whole number")
    return int(attributes[name])


def _text(attributes: Any, name: str) -> str:
    require(isinstance(attributes[name], str), f"{name} isn't text")
    return str(attributes[name])


def open_maps(path: str | os.PathLike[str]) -> "MapFile":
    """Open a map file for reading.

    Args:
        path: A file from `fastregions map`, `batch`, `train` or `save_maps`.

    Returns:
        A `MapFile`. Use it in a `with` block, and index it by epoch.
    """
    return MapFile(path)


def as_map(given: Any) -> RegionMap:
    """A map; or the last of a map file, open or by its path."""
    if isinstance(given, str | os.PathLike):
        given = MapFile(given)
    if isinstance(given, MapFile):
        return given[given.epochs[-1]]
    if not isinstance(given, RegionMap):
        raise SettingsError(
            f"expected a map, a map file or its path, not a {type(given).__name__}. "
            f"Make one with map_regions."
        )
    return given


class MapFile:
    """The maps of one file. `maps[epoch]` is a `RegionMap`, whose arrays are read when first asked for.

    Attributes:
        path: The file.
        epochs: The epochs that it holds, in order.
        window, resolution: Shared by all of them.
        provenance: What wrote the file, and when.
        settings: The options that it was made with, which resuming compares.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise DataError(f"{path}: no such file. Give a map file written by `fastregions map`.")
        self._source = _Source(self.path)
        try:
            self._read_root()
        except BaseException:
            self.close()
            raise

    def _read_root(self) -> None:
        with self._source.reading("/"):
            attributes = self._source.root.attrs
            if str(attributes.get("format")) != hdf5.FORMAT:
                raise DataError(
                    f"{self.path}: it is HDF5, but not a map file. If it is a Keras policy, map it first: "
                    "`fastregions map FILE -o OUT.h5`."
                )
            if (version := _whole(attributes, "format_version")) > hdf5.FORMAT_VERSION:
                raise DataError(f"{self.path}: its format, version {version}, is newer. Upgrade fastregions.")
            if version < 1:
                raise DataError(
                    f"{self.path}: its format, version {version}, is too old. Map the policy again."
                )
            if zlib.crc32(_text(attributes, "window").encode()) != _whole(attributes, "window_crc32"):
                raise ValueError("the window doesn't match its checksum")
            self.window = stored_window(json.loads(attributes["window"]))
            root = self._source.root
            self.resolution = (len(root["x"]), len(root["y"])) if "x" in root or "y" in root else None
            require(min(self.resolution or (1,)) > 0, "the grid has no pixels")
            self.provenance: dict[str, str] = json.loads(_text(attributes, "provenance"))
            self.settings: dict[str, Any] = json.loads(_text(attributes, "settings") or "{}")
            self._names = {int(name): name for name in hdf5.members(root, "epochs")}
            self.epochs = sorted(self._names)
            require(self.epochs, "it has no epochs")

    def __getitem__(self, epoch: int) -> "StoredMap":
        if not isinstance(epoch, Hashable) or epoch not in self._names:
            held = ", ".join(
                map(str, self.epochs if len(self) < 9 else [*self.epochs[:3], "...", self.epochs[-1]])
            )
            raise MissingEpochError(f"{self.path}: it has no epoch {epoch}. Choose from: {held}.")
        return StoredMap(self._source, f"/epochs/{self._names[epoch]}", self.window, self.resolution)

    def __iter__(self) -> Iterator[int]:
        return iter(self.epochs)

    def __len__(self) -> int:
        return len(self.epochs)

    def to_dataframe(self, *, quick: bool = False) -> Any:
        """Returns `summarize` as a pandas DataFrame, with a row per epoch. `quick` is as there."""
        return notebook_views.provider.to_dataframe(self, quick=quick)

    def to_xarray(self) -> Any:
        """Returns a lazy xarray Dataset, whose `labels` have the dimensions (epoch, y, x)."""
        return notebook_views.provider.to_xarray(self)

    def _repr_html_(self) -> str:
        return notebook_views.provider.viewer_frame(self)

    def __repr__(self) -> str:
        return f"<MapFile {str(self.path)!r}: {len(self):,} map(s), grid {self.resolution}>"

    def close(self) -> None:
        """Close the file. Arrays that were read already stay usable."""
        self._source.root.close()

    def __enter__(self) -> "MapFile":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


MapSource = RegionMap | MapFile | str | os.PathLike[str]


class StoredLabels:
    """A label grid on disk. Slice it like an array, or take all of it with `np.asarray`."""

    ndim = 2

    def __init__(self, file: _Source, key: str, dataset: Any, n_regions: int) -> None:
        self._file, self._key, self._dataset, self._n_regions = file, key, dataset, n_regions
        self.shape: tuple[int, int] = self._dataset.shape
        self.dtype: np.dtype[Any] = self._dataset.dtype
        self.size = self.shape[0] * self.shape[1]

    def __getitem__(self, index: Any) -> Any:
        try:
            labels = self._dataset[index]
        except (OSError, RuntimeError):  # others are faults in the index, not in the file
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

    def __init__(self, file: _Source, key: str, window: Window, resolution: tuple[int, int] | None) -> None:
        self._file, self._key = file, key
        self.window, self.resolution = window, resolution
        with file.reading(key):
            self._group = file.root[key]
            attributes = self._group.attrs
            self._attributes: dict[str, Any] = {name: _whole(attributes, name) for name in _COUNTS}
            self._attributes |= {name: _text(attributes, name) for name in _TEXTS}
            self.method, self.n_regions = self._attributes["method"], self._attributes["n_regions"]
            self._check_attributes()

    def _check_attributes(self) -> None:
        require(self.epoch == int(self._key.rpartition("/")[2]), "its epoch isn't the one in its name")
        known = [("exact", "linear"), ("sample", "linear"), ("sample", "sign")]
        fits = (self.method == "exact") == ("polygons" in self._group) and (
            self.resolution or self.method == "exact"
        )
        require((self.method, self.cell_kind) in known and fits, "its method contradicts its contents")
        require(0 <= self.n_sampled_regions <= self.n_regions > 0, "its counts are impossible")
        self._dataset("patterns", "u", (self.n_regions, -(-self.n_bits // 8)))

    @property
    def epoch(self) -> int:
        return int(self._attributes["epoch"])

    @property
    def n_bits(self) -> int:
        return int(self._attributes["n_bits"])

    @property
    def cell_kind(self) -> str:
        return str(self._attributes["cell_kind"])

    @property
    def n_sampled_regions(self) -> int:
        return int(self._attributes["n_sampled_regions"])

    @property
    def fingerprint(self) -> str:
        """A hash of the checkpoint and its normaliser, by which resuming tells whether they changed."""
        return str(self._attributes["fingerprint"])

    def _dataset(self, name: str, kinds: str, shape: _Shape | None = None) -> Any:
        """Checked before it is read, so that a false shape can't exhaust memory.

        None in `shape` is any size.
        """
        dataset = hdf5.stored_dataset(self._group, name)
        require(dataset.dtype.kind in kinds, f"{name} has the type {dataset.dtype}")
        if shape is not None:
            fits = len(shape) == dataset.ndim and all(
                size in (None, found) for size, found in zip(shape, dataset.shape)
            )
            require(fits, f"{name} has the shape {dataset.shape}")
        return dataset

    def _arrays(self, group: str) -> dict[str, Array]:
        names = hdf5.members(self._group, group)
        return {name: np.asarray(self._dataset(f"{group}/{name}", "fiubS")[()]) for name in names}

    @cached_property
    def patterns(self) -> Array:  # type: ignore[override]
        with self._file.reading(f"{self._key}/patterns"):
            patterns: Array = self._dataset("patterns", "u")[()]
            require(patterns.dtype == np.uint8, "they aren't bytes")
            check_patterns(patterns, self.n_bits)
        return patterns

    @cached_property
    def pixel_counts(self) -> Array:  # type: ignore[override]
        with self._file.reading(f"{self._key}/pixel_counts"):
            counts: Array = self._dataset("pixel_counts", "iu", (self.n_regions,))[()]
            check_pixel_counts(counts, self.resolution, self.n_sampled_regions)
        return counts

    @cached_property
    def labels(self) -> StoredLabels | None:
        if not self.resolution:
            return None
        with self._file.reading(key := f"{self._key}/labels"):
            return StoredLabels(
                self._file, key, self._dataset("labels", "u", self.resolution[::-1]), self.n_regions
            )

    @cached_property
    def polygons(self) -> Polygons | None:  # type: ignore[override]
        if self.method != "exact":
            return None
        with self._file.reading(f"{self._key}/polygons"), np.errstate(all="ignore"):
            polygons = Polygons(
                np.asarray(self._dataset("polygons/vertices", "f", (None, 2))[()], np.float64),
                np.asarray(self._dataset("polygons/offsets", "iu", (self.n_regions + 1,))[()], np.int64),
                np.asarray(self._dataset("polygons/areas", "f", (self.n_regions,))[()], np.float64),
            )
            check_polygons(polygons, self.window)
        return polygons

    @cached_property
    def trajectories(self) -> Trajectories | None:  # type: ignore[override]
        with self._file.reading(f"{self._key}/trajectories"):
            if "trajectories" not in self._group:
                return None
            arrays = self._arrays("trajectories")
            require(
                arrays["states"].shape[1:] == (n_dimensions(self.window),),
                "its states don't fit the window",
            )
            with raising(PolicyError):
                return Trajectories(*map(arrays.get, Trajectories.__dataclass_fields__))  # type: ignore[arg-type]

    @cached_property
    def policy(self) -> Policy:  # type: ignore[override]
        with self._file.reading(f"{self._key}/policy"):
            arrays = self._arrays("policy")
            policy = from_record(arrays, json.loads(arrays["description"].item()), stored_window)
            require_fit(self.window, policy.state_dim)
            fits = (policy.n_bits, policy.piecewise_linear) == (self.n_bits, self.cell_kind == "linear")
            require(fits, "it isn't the network that the patterns are of")
        source, sha256 = self._attributes["source"], self._attributes["source_sha256"]
        return replace(policy, info=replace(policy.info, source=source, sha256=sha256))
