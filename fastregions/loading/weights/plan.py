"""What a recogniser makes of a file, and the policy that follows from it and the user's options."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...errors import PolicyError
from ...policy.activations import Activation
from ...policy.assumption import Assumption
from ...policy.head import Head
from ...policy.info import VALUE_ITSELF, PolicyInfo
from ...policy.network import Norm, Term
from ...policy.normalizer import Normalizer
from ...policy.policy import Policy
from ..load_options import LoadOptions
from ..spreads import split_off_spread
from .building import build_network
from .parts import Activate, Dense, Parts, Scale, dense_parts, flattened

UNKNOWN_BOUNDS = {
    "action_bounds": "Actions lie within ±1. If they are rescaled, give --action-bounds LOW HIGH."
}


@dataclass(frozen=True)
class Plan:
    library: str
    parts: Parts
    head: Head = field(default_factory=Head)
    head_from: str | None = None  # None, if the file doesn't show how outputs become actions
    normalizer: Normalizer | None = None
    normalizer_from: str | None = None  # None, if one may have been lost
    second_half: str | None = None  # of the output: None, "maybe" a spread, a "spread" or a "log-std"
    free_form: bool = False  # whether users write the forward pass themselves
    rescales: bool = False  # whether actions are clipped to ±1 and then stretched to their bounds
    doubts: dict[str, str] = field(default_factory=dict)  # by the option that settles each


def realise(plan: Plan, options: LoadOptions, file_format: str) -> Policy:
    parts, head = plan.parts, plan.head
    if options.head or options.action_bounds:
        is_a_guess = head.discrete and "head" in plan.doubts
        head = options.given_head(Head() if is_a_guess and not options.head else head)
    network = build_network(parts, _activations(plan, options), options.skip_list)
    second_half = plan.second_half if plan.second_half in ("spread", "log-std") else None
    if options.spread is not None and not (plan.head_from or "").startswith(VALUE_ITSELF):
        second_half = None if options.spread == "none" else second_half or "spread"
    if second_half and head.kind != "beta":
        network, head = split_off_spread(network, head, second_half == "log-std")
    policy = Policy(network=network, normalizer=plan.normalizer, head=head)
    if plan.rescales and head.kind == "clip" and not options.head:
        policy = _stretched(policy)
    own = [part.own is not None for part in flattened(parts) if isinstance(part, Activate)]
    evidence = {
        "format": f"{file_format} ({plan.library})" if plan.library else file_format,
        "layers": " → ".join(layer.name for layer in dense_parts(parts)),
        "activation": "none" if not own else "the file" if all(own) else "given",
        "normalizer": plan.normalizer_from or "none in the file",
        "head": "given"
        if head is not plan.head and (options.head or options.action_bounds)
        else plan.head_from or "not recorded: the raw output",
    }
    doubts = _usual_doubts(plan, policy) | plan.doubts
    assumptions = tuple(text for option, text in doubts.items() if text and not options.settles(option))
    assumed = tuple(Assumption(text, text, "") for text in assumptions)
    return replace(policy, info=PolicyInfo(evidence=evidence, assumed=assumed))


def _stretched(policy: Policy) -> Policy:
    """Clipping to ±1 and then rescaling is rescaling and then clipping to the bounds."""
    head, network, last = policy.head, policy.network, policy.network.steps[-1]
    low, high = (np.broadcast_to(np.asarray(bound), last.width) for bound in (head.low, head.high))
    if not np.isfinite(np.r_[low, high]).all() or (low >= high).any():
        return policy
    half = (high - low) / 2
    terms = tuple(
        Term(source, half[:, None] * (np.eye(last.width) if weight is None else weight))
        for source, weight in last.terms
    )
    output = replace(last, terms=terms, bias=half * last.bias + low + half)
    if head.log_std is not None:
        head = replace(head, log_std=head.log_std + np.log(half))
    return replace(policy, network=replace(network, steps=(*network.steps[:-1], output)), head=head)


def _activations(plan: Plan, options: LoadOptions) -> list[Activation | None]:
    places = [part for part in flattened(plan.parts) if isinstance(part, Activate)]
    if all(place.own for place in places) and not options.lists_activations:
        return [place.own for place in places]
    text = options.require_activation("it doesn't record its activation")
    given = [None if name.strip().lower() == "none" else Activation.parse(name) for name in text.split(",")]
    if len(given) == 1:
        return [place.own or given[0] for place in places]
    if places and len(given) != len(places):
        raise PolicyError(f"give one activation, or one for each of the {len(places)} hidden layers.")
    return [place.own if place.learned else each for place, each in zip(places, given)]


def _usual_doubts(plan: Plan, policy: Policy) -> dict[str, str]:
    doubts, flat = {}, flattened(plan.parts)
    n_hidden = sum(isinstance(part, Activate) for part in flat)
    if plan.free_form and possible_skips(plan.parts):
        doubts["skips"] = (
            "There is no skip connection. Name any with --skips FROM:TO, or confirm this with --skips none."
        )
    if plan.free_form and n_hidden > 1:
        doubts["activations"] = (
            f"The activation follows every layer but the last. If not, give --activation a name or none for "
            f"each of the {n_hidden}, with commas."
        )
    if plan.free_form and any(isinstance(part, Norm | Scale) for part in flat):
        doubts["norm"] = (
            "Its norms are of the usual kind and epsilon. If not, give the like of --norm rms,1e-6."
        )
    if plan.second_half == "maybe" and policy.network.n_outputs % 2 == 0 and not policy.head.discrete:
        doubts["spread"] = (
            "Every output is an action. If the second half is the spread (a std or scale), give "
            "--spread second-half; if not, --spread none."
        )
    if plan.head_from is None:
        doubts["head"] = (
            "Actions are the raw output. If they are squashed, clipped or chosen from it, give --head and "
            "--action-bounds; if not, --head linear."
        )
    if plan.normalizer_from is None:
        doubts["normalizer"] = (
            "States reach the network as they are. Give any normaliser that was kept elsewhere with "
            "--normalizer FILE, or confirm this with --no-normalizer."
        )
    return doubts


def possible_skips(parts: Parts) -> list[tuple[int, int]]:
    """The pairs of layers whose widths would let a skip join them."""
    layers = [part for part in parts if isinstance(part, Dense)]
    widths = [layer.weight.shape[1] for layer in layers[:1]] + [len(layer.weight) for layer in layers]
    return [
        (source, target)
        for target in range(len(widths))
        for source in range(max(0, target - 4), target)
        if widths[source] == widths[target]
    ]
