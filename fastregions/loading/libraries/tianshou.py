"""Tianshou: a `preprocess` trunk with a head, or a Q network; each made of `model.N` layers."""

import re
from dataclasses import replace

import numpy as np

from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from ...policy.normalizer import Normalizer
from ..containers.named_tensors import entry_at
from ..containers.pickles import PickledObject
from ..normalizers import std_of
from ..weights.companions import refuse_leftovers
from ..weights.parts import Activate, Dense, Dueling, Parts, dense_parts, flattened
from ..weights.plan import UNKNOWN_BOUNDS, Plan
from ..weights.saved_weights import SavedWeights

_LIVE = r"(?!.*_old|.*_actor_critic)"  # no target network, and no second name for the same one
_ACTOR = rf"{_LIVE}(?!.*critic)(.*)preprocess\.model\.model\.0\.weight"
_CRITIC = rf"{_LIVE}(.*critic\.)preprocess\.model\.model\.0\.weight"
_Q_NETWORK = rf"{_LIVE}(?!.*preprocess)(.*)model\.model\.0\.weight"


def recognise(weights: SavedWeights) -> Plan | None:
    if not weights.wants_usual_network:
        return None
    if found := weights.find(_CRITIC if weights.wants_value else _ACTOR):
        plan = _with_head(weights, found[1])
    elif not weights.wants_value and (found := weights.find(_Q_NETWORK)):
        plan = _q_network(weights, found[1])
    if not found or not plan or not weights.all_taken(found[1] or "preprocess."):
        return None
    statistics = entry_at(weights.content, "obs_rms")
    if isinstance(statistics, PickledObject) and statistics.pickled_class.startswith("tianshou."):
        epsilon, clip = (_number(statistics.get(name)) for name in ("eps", "clip_max"))
        normalizer = Normalizer(
            weights.take("obs_rms.mean"), std_of(weights.take("obs_rms.var"), epsilon), clip or None
        )
        plan = replace(plan, normalizer=normalizer, normalizer_from="obs_rms, applied as Tianshou does")
    weights.pass_over(r"(.*\.)?(\w+_old|_actor_critic)\..*")
    refuse_leftovers(weights, tuple(weights.layers[each.name] for each in dense_parts(plan.parts)[:1]))
    return plan


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) else 0.0


def _trunk_doubt(parts: Parts) -> dict[str, str]:
    count = sum(isinstance(part, Activate) for part in flattened(parts))
    return {
        "activations": "The trunk ends in an activation, and any later hidden layer in ReLU. If not, give "
        f"--activation a name or none for each of the {count}, with commas."
    }


def _with_head(weights: SavedWeights, root: str) -> Plan | None:
    last = "mu" if weights.has(f"{root}mu.") else "last"
    if not (head := weights.sequence(f"{root}{last}.model", own="relu")):
        return None
    parts = weights.sequence(f"{root}preprocess.model.model", activate_last=True) + head
    plan = Plan("Tianshou", parts, doubts=_trunk_doubt(parts))
    weights.pass_over(rf"{re.escape(root)}sigma\..*")
    if weights.wants_value:
        return replace(plan, head_from=VALUE_ITSELF)
    is_sac = last == "mu" and weights.find(r"(.*\.)?critic2\..*")
    if is_sac or (last == "last" and weights.find(r"(.*\.)?actor_old\..*")):
        how = "SAC" if is_sac else "DDPG or TD3"
        plan = replace(plan, head=Head("tanh"), head_from=how, doubts=plan.doubts | UNKNOWN_BOUNDS)
    if f"{root}sigma_param" in weights.tensors:
        plan = replace(plan, head=replace(plan.head, log_std=weights.take(f"{root}sigma_param")))
    return plan


def _q_network(weights: SavedWeights, root: str) -> Plan | None:
    is_dueling = weights.has(f"{root}Q.model.") and weights.has(f"{root}V.model.")
    support, fractions = weights.find(r"(.*\.)?support"), weights.find(r"(.*\.)?tau_hat")
    if not (is_dueling or support or fractions or weights.find(r"(.*\.)?model_old\..*model\.0\.weight")):
        return None
    parts = weights.sequence(f"{root}model.model", activate_last=is_dueling)
    plan = Plan("Tianshou", parts, Head("argmax"), "it is a Q network")
    if is_dueling:
        parts = [*parts, Dueling(*(weights.sequence(f"{root}{each}.model", own="relu") for each in "QV"))]
        plan = replace(plan, parts=parts, doubts=_trunk_doubt(parts))
    if support:
        return replace(plan, head=Head("argmax", atoms=weights.take(support[0])))
    if fractions and (count := len(weights.take(fractions[0]))):
        n_outputs = len(
            dense_parts(parts[-1].advantage if isinstance(parts[-1], Dueling) else parts)[-1].weight
        )
        means = np.kron(np.eye(n_outputs // count), np.full(count, 1 / count))
        return replace(plan, parts=[*parts, Dense("the mean of its quantiles", means)])
    return plan
