"""Choose the code that reads a source, from a file's format or a live object's class."""

import io
import logging
import sys
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import PolicyError, SettingsError, missing_extra
from . import graphs, libraries
from .containers import tensor_files, torch_files
from .containers.file_formats import member_names, zip_format
from .containers.hdf5_weights import read_hdf5
from .libraries.d3rlpy_settings import is_d3_file, unpack_d3
from .libraries.own_checkpoints import METADATA_KEY, load_checkpoint
from .libraries.sb3 import open_sb3
from .load_options import HEAD_OPTIONS, LoadOptions, Reader
from .refusals import blaming_attention

_SB3_BASE_CLASSES = {
    "stable_baselines3.common.base_class.BaseAlgorithm",
    "stable_baselines3.common.policies.BasePolicy",
}
_log = logging.getLogger("fastregions")


def open_file(file_format: str, data: bytes, path: Path, options: LoadOptions) -> Reader:
    """Parse a file's bytes. `file_format` is what `detect_format` or `zip_format` returned."""
    content: Any
    match file_format:
        case "zip":
            return open_file(zip_format(data), data, path, options)
        case "nested":
            archive = tensor_files.open_zip(data, options.max_bytes)
            inner = tensor_files.read_member(archive, member_names(archive)[0])
            if zip_format(inner) == "nested":
                raise PolicyError("it is a zip archive inside several others. Unpack it first.")
            return open_file("zip", inner, path, options)
        case "sb3":
            return open_sb3(data, path, options)
        case "onnx":
            with blaming_attention(data):
                return _open_onnx(data, path, options)
        case "torchscript":
            with blaming_attention(data):
                return graphs.open_script(data, options)
        case "exported":
            with blaming_attention(data):
                return graphs.open_exported(data, options)
        case "nnet":
            if not options.wants_actor:
                raise PolicyError("it holds just one network. Leave out --network.")
            return graphs.open_nnet(data)
        case "keras":
            return graphs.open_keras_archive(data, options)
        case "HDF5":
            file = read_hdf5(data, options.max_bytes)
            if "model_config" in file.texts:
                return graphs.open_keras_hdf5(file, options)
            order = file.texts.get("layer_names")
            content = file.arrays | {libraries.LAYER_ORDER: order, libraries.LAYER_GROUPS: file.groups}
        case "safetensors":
            content, metadata = tensor_files.read_safetensors(data)
            if METADATA_KEY in metadata:
                return partial(load_checkpoint, content, metadata[METADATA_KEY])
        case "npz" | "npy":
            content = tensor_files.read_numpy_weights(data, options.max_bytes)
        case "torch":
            content = torch_files.read_torch(data, options.max_bytes)
        case "msgpack":
            content = tensor_files.read_msgpack(data)
        case _:
            content = torch_files.read_pickle_with_tensors(data, options.max_bytes)
            if is_d3_file(content):
                content = unpack_d3(content, options.max_bytes)
    return libraries.open_with_modules(content, path, file_format, options)


def _open_onnx(data: bytes, path: Path, options: LoadOptions) -> Reader:
    if find_spec("onnx") is None:
        raise missing_extra("reading ONNX", "onnx")
    from .graphs.onnx.onnx_graph import open_onnx  # noqa: PLC0415 (onnx is optional)

    read = open_onnx(data, path, options)
    head = read(LoadOptions()).head
    is_described = any(getattr(options, name) is not None for name in HEAD_OPTIONS)
    if options.wants_actor and not (head.discrete or head.clips or is_described):
        _log.info(
            "%s: actions are the graph's output. If a robot applies offset + scale × output, give "
            "--output-scale and --output-offset. For an export of Stable-Baselines3, which clips or rescales "
            "to its action space afterwards, give --action-bounds LOW HIGH; if a tanh was left out, give "
            "--head tanh too.",
            path,
        )
    return read


def open_live(source: Any, options: LoadOptions) -> Reader:
    """Open an object in memory. Its library is imported only once the object is known to come from it."""
    if isinstance(source, Mapping | tuple):
        return libraries.open_weights(source, None, "parameters")
    if _SB3_BASE_CLASSES & {f"{base.__module__}.{base.__name__}" for base in type(source).__mro__}:
        from .libraries.sb3_live import open_live_sb3  # noqa: PLC0415 (it imports torch)

        return open_live_sb3(source, options)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(source, torch.export.ExportedProgram):
        saved = io.BytesIO()
        torch.export.save(source, saved)
        return graphs.open_exported(saved.getvalue(), options)
    if torch is None or not isinstance(source, torch.nn.Module):
        raise SettingsError(
            "load_policy takes a path, a torch.nn.Module, a Stable-Baselines3 model or a dict of parameters. "
            "Save any other model to a file first."
        )
    from .graphs.torch_live.torch_module import trace_module  # noqa: PLC0415 (it imports torch)

    return trace_module(source, options)
