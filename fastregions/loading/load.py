"""`load_policy`: choose the reader for a file or module, then apply what all formats share."""

import hashlib
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import PolicyError, SettingsError, missing_extra, naming
from ..policy.info import VALUE_ITSELF, PolicyInfo
from ..policy.policy import Policy
from ..support.limits import MAX_CHECKPOINT_BYTES
from .containers.file_formats import own_members, read_bytes, sniff, zip_kind
from .containers.hdf5_weights import read_hdf5
from .containers.pickles import read_pickle
from .containers.tensor_files import (
    open_zip,
    read_member,
    read_msgpack,
    read_numpy_weights,
    read_safetensors,
    read_torch,
)
from .example_check import checked
from .file_names import counts_steps, run_and_epoch
from .graphs.keras_model import open_keras_archive, open_keras_hdf5
from .graphs.nnet import open_nnet
from .graphs.script import open_script
from .libraries import cleanrl, keras, rllib_settings, sample_factory, sb3
from .libraries.own_checkpoints import METADATA_KEY, load_checkpoint
from .libraries.recognition import open_weights
from .load_options import LoadOptions, Reader, with_evidence
from .normalizers import possible_vecnormalize

# Sure enough to be wrong that a Python caller, who may never read the assumptions, is warned.
WARNED_OF = (sb3.LOST_NORMALIZER, cleanrl.LOST_NORMALIZER)
_log = logging.getLogger("fastregions")


def load_policy(
    source: Any,
    activation: str | None = None,
    *,
    network: str | None = None,
    head: str | None = None,
    action_bounds: tuple[Any, Any] | None = None,
    normalizer: Any = None,
    input_shape: Sequence[int] | None = None,
    spread: str | None = None,
    skips: str | None = None,
    norm: str | None = None,
    weights: str | None = None,
    check: Any = None,
    max_bytes: int = MAX_CHECKPOINT_BYTES,
) -> Policy:
    """Load a saved policy, or read a live one. Nothing in a file is ever run.

    Args:
        source: A path; a `torch.nn.Module`; a Stable-Baselines3 model or its `.policy`; or a dict of
            parameters, such as Flax's.
        activation: For files that don't record theirs, such as "relu" or "leaky_relu:0.2"; or a name
            or "none" for each hidden layer, with commas.
        network: Which of several networks, submodules or outputs to take.
        head, action_bounds: For sources that don't record how outputs become actions.
        normalizer: A file or a `Normalizer` to use in place of the policy's own, or False for none.
        input_shape: For a network whose weights don't show it, the shape of one state, such as (3, 5, 5).
            The policy takes states flattened in that order.
        spread: "second-half" if that half of the output is the spread of the actions, or "none".
        skips: For bare weights, their skip connections, such as "1:3" or "1:3:after,3:5:after"; or "none".
        norm: For bare weights with norms, any of "before" or "after" the activation, "layer" or "rms", and
            an epsilon, with commas.
        weights: "out-in" or "in-out": the axes of bare matrices, where nothing shows them.
        check: From your own code: a file, (states, actions), or a dict with "states" and "outputs".
            A policy that disagrees raises PolicyError.
        max_bytes: The limit on the unpacked size of a file.

    Returns:
        A `Policy` on raw states. Its `info.evidence` tells how each part was determined, and its
        `info.assumptions` what the source couldn't confirm.
    """
    given = dict(locals())
    policy = load(given.pop("source"), LoadOptions(**given))
    for sentence in policy.info.assumptions:
        _log.log(
            logging.WARNING if sentence in WARNED_OF else logging.INFO, "%s: %s", policy.info.source, sentence
        )
    return policy


def load(source: Any, options: LoadOptions, advise: bool = True) -> Policy:
    """If `advise`, a failed check looks for the settings that would pass it."""
    if isinstance(source, str | os.PathLike):
        with naming(source):
            policy = _load_file(Path(source), options, advise)
    else:
        with naming(name := type(source).__name__):
            policy = _read(_open_live(source, options), options, None, advise)
        policy = replace(policy, info=replace(policy.info, source=name))
    is_critic = policy.info.evidence.get("head", "").startswith(VALUE_ITSELF)
    if not is_critic and re.fullmatch(r"value|critic|qf\d+", str(options.network)):
        policy = with_evidence(policy, head=VALUE_ITSELF)
    elif not is_critic:
        return policy
    load_actor = partial(load, source, replace(options, network=None, check=None))
    return replace(policy, info=replace(policy.info, is_critic=True, load_actor=load_actor))


def files_of(path: Path) -> Iterator[Path]:
    """A checkpoint, and the files beside it that may be a part of it."""
    yield from (path, path.with_name(f"{path.name}.data"), *chain(*possible_vecnormalize(path)))
    yield from (sample_factory.config_beside(path), rllib_settings.arguments_beside(path))


def _read(read: Reader, options: LoadOptions, path: Path | None, advise: bool) -> Policy:
    policy = read(options) if options.check is None else checked(read, options, path, advise)
    options.note_overruled(policy, str(path or "the model"))
    return policy


def _open_live(source: Any, options: LoadOptions) -> Reader:
    if isinstance(source, Mapping | tuple):
        return open_weights(source, None, "parameters")
    ancestors = {f"{each.__module__}.{each.__name__}" for each in type(source).__mro__}
    if ancestors & {
        "stable_baselines3.common.base_class.BaseAlgorithm",
        "stable_baselines3.common.policies.BasePolicy",
    }:
        from .libraries.sb3_live import open_live_sb3  # noqa: PLC0415 (the door to torch)

        return open_live_sb3(source, options)
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(source, torch.nn.Module):
        raise SettingsError(
            "load_policy takes a path, a torch.nn.Module, a Stable-Baselines3 model or a dict of parameters. "
            "Save any other model to a file first."
        )
    from .graphs.torch_module import trace_module  # noqa: PLC0415 (the door to torch)

    return trace_module(source, options)


def _load_file(path: Path, options: LoadOptions, advise: bool) -> Policy:
    kind = sniff(path)
    data = read_bytes(path, options.max_bytes)
    policy = _read(
        _open(zip_kind(data) if kind == "zip" else kind, data, path, options), options, path, advise
    )
    epoch, unit = policy.info.epoch, policy.info.unit
    if "epoch" not in policy.info.evidence:
        number, unit = run_and_epoch(path)[1], "step" if counts_steps(path) else "epoch"
        epoch, policy = (
            number or 0,
            with_evidence(policy, epoch="none given" if number is None else "the file's name"),
        )
    name = os.fsencode(path.name).decode(errors="replace")
    return replace(
        policy,
        info=replace(
            policy.info, source=name, sha256=hashlib.sha256(data).hexdigest(), epoch=epoch, unit=unit
        ),
    )


def _open(kind: str, data: bytes, path: Path, options: LoadOptions) -> Reader:
    limit = options.max_bytes
    content: Any
    match kind:
        case "nested":
            archive = open_zip(data, limit)
            inner = read_member(archive, own_members(archive)[0])
            if (kind := zip_kind(inner)) == "nested":
                raise PolicyError("it is a zip archive inside several others. Unpack it first.")
            return _open(kind, inner, path, options)
        case "sb3":
            return sb3.open_sb3(data, path, limit)
        case "onnx":
            return _open_onnx(data, path, options)
        case "torchscript":
            return open_script(data, options)
        case "nnet":
            return open_nnet(data)
        case "keras" if data.startswith(b"PK"):
            return open_keras_archive(data, options)
        case "keras":
            if "model_config" in (file := read_hdf5(data, limit)).texts:
                return open_keras_hdf5(file, options)
            content, kind = file.arrays | {keras.LAYER_ORDER: file.texts.get("layer_names")}, "HDF5"
        case "safetensors":
            content, metadata = read_safetensors(data)
            if METADATA_KEY in metadata:
                return partial(load_checkpoint, content, metadata[METADATA_KEY])
        case "npz" | "npy":
            content = read_numpy_weights(data, limit)
        case "torch":
            content = read_torch(data, limit)
        case _:
            content = read_msgpack(data) if kind == "msgpack" else read_pickle(data)
    return open_weights(content, path, f"{kind} weights")


def _open_onnx(data: bytes, path: Path, options: LoadOptions) -> Reader:
    if find_spec("onnx") is None:
        raise missing_extra("reading ONNX", "onnx")
    from .graphs.onnx_graph import open_onnx  # noqa: PLC0415 (an extra)

    read = open_onnx(data, path, options)
    if read(LoadOptions()).head.kind in ("linear", "tanh") and not (options.head or options.action_bounds):
        _log.info(
            "%s: actions are the graph's output. If they are clipped or rescaled afterwards, as in "
            "Stable-Baselines3, give --action-bounds LOW HIGH; if a tanh was left out, --head tanh too.",
            path,
        )
    return read


def announce_assumptions(policy: Policy) -> None:
    for sentence in policy.info.assumptions:
        # With no file's name in it, so that it is shown once however many there are.
        level = logging.WARNING if sentence in WARNED_OF else logging.INFO
        _log.log(level, f"Assumed of {policy.info.evidence.get('format')}: {sentence}")


def with_check_of(checked: PolicyInfo, policy: Policy) -> Policy:
    """Examples that confirmed one checkpoint of a run settle the same assumptions for the others."""
    verdict = f"{checked.source} {checked.evidence['check']}"
    assumptions = tuple(each for each in policy.info.assumed if each in checked.assumed)
    return with_evidence(replace(policy, info=replace(policy.info, assumed=assumptions)), check=verdict)
