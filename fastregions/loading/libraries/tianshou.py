"""Recognise Tianshou: a `preprocess` trunk with a head, or a Q network. Each is made of `model.N` layers."""

import re

import numpy as np

from ...policy.head import Head
from ...policy.normalizer import Normalizer
from ..containers.named_tensors import entry_at
from ..containers.pickles import PickledObject
from ..normalizers import std_of
from ..weights.leftover_tensors import refuse_leftovers
from ..weights.parts import Dense, Dueling, dense_parts
from ..weights.plan import UNIT_BOUNDS, Plan
from ..weights.saved_weights import SavedWeights

_NO_COPY = r"(?!.*_old|.*_actor_critic)"  # neither a target network nor a second name for the same one
_ACTOR = rf"{_NO_COPY}(?!.*critic)(.*)preprocess\.model\.model\.0\.weight"
_CRITIC = rf"{_NO_COPY}(.*critic\.)preprocess\.model\.model\.0\.weight"
_Q_NETWORK = rf"{_NO_COPY}(?!.*preprocess)(.*)model\.model\.0\.weight"
_USUAL_ACTIVATIONS = "The trunk ends in an activation, and any later hidden layer in ReLU."


def recognise(weights: SavedWeights) -> Plan | None:
    options = weights.options
    if match := weights.find(_CRITIC if options.wants_critic else _ACTOR):
        plan = _trunk_and_head(weights, root=match[1])
    elif options.wants_actor and (match := weights.find(_Q_NETWORK)):
        plan = _q_network(weights, root=match[1])
    else:
        return None
    if not plan or not weights.all_taken(match[1] or "preprocess."):
        return None
    statistics = entry_at(weights.content, "obs_rms")
    if isinstance(statistics, PickledObject) and statistics.pickled_class.startswith("tianshou."):
        mean = weights.take("obs_rms.mean")
        std = std_of(weights.take("obs_rms.var"), _number_or_zero(statistics.get("eps")))
        clip = _number_or_zero(statistics.get("clip_max")) or None
        plan.set_normalizer(Normalizer(mean, std, clip), "obs_rms, applied as Tianshou does")
    weights.skip(r"(.*\.)?(\w+_old|_actor_critic)\..*")
    refuse_leftovers(weights, tuple(weights.layers[first.name] for first in dense_parts(plan.parts)[:1]))
    return plan


def _number_or_zero(value: object) -> float:
    return float(value) if isinstance(value, int | float) else 0.0


def _trunk_and_head(weights: SavedWeights, root: str) -> Plan | None:
    is_gaussian = weights.has(f"{root}mu.")
    head_parts = weights.sequence(
        f"{root}mu.model" if is_gaussian else f"{root}last.model", activation="relu"
    )
    if not head_parts:
        return None
    plan = Plan(
        "Tianshou", weights.sequence(f"{root}preprocess.model.model", activate_last=True) + head_parts
    )
    plan.assume(plan.activation_assumption(_USUAL_ACTIVATIONS))
    weights.skip(rf"{re.escape(root)}sigma\..*")
    if weights.options.wants_critic:
        plan.set_critic()
        return plan
    log_std = weights.take(f"{root}sigma_param") if f"{root}sigma_param" in weights.tensors else None
    plan.head = Head(log_std=log_std)
    # The other networks in the file show the algorithm: SAC has two critics, and DDPG a target actor.
    if weights.find(r"(.*\.)?critic2\..*" if is_gaussian else r"(.*\.)?actor_old\..*"):
        plan.set_head(Head("tanh", log_std=log_std), "SAC" if is_gaussian else "DDPG or TD3")
        plan.assume(UNIT_BOUNDS)
    return plan


def _q_network(weights: SavedWeights, root: str) -> Plan | None:
    is_dueling = weights.has(f"{root}Q.model.") and weights.has(f"{root}V.model.")
    atoms = weights.find(r"(.*\.)?support")  # C51's
    quantiles = weights.find(r"(.*\.)?tau_hat")  # QR-DQN's
    if not (is_dueling or atoms or quantiles or weights.find(r"(.*\.)?model_old\..*model\.0\.weight")):
        return None
    last_stream = weights.sequence(f"{root}model.model", activate_last=is_dueling)
    plan = Plan("Tianshou", last_stream, Head("argmax"), "it is a Q network")
    if is_dueling:
        last_stream = weights.sequence(f"{root}Q.model", activation="relu")
        plan.parts.append(Dueling(last_stream, weights.sequence(f"{root}V.model", activation="relu")))
        plan.assume(plan.activation_assumption(_USUAL_ACTIVATIONS))
    if atoms:
        plan.head = Head("argmax", atoms=weights.take(atoms[0]))
    elif quantiles and (n_quantiles := len(weights.take(quantiles[0]))):
        n_actions = len(dense_parts(last_stream)[-1].weight) // n_quantiles
        averaging = np.kron(np.eye(n_actions), np.full(n_quantiles, 1 / n_quantiles))
        plan.parts.append(Dense("the mean of its quantiles", averaging))
    return plan
