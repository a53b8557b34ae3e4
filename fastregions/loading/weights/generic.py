"""A plan for weights of no known library: a chain of dense layers, with whatever the tensors show."""

from dataclasses import replace
from typing import NamedTuple

from ...errors import NotAPolicyError, PolicyError
from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from .chains import Chain, Choice, choose_chain, is_spread, role, uneven_stem, words
from .companions import refuse_leftovers, refuse_unmappable, take_log_std
from .norm_placement import chain_parts
from .parts import Dueling, Parts
from .plan import Plan
from .saved_weights import SavedWeights

_ACTORS_ONLY = {"actor", "pi", "mu", "mean", "logits"}  # a Q network is often called `policy_net`


class Chosen(NamedTuple):
    """The network that is wanted. A recogniser takes what else is its library's, then asks for the plan."""

    weights: SavedWeights
    choice: Choice

    @property
    def chain(self) -> Chain:
        return self.choice.chain

    @property
    def is_value(self) -> bool:
        return self.weights.wants_value or role(self.chain[-1].name) == "value"

    def plan(self, library: str = "", activate_last: bool = False) -> Plan:
        """Refuses whatever is left that might be a part of the network."""
        weights, chain = self.weights, self.chain
        if (stem := uneven_stem(chain)) and not weights.options.lists_activations:
            raise PolicyError(
                f"the layers of '{stem}' are numbered unevenly, so some may lack an activation between them. "
                f"Give --activation a name or none for each of the {len(chain) - 1}, with commas."
            )
        log_std, value = take_log_std(weights, chain), None if self.is_value else self._value_stream()
        parts = self._dueling(value) if value else _joined(chain_parts(weights, chain, activate_last))
        refuse_leftovers(weights, chain)
        if self.choice.by_width and not value:
            weights.doubts["network"] = (
                f"The actor ends in '{chain[-1].name}', and the other network is its critic, as their shapes "
                "suggest. If not, give --network; if they are dueling streams, --network dueling."
            )
        if any("quantile" in word for word in words(chain[-1].name)):
            weights.doubts["quantiles"] = (
                "Its outputs are left as they are, though they may be several quantiles for each action. "
                "To average them, load the whole archive or the live model. Confirm with --check FILE."
            )
        plan = Plan(library, parts, free_form=True, doubts=weights.doubts)
        if self.is_value:
            return replace(plan, head_from=VALUE_ITSELF)
        has_spread = log_std is not None or any(is_spread(other[-1].name) for other in self.choice.others)
        return replace(plan, head=Head(log_std=log_std), second_half=None if has_spread or value else "maybe")

    def _value_stream(self) -> Chain | None:
        """In a dueling network V is a part of the policy, though its name is a critic's."""
        chain, network = self.chain, self.weights.options.network
        if role(network or "") == "advantage":
            return None
        streams = [other for other in self.choice.others if _may_be_value_of(chain, other)]
        has_advantages = any(role(layer.name) == "advantage" for layer in chain)
        if len(streams) == 1 and (network == "dueling" or has_advantages):
            return streams[0]
        if network == "dueling":
            raise PolicyError(
                "it has no one value stream to go with its advantages. Pass the live module to "
                "load_policy, or export it to ONNX."
            )
        if has_advantages:
            self.weights.doubts["check"] = (
                "Its outputs are the advantages alone, as no one value stream goes with them. They give the "
                "same choice as Q-values, but fewer regions. Confirm this with --check FILE."
            )
        elif streams and not _ACTORS_ONLY & {word for layer in chain for word in words(layer.name)}:
            self.weights.doubts["network"] = (
                f"'{streams[0][-1].name}' is a critic. If it is a dueling stream, give --network dueling."
            )
        return None

    def _dueling(self, value: Chain) -> Parts:
        shared = 1 + sum(mine.name == theirs.name for mine, theirs in zip(self.chain, value))
        advantages, values = (chain_parts(self.weights, chain) for chain in (self.chain, value))
        self.weights.doubts["check"] = (
            "Its streams join as Q = V + A − mean(A). Confirm this with --check FILE."
        )
        return [
            *_joined(advantages[:shared]),
            Dueling(_joined(advantages[shared:]), _joined(values[shared:])),
        ]


def _may_be_value_of(advantages: Chain, other: Chain) -> bool:
    said = role(other[-1].name)
    is_unnamed = said is None and not is_spread(other[-1].name)
    is_narrower = len(other[-1].weight) < len(advantages[-1].weight)
    return (
        (said == "value" or (is_unnamed and is_narrower))
        and other[0].container == advantages[0].container
        and other[0].weight.shape[1] == advantages[0].weight.shape[1]
        and not any(role(layer.name) == "advantage" for layer in other)
    )


def _joined(layers: list[Parts]) -> Parts:
    return [part for layer in layers for part in layer]


def choose(weights: SavedWeights, within: str = "") -> Chosen:
    """The user's network, or else the actor. `within` is the state dict that is known to hold that."""
    network = weights.options.network
    try:
        if not weights.layers:
            raise NotAPolicyError(
                "it holds no dense layers (2-D tensors named like `0.weight` or `W0`). Name a policy."
            )
        name = None if network == "dueling" else network
        return Chosen(weights, choose_chain(list(weights.layers.values()), name, within))
    except PolicyError:
        refuse_unmappable(weights)
        raise
