"""The layers among named tensors: dense ones, and those that lie between them."""

import re
from typing import NamedTuple

from ...support.arrays import Array
from ..containers.named_tensors import NamedTensor
from .stored_forms import MATRIX

# Each kind's tensors, as torch names them. The first kind whose required ones are all there is taken.
_BETWEEN = [
    ("BatchNorm", ("running_mean", "running_var", "num_batches_tracked"), ("weight", "bias")),
    ("BatchNorm", ("running_mean", "running_var", "weight"), ("bias",)),
    ("BatchRenorm", ("ra_mean", "ra_var", "scale", "bias"), ("steps",)),
    ("LayerNorm", ("weight", "bias"), ()),
    ("gain", ("weight",), ()),  # RMSNorm's or PReLU's
]


class DenseLayer(NamedTuple):
    """A dense layer."""

    name: str
    container: str
    weight: Array
    bias: Array | None
    keys: tuple[str, ...]


class VectorLayer(NamedTuple):
    """A layer that keeps the width."""

    name: str
    container: str
    kind: str
    vectors: dict[str, Array]

    @property
    def width(self) -> int:
        return max(values.size for values in self.vectors.values())

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(f"{self.name}.{leaf}" for leaf in self.vectors)


def _container(name: str, tensor: NamedTensor) -> str:
    """A layer that is a dict of its own belongs to the dict around that."""
    return name[: name.rfind(".") + 1] if tensor.container == f"{name}." else tensor.container


def dense_layers(tensors: dict[str, NamedTensor]) -> list[DenseLayer]:
    layers = []
    for key, tensor in tensors.items():
        if tensor.values.ndim != 2:
            continue
        if numbered := re.fullmatch(r"(arr_|(?:arr_0\.)?)(\d{1,9})", key):  # np.savez(path, W0, b0, W1, b1)
            name, bias_keys = key, [f"{numbered[1]}{int(numbered[2]) + 1}"]
        elif MATRIX.search(key):
            name = re.sub(r"[-_./](weights?|kernel|w|W)$", "", key)
            bias_keys = [MATRIX.sub(word, key) for word in ("bias", "biases", "b", "B")]
        else:
            continue
        bias_keys = [found for found in bias_keys if found in tensors and tensors[found].values.ndim == 1][:1]
        if numbered and not bias_keys:
            continue  # unnamed matrices alone are more likely data than layers
        bias = tensors[bias_keys[0]].values if bias_keys else None
        layers.append(DenseLayer(name, _container(name, tensor), tensor.values, bias, (key, *bias_keys)))
    return layers


def shown_order(layers: list[DenseLayer]) -> str | None:
    """in-out or out-in, if the lengths of the biases show which the weights are."""
    shown = {
        "out-in" if len(layer.bias) == len(layer.weight) else "in-out"
        for layer in layers
        if layer.bias is not None and layer.weight.shape.count(len(layer.bias)) == 1
    }
    return shown.pop() if len(shown) == 1 else None


def layers_between(tensors: dict[str, NamedTensor]) -> list[VectorLayer]:
    owners: dict[str, dict[str, NamedTensor]] = {}
    for name, tensor in tensors.items():
        owner, _, leaf = name.rpartition(".")
        if owner and tensor.values.ndim <= 1:
            owners.setdefault(owner, {})[leaf] = tensor
    found = []
    for owner, own in owners.items():
        for kind, required, optional in _BETWEEN:
            if own.keys() >= set(required):
                vectors = {leaf: own[leaf].values for leaf in (*required, *optional) if leaf in own}
                found.append(VectorLayer(owner, _container(owner, own[required[0]]), kind, vectors))
                break
    return found


def stem_and_index(layer: DenseLayer | VectorLayer) -> tuple[str, int]:
    """`net.2` and `fc2` are number 2 of `net` and `fc`. A number on a parent, as in `q1.fc`, is no index."""
    local = layer.name.removeprefix(layer.container)
    found = re.fullmatch(r"(.*?)[._]?(\d{1,9})", local) or re.fullmatch(r"(.*)\.(\d{1,9})\.[A-Za-z_]+", local)
    return (layer.container + found[1], int(found[2])) if found else (layer.name, -1)


Layer, Between = DenseLayer, VectorLayer  # TEMP-ALIAS
