"""Find the chains of dense layers among named tensors, and choose the actor."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice, pairwise
from typing import NamedTuple

import numpy as np

from ...errors import PolicyError
from ..file_names import natural_order
from .named_layers import DenseLayer, stem_and_index

_ROLES = {
    "actor": {"actor", "policy", "pi", "mu", "mean", "action", "logits"},
    "value": {"critic", "critics", "value", "vf", "v", "qf", "privileged", "baseline"},
    "advantage": {"advantage", "advantages", "adv"},
}
_LEADING = ("actor", "advantage")
_COPIES = {"target", "targ", "old", "ema"}
_SPREADS = {"std", "logstd", "sigma", "logsigma", "logvar", "var"}
_MOST_CHAINS = 64


Chain = tuple[DenseLayer, ...]


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", name).lower()  # valueStream
    return re.findall(r"[a-z]+", re.sub(r"actor_?critic", "", spaced))


def role(name: str) -> str | None:
    """Whether a name speaks of a target copy, the actor or a value network. Its last word on that counts."""
    if _COPIES & set(words(name)):
        return "copy"
    return next((role for word in reversed(words(name)) for role in _ROLES if word in _ROLES[role]), None)


def is_spread(name: str) -> bool:
    return bool(_SPREADS & set(words(name)))


def _fit(first: DenseLayer, second: DenseLayer) -> bool:
    return bool(second.weight.shape[1] == len(first.weight))


def _stacks(layers: list[DenseLayer]) -> list[Chain]:
    """Runs of layers whose order is certain, because they are numbered."""
    groups = groupby(sorted(layers, key=stem_and_index), key=lambda layer: stem_and_index(layer)[0])
    return [stack for _, group in groups for stack in _split(tuple(group))]


def _split(numbered: Chain) -> list[Chain]:
    """Flax and Keras number the layers of an actor and its critic in one series."""
    breaks = [place for place, pair in enumerate(pairwise(numbered), 1) if not _fit(*pair)]
    half = len(numbered) // 2
    if not breaks and half > 1 and _is_mirrored(numbered[:half], numbered[half:]):
        breaks = [half]  # the actor has as many outputs as inputs
    first, *others = runs = [numbered[start:end] for start, end in pairwise([0, *breaks, len(numbered)])]
    if all(len(run) > 1 and run[0].weight.shape[1] == first[0].weight.shape[1] for run in runs) or not others:
        return runs
    if len(first) > 1 and all(len(run) == 1 and _fit(first[-2], run[0]) for run in others):
        return [first[:-1], first[-1:], *others]  # a trunk, and its heads
    return [(layer,) for layer in numbered]  # numbers don't give the order after all


def _is_mirrored(actor: Chain, critic: Chain) -> bool:
    shapes = [[layer.weight.shape for layer in chain[:-1]] for chain in (actor, critic)]
    return shapes[0] == shapes[1] and len(critic[-1].weight) == 1 and len(set(shapes[0][0])) == 2


def _may_follow(before: Chain, stack: Chain) -> bool:
    last, first = before[-1], stack[0]
    if last.container != first.container or not _fit(last, first):
        return False
    if is_spread(last.name) or any(layer.name == first.name for layer in before):
        return False
    if first.weight.shape[1] == before[0].weight.shape[1] and len(stack) > 1:
        return False  # it could as well take the state itself
    if stem_and_index(last)[0] == stem_and_index(first)[0] and stem_and_index(last) > stem_and_index(first):
        return False
    mine, theirs = (role(layer.name.removeprefix(layer.container)) for layer in (last, first))
    if (mine, theirs) == ("advantage", "actor"):  # as in `advantage_fc`, then `action_out`
        return True
    return mine == theirs or (mine is None and theirs != "copy") or (mine in _LEADING and theirs is None)


def _extensions(chain: Chain, stacks: list[Chain]) -> Iterator[Chain]:
    following = [stack for stack in stacks if _may_follow(chain, stack)]
    if not following:
        yield chain
    for stack in following:
        yield from _extensions(chain + stack, stacks)


def find_chains(layers: list[DenseLayer]) -> list[Chain]:
    stacks = _stacks(layers)
    roots = [stack for stack in stacks if not any(_may_follow(other, stack) for other in stacks)] or stacks
    found = list(islice((chain for root in roots for chain in _extensions(root, stacks)), _MOST_CHAINS))
    return sorted(found, key=lambda chain: natural_order(label(chain)))


def label(chain: Chain) -> str:
    """The name that --network takes for a chain."""
    stems = [stem.rstrip(".") for stem, _ in groupby(stem_and_index(layer)[0] for layer in chain)]
    return ",".join(stems) if all(stems) else ",".join(layer.name for layer in chain)


def _listing(chains: list[Chain]) -> str:
    labels = Counter(map(label, chains))

    def name(chain: Chain) -> str:
        return label(chain) if labels[label(chain)] == 1 else ",".join(layer.name for layer in chain)

    def sizes(chain: Chain) -> str:
        return "-".join(map(str, [chain[0].weight.shape[1], *(len(layer.weight) for layer in chain)]))

    return "; ".join(f"{name(chain)} ({sizes(chain)})" for chain in chains[:12])


def _distinct(chains: list[Chain]) -> list[Chain]:
    """Some libraries save one network under two names."""
    kept: list[Chain] = []
    for chain in chains:
        if not any(len(chain) == len(other) and all(map(_same_layer, chain, other)) for other in kept):
            kept.append(chain)
    return kept


def _same_layer(first: DenseLayer, second: DenseLayer) -> bool:
    return np.array_equal(first.weight, second.weight) and np.array_equal(first.bias, second.bias)  # type: ignore[arg-type]


def _named(layers: list[DenseLayer], chains: list[Chain], network: str) -> list[Chain]:
    def called(layer: DenseLayer, name: str) -> bool:
        return f".{name}." in f".{layer.name}." or f".{stem_and_index(layer)[0]}".endswith(f".{name}")

    if exact := [chain for chain in chains if label(chain) == network]:
        return exact
    if "," in network:
        ordered = sorted(layers, key=stem_and_index)
        names = [name.strip() for name in network.split(",")]
        if set(names) <= (by_name := {layer.name: layer for layer in layers}).keys():
            return [tuple(by_name[name] for name in names)]
        parts = [
            [layer for layer in ordered if name in (layer.name, stem_and_index(layer)[0].rstrip("."))]
            or [layer for layer in ordered if called(layer, name)]
            for name in names
        ]
        return [tuple(layer for part in parts for layer in part)] if all(parts) else []
    matches = [chain for chain in chains if called(chain[-1], network)]
    matches = [chain for chain in matches if role(chain[-1].name) == role(network)] or matches
    return (
        [chain for chain in matches if not is_spread(chain[-1].name)]
        or matches
        or [
            chain
            for chain in chains
            if role(network) and role(chain[-1].name) == role(network) and network.isalpha()
        ]
    )


class Choice(NamedTuple):
    chain: Chain
    others: list[Chain]
    by_width: bool  # whether only the widths of their outputs told the actor from the critic


def choose_chain(layers: list[DenseLayer], network: str | None, within: str = "") -> Choice:
    chains = find_chains(layers)
    possible = [c for c in chains if role(c[-1].name) not in ("value", "copy") and not is_spread(c[-1].name)]
    possible = _distinct([chain for chain in possible if chain[0].name.startswith(within)] or possible)
    candidates = possible if network is None else _distinct(_named(layers, chains, network))
    actors = [c for c in possible if all(other is c or _is_critic_of(c, other) for other in possible)]
    by_width = len(possible) > 1 and len(actors) == 1 and network is None
    if by_width:
        candidates = actors
    elif not candidates and len(actors) == 1 and role(network or "") == "value":
        candidates = [chain for chain in possible if chain is not actors[0]][:1]
    if len(candidates) != 1:
        problem = "several networks could be the policy" if candidates else "no network is clearly the policy"
        if network is not None and not candidates:
            problem = f"no network is called '{network}'"
        raise PolicyError(
            f"{problem}. Choose with --network (network= in Python): {_listing(chains)}. "
            "If these are parts of one network, list them in order with commas; if their shapes don't match, "
            "check that weights are (out, in), or give --weights in-out."
        )
    return Choice(candidates[0], [chain for chain in chains if chain is not candidates[0]], by_width)


def _is_critic_of(actor: Chain, other: Chain) -> bool:
    """By its shape alone: V(s) beside a wider output, or Q(s, a)."""
    n_states, n_actions = actor[0].weight.shape[1], len(actor[-1].weight)
    inputs = [n_states + n_actions, *[n_states] * (n_actions > 1)]
    return len(other[-1].weight) == 1 and other[0].weight.shape[1] in inputs


def uneven_stem(chain: Chain) -> str | None:
    """The stem of layers that are numbered as if only some had an activation between them."""
    places = [stem_and_index(layer) for layer in chain]
    gaps = {
        (stem, second - first)
        for (stem, first), (other, second) in pairwise(places)
        if stem == other and first >= 0
    }
    wide = {stem for stem, gap in gaps if gap > 1}
    return next((stem or "the network" for stem, gap in gaps if gap == 1 and stem in wide), None)
