"""What `inspect` and a notebook say of a policy."""

import json
from typing import NamedTuple

from ..episodes.known_environments import action_names, state_names
from ..errors import FastRegionsError
from ..measure.layer_activity import LAYER_HEADINGS, LayerOptions, layer_measures
from ..policy.policy import Policy, describe_network, gives_values
from ..space.choice import Visits, WindowRequest, choose_window, describe_window
from ..space.importance import rank_axes
from ..support.arrays import Array


class Fact(NamedTuple):
    part: str
    value: str
    evidence: str | None = None


def facts_of(policy: Policy, visits: Visits | None = None) -> list[Fact]:
    info = policy.info
    try:
        window, window_evidence = choose_window(policy, WindowRequest(), lambda: visits)
        window_text = describe_window(window)
    except FastRegionsError as error:
        window_text, window_evidence = "none", str(error)
    normalizer = "none"
    if scaling := policy.normalizer:
        mean, std = (
            json.dumps([float(f"{value:.4g}") for value in part]) for part in (scaling.mean, scaling.std)
        )
        normalizer = f"mean {mean}, std {std}" + (f", clip ±{scaling.clip:g}" if scaling.clip else "")
    cells = "linear regions" if policy.piecewise_linear else "sign cells (sampled only)"
    evidence = info.evidence | {"format": "the file's content", "window": window_evidence}
    values = {
        "format": info.evidence.get("format"),
        "layers": " → ".join(map(str, (policy.state_dim, *policy.hidden, policy.network.n_outputs))),
        "activation": describe_network(policy),
        "parameters": f"{policy.n_parameters:,}",
        "pattern": f"{policy.n_bits:,} bits; {cells}",
        "normalizer": normalizer,
        "head": str(policy.head),
        "window": window_text,
        "epoch": f"{info.epoch}{' steps' * (info.unit == 'step')}",
        "environment": info.env,
        "actions": ", ".join(action_names(policy) or ()),
    }
    facts = [Fact(part, value, evidence.get(part)) for part, value in values.items() if value]
    facts += [Fact("assumed", sentence) for sentence in info.assumptions]
    return facts + [Fact("checked", verdict) for verdict in filter(None, [evidence.get("check")])]


def facts_on_states(policy: Policy, states: Array, options: LayerOptions) -> list[Fact]:
    facts, names = [], state_names(policy)
    for axis, effect in rank_axes(policy, states).items():
        moves = (
            f"changes the choice in {effect:.1%} of states"
            if policy.head.discrete
            else f"moves the {'value' if gives_values(policy) else 'action'} by {effect:.3g}"
        )
        facts.append(Fact(f"axis {axis}", f"{names[axis]} {moves}"))
    facts[-1] = facts[-1]._replace(evidence="shuffling each axis among visited states")
    for row in layer_measures(policy, states, **vars(options))[:-1] if policy.hidden else ():
        values = (
            f"{LAYER_HEADINGS[name]} {value:.4g}"
            for name, value in row.items()
            if name != "layer" and value is not None
        )
        facts.append(Fact(f"layer {row['layer']}", ", ".join(values)))
    return facts
