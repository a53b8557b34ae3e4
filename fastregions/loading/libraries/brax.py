"""Brax: a tuple of running statistics, policy parameters and perhaps value parameters."""

from dataclasses import replace

from ...errors import PolicyError
from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from ...policy.normalizer import Normalizer
from ..weights.companions import refuse_untaken
from ..weights.parts import Activate, Parts, dense_parts
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights
from .flax import in_torch_names

_UNUSED = (
    "It was trained with normalize_observations: Brax keeps the statistics either way. "
    "If that was off, give --no-normalizer."
)


def recognise(weights: SavedWeights) -> Plan | None:
    if not weights.wants_usual_network or not weights.find(r"0\.summed_variance(\..*)?"):
        return None
    weights, is_value = in_torch_names(weights), weights.wants_value
    place = next(filter(weights.has, ("1.value.", "2.") if is_value else ("1.policy.", "1.")), None)
    network = weights.inside(place or "2.")
    network.usual_order, network.epsilons = weights.usual_order, weights.epsilons
    if not network.find(r"(MLP_0\.)?hidden_0\.weight"):
        raise PolicyError(f"it holds no {'value network' if is_value else 'MLP'} of Brax's. Check --network.")
    if network.has("MLP_0."):  # a plain Normal, whose mean is a layer of its own
        plan = Plan("Brax", [*_mlp(network, "MLP_0."), network.dense("Dense_0")], head_from="a Normal's mean")
        network.pass_over(r"(Dense_1|std_param|std_logparam)\..*")
    elif is_value:
        plan = Plan("Brax", _mlp(network), head_from=VALUE_ITSELF)
    else:
        plan = Plan("Brax", _mlp(network), Head("tanh"), "Brax's squashed Normal", second_half="spread")
    refuse_untaken(network)
    return _with_normalizer(weights, plan, is_value)


def _mlp(weights: SavedWeights, prefix: str = "") -> Parts:
    layers, parts = weights.numbered(f"{prefix}hidden"), Parts()
    for index, layer in enumerate(layers):
        parts += [weights.dense(layer.name), *[Activate()] * bool(prefix or layer is not layers[-1])]
        if (norm := f"{prefix}LayerNorm_{index}") in weights.vector_layers:
            parts.append(weights.part(norm))
    return parts


def _with_normalizer(weights: SavedWeights, plan: Plan, is_value: bool) -> Plan:
    if weights.options.normalizer is not None:
        return plan
    width = dense_parts(plan.parts)[0].weight.shape[1]
    keys = [
        found[1]
        for found in weights.find_all(r"0\.mean(.*)")
        if weights.tensors[found[0]].values.size == width
    ]
    usual = ".privileged_state" if is_value and ".privileged_state" in keys else ".state"
    if len(keys) != 1 and usual not in keys:
        raise PolicyError(
            "no one entry of its statistics fits the network. Give the right one with --normalizer FILE."
        )
    key = keys[0] if len(keys) == 1 else usual
    normalizer = Normalizer(weights.take(f"0.mean{key}"), weights.take(f"0.std{key}"))
    if not normalizer.mean.any() and (normalizer.std == 1).all():
        return replace(plan, normalizer_from="none: its statistics were never updated")
    doubt = _UNUSED + f" The network reads the observation '{key[1:]}'." * (len(keys) > 1)
    return replace(
        plan, normalizer=normalizer, normalizer_from="its running statistics", doubts={"normalizer": doubt}
    )
