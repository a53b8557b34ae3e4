"""The tensors beside a chain of layers: a Gaussian's spread, and those that nothing explains."""

import re

import numpy as np

from ...errors import PolicyError
from ...support.arrays import Array
from ..containers.named_tensors import NamedTensor
from ..refusals import is_unmappable, refuse_tensor
from .chains import Chain, is_spread, role, words
from .saved_weights import SavedWeights

_NORMALIZER_WORDS = {
    "mean",
    "var",
    "std",
    "rms",
    "norm",
    "normalizer",
    "normaliser",
    "preprocessor",
    "scaler",
}
_OTHER_STATISTICS = {"ret", "return", "returns", "reward", "rewards", "loss", "losses", "rnd", "amp"}
_LOG_WORDS = {"log", "logstd", "sigma"}
_SPREAD_WORDS = _LOG_WORDS | {"std", "param", "parameter", "distribution", "actor", "policy", "pi", "action"}


def take_log_std(weights: SavedWeights, chain: Chain) -> Array | None:
    """A Gaussian's constant spread. A `std` beside a `mean` is a normaliser's, and stays."""
    log_std, container = None, chain[-1].container
    for name in _leftovers(weights):
        said = set(words(name.removeprefix(container)))
        has_mean = "std" in name and name.replace("std", "mean") in weights.tensors
        if name.startswith(container) and is_spread(name) and said <= _SPREAD_WORDS and not has_mean:
            values = weights.take(name)
            if len(values) == len(chain[-1].weight) and (said & _LOG_WORDS or (values > 0).all()):
                log_std = values if said & _LOG_WORDS else np.log(values)
    return log_std


def _leftovers(weights: SavedWeights) -> dict[str, NamedTensor]:
    known = weights.taken.union(*(layer.keys for layer in weights.layers.values()))
    return {name: tensor for name, tensor in weights.tensors.items() if name not in known}


def refuse_unmappable(weights: SavedWeights) -> None:
    """For when no network can be made out: recurrence or a convolution is then the true reason."""
    for name, tensor in weights.tensors.items():
        if is_unmappable(name, tensor.values) and role(name) not in ("value", "copy"):
            raise refuse_tensor(name, tensor.values)


def refuse_untaken(weights: SavedWeights) -> None:
    """For a library whose every tensor is known."""
    left = {name: tensor.values for name, tensor in weights.tensors.items() if name not in weights.taken}
    if left:
        raise refuse_tensor(*max(left.items(), key=lambda entry: is_unmappable(*entry)))


def refuse_leftovers(weights: SavedWeights, chain: Chain) -> None:
    """Raise for any tensor that isn't taken and might be a part of this network."""
    own_role = "value" if role(chain[-1].name) == "value" else "actor"
    left = {name: each for name, each in _leftovers(weights).items() if not _is_anothers(name, own_role)}
    for name, tensor in sorted(left.items(), key=lambda entry: not is_unmappable(entry[0], entry[1].values)):
        owner = name.rpartition(".")[0]
        is_beside = any(
            tensor.container == layer.container or layer.name.startswith(f"{owner}.") for layer in chain
        ) or any(
            each.container == chain[0].container and name in each.keys
            for each in weights.vector_layers.values()
        )
        if owner not in weights.vector_layers and _looks_like_normalizer(name, tensor.values, chain):
            if weights.options.normalizer is None and (is_beside or tensor.values.size > 1):
                raise PolicyError(
                    f"'{name}' looks like a normaliser, but the file doesn't say how it is applied. "
                    "Give its mean and std with --normalizer FILE, or use --no-normalizer."
                )
            if set(words(name)) & {"action", "actions", "act", "output", "out"}:
                weights.doubts["output scaling"] = (
                    "Its statistics of actions or outputs aren't applied. Confirm this with --check FILE, "
                    "or pass the live module."
                )
        elif is_beside and (tensor.values.size > 1 or set(words(name)) & {"weight", "bias", "scale", "max"}):
            raise refuse_tensor(name, tensor.values)


def _is_anothers(name: str, own_role: str) -> bool:
    """Whether it belongs to another network, or is bookkeeping."""
    said = role(name.replace("mean", ""))  # "mean" may name the actor's output
    other_role = said not in (None, own_role) and (said, own_role) != ("advantage", "actor")
    is_count = name.endswith(("num_batches_tracked", "count"))
    return other_role or is_count or bool(set(words(name)) & _OTHER_STATISTICS)


def _looks_like_normalizer(name: str, values: Array, chain: Chain) -> bool:
    said = set(words(name))
    scales_inputs = bool(said & {"scale", "shift", "offset"}) and values.size == chain[0].weight.shape[1]
    return (scales_inputs or bool(said & _NORMALIZER_WORDS)) and not re.search(r"\d\.running_", name)
