"""Our own checkpoints: safetensors files that hold everything needed to act and to map."""

import json
from dataclasses import dataclass, replace
from typing import Any

from safetensors.numpy import save

from ...errors import NotAPolicyError, PolicyError
from ...policy.policy import Policy
from ...policy.record import from_record, stored_stack, to_record
from ...space.window import stored_window
from ...support.arrays import Array
from ...support.file_faults import parsing, structured
from ..load_options import LoadOptions, with_evidence
from ..normalizers import with_given_normalizer

METADATA_KEY = "fastregions"  # a single key, since safetensors writes several in random order
VERSION = 2


@dataclass
class _Metadata:
    kind: str
    format_version: int = 0
    policy: Any = None
    value_activations: list[str] | None = None  # ReLU, in version 1


def checkpoint_bytes(policy: Policy, value: Policy) -> bytes:
    arrays, description = to_record(policy)
    for index, (weight, bias) in enumerate(value.layers):
        arrays[f"value_weight_{index}"], arrays[f"value_bias_{index}"] = weight, bias
    facts = {
        "kind": "checkpoint",
        "format_version": VERSION,
        "policy": description,
        "value_activations": [str(activation) for activation in value.activations],
    }
    return bytes(save(arrays, {METADATA_KEY: json.dumps(facts)}))


def load_checkpoint(arrays: dict[str, Array], metadata: str, options: LoadOptions) -> Policy:
    with parsing():
        content = json.loads(metadata)
    facts = structured(content, _Metadata)
    if facts.kind != "checkpoint":
        raise NotAPolicyError(
            "it holds the optimiser's state, not a policy. Name an epoch-NNNN.safetensors file."
        )
    if facts.format_version > VERSION:
        raise PolicyError(f"it has checkpoint format {facts.format_version}. Upgrade fastregions to read it.")
    policy = from_record(arrays, facts.policy, stored_window)
    if options.network in ("value", "critic"):
        n_hidden = sum(name.startswith("value_weight_") for name in arrays) - 1
        network = stored_stack(arrays, "value_", facts.value_activations or ["relu"] * n_hidden)
        policy = Policy(network=network, normalizer=policy.normalizer, info=replace(policy.info, env=None))
    elif options.network not in (None, "actor", "policy"):
        raise PolicyError(f"it has no network '{options.network}'. Choose: policy, value.")
    parts = ("layers", "activation", "normalizer", "head", "epoch")
    policy = with_evidence(
        policy, format="fastregions checkpoint", **dict.fromkeys(parts, "recorded in the file")
    )
    return with_given_normalizer(policy, options)
