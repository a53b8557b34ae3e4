"""Sample Factory: an encoder, a decoder and `action_parameterization`."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import naming
from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from ...policy.normalizer import Normalizer
from ...support.file_faults import parsing, structured
from ..containers.file_formats import read_bytes
from ..weights.parts import Scale, dense_parts
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights


@dataclass
class _Config:
    nonlinearity: str | None = None
    obs_subtract_mean: float = 0.0
    obs_scale: float = 1.0
    continuous_tanh_scale: float = 0.0


def config_beside(path: Path) -> Path:
    """Where the settings of a run lie, seen from one of its checkpoints."""
    return path.absolute().parent.parent / "config.json"


def recognise(weights: SavedWeights) -> Plan | None:
    found = weights.find(r"(.*)action_parameterization\.distribution_linear\.weight")
    if not found or not weights.wants_usual_network:
        return None
    root, config = found[1], _config(weights)
    own, other = ("critic_", "actor_") if weights.wants_value else ("actor_", "critic_")
    own *= weights.has(f"{root}{own}encoder.")
    encoder = weights.find(rf"({re.escape(root + own)}encoder\.encoders\.([^.]+)\.mlp_head)\.0\.weight")
    if not encoder:
        return None
    activation = config.nonlinearity if config else None
    parts = [
        *weights.sequence(encoder[1], True, activation),
        *weights.sequence(f"{root}{own}decoder.mlp", True, activation),
        weights.dense(f"{root}critic_linear" if weights.wants_value else found[0].removesuffix(".weight")),
    ]
    normalizer = weights.running_normalizer(
        f"{root}obs_normalizer.running_mean_std.running_mean_std.{encoder[2]}."
    )
    weights.pass_over(
        rf"{re.escape(root)}({other}|returns_normalizer|critic_linear|action_parameterization).*"
    )
    if not weights.all_taken(root):
        return None
    plan = _with_scaling(Plan("Sample Factory", parts, normalizer=normalizer), config)
    if weights.wants_value:
        normalised = weights.has(f"{root}returns_normalizer.")
        return replace(plan, head_from=VALUE_ITSELF + ", in the units of its returns_normalizer" * normalised)
    if not weights.has(spread := f"{root}action_parameterization.learned_stddev"):
        return replace(plan, second_half="maybe")
    plan = replace(plan, head=Head(log_std=weights.take(spread)))
    if config and (reach := config.continuous_tanh_scale) > 0:
        parts = [*plan.parts, Scale(1 / reach)]
        return replace(
            plan,
            parts=parts,
            head=Head("tanh", np.array(-reach), np.array(reach)),
            head_from="continuous_tanh_scale",
        )
    return plan


def _config(weights: SavedWeights) -> _Config | None:
    path = weights.path
    if (
        not path
        or not path.absolute().parent.name.startswith("checkpoint_p")
        or not config_beside(path).is_file()
    ):
        return None
    with naming(config_beside(path)):
        with parsing():
            content = json.loads(read_bytes(config_beside(path), weights.options.max_bytes))
        return structured(content, _Config)


def _with_scaling(plan: Plan, config: _Config | None) -> Plan:
    """`(state - obs_subtract_mean) / obs_scale` comes before the running statistics."""
    if config is None:
        doubt = (
            "Its config.json, which isn't in the folder above, left obs_scale and obs_subtract_mean alone. "
            "If not, put it back, or give --normalizer FILE."
        )
        return replace(
            plan, normalizer_from="obs_normalizer" if plan.normalizer else None, doubts={"normalizer": doubt}
        )
    normalizer, shift, scale = plan.normalizer, config.obs_subtract_mean, config.obs_scale
    if (shift, scale) != (0, 1):
        width = dense_parts(plan.parts)[0].weight.shape[1]
        inner = normalizer or Normalizer(np.zeros(width), np.ones(width))
        normalizer = Normalizer(shift + scale * inner.mean, scale * inner.std, inner.clip)
    return replace(plan, normalizer=normalizer, normalizer_from="obs_normalizer and config.json")
