"""Read torch, safetensors, npz and msgpack files into NumPy arrays.

torch's two formats are read here rather than by torch, whose import takes longer than most maps.
"""

import io
import json
import math
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import numpy as np
from safetensors import deserialize

from ...errors import PolicyError
from ...support.arrays import Array
from ...support.file_faults import damaged, parsing, structured
from ...support.limits import require_checkpoint_size
from .pickles import LazyArray, SafeUnpickler

LEGACY_TORCH_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
# torch's storage name, safetensors' name, NumPy's code. bfloat16 is widened by `_decode`.
_ELEMENTS = [
    ("Double", "F64", "<f8"),
    ("Float", "F32", "<f4"),
    ("Half", "F16", "<f2"),
    ("BFloat16", "BF16", "<u2"),
    ("Long", "I64", "<i8"),
    ("Int", "I32", "<i4"),
    ("Short", "I16", "<i2"),
    ("Char", "I8", "i1"),
    ("Byte", "U8", "u1"),
    ("Bool", "BOOL", "?"),
]


def _decode(data: Any, code: str) -> Array:
    with parsing():
        values = np.frombuffer(data, code)
    return (values.astype(np.uint32) << 16).view(np.float32) if code == "<u2" else values


def open_zip(data: bytes, max_bytes: int) -> zipfile.ZipFile:
    with parsing():
        archive = zipfile.ZipFile(io.BytesIO(data))
    require_checkpoint_size(sum(member.file_size for member in archive.infolist()), max_bytes)
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Inflate no more than the member declares, which is what the size limit has seen."""
    with parsing(), archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


class _TorchUnpickler(SafeUnpickler):
    def __init__(self, stream: io.BytesIO, max_bytes: int) -> None:
        builders: dict[str, Callable[..., Any]] = {
            f"torch.{name}Storage": partial(str, code) for name, _, code in _ELEMENTS
        }
        builders["torch._utils._rebuild_tensor_v2"] = builders["torch._utils._rebuild_tensor"] = self._tensor
        for name in ("_rebuild_parameter", "_rebuild_parameter_with_state"):
            builders[f"torch._utils.{name}"] = lambda tensor, *_: tensor
        # A tensor with attributes, or of a subclass.
        builders["torch._tensor._rebuild_from_type_v2"] = lambda build, _, arguments, state: build(*arguments)
        for name in ("intlist", "doublelist", "boollist", "tensorlist"):
            builders[f"torch.jit._pickle.build_{name}"] = list
        builders["torch.jit._pickle.restore_type_tag"] = lambda value, _: value
        builders["torch.Size"] = tuple
        super().__init__(stream, builders)
        self.codes: dict[str, str] = {}
        self.storages: dict[str, Array] = {}
        self._max_bytes = max_bytes

    def persistent_load(self, reference: Any) -> Any:
        kind, element, key, *_ = reference
        if kind == "module":  # the legacy format's way to name a layer's class
            return element
        if not isinstance(code := element(), str):
            raise PolicyError(f"it holds tensors of the type {code.pickled_class}. Save plain floats.")
        self.codes[str(key)] = code
        return str(key)

    def _tensor(self, key: str, offset: int, shape: Any, strides: Any, *_: Any) -> LazyArray:
        def build() -> Array:
            storage = self.storages[key]
            require_checkpoint_size(math.prod(shape) * storage.itemsize, self._max_bytes)
            if math.prod(shape) == 0:
                return np.zeros(shape, storage.dtype)
            reach = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
            if min(offset, 0, *shape, *strides) < 0 or reach >= len(storage):
                raise ValueError("a tensor reaches outside its storage")
            steps = [stride * storage.itemsize for stride in strides]
            return np.lib.stride_tricks.as_strided(storage[offset:], shape, steps, writeable=False)

        return LazyArray(build)


def read_torch(data: bytes, max_bytes: int) -> Any:
    """What torch.save was given, with LateArrays for tensors."""
    if not data.startswith(b"PK"):
        return _read_legacy_torch(io.BytesIO(data), max_bytes)
    return read_torch_member(open_zip(data, max_bytes), "data", max_bytes)


def torch_folder(archive: zipfile.ZipFile) -> str:
    """The one folder that holds everything in torch's zip files."""
    found = (name for name in archive.namelist() if name.endswith("/data.pkl"))
    return min(found, key=len, default="").removesuffix("data.pkl")


def read_torch_member(archive: zipfile.ZipFile, name: str, max_bytes: int) -> Any:
    """The pickle `name`.pkl, whose tensors lie in the folder `name`."""
    folder = torch_folder(archive)
    order = f"{folder}byteorder"
    if order in archive.namelist() and read_member(archive, order) != b"little":
        raise PolicyError("it was saved on a big-endian machine. Load it in torch and save it again.")
    unpickler = _TorchUnpickler(io.BytesIO(read_member(archive, f"{folder}{name}.pkl")), max_bytes)
    content = unpickler.load()
    for key, code in unpickler.codes.items():
        unpickler.storages[key] = _decode(read_member(archive, f"{folder}{name}/{key}"), code)
    return content


def _read_legacy_torch(stream: io.BytesIO, max_bytes: int) -> Any:
    for _ in ("magic number", "protocol", "system"):
        SafeUnpickler(stream).load()
    unpickler = _TorchUnpickler(stream, max_bytes)
    content = unpickler.load()
    for key in structured(SafeUnpickler(stream).load(), list[str]):
        if (code := unpickler.codes.get(key, "")) not in [each for _, _, each in _ELEMENTS]:
            raise damaged("it holds data that no tensor uses")
        size = int.from_bytes(stream.read(8), "little") * np.dtype(code).itemsize
        if len(raw := stream.read(min(size, max_bytes))) != size:
            raise damaged("its data ends early")
        unpickler.storages[key] = _decode(raw, code)
    return content


def read_safetensors(data: bytes) -> tuple[dict[str, Array], dict[str, str]]:
    """(tensors, metadata)"""
    codes = {name: code for _, name, code in _ELEMENTS}
    tensors = {}
    with parsing():
        entries = dict(deserialize(data))  # type: ignore[no-untyped-call]
    for name, tensor in sorted(entries.items()):
        if tensor["dtype"] not in codes:
            raise PolicyError(f"'{name}' has the type {tensor['dtype']}. Save the weights as float32.")
        tensors[name] = _decode(tensor["data"], codes[tensor["dtype"]]).reshape(tensor["shape"])
    header = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])
    return tensors, header.get("__metadata__") or {}


def _read_npy(data: bytes) -> Any:
    """Unlike np.load, this allocates nothing on the word of the header."""
    stream = io.BytesIO(data)
    with parsing():
        is_old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        if dtype.hasobject:
            objects = SafeUnpickler(stream).load().objects
            return objects if shape else objects[0]
        return np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran else "C")


def read_npy(data: bytes) -> Array:
    if not isinstance(array := _read_npy(data), np.ndarray):
        raise PolicyError("it holds Python objects. Save plain numeric arrays.")
    return array


def read_npz(data: bytes, max_bytes: int, read: Callable[[bytes], Any] = read_npy) -> dict[str, Any]:
    archive = open_zip(data, max_bytes)
    return {name.removesuffix(".npy"): read(read_member(archive, name)) for name in archive.namelist()}


def read_numpy_weights(data: bytes, max_bytes: int) -> Any:
    """An npy or npz file, in which NumPy may have pickled dicts or lists of arrays."""
    return read_npz(data, max_bytes, _read_npy) if data.startswith(b"PK") else _read_npy(data)


def _flax_array(code: int, data: memoryview) -> Array | None:
    if code not in (1, 3):  # an array, or a NumPy scalar
        return None
    shape, name, raw = msgspec.msgpack.decode(data, type=tuple[list[int], str, bytes])
    return _decode(raw, "<u2" if name == "bfloat16" else name).reshape(shape)


def read_msgpack(data: bytes) -> Any:
    """What flax.serialization.to_bytes wrote."""
    with parsing():
        return msgspec.msgpack.decode(data, ext_hook=_flax_array)
