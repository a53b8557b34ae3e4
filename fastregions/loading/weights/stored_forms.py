"""Recover plain weights from their stored forms: weight norm, spectral norm, pruning and noisy layers."""

import re
from collections.abc import Callable

import numpy as np

from ...support.arrays import Array
from ...support.file_faults import following
from ..containers.named_tensors import NamedTensor

# The word that marks a tensor as a weight matrix, as in `fc.weight`, `dense/kernel` or `W0`.
MATRIX = re.compile(r"(?<![A-Za-z])(weights?|kernel|w|W)(?=[-_./]?\d*$)")
# A noisy layer acts by its means once it is trained.
_MEANS = {"weight_mu": "weight", "bias_mu": "bias", "mu_W": "weight", "mu_bias": "bias"}
_NOISE = re.compile(r"(weight|bias)_(sigma|epsilon)|(sigma|epsilon)_(W|weight|bias)|eps_[pq]")


def _weight_norm(length: Array, direction: Array) -> Array:
    axes = tuple(axis for axis in (0, 1) if length.ndim < 2 or length.shape[axis] == 1)
    return np.asarray(length * direction / np.sqrt((direction**2).sum(axis=axes, keepdims=True)))


def _spectral_norm(weight: Array, left: Array, right: Array) -> Array:
    return np.asarray(weight / (left @ weight @ right))


# The tensors that each form keeps for a layer, and the function that makes its weight from them.
_FORMS: dict[tuple[str, ...], Callable[..., Array]] = {
    ("weight_g", "weight_v"): _weight_norm,
    ("parametrizations.weight.original0", "parametrizations.weight.original1"): _weight_norm,
    ("weight_orig", "weight_u", "weight_v"): _spectral_norm,
    tuple(f"parametrizations.weight.{leaf}" for leaf in ("original", "0._u", "0._v")): _spectral_norm,
    ("weight_orig", "weight_mask"): np.multiply,  # pruned
}


def with_plain_weights(tensors: dict[str, NamedTensor]) -> dict[str, NamedTensor]:
    """The same tensors, with an ordinary `weight` and `bias` in the place of each stored form."""
    plain = dict(tensors)
    for name, tensor in tensors.items():
        leaf = name.rpartition(".")[2]
        if leaf in _MEANS:
            plain[name.removesuffix(leaf) + _MEANS[leaf]] = plain.pop(name)
        elif _NOISE.fullmatch(leaf):
            del plain[name]
        for leaves, combine in _FORMS.items():
            owner = name.removesuffix(leaves[0])
            if owner != name and all(owner + part in plain for part in leaves):
                with following(f"layer '{owner}'"), np.errstate(all="ignore"):
                    weight = combine(*(plain.pop(owner + part).values.astype(float) for part in leaves))
                plain[f"{owner}weight"] = tensor._replace(values=weight)
    return plain
