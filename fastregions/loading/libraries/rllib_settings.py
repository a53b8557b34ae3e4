"""Read what an RLlib checkpoint records besides weights: its action space, activations and filter."""

import base64
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import naming
from ...policy.normalizer import Normalizer
from ...support.arrays import Array
from ...support.file_faults import following, parsing, structured
from ..containers.file_formats import read_bytes
from ..containers.named_tensors import entry_at
from ..containers.pickles import read_pickle
from ..containers.tensor_files import read_npy
from ..spaces import GymSpace, box_space, discrete_space, fields_of, read_space
from ..weights.saved_weights import SavedWeights

UNKNOWN_ACTIVATION = ""  # The user must give it. To RLlib, None means no activation.
_LARGEST_ARRAY = 1 << 24


@dataclass
class RllibModelConfig:
    """The entries of RLlib's model config that we need, with RLlib's defaults."""

    fcnet_activation: str | None = "tanh"
    head_fcnet_activation: str | None = "relu"
    post_fcnet_activation: str | None = "relu"
    fcnet_hiddens: tuple[int, ...] | None = (256, 256)
    num_atoms: int = 1
    v_min: float = -10.0
    v_max: float = 10.0


class RllibSettings(NamedTuple):
    actions: GymSpace
    model: RllibModelConfig
    normalize_actions: bool | None = None  # None if the file doesn't say
    normalizer: Normalizer | None = None
    normalizer_evidence: str | None = None


def arguments_path(checkpoint: Path) -> Path:
    """Returns the file in which the new API stack saves the arguments of a module's constructor."""
    return checkpoint.with_name("class_and_ctor_args.pkl")


def module_settings(weights: SavedWeights) -> RllibSettings | None:
    """Read the new API stack's settings, from the file beside a module's state."""
    if not weights.path or not arguments_path(weights.path).is_file():
        return None
    path = arguments_path(weights.path)
    with naming(path):
        arguments = entry_at(read_pickle(read_bytes(path, weights.options.max_bytes)), "ctor_args_and_kwargs")
        keywords = arguments[-1] if isinstance(arguments, tuple | list) and arguments else None
        actions = entry_at(keywords, "action_space")
        if actions is None:
            return None
        return RllibSettings(read_space(actions), _model_config(entry_at(keywords, "model_config")))


def policy_settings(weights: SavedWeights, is_sac: bool) -> RllibSettings | None:
    """Read the old API stack's settings, from the policy's own file."""
    config = entry_at(weights.content, "policy_spec", "config")
    space = entry_at(weights.content, "policy_spec", "action_space", "space")
    if not isinstance(config, dict) or not isinstance(space, dict):
        return None
    model = dict(fields_of(config.get("model")))
    if is_sac:
        model |= fields_of(config.get("policy_model_config"))
    model |= {name: config[name] for name in ("num_atoms", "v_min", "v_max") if name in config}
    settings = RllibSettings(
        _decode_space(space), _model_config(model), config.get("normalize_actions", True) is True
    )
    if config.get("observation_filter") == "NoFilter":
        return settings._replace(normalizer_evidence="none: it had no filter")
    if normalizer := _mean_std_filter(entry_at(weights.content, "connector_configs", "agent")):
        return settings._replace(normalizer=normalizer, normalizer_evidence="its MeanStdFilter")
    return settings


def _model_config(config: Any) -> RllibModelConfig:
    given = {
        name: value for name, value in fields_of(config).items() if name in RllibModelConfig.__annotations__
    }
    for name, value in given.items():
        if "activation" in name and not isinstance(value, str | None):  # It may be a class.
            given[name] = UNKNOWN_ACTIVATION
    return structured(given, RllibModelConfig)


def _decode_array(text: Any) -> Array:
    """RLlib writes an array as an npy file, deflated, in base 64."""
    with parsing():
        return read_npy(zlib.decompressobj().decompress(base64.b64decode(text), _LARGEST_ARRAY))


def _decode_space(space: dict[str, Any]) -> GymSpace:
    match space.get("space"):
        case "box":
            return box_space(_decode_array(space.get("low")), _decode_array(space.get("high")))
        case "discrete":
            return discrete_space("Discrete", space.get("n"))
        case "multi-discrete":
            return discrete_space("MultiDiscrete", _decode_array(space.get("nvec")))
    return GymSpace(str(space.get("space")))


def _mean_std_filter(pipeline: Any) -> Normalizer | None:
    """Find the filter in a connector pipeline, which is its name and then a (name, state) for each step."""
    with following("observation filter"):
        for name, state in pipeline[1] if pipeline else ():
            if "MeanStd" in name and state["demean"] and state["destd"] and len(state["running_stats"]) == 1:
                running = state["running_stats"][0]
                if "sum_sq_diff_array" in running and running["num_pushes"] > 1:
                    variance = _decode_array(running["sum_sq_diff_array"]) / (running["num_pushes"] - 1)
                    mean = _decode_array(running["mean_array"])
                    return Normalizer(mean, np.sqrt(variance) + 1e-6, state["clip"] or None)
    return None
