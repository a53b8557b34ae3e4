"""Keras weights without their model: `save_weights` in either layout, or the same names in an npz."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...policy.normalizer import Normalizer
from ..containers.named_tensors import NamedTensor, entry_at
from ..normalizers import std_of
from ..weights.companions import refuse_unmappable
from ..weights.generic import choose
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights

LAYER_ORDER = "layer_names"  # under which the content of an HDF5 file lists its layers
_EVIDENCE = r".*/kernel:0|.*/vars/0|(.*/)?dense(_\d+)?/kernel"
_LEAVES = {
    **dict.fromkeys(("kernel", "gamma", "alpha"), "weight"),
    **{"beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"},
}
# Keras 3 numbers a layer's variables, and names the layer after its class.
_NUMBERED = {
    r"batch_norm": ("gamma", "beta", "moving_mean", "moving_variance"),
    r"(?<![a-z_])normalization": ("mean", "variance", "count"),
    r"": ("kernel", "bias"),
}


def recognise(weights: SavedWeights) -> Plan | None:
    if not weights.find(_EVIDENCE):
        return None
    weights = _in_torch_names(weights)
    refuse_unmappable(weights)
    normalizer = None
    if found := weights.find(r"((?:.*\.)?normalization(?:_\d+)?\.)variance"):
        std = np.maximum(std_of(weights.take(found[0]), 0.0), 1e-7)
        normalizer = Normalizer(weights.take(f"{found[1]}mean"), std)
    plan = choose(_in_listed_order(weights)).plan("Keras")
    return replace(
        plan, normalizer=normalizer, normalizer_from="its Normalization layer" if normalizer else None
    )


def _in_torch_names(weights: SavedWeights) -> SavedWeights:
    tensors = {}
    for name, tensor in weights.tensors.items():
        *path, leaf = name.removesuffix(":0").split("/")
        if path[-1:] == ["vars"] and leaf.isdecimal():
            *path, _ = path
            leaves = next(
                leaves for pattern, leaves in _NUMBERED.items() if re.search(pattern, "".join(path[-1:]))
            )
            is_whole = weights.has(f"{name.removesuffix(leaf)}{len(leaves) - 1}") or len(leaves) == 2
            leaf = leaves[int(leaf)] if is_whole and int(leaf) < len(leaves) else f"scale_{leaf}"
        if path[:1] != ["metrics"]:
            owner = [part for part in dict.fromkeys(path) if part not in ("layers", "model_weights")]
            tensors[".".join([*_without_repeat(owner, weights), _LEAVES.get(leaf, leaf)])] = NamedTensor(
                "", tensor.values
            )
    renamed = SavedWeights(tensors, weights.content, weights.path, weights.options)
    renamed.usual_order, renamed.epsilons["BatchNorm"], renamed.epsilons["LayerNorm"] = "in-out", 1e-3, 1e-3
    if network := weights.options.network:
        renamed.options = replace(weights.options, network=network.replace("/", "."))
    return renamed


def _without_repeat(owner: list[str], weights: SavedWeights) -> list[str]:
    """The older layout has a group for each layer, and in it the variable's whole scope."""
    if not owner or owner[0] not in _listed(weights):
        return owner
    is_model = sum(name.startswith(f"{owner[0]}/") and "/kernel" in name for name in weights.tensors) > 1
    return owner if is_model else owner[:1]


def _listed(weights: SavedWeights) -> list[str]:
    listed = entry_at(weights.content, LAYER_ORDER)
    return listed if isinstance(listed, list) else []


def _in_listed_order(weights: SavedWeights) -> SavedWeights:
    """If the file lists its layers, and they fit in that order, they are the chain whatever their names."""
    layers = [weights.layers[name] for name in map(str, _listed(weights)) if name in weights.layers]
    fit = all(len(first.weight) == second.weight.shape[1] for first, second in pairwise(layers))
    if fit and len(layers) == len(weights.layers) > 1 and not weights.options.network:
        weights.options = replace(weights.options, network=",".join(layer.name for layer in layers))
    return weights
