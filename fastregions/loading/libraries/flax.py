"""Flax: trees of `kernel` and `bias`, from linen or nnx, nested or flattened."""

import re
from dataclasses import replace

from ..containers.named_tensors import NamedTensor
from ..weights.companions import refuse_unmappable
from ..weights.generic import choose
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights

_LEAVES = {"kernel": "weight", "scale": "weight", "negative_slope": "weight"}
_STATISTICS = {"mean": "running_mean", "var": "running_var"}
_COLLECTIONS = ("params", "batch_stats", "_mapping")


def in_torch_names(weights: SavedWeights) -> SavedWeights:
    """Without the collections, so that a BatchNorm's parameters and statistics lie together."""
    tensors, nested = {}, any(tensor.container for tensor in weights.tensors.values())
    for name, tensor in weights.tensors.items():
        path = re.split(r"[./,]", re.sub(r"(kernel|bias|scale|mean|var)[./](_?raw_)?value$", r"\1", name))
        first = next((place for place, part in enumerate(path) if part in _COLLECTIONS), 0)
        *owner, leaf = [part for part in path if part not in _COLLECTIONS] or [""]
        is_norm = re.search(r"norm|(?<![a-z])(bn|ln)|prelu", "".join(owner[-1:]).lower())
        is_statistic = "batch_stats" in path or re.search(r"batch|(?<![a-z])bn", "".join(owner[-1:]).lower())
        if leaf == "kernel" or is_norm or f"{name.removesuffix(leaf)}bias" in weights.tensors:
            leaf = _LEAVES.get(leaf, leaf)
        leaf = _STATISTICS.get(leaf, leaf) if is_statistic else leaf
        container = "".join(f"{part}." for part in path[:first]) if nested else ""
        tensors[".".join([*owner, leaf])] = NamedTensor(container, tensor.values)
    renamed = SavedWeights(tensors, weights.content, weights.path, weights.options)
    renamed.usual_order, renamed.epsilons["LayerNorm"] = "in-out", 1e-6
    return renamed


def recognise(weights: SavedWeights) -> Plan | None:
    if not weights.find(r".*kernel([./](_?raw_)?value)?"):
        return None
    weights = in_torch_names(weights)
    if network := weights.options.network:  # as it was listed with the file's own separators
        parts = [
            ".".join(p for p in re.split(r"[./]", name) if p not in _COLLECTIONS)
            for name in network.split(",")
        ]
        weights.options = replace(weights.options, network=",".join(parts))
    refuse_unmappable(weights)  # a recurrent cell is made of dense layers here
    return choose(weights).plan("Flax")
