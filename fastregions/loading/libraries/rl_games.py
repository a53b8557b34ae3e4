"""rl_games: `a2c_network`, or its SAC's `actor.trunk`."""

import re
from dataclasses import replace

import numpy as np

from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from ...support.file_faults import following
from ..weights.parts import Activate, Dense, JoinState, Parts, Scale
from ..weights.plan import UNKNOWN_BOUNDS, Plan
from ..weights.saved_weights import SavedWeights

_HEAD = (
    "Actions are the raw mean. rl_games clips it to ±1 and rescales it unless clip_actions is off: for that, "
    "give --action-bounds LOW HIGH. For a mu_activation, give --head."
)


def recognise(weights: SavedWeights) -> Plan | None:
    if not weights.wants_usual_network:
        return None
    if found := weights.find(r"(.*)a2c_network\.(mu|logits(\.0)?)\.weight"):
        return _actor_critic(weights, found[1])
    if (found := weights.find(r"(.*)critic\.Q1\.0\.weight")) and weights.has(f"{found[1]}actor.trunk."):
        return None if weights.wants_value else _sac(weights, found[1])
    return None


def _plan(weights: SavedWeights, root: str, parts: Parts) -> Plan:
    normalizer = weights.running_normalizer(f"{root}running_mean_std.")
    how = "running_mean_std, applied as rl_games does" if normalizer else "none: normalize_input was off"
    return Plan("rl_games", parts, normalizer=normalizer, normalizer_from=how)


def _sac(weights: SavedWeights, root: str) -> Plan | None:
    plan = _plan(weights, root, weights.sequence(f"{root}actor.trunk"))
    if not weights.all_taken(f"{root}actor.") or not weights.all_taken(f"{root}running_mean_std."):
        return None
    plan = replace(plan, head=Head("tanh"), head_from="SAC", second_half="spread", doubts=UNKNOWN_BOUNDS)
    return plan if plan.normalizer else replace(plan, normalizer_from=None)  # older versions didn't save it


def _actor_critic(weights: SavedWeights, root: str) -> Plan | None:
    net = f"{root}a2c_network."
    separate = weights.wants_value and weights.has(f"{net}critic_mlp.")
    plan = _plan(weights, root, _trunk(weights, net + ("critic_mlp" if separate else "actor_mlp")))
    if not plan.normalizer and weights.has("running_mean_std."):  # older versions keep it beside the model
        plan = _plan(weights, "", plan.parts)
    if weights.wants_value:
        plan = _value(weights, root, plan)
    else:
        plan = _mean(weights, net, plan) if weights.has(f"{net}mu.") else _logits(weights, net, plan)
    unused_trunk = "actor_mlp" if separate else "critic_mlp"
    weights.pass_over(rf"{re.escape(net)}({unused_trunk}|value|mu|sigma|logits)(\..*)?")
    return plan if weights.all_taken(net) and weights.all_taken(f"{root}running_mean_std.") else None


def _trunk(weights: SavedWeights, name: str) -> Parts:
    if not weights.has(f"{name}.linears."):
        return weights.sequence(name, activate_last=True)
    parts: Parts = []  # D2RL
    for index, layer in enumerate(weights.numbered(f"{name}.linears")):
        norm_name = f"{name}.norm_layers.{index}"
        norm = [weights.part(norm_name)] if norm_name in weights.vector_layers else []
        dense = weights.dense(layer.name)
        parts += [JoinState(), dense, *norm, Activate()] if index else [dense, Activate(), *norm]
    return parts


def _value(weights: SavedWeights, root: str, plan: Plan) -> Plan:
    parts = [*plan.parts, weights.dense(f"{root}a2c_network.value")]
    if not (units := weights.running_normalizer(f"{root}value_mean_std.")):
        return replace(plan, parts=parts, head_from=VALUE_ITSELF)
    head = Head("clip", units.mean - 5 * units.std, units.mean + 5 * units.std)
    how = f"{VALUE_ITSELF}, turned back into returns by value_mean_std"
    return replace(plan, parts=[*parts, Scale(units.std, units.mean)], head=head, head_from=how)


def _mean(weights: SavedWeights, net: str, plan: Plan) -> Plan:
    head = Head()
    if f"{net}sigma" in weights.tensors:
        head = Head(log_std=weights.take(f"{net}sigma"))
    parts = [*plan.parts, weights.dense(f"{net}mu")]
    return replace(plan, parts=parts, head=head, rescales=True, doubts={"head": _HEAD})


def _logits(weights: SavedWeights, net: str, plan: Plan) -> Plan:
    layers = [weights.dense(layer.name) for layer in weights.numbered(f"{net}logits")]
    last = layers[0] if len(layers) == 1 else _joined(f"{net}logits", layers)
    groups = tuple(len(layer.weight) for layer in layers) if len(layers) > 1 else None
    return replace(
        plan, parts=[*plan.parts, last], head=Head("softmax", groups=groups), head_from="its logits"
    )


def _joined(name: str, layers: list[Dense]) -> Dense:
    with following(f"layer '{name}'"):
        biases = [np.zeros(len(layer.weight)) if layer.bias is None else layer.bias for layer in layers]
        return Dense(name, np.vstack([layer.weight for layer in layers]), np.concatenate(biases))
