"""Name the kinds of layer that can't be mapped."""

import re

from ..arrays import Array
from ..errors import PolicyError

ONLY_MLPS = "Only plain multilayer perceptrons can be mapped."
_KINDS = {
    r"conv(?!ert)|cnn": "convolution",
    r"lstm|gru|rnn|weight_[ih]h": "recurrence",
    r"layer_?norm|(?<![a-z])ln\d*(?![a-z])": "LayerNorm",
}


def layer_kind(name: str) -> str | None:
    return next((kind for pattern, kind in _KINDS.items() if re.search(pattern, name.lower())), None)


def refuse_tensor(name: str, tensor: Array) -> PolicyError:
    kind = layer_kind(name) or ("convolution" if tensor.ndim > 2 else None)
    if kind:
        return PolicyError(f"'{name}' belongs to a layer that can't be mapped ({kind}). {ONLY_MLPS}")
    guess = " (LayerNorm, BatchNorm or PReLU, perhaps)" if tensor.ndim == 1 else ""
    return PolicyError(
        f"'{name}' belongs to a layer that the file alone doesn't explain{guess}, and leaving it out would "
        "map another function. Pass the live module to fastregions.load_policy, or export it to ONNX."
    )
