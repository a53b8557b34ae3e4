"""TorchRL: modules wrapped in TensorDictModules, alone or as the parameters of a loss."""

import re
from dataclasses import replace

from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from ..weights.generic import choose
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights

_WRAPPED = re.compile(r"(.*\.)?module\.\d+\.module\..*")


def recognise(weights: SavedWeights) -> Plan | None:
    roles = ("critic", "value") if weights.wants_value else ("actor", "value")
    in_loss = (weights.find(rf"((?:.*\.)?{role}_network_params\.).*") for role in roles)
    if weights.wants_usual_network and (found := next(filter(None, in_loss), None)):
        plan = _module(weights.inside(found[1]))
        if weights.wants_value:
            return replace(plan, head_from=VALUE_ITSELF, second_half=None)
        if found[1].endswith("value_network_params."):
            return replace(plan, head=Head("argmax"), head_from="it is a DQN loss's network")
        return plan
    return (
        _module(weights) if any(_WRAPPED.fullmatch(each.key) for each in weights.tensors.values()) else None
    )


def _module(weights: SavedWeights) -> Plan:
    scale, low = weights.find(r".*state_independent_scale"), weights.find(r"(.*\.action_)low")
    bounds = (weights.take(low[0]), weights.take(f"{low[1]}high")) if low else None
    weights.pass_over(r".*state_independent_scale")
    chosen = choose(weights)
    plan = chosen.plan("TorchRL")
    if bounds and not chosen.is_value:
        return replace(plan, head=Head("tanh", *bounds), head_from="its TanhModule", second_half=None)
    return replace(plan, second_half=None) if scale else plan
