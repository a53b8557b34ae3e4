"""A policy as named arrays and a JSON description: the form shared by checkpoints and map files.

docs/format.md is the specification. A plain stack of layers is stored as `weight_0`, `bias_0` and so on,
which users read in their own code. Any other network is stored step by step.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import PolicyError
from ..support.arrays import Array, real_array
from ..support.file_faults import damaged, structured
from .activations import KINDS, Activation
from .head import ARRAY_FIELDS, Head
from .info import PolicyInfo, SavedWindow
from .network import Network, Norm, Step, Term
from .normalizer import Normalizer
from .policy import Policy

# A stack with any other activation is stored step by step. A batch recognises its finished epochs by a
# hash of the record, so the form in which a network is stored must not change.
_STACK_ACTIVATIONS = {"relu", "leaky_relu", "tanh", "elu", "silu", "gelu", "gelu_tanh"}


class PolicyRecord(NamedTuple):
    arrays: dict[str, Array]
    facts: dict[str, Any]

    @property
    def description(self) -> str:
        return json.dumps(self.facts)


@dataclass
class _StepFacts:
    sources: list[int]
    weighted: list[bool]
    activation: str | None
    norm: Literal["LayerNorm", "RMSNorm"] | None
    epsilon: float


@dataclass
class _Facts:
    input_clip: float | None
    head: str
    mean_clip: float | None
    groups: tuple[int, ...] | None
    epoch: int
    env: str | None
    seed: int | None
    state_names: tuple[str, ...] | None
    window: dict[str, Any] | None
    goal: tuple[float, ...] | None
    evidence: dict[str, str]
    assumptions: tuple[str, ...] = ()
    action_names: tuple[str, ...] | None = None
    unit: Literal["epoch", "step"] = "epoch"
    activations: list[str] | None = None
    n_inputs: int = 0
    steps: list[_StepFacts] | None = None


def to_record(policy: Policy) -> PolicyRecord:
    arrays, facts = _network_record(policy)
    head, info = policy.head, policy.info
    if policy.normalizer:
        arrays["normalizer_mean"], arrays["normalizer_std"] = policy.normalizer.mean, policy.normalizer.std
    arrays |= {
        f"head_{name}": getattr(head, name) for name in ARRAY_FIELDS if getattr(head, name) is not None
    }
    if info.state_low is not None and info.state_high is not None:
        arrays["state_low"], arrays["state_high"] = info.state_low, info.state_high
    facts |= {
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
    if info.assumptions:
        facts["assumptions"] = info.assumptions
    if info.unit != "epoch":
        facts["unit"] = info.unit
    if info.action_names:
        facts["action_names"] = info.action_names
    return PolicyRecord(arrays, facts)


def _network_record(policy: Policy) -> PolicyRecord:
    network, arrays = policy.network, {}
    if network.layers and all(
        each.name in _STACK_ACTIVATIONS and not each.varies_by_unit for each in policy.activations
    ):
        for index, (weight, bias) in enumerate(network.layers):
            arrays[f"weight_{index}"], arrays[f"bias_{index}"] = weight, bias
        return PolicyRecord(arrays, {"activations": [str(activation) for activation in policy.activations]})
    steps = []
    for number, step in enumerate(network.steps, 1):
        own = {
            f"weight_{index}": term.weight for index, term in enumerate(step.terms) if term.weight is not None
        }
        own["bias"] = step.bias
        if step.norm:
            own |= {"gain": step.norm.gain, "shift": step.norm.shift}
        for index, values in enumerate(step.activation.parameters if step.activation else ()):
            own[f"parameter_{index}"] = np.atleast_1d(values)
        arrays |= {f"step_{number}_{name}": values for name, values in own.items()}
        steps.append(
            {
                "sources": [term.source for term in step.terms],
                "weighted": [term.weight is not None for term in step.terms],
                "activation": step.activation and step.activation.name,
                "norm": step.norm and step.norm.name,
                "epsilon": step.norm.epsilon if step.norm else 0.0,
            }
        )
    return PolicyRecord(arrays, {"n_inputs": network.n_inputs, "steps": steps})


def from_record(
    arrays: Mapping[str, Array], description: Any, read_window: Callable[[dict[str, Any]], SavedWindow]
) -> Policy:
    """`description` is the parsed JSON."""
    facts = structured(description, _Facts)

    def optional(name: str) -> Array | None:
        return stored_array(arrays, name, 1, finite=False) if name in arrays else None

    normalizer = None
    if "normalizer_mean" in arrays or "normalizer_std" in arrays or facts.input_clip is not None:
        mean, std = (stored_array(arrays, f"normalizer_{name}", 1) for name in ("mean", "std"))
        normalizer = Normalizer(mean, std, facts.input_clip)
    head_arrays = {name: arrays.get(f"head_{name}") for name in ARRAY_FIELDS}
    head = Head(facts.head, mean_clip=facts.mean_clip, groups=facts.groups, **head_arrays)
    info = PolicyInfo(
        epoch=facts.epoch,
        env=facts.env,
        seed=facts.seed,
        state_low=optional("state_low"),
        state_high=optional("state_high"),
        state_names=facts.state_names or None,
        window=read_window(facts.window) if facts.window else None,
        goal=facts.goal or None,
        evidence=facts.evidence,
        assumptions=facts.assumptions,
        action_names=facts.action_names,
        unit=facts.unit,
    )
    if facts.steps is not None:
        steps = (_read_step(arrays, f"step_{number}_", each) for number, each in enumerate(facts.steps, 1))
        network = Network(facts.n_inputs, tuple(steps))
    elif facts.activations is not None:
        network = stored_stack(arrays, "", facts.activations)
    else:
        raise damaged("its description has no network")
    return Policy(network=network, normalizer=normalizer, head=head, info=info)


def stored_array(arrays: Mapping[str, Array], name: str, ndim: int, finite: bool = True) -> Array:
    if name not in arrays:
        raise damaged(f"it has no array {name}")
    return real_array(arrays[name], name, ndim, finite=finite)


def stored_stack(arrays: Mapping[str, Array], prefix: str, activations: list[str]) -> Network:
    layers = [
        (stored_array(arrays, f"{prefix}weight_{index}", 2), stored_array(arrays, f"{prefix}bias_{index}", 1))
        for index in range(len(activations) + 1)
    ]
    return Network.stack(layers, [Activation.parse(name) for name in activations])


def _read_step(arrays: Mapping[str, Array], prefix: str, facts: _StepFacts) -> Step:
    if len(facts.sources) != len(facts.weighted):
        raise damaged("a step's sources and weights differ in number")
    terms = (
        Term(source, stored_array(arrays, f"{prefix}weight_{index}", 2) if weighted else None)
        for index, (source, weighted) in enumerate(zip(facts.sources, facts.weighted))
    )
    activation = norm = None
    if facts.activation is not None:
        if facts.activation not in KINDS:
            raise PolicyError(f"its activation '{facts.activation}' isn't known. Upgrade fastregions.")
        names = (f"{prefix}parameter_{index}" for index in range(len(KINDS[facts.activation].defaults)))
        activation = Activation.of(
            facts.activation, *(stored_array(arrays, name, 1, False) for name in names)
        )
    if facts.norm:
        gain, shift = (stored_array(arrays, prefix + name, 1) for name in ("gain", "shift"))
        norm = Norm(facts.norm == "LayerNorm", facts.epsilon, gain, shift)
    return Step(tuple(terms), stored_array(arrays, f"{prefix}bias", 1), activation, norm)
