"""rsl_rl: one `model_state_dict` through version 3, and a state dict for each network after that."""

import re
from dataclasses import replace

from ...policy.activations import Activation
from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from ...policy.normalizer import Normalizer
from ...support.file_faults import following
from ..weights.chains import role, words
from ..weights.companions import refuse_untaken
from ..weights.generic import Chosen, choose
from ..weights.parts import Activate, Parts, Residual, dense_parts
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights

_NORMALIZER = r"(.*(?:obs_norm_state_dict|obs_normalizer)\.)_mean"
_LAYOUT = r"model_state_dict\.((log_)?std|student\.0\.weight)|(actor|student)_state_dict\.mlp\..*"
_HALVES = (
    "Every output is an action, though the file holds no std. For a state-dependent spread give "
    "--spread second-half, for a Beta distribution --head beta, or else --spread none."
)


def recognise(weights: SavedWeights) -> Plan | None:
    has_layout = bool(weights.find(_LAYOUT))
    if not has_layout and not weights.find(_NORMALIZER):
        return None
    distilled = bool(weights.find(r"(.*\.)?student(_state_dict\.mlp)?\..*"))
    network = "critic" if weights.wants_value else weights.options.network
    if network in (None, "actor", "policy"):
        network = "student" if distilled else "actor"
    if weights.has(f"{network}_state_dict.mlp."):
        return _own_state_dict(weights.inside(f"{network}_state_dict."), is_value=network == "critic")
    if distilled and network == "student":
        weights.options = replace(weights.options, network=network)
    return _shared_state_dict(choose(weights, within="model_state_dict."), has_layout)


def _normalizer(weights: SavedWeights, prefix: str) -> Normalizer:
    with following("normaliser"):
        return Normalizer(weights.take(f"{prefix}_mean"), weights.take(f"{prefix}_std") + 0.01)


def _owner(name: str) -> str:
    """Version 2's one privileged normaliser serves the critic, or the teacher."""
    return "privileged" if "teacher" in words(name) or role(name) == "value" else "actor"


def _shared_state_dict(chosen: Chosen, has_layout: bool) -> Plan:
    weights = chosen.weights
    prefixes = [found[1] for found in weights.find_all(_NORMALIZER)]
    own = [prefix for prefix in prefixes if _owner(prefix) == _owner(chosen.chain[-1].name)]
    for prefix in prefixes if len(own) < 2 else ():  # of several that might be its own, none is guessed
        weights.pass_over(f"{re.escape(prefix)}.*")
    plan = replace(chosen.plan("rsl_rl"), free_form=not has_layout)
    if len(own) == 1:
        how = f"{own[0].rstrip('.')}, applied as rsl_rl does"
        plan = replace(plan, normalizer=_normalizer(weights, own[0]), normalizer_from=how)
    return _with_head(plan, chosen.is_value) if has_layout or plan.second_half else plan


def _with_head(plan: Plan, is_value: bool) -> Plan:
    if is_value:
        return plan
    halves = plan.second_half == "maybe" and len(dense_parts(plan.parts)[-1].weight) % 2 == 0
    doubts = plan.doubts | ({"spread": _HALVES} if halves else {})
    return replace(plan, head_from=plan.head_from or "rsl_rl acts by the mean", doubts=doubts)


def _own_state_dict(weights: SavedWeights, is_value: bool) -> Plan:
    normalizer = _normalizer(weights, "obs_normalizer.") if weights.has("obs_normalizer._mean") else None
    weights.pass_over(r"obs_normalizer\..*")
    squashing = None
    if weights.has("distribution.range_scale"):
        half, middle = weights.take("distribution.range_scale"), weights.take("distribution.range_offset")
        with following("action range"):
            squashing = Head("tanh", middle - half, middle + half)
    if weights.has("mlp.input_layer."):
        weights.pass_over(r"distribution\.(log_)?std_param")
        plan = Plan(
            "rsl_rl", _residual(weights), second_half=None if weights.has("distribution.") else "maybe"
        )
        refuse_untaken(weights)
    else:
        plan = replace(choose(weights).plan("rsl_rl"), free_form=False)
    how = "obs_normalizer, applied as rsl_rl does" if normalizer else "none: obs_normalization was off"
    plan = replace(plan, normalizer=normalizer, normalizer_from=how)
    if is_value:
        return replace(plan, head_from=VALUE_ITSELF, second_half=None)
    if squashing:
        plan = replace(plan, head=squashing, head_from="range_scale and range_offset", second_half="spread")
    return _with_head(plan, is_value)


def _residual(weights: SavedWeights) -> Parts:
    relu = Activate(Activation.of("relu"))
    parts = [weights.part("mlp.input_norm"), weights.dense("mlp.input_layer")]
    for index, _ in enumerate(weights.find_all(r"mlp\.blocks\.\d+\.linear1\.weight")):
        block, inner = f"mlp.blocks.{index}.", Parts()
        for number in (1, 2):
            inner += [weights.dense(f"{block}linear{number}"), weights.part(f"{block}norm{number}"), relu]
        parts.append(Residual(inner))
    return [*parts, weights.part("mlp.output_norm"), weights.dense("mlp.output_layer")]
