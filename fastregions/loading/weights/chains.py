"""Join a file's dense layers into chains, by their names and shapes. A chain is a network, input to output.

Layers that are numbered, such as `net.0` and `net.2`, form a *stack*, whose order is certain. A chain is
one or more stacks, each of which fits the one before it.
"""

import re
from collections.abc import Iterator
from itertools import groupby, islice, pairwise

from ..file_names import natural_order
from .named_layers import DenseLayer, index_of, stem_and_index, stem_of

Chain = tuple[DenseLayer, ...]
_ROLE_WORDS = {
    "actor": {"actor", "policy", "pi", "mu", "mean", "action", "logits"},
    "value": {"critic", "critics", "value", "vf", "v", "qf", "privileged", "baseline"},
    "advantage": {"advantage", "advantages", "adv"},
}
_COPY_WORDS = {"target", "targ", "old", "ema"}
_SPREAD_WORDS = {"std", "logstd", "sigma", "logsigma", "logvar", "var"}
_MOST_CHAINS = 64


def words(name: str) -> list[str]:
    """Split a name into lower-case words. `actor_critic` is left out, since it names both networks."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", name).lower()  # valueStream becomes value_stream.
    return re.findall(r"[a-z]+", re.sub(r"actor_?critic", "", spaced))


def role(name: str) -> str | None:
    """Returns what a name suggests: "copy" (a target network), "actor", "value", "advantage" or None."""
    if _COPY_WORDS & set(words(name)):
        return "copy"
    for word in reversed(words(name)):  # In `policy.value_net`, the last word counts.
        for candidate, role_words in _ROLE_WORDS.items():
            if word in role_words:
                return candidate
    return None


def is_spread(name: str) -> bool:
    """Whether a name suggests the spread of a Gaussian, rather than its mean."""
    return bool(_SPREAD_WORDS & set(words(name)))


def label(chain: Chain) -> str:
    """Returns the name that `--network` takes for a chain."""
    stems = [stem.rstrip(".") for stem, _ in groupby(chain, stem_of)]
    return ",".join(stems) if all(stems) else ",".join(layer.name for layer in chain)


def find_chains(layers: list[DenseLayer]) -> list[Chain]:
    """Returns every way to join the stacks from an input to an output, sorted by label."""
    stacks = []
    for _, series in groupby(sorted(layers, key=stem_and_index), stem_of):
        stacks += _split_series(tuple(series))
    first_stacks = [stack for stack in stacks if not any(_may_follow(other, stack) for other in stacks)]
    chains = (chain for stack in first_stacks or stacks for chain in _completions(stack, stacks))
    return sorted(islice(chains, _MOST_CHAINS), key=lambda chain: natural_order(label(chain)))


def _split_series(series: Chain) -> list[Chain]:
    """Split layers with one stem into stacks. Flax and Keras number an actor and its critic in one series."""
    breaks = [
        place for place in range(1, len(series)) if series[place].n_inputs != series[place - 1].n_outputs
    ]
    half = len(series) // 2
    if not breaks and half > 1 and _are_actor_and_critic(series[:half], series[half:]):
        breaks = [half]  # The halves fit only because the actor has as many outputs as inputs.
    if not breaks:
        return [series]
    runs = [series[start:end] for start, end in pairwise([0, *breaks, len(series)])]
    first, *others = runs
    if all(len(run) > 1 and run[0].n_inputs == first[0].n_inputs for run in runs):
        return runs  # Each is a network that takes the state.
    *trunk, first_head = first
    if trunk and all(len(run) == 1 and run[0].n_inputs == trunk[-1].n_outputs for run in others):
        return [tuple(trunk), (first_head,), *others]  # Several heads share a trunk.
    return [(layer,) for layer in series]  # The numbers don't give the order after all.


def _are_actor_and_critic(actor: Chain, critic: Chain) -> bool:
    """Whether two chains have the same hidden layers, and the second has a single output."""
    same_hidden = [layer.weight.shape for layer in actor[:-1]] == [
        layer.weight.shape for layer in critic[:-1]
    ]
    return same_hidden and critic[-1].n_outputs == 1 and actor[0].n_inputs != actor[0].n_outputs


def _may_follow(chain: Chain, stack: Chain) -> bool:
    """Whether `stack` could take the output of `chain`."""
    last, first = chain[-1], stack[0]
    if last.container != first.container or last.n_outputs != first.n_inputs:
        return False
    if is_spread(last.name) or any(layer.name == first.name for layer in chain):
        return False
    if first.n_inputs == chain[0].n_inputs and len(stack) > 1:
        return False  # It could just as well take the state itself.
    if stem_of(last) == stem_of(first) and index_of(last) > index_of(first):
        return False
    before = role(last.name.removeprefix(last.container))
    after = role(first.name.removeprefix(first.container))
    if before is None:
        return after != "copy"
    if before in ("actor", "advantage"):
        return after in (before, "actor", None)  # as in `advantage_fc`, then `action_out`
    return after == before


def _completions(chain: Chain, stacks: list[Chain]) -> Iterator[Chain]:
    """Yield every way to extend a chain until no stack can follow it."""
    following = [stack for stack in stacks if _may_follow(chain, stack)]
    if not following:
        yield chain
    for stack in following:
        yield from _completions(chain + stack, stacks)


def unevenly_numbered_stem(chain: Chain) -> str | None:
    """Returns the stem of layers numbered like 0, 2, 3, where only some gaps have room for an activation."""
    for stem in map(stem_of, chain):
        pairs = [
            (first, second) for first, second in pairwise(chain) if stem_of(first) == stem_of(second) == stem
        ]
        gaps = [index_of(second) - index_of(first) for first, second in pairs if index_of(first) >= 0]
        if 1 in gaps and max(gaps) > 1:
            return stem or "the network"
    return None
