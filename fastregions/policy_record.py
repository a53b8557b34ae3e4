"""A policy as named arrays and a JSON description: the form shared by checkpoints and map files."""

import json
from collections.abc import Mapping
from dataclasses import replace

from .arrays import Array, real_array
from .head import ARRAY_FIELDS, Head
from .policy import Normalizer, Policy, PolicyInfo
from .window import Window


def to_record(policy: Policy) -> tuple[dict[str, Array], str]:
    arrays = {}
    for index, (weight, bias) in enumerate(policy.layers):
        arrays[f"weight_{index}"], arrays[f"bias_{index}"] = weight, bias
    if policy.normalizer:
        arrays["normalizer_mean"], arrays["normalizer_std"] = policy.normalizer.mean, policy.normalizer.std
    head, info = policy.head, policy.info
    arrays |= {
        f"head_{name}": getattr(head, name) for name in ARRAY_FIELDS if getattr(head, name) is not None
    }
    if info.state_low is not None and info.state_high is not None:
        arrays["state_low"], arrays["state_high"] = info.state_low, info.state_high
    description = {
        "activations": [str(activation) for activation in policy.activations],
        "input_clip": policy.input_clip,
        "head": head.kind,
        "mean_clip": head.mean_clip,
        "groups": head.groups,
        "epoch": info.epoch,
        "env": info.env,
        "seed": info.seed,
        "state_names": info.state_names,
        "window": info.window.to_dict() if info.window else None,
        "goal": info.goal,
        "evidence": info.evidence,
    }
    return arrays, json.dumps(description)


def from_record(arrays: Mapping[str, Array], description: str) -> Policy:
    facts = json.loads(description)
    layers = [(arrays[f"weight_{i}"], arrays[f"bias_{i}"]) for i in range(len(facts["activations"]) + 1)]
    normalizer = None
    if "normalizer_mean" in arrays or "normalizer_std" in arrays or facts["input_clip"] is not None:
        normalizer = Normalizer(arrays["normalizer_mean"], arrays["normalizer_std"], facts["input_clip"])
    head = Head(
        facts["head"],
        mean_clip=facts["mean_clip"],
        groups=facts["groups"],
        **{name: arrays.get(f"head_{name}") for name in ARRAY_FIELDS},
    )
    low, high = (
        real_array(arrays[name], name, 1, finite=False) if name in arrays else None
        for name in ("state_low", "state_high")
    )
    info = PolicyInfo(
        epoch=int(facts["epoch"]),
        env=None if facts["env"] is None else str(facts["env"]),
        seed=None if facts["seed"] is None else int(facts["seed"]),
        state_low=low,
        state_high=high,
        state_names=tuple(map(str, facts["state_names"])) if facts["state_names"] else None,
        window=Window(**facts["window"]) if facts["window"] else None,
        goal=tuple(map(float, facts["goal"])) if facts["goal"] else None,
        evidence={str(part): str(how) for part, how in facts["evidence"].items()},
    )
    return replace(
        Policy.from_layers(layers, facts["activations"], normalizer=normalizer, head=head), info=info
    )
