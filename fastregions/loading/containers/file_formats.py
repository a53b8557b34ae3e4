"""Open a user's file, and tell its format from its content."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...errors import NotAPolicyError, PolicyError
from ...support.file_faults import parsing
from ...support.limits import require_checkpoint_size
from .hdf5_weights import is_keras_file
from .tensor_files import LEGACY_TORCH_MAGIC

_POLICY_SUFFIXES = {
    ".zip",
    ".pt",
    ".pth",
    ".ckpt",
    ".safetensors",
    ".npz",
    ".onnx",
    ".cleanrl_model",
    ".keras",
}
_FORMATS = "docs/loading.md lists the formats that can be read."
_HEAD_BYTES = 256
_NNET = re.compile(rb"(\xef\xbb\xbf)?\s*//.*(Neural Network|nnet)", re.IGNORECASE)
# A map or a list of them, with a short name as its first key.
_MSGPACK = re.compile(rb"[\x91-\x9f]?([\x81-\x8f]|\xde..)[\xa1-\xbf]\w", re.DOTALL)


@contextmanager
def _opening() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PolicyError(f"can't read it: {error.strerror}. Check the path and its permissions.") from None


@_opening()
def read_bytes(path: Path, max_bytes: int) -> bytes:
    if path.exists() and not path.is_file():
        raise PolicyError("it is a folder or a device, not a file. Name a file.")
    require_checkpoint_size(path.stat().st_size, max_bytes)
    return path.read_bytes()


def may_be_policy(path: Path) -> bool:
    """Judged by the first bytes. A broken or unreadable checkpoint passes, so that it is reported later."""
    try:
        sniff(path)
    except PolicyError as error:
        return not isinstance(error, NotAPolicyError)
    return True


@_opening()
def sniff(path: Path) -> str:
    """One of zip, torch, safetensors, pickle, onnx, msgpack, npy, nnet and keras, from its start alone."""
    if not path.exists() and path.name and (zipped := path.with_name(f"{path.name}.zip")).is_file():
        raise PolicyError(f"there is no such file. Did you mean {zipped}?")
    if path.exists() and not path.is_file():
        zipped = Path(f"{path}.zip")
        remedy = f"Did you mean {zipped}?" if zipped.is_file() else "Name a checkpoint in it, or use `batch`."
        raise PolicyError(f"it is a folder or a device, not a file. {remedy}")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(b"PK"):
        return "zip"
    if head[5:9] == b"\0\0\0{":
        return "safetensors"
    if head[:1] == b"\x80" and LEGACY_TORCH_MAGIC in head[:32]:
        return "torch"
    if head[:1] == b"\x80" and head[1:2] in b"\2\3\4\5":
        for name, what in ((b"VecNormalize", "VecNormalize statistics"), (b"Buffer", "a replay buffer")):
            if name in head:
                raise NotAPolicyError(f"it holds {what}, not a policy. Name the policy's own file.")
        return "pickle"
    if head[:1] == b"\x08" and head[2:3] in (b"\x12", b"\x1a", b"\x22", b"\x28", b"\x32", b"\x3a"):
        return "onnx"
    if _MSGPACK.match(head):
        return "msgpack"
    if head.startswith(b"\x93NUMPY") and b"'|O'" in head:
        return "npy"
    if head and (_NNET.match(head) or path.suffix.lower() == ".nnet"):
        return "nnet"
    if head.startswith(b"\x89HDF"):
        if is_keras_file(path):
            return "keras"
        raise NotAPolicyError(
            "it is an HDF5 file, but no sound one of Keras's. For a map file, use `stats` or `render`."
        )
    raise _refusal(path, head)


def _refusal(path: Path, head: bytes) -> PolicyError:
    # A file named like a checkpoint is a broken one; any other just isn't one.
    error = PolicyError if path.suffix.lower() in _POLICY_SUFFIXES else NotAPolicyError
    if not head:
        return error("the file is empty. Copy or save it again.")
    if head.startswith(b"version https://git-lfs"):
        return error("it is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    if head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        return error("it is compressed. Unpack it first.")
    if head[4:8] == b"TFL3" or path.suffix in (".pb", ".index", ".meta") or path.suffix.startswith(".data-"):
        return error("it is in one of TensorFlow's own formats. Save the model as .keras, or export to ONNX.")
    if path.name.endswith("_METADATA") or path.suffix == ".ocdbt":
        return error("it is part of an Orbax checkpoint. Restore it, and pass the parameters to load_policy.")
    return error(f"it isn't a policy in a format that fastregions reads. {_FORMATS}")


def zip_kind(data: bytes) -> str:
    """One of sb3, torch, torchscript, npz and keras; or nested, if its one file is a zip."""
    with parsing():
        names = own_members(zipfile.ZipFile(io.BytesIO(data)))
    leaves = {name.rpartition("/")[2] for name in names}
    if leaves & {"policy.pth", "_stable_baselines3_version"}:
        return "sb3"
    if "archive_format" in leaves or "serialized_exported_program.json" in leaves:
        raise PolicyError("it is a torch.export program. Export it to ONNX, or pass the live module.")
    if any(name.endswith("/data.pkl") for name in names):
        return "torchscript" if "constants.pkl" in leaves else "torch"
    if names and all(name.endswith(".npy") for name in names):
        return "npz"
    if {"config.json", "metadata.json"} <= set(names):
        return "keras"
    if "parameter_list" in names:
        raise PolicyError("it is from Stable-Baselines 2 (TensorFlow). Save its layers as npz.")
    if len(names) == 1 and names[0].endswith(".zip"):
        return "nested"
    if any(Path(name).suffix in _POLICY_SUFFIXES for name in names):
        raise NotAPolicyError("it is a zip archive of several files. Unpack it, and name the policy.")
    raise NotAPolicyError(f"it is a zip archive with no policy in it. {_FORMATS}")


def own_members(archive: zipfile.ZipFile) -> list[str]:
    """Its files, without those that macOS adds."""
    return [name for name in archive.namelist() if not re.search(r"^__MACOSX/|\.DS_Store$|/$", name)]
