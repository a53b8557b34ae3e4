"""Recognise Keras weights without their model: `save_weights` of Keras 2 or 3, or the same in an npz."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...policy.normalizer import Normalizer
from ..containers.named_tensors import NamedTensor, entry_at
from ..normalizers import std_of
from ..weights.generic_plan import choose_network
from ..weights.leftover_tensors import refuse_unmappable
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights

LAYER_ORDER = "layer_names"  # the key under which an HDF5 file's content lists its layers
_TORCH_NAMES = {
    "kernel": "weight",
    "gamma": "weight",
    "alpha": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def recognise(weights: SavedWeights) -> Plan | None:
    if not weights.find(r".*/kernel:0|.*/vars/0|(.*/)?dense(_\d+)?/kernel"):
        return None
    tensors = {
        _torch_name(name, weights): NamedTensor("", tensor.values)
        for name, tensor in weights.tensors.items()
        if not name.startswith("metrics/")
    }
    epsilons = {"BatchNorm": 1e-3, "LayerNorm": 1e-3}
    weights = replace(weights, tensors=tensors, usual_order="in-out", epsilons=epsilons)
    refuse_unmappable(weights)
    normalizer = None
    if match := weights.find(r"((?:.*\.)?normalization(?:_\d+)?\.)variance"):
        std = np.maximum(std_of(weights.take(match[0]), 0.0), 1e-7)
        normalizer = Normalizer(weights.take(f"{match[1]}mean"), std)

    if weights.options.network:
        weights.select_network(weights.options.network.replace("/", "."))
    else:
        # If the file lists its layers, and they fit in that order, they are the chain whatever their names.
        layers = [
            weights.layers[name] for name in map(str, _listed_layers(weights)) if name in weights.layers
        ]
        do_fit = all(first.n_outputs == second.n_inputs for first, second in pairwise(layers))
        if do_fit and len(layers) == len(weights.layers) > 1:
            weights.select_network(",".join(layer.name for layer in layers))
    plan = choose_network(weights).plan("Keras")
    if normalizer:
        plan.set_normalizer(normalizer, "its Normalization layer")
    return plan


def _torch_name(name: str, weights: SavedWeights) -> str:
    """Both `dense/dense/kernel:0` and `layers/dense/vars/0` become `dense.weight`."""
    *path, leaf = name.removesuffix(":0").split("/")
    if path and path[-1] == "vars" and leaf.isdecimal():
        path.pop()
        leaf = _variable_name(path[-1] if path else "", int(leaf), name.removesuffix(leaf), weights)
    modules = [key for key in dict.fromkeys(path) if key not in ("layers", "model_weights")]
    # Keras 2 has a group for each layer, and repeats the variable's whole scope inside it.
    if modules and modules[0] in _listed_layers(weights):
        n_kernels = sum(
            other.startswith(f"{modules[0]}/") and "/kernel" in other for other in weights.tensors
        )
        if n_kernels <= 1:  # With more, the group is a nested model.
            modules = [modules[0]]
    return ".".join([*modules, _TORCH_NAMES.get(leaf, leaf)])


def _variable_name(layer: str, number: int, prefix: str, weights: SavedWeights) -> str:
    """Keras 3 numbers a layer's variables, and names the layer after its class."""
    names = ["kernel", "bias"]
    if "batch_norm" in layer:
        names = ["gamma", "beta", "moving_mean", "moving_variance"]
    elif re.search(r"(?<![a-z_])normalization", layer):
        names = ["mean", "variance", "count"]
    # If a norm lacks a variable, the numbers don't show which. A name that nothing explains gets it refused.
    is_complete = names[0] == "kernel" or weights.has(f"{prefix}{len(names) - 1}")
    return names[number] if is_complete and number < len(names) else f"scale_{number}"


def _listed_layers(weights: SavedWeights) -> list[str]:
    names = entry_at(weights.content, LAYER_ORDER)
    return names if isinstance(names, list) else []
