"""What an RLlib checkpoint says beside its weights: spaces, activations and a filter."""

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
from ..spaces import Space, box_of, checked_counts, fields_of, read_space
from ..weights.saved_weights import SavedWeights

_LARGEST_ARRAY = 1 << 24


@dataclass
class Model:
    """With RLlib's defaults."""

    fcnet_activation: str | None = "tanh"
    head_fcnet_activation: str | None = "relu"
    post_fcnet_activation: str | None = "relu"
    fcnet_hiddens: tuple[int, ...] | None = (256, 256)
    num_atoms: int = 1
    v_min: float = -10.0
    v_max: float = 10.0


class Settings(NamedTuple):
    actions: Space
    model: Model
    rescales: bool | None = None  # `normalize_actions`, if the file has it
    normalizer: Normalizer | None = None
    normalizer_from: str | None = None


def arguments_beside(path: Path) -> Path:
    return path.with_name("class_and_ctor_args.pkl")


def _model(config: Any) -> Model:
    """Activations may be classes, which are then unknown."""
    given = {name: value for name, value in fields_of(config).items() if name in Model.__annotations__}
    named = {
        name: "" if "activation" in name and not isinstance(value, str | None) else value
        for name, value in given.items()
    }
    return structured(named, Model)


def module_settings(weights: SavedWeights) -> Settings | None:
    """Of the new API stack, from the file that is saved beside a module's state."""
    if not weights.path or not (path := arguments_beside(weights.path)).is_file():
        return None
    with naming(path):
        arguments = entry_at(read_pickle(read_bytes(path, weights.options.max_bytes)), "ctor_args_and_kwargs")
        keywords = arguments[-1] if isinstance(arguments, tuple | list) and arguments else None
        if (actions := entry_at(keywords, "action_space")) is None:
            return None
        return Settings(read_space(actions), _model(entry_at(keywords, "model_config")))


def policy_settings(weights: SavedWeights, is_sac: bool) -> Settings | None:
    """Of the old API stack, from the policy's own file."""
    config = entry_at(weights.content, "policy_spec", "config")
    space = entry_at(weights.content, "policy_spec", "action_space", "space")
    if not isinstance(config, dict) or not isinstance(space, dict):
        return None
    model = dict(fields_of(config.get("model")))
    model |= fields_of(config.get("policy_model_config")) if is_sac else {}
    model |= {name: config[name] for name in ("num_atoms", "v_min", "v_max") if name in config}
    settings = Settings(_space(space), _model(model), config.get("normalize_actions", True) is True)
    if config.get("observation_filter") == "NoFilter":
        return settings._replace(normalizer_from="none: it had no filter")
    normalizer = _filter(entry_at(weights.content, "connector_configs", "agent"))
    return settings._replace(
        normalizer=normalizer, normalizer_from="its MeanStdFilter" if normalizer else None
    )


def _array(text: Any) -> Array:
    with parsing():
        return read_npy(zlib.decompressobj().decompress(base64.b64decode(text), _LARGEST_ARRAY))


def _space(space: dict[str, Any]) -> Space:
    kind = space.get("space")
    if kind == "box":
        return box_of(_array(space.get("low")), _array(space.get("high")))
    if kind == "discrete":
        return Space("Discrete", counts=checked_counts(space.get("n")))
    if kind == "multi-discrete":
        return Space("MultiDiscrete", counts=checked_counts(_array(space.get("nvec"))))
    return Space(str(kind))


def _filter(pipeline: Any) -> Normalizer | None:
    with following("observation filter"):
        for name, state in pipeline[1] if pipeline else ():
            if "MeanStd" in name and state["demean"] and state["destd"] and len(state["running_stats"]) == 1:
                statistics = state["running_stats"][0]
                if "sum_sq_diff_array" in statistics and statistics["num_pushes"] > 1:
                    variance = _array(statistics["sum_sq_diff_array"]) / (statistics["num_pushes"] - 1)
                    return Normalizer(
                        _array(statistics["mean_array"]), np.sqrt(variance) + 1e-6, state["clip"] or None
                    )
    return None
