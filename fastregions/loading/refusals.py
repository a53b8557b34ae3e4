"""Recognise the layers that can't be mapped, and word the errors that refuse them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import PolicyError
from ..support.arrays import Array

CANT_MAP = "which can't be mapped yet. docs/graphs.md lists the layers that can."
OTHER_WAYS = "Pass the live module to fastregions.load_policy, or export it to ONNX."
_ATTENTION = re.compile(
    r"attention|attn|transformer|qkv|(?<![a-z])mha(?![a-z])|in_proj_weight", re.IGNORECASE
)
_NO_ATTENTION = (
    "That weighs every part of its input against every other, which can't be mapped, and no conversion "
    "changes this. You could distil it into dense layers, and map those."
)
_ATTENTION_WEIGHT = re.compile(rb"in_proj_weight|self_attn|c_attn|[qk]_proj\b")
# What to do with a convolution that turns a large input into features.
MAP_THE_REST = (
    "To map the dense layers behind it, as a function of its features, run the like of "
    "`rest = torch.nn.Sequential(model.fc1, torch.nn.ReLU(), model.fc2)` and then "
    "`torch.save(rest, 'rest.pt')`."
)
_RECURRENT = re.compile(
    r"lstm|(?<![a-z])(gru|[ihx]2h|w_?hh)|rnn|weight_[ih]h|recurrent|(update|reset|forget)_?gate",
    re.IGNORECASE,
)
_LARGEST_MATRIX = 1 << 28  # entries, which take 2 GiB


def require_small_matrix(n_rows: int, n_columns: int) -> None:
    """Call this before making a matrix that the file doesn't hold. A small file can have very wide layers."""
    if n_rows * n_columns > _LARGEST_MATRIX:
        raise PolicyError(
            f"one of its layers is too wide to join, average or rescale: that takes a matrix of {n_rows:,} × "
            f"{n_columns:,}, and the limit is {_LARGEST_MATRIX:,} entries. Distil it into a narrower network."
        )


def is_recurrent(name: str) -> bool:
    """Whether a tensor or an operation is named like a part of a recurrent layer."""
    return bool(_RECURRENT.search(name))


def is_attention(name: str) -> bool:
    """Whether a tensor or an operation is named like a part of a transformer."""
    return bool(_ATTENTION.search(name))


def attention_refusal(sign: str) -> str:
    """`sign` is the tensor or operation that shows it."""
    return f"it uses attention ({sign}), as a transformer does. {_NO_ATTENTION}"


@contextmanager
def blaming_attention(data: bytes) -> Iterator[None]:
    """A transformer's graph may be refused for a mere detail, such as its mask, before attention is reached.

    `data` is the file, in which the names of the weights are plain to see.
    """
    try:
        yield
    except PolicyError as error:
        if error.cause.endswith(_NO_ATTENTION) or not (match := _ATTENTION_WEIGHT.search(data)):
            raise
        cause = attention_refusal(f"'{match[0].decode()}'")
        raise PolicyError(f"{cause} Loading stopped because {error.cause}", remedy=error.remedy) from error


def _is_convolution(name: str, tensor: Array) -> bool:
    if not re.search(r"(weight|kernel|vars.0)$", name):
        return False
    # Three axes may also be an ensemble of dense layers, so then the name decides.
    return tensor.ndim > 3 or (tensor.ndim == 3 and bool(re.search("conv|cnn", name.lower())))


def is_unmappable(name: str, tensor: Array) -> bool:
    """Whether a tensor belongs to a layer that can't be rebuilt from its weights alone."""
    return (tensor.ndim == 2 and (is_recurrent(name) or is_attention(name))) or _is_convolution(name, tensor)


def tensor_refusal(name: str, tensor: Array) -> PolicyError:
    """Returns the error for a tensor that nothing explains, with the likeliest cause."""
    if is_recurrent(name):
        return PolicyError(
            f"'{name}' belongs to a layer with recurrence, and the file doesn't say how that is joined to "
            f"the other layers. {OTHER_WAYS} From Keras, save the whole model."
        )
    if is_attention(name):
        return PolicyError(attention_refusal(f"'{name}'"))
    if _is_convolution(name, tensor) and tensor.ndim > 3:
        return PolicyError(
            f"'{name}' belongs to a convolution over a grid, as in an image network. An image has too many "
            f"pixels to follow through such layers. {MAP_THE_REST} For a small grid, only the strides and "
            f"padding are missing. {OTHER_WAYS}"
        )
    if _is_convolution(name, tensor):
        return PolicyError(
            f"'{name}' belongs to a convolution, whose strides and padding aren't in the file. {OTHER_WAYS}"
        )
    return PolicyError(
        f"'{name}', of shape {tensor.shape}, has a part in the network that the file alone doesn't explain, "
        f"and leaving it out would map another function. {OTHER_WAYS}"
    )
