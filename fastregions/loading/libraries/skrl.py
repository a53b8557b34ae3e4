"""skrl: models that users write, saved by role beside their preprocessors."""

import re
from dataclasses import replace

from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from ...policy.normalizer import Normalizer
from ..normalizers import std_of
from ..weights.generic import choose
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights

_EVIDENCE = r".*_preprocessor\.running_variance|(policy|q_network)\.(net_container\..*|log_std_parameter)"
_WHOSE = (
    "Its state_preprocessor feeds this network, as in skrl 1. In skrl 2 it feeds only models that read the "
    "privileged state: if this one doesn't, give --no-normalizer or --normalizer FILE."
)


def recognise(weights: SavedWeights) -> Plan | None:
    if not weights.find(_EVIDENCE):
        return None
    chosen = choose(weights)
    n_inputs = chosen.chain[0].weight.shape[1]
    prefixes = {
        kind: found[1]
        for kind in (("state", "observation") if chosen.is_value else ("observation", "state"))
        if (found := weights.find(rf"(.*{kind}_preprocessor\.)running_mean"))
        and weights.tensors[found[0]].values.size == n_inputs
    }
    takes_actions = chosen.is_value and not prefixes  # a Q network, whose preprocessor can't be applied
    weights.pass_over(r".*value_preprocessor\..*" if takes_actions else r".*_preprocessor\..*")
    plan = replace(chosen.plan("skrl"), normalizer_from="none: it had no preprocessor")
    for kind, prefix in list(prefixes.items())[:1]:
        std = std_of(weights.take(f"{prefix}running_variance"), 0.0) + 1e-8
        plan = replace(
            plan,
            normalizer=Normalizer(weights.take(f"{prefix}running_mean"), std, 5.0),
            normalizer_from=f"{prefix.rstrip('.')}, applied as skrl does",
            doubts=plan.doubts | ({"normalizer": _WHOSE} if kind == "state" else {}),
        )
    if re.match(r"(.*\.)?q_network\.", chosen.chain[-1].name):
        return replace(plan, head=Head("argmax"), head_from="it is a q_network")
    if chosen.is_value and weights.find(r".*value_preprocessor\..*"):
        return replace(plan, head_from=f"{VALUE_ITSELF}, in the units of its value_preprocessor")
    return plan
