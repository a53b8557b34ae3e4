"""HDF5 files of weights, as nested dicts."""

import io
from typing import Any, NamedTuple

import h5py
import numpy as np

from ...errors import PolicyError
from ...support.arrays import Array
from ...support.file_faults import parsing
from ...support.limits import require_checkpoint_size

_TEXTS = ("model_config", "layer_names", "weight_names")


class Hdf5(NamedTuple):
    """Both by path. Of attributes, only those in which Keras lists things are read."""

    arrays: dict[str, Array]
    texts: dict[str, list[str]]


def read_hdf5(data: bytes, max_bytes: int) -> Hdf5:
    found, n_bytes = Hdf5({}, {}), 0

    def visit(path: str, item: Any) -> None:
        nonlocal n_bytes
        if isinstance(item, h5py.Group):
            for name in (name for name in _TEXTS if name in item.attrs):
                found.texts[f"{path}/{name}".lstrip("/")] = list(map(_text, np.ravel(item.attrs[name])))
        elif not path.startswith("optimizer") and item.dtype.kind in "fiub":
            if item.is_virtual or item.external:
                raise PolicyError(f"its array {path} lies in another file. Save the model as one file.")
            require_checkpoint_size(n_bytes := n_bytes + item.nbytes, max_bytes)
            found.arrays[path] = np.asarray(item[()])

    with parsing(), h5py.File(io.BytesIO(data)) as file:
        visit("", file)
        file.visititems(visit)  # which follows no link to another file
    return found


def is_keras_file(path: Any) -> bool:
    """Judged by the names at its top. A damaged file isn't one."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return "layer_names" in file.attrs or not {"model_weights", "layers", "vars"}.isdisjoint(file)
    except (OSError, RuntimeError, KeyError, ValueError):
        return False


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
