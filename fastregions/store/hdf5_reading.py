"""The HDF5 calls that read a map file. Each raises ValueError for an object of the wrong kind.

A map is some twenty small objects. h5py's low-level interface reads one several times as fast as the usual
one, which is what a run of many epochs waits for.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5o, h5s, h5t

from ..support.arrays import Array

GroupId = Any  # h5py has no type annotations
# The usual types of array. h5py takes as long to translate a type as to read a small array.
_COMMON_TYPES: dict[np.dtype[Any], Any] = {
    np.dtype("<f8"): h5t.IEEE_F64LE,
    np.dtype("<i8"): h5t.STD_I64LE,
    np.dtype("u1"): h5t.STD_U8LE,
}
_TEXT = h5py.string_dtype()
_TEXT_IN_MEMORY = h5t.py_create(_TEXT)


def open_for_reading(path: Path) -> Any:
    try:
        return h5py.File(path, "r")
    except OSError:
        # Some file systems refuse locks. None is needed, since map files are replaced and not changed.
        return h5py.File(path, "r", locking=False)


def open_group(parent: GroupId, name: str) -> GroupId:
    group = h5o.open(parent, name.encode())
    if not isinstance(group, h5g.GroupID):
        raise ValueError(f"{name} isn't a group")
    return group


def members(group: GroupId) -> list[str]:
    names: list[bytes] = []
    group.links.iterate(names.append)
    return [name.decode() for name in names]


def integer_attribute(group: GroupId, name: str) -> int:
    attribute = h5a.open(group, name.encode())
    if attribute.shape != () or not isinstance(attribute.get_type(), h5t.TypeIntegerID):
        raise ValueError(f"{name} isn't a whole number")
    value = np.zeros((), np.int64)
    attribute.read(value, h5t.NATIVE_INT64)
    return int(value)


def text_attribute(group: GroupId, name: str) -> str:
    attribute = h5a.open(group, name.encode())
    stored_type = attribute.get_type()
    is_text = isinstance(stored_type, h5t.TypeStringID) and stored_type.is_variable_str()
    if attribute.shape != () or not is_text:
        raise ValueError(f"{name} isn't text")
    value = np.zeros((), _TEXT)
    attribute.read(value, _TEXT_IN_MEMORY)
    return str(value.item().decode("utf-8", "surrogateescape"))


class StoredArray(NamedTuple):
    """A dataset that is open, but not yet read."""

    id: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self) -> Array:
        values = np.zeros(self.shape, self.dtype)
        if values.size:
            self.id.read(h5s.ALL, h5s.ALL, values, _COMMON_TYPES.get(self.dtype))
        return values


def open_array(parent: GroupId, name: str) -> StoredArray:
    """The dataset `name`, provided that all of its values are in this file.

    HDF5 would otherwise read zeros where nothing was written, or read other files that this one names.
    """
    dataset = h5o.open(parent, name.encode())
    if not isinstance(dataset, h5d.DatasetID) or (shape := dataset.shape) is None:
        raise ValueError(f"{name} isn't an array")
    properties = dataset.get_create_plist()
    is_elsewhere = properties.get_external_count() > 0 or properties.get_layout() == h5d.VIRTUAL
    is_written = dataset.get_space_status() == h5d.SPACE_STATUS_ALLOCATED
    if math.prod(shape) and (is_elsewhere or not is_written):
        raise ValueError(f"{name} isn't wholly in the file")
    return StoredArray(dataset, shape, _dtype_of(dataset.get_type()))


def _dtype_of(stored_type: Any) -> np.dtype[Any]:
    for dtype, common_type in _COMMON_TYPES.items():
        if stored_type == common_type:
            return dtype
    translated: np.dtype[Any] = stored_type.dtype
    return translated
