"""The HDF5 calls that write a map file, which has many small objects.

They use h5py's low-level interface, which costs less for each object than the usual one.
"""

import io
import math
import os
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

import h5py
import numpy as np

from ..support.arrays import CHUNK, Array

FORMAT = "fastregions"
FORMAT_VERSION = 3
Hdf5Group = Any  # h5py has no type annotations
_COMPACT_BYTES = 60_000  # An object header holds under 64 KiB.
_CHUNK_BYTES = 1 << 20


class GuardedFile(io.FileIO):
    """A file that hides write errors from HDF5, which can crash after one. Check `error` after use."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while len(rest) and not self.error:
                rest = rest[os.write(self.fileno(), rest) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


def open_for_writing(file: GuardedFile) -> Hdf5Group:
    mode = "r+" if os.fstat(file.fileno()).st_size else "w"
    # From HDF5 1.10 on, every object header and chunk index carries a checksum.
    return h5py.File(file, mode, libver=("v110", "v110"))


@cache
def _properties(kind: Literal["group", "compact", "chunked"]) -> Any:
    """The creation properties of a group or dataset. Copy them before changing them."""
    properties = h5py.h5p.create(h5py.h5p.GROUP_CREATE if kind == "group" else h5py.h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    if kind == "compact":
        properties.set_layout(h5py.h5d.COMPACT)
    return properties


@cache
def _types(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """HDF5's types for a dtype: the one in the file, and the one in memory."""
    return h5py.h5t.py_create(dtype, logical=True), h5py.h5t.py_create(dtype)


def add_group(parent: Hdf5Group, name: str) -> Hdf5Group:
    return h5py.Group(h5py.h5g.create(parent.id, name.encode(), gcpl=_properties("group")))


def add_arrays(group: Hdf5Group, arrays: Mapping[str, Array | None]) -> None:
    """Store arrays under a checksum: small ones in their object header, others in Fletcher-32 chunks."""
    for name, values in arrays.items():
        if values is None:
            continue
        values = np.require(values, requirements="C")
        properties = _properties("compact")
        if values.nbytes > _COMPACT_BYTES:
            properties = _properties("chunked").copy()
            n_chunks = math.ceil(values.nbytes / _CHUNK_BYTES)
            properties.set_chunk((math.ceil(len(values) / n_chunks), *values.shape[1:]))
            properties.set_fletcher32()
        stored, in_memory = _types(values.dtype)
        space = h5py.h5s.create_simple(values.shape)
        dataset = h5py.h5d.create(group.id, name.encode(), stored, space, dcpl=properties)
        if values.size:
            dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, values, mtype=in_memory)


def add_attributes(group: Hdf5Group, attributes: Mapping[str, str | int]) -> None:
    scalar = h5py.h5s.create(h5py.h5s.SCALAR)
    for name, value in attributes.items():
        array = np.array(value, h5py.string_dtype() if isinstance(value, str) else np.int64)
        stored, in_memory = _types(array.dtype)
        h5py.h5a.create(group.id, name.encode(), stored, scalar).write(array, mtype=in_memory)


def add_labels(group: Hdf5Group, shape: tuple[int, int], dtype: np.dtype[Any]) -> Any:
    """Add an empty label grid, whose chunks the caller writes already deflated. Its scales are y and x."""
    properties = _properties("chunked").copy()
    properties.set_chunk(tuple(min(CHUNK, side) for side in shape))
    properties.set_deflate(1)
    space = h5py.h5s.create_simple(shape)
    labels = h5py.Dataset(h5py.h5d.create(group.id, b"labels", _types(dtype)[0], space, dcpl=properties))
    scales = np.empty(2, h5py.vlen_dtype(h5py.ref_dtype))
    for dimension, name in enumerate("yx"):
        scale = group["/" + name]
        group[name] = scale  # This link is for readers that open one group and look no higher.
        scales[dimension] = np.array([scale.ref], h5py.ref_dtype)
    labels.attrs.create("DIMENSION_LIST", scales)
    return labels


def attach_scales(root: Hdf5Group) -> None:
    """List every label grid in the dimension scales x and y, which completes what `add_labels` began.

    HDF5's own call rewrites this list for each grid, which takes quadratic time.
    """
    if "x" not in root:
        return
    names = [f"epochs/{epoch}/labels" for epoch in root["epochs"]]
    grids = [h5py.h5r.create(root.id, name.encode(), h5py.h5r.OBJECT) for name in names]
    entry = np.dtype([("dataset", h5py.ref_dtype), ("dimension", np.uint32)], align=True)
    for dimension, name in enumerate("yx"):
        root[name].attrs.create("REFERENCE_LIST", np.array([(grid, dimension) for grid in grids], entry))
