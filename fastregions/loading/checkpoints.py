"""Our own checkpoints: safetensors files that hold everything needed to act and to map."""

import json
from dataclasses import replace

from ..arrays import Array
from ..errors import NotAPolicyError, PolicyError
from ..policy import Policy
from ..policy_record import from_record, to_record
from .options import LoadOptions, with_evidence

METADATA_KEY = "fastregions"  # a single key, since safetensors writes several in random order
VERSION = 1


def checkpoint_bytes(policy: Policy, value: Policy) -> bytes:
    from safetensors.numpy import save

    arrays, description = to_record(policy)
    for index, (weight, bias) in enumerate(value.layers):
        arrays[f"value_weight_{index}"], arrays[f"value_bias_{index}"] = weight, bias
    facts = {"kind": "checkpoint", "format_version": VERSION, "policy": json.loads(description)}
    return bytes(save(arrays, {METADATA_KEY: json.dumps(facts)}))


def load_checkpoint(arrays: dict[str, Array], metadata: str, options: LoadOptions) -> Policy:
    facts = json.loads(metadata)
    if facts["kind"] != "checkpoint":
        raise NotAPolicyError(
            "it holds the optimiser's state, not a policy. Name an epoch-NNNN.safetensors file."
        )
    if facts["format_version"] > VERSION:
        raise PolicyError(
            f"it has checkpoint format {facts['format_version']}. Upgrade fastregions to read it."
        )
    policy = from_record(arrays, json.dumps(facts["policy"]))
    if options.network in ("value", "critic"):
        count = sum(name.startswith("value_weight_") for name in arrays)
        layers = [(arrays[f"value_weight_{index}"], arrays[f"value_bias_{index}"]) for index in range(count)]
        policy = replace(
            Policy.from_layers(layers, normalizer=policy.normalizer), info=replace(policy.info, env=None)
        )
    elif options.network not in (None, "actor", "policy"):
        raise PolicyError(f"it has no network '{options.network}'. Choose: policy, value.")
    parts = ("layers", "activation", "normalizer", "head", "epoch")
    return with_evidence(
        policy, format="fastregions checkpoint", **dict.fromkeys(parts, "recorded in the file")
    )
