"""Translate ONNX's operators into operations.py.

A translation takes the node's inputs in order, with None for one that is left out, and its attributes
by name. Where a later opset made an attribute into an input, one parameter serves both.
"""

from functools import partial
from typing import Any

import numpy as np

from . import operations as ops
from .activation_names import ONNX_ACTIVATIONS, as_written
from .convolution import Sliding
from .symbolic import NOISE, Opaque, Value, is_constant, unsupported
from .translation import Translations, Translator, unary, unhandled

_FLOAT_TYPES = (1, 10, 11, 16)  # of TensorProto


def _binary(name: str, left: Value, right: Value, *, broadcast: int = 0, axis: int | None = None) -> Value:
    """Before opset 7, `axis` says where the axes of `right` begin among those of `left`."""
    if broadcast and axis is not None and is_constant(right):
        n_trailing = len(left.shape) - axis - right.ndim
        right = right.reshape(right.shape + (1,) * min(n_trailing, 8))
    return ops.elementwise(name, left, right)


def _reduce(
    name: str, data: Value, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    if noop_with_empty_axes and (axes is None or not np.size(axes)):
        return data
    return ops.reduce(name, data, axes, keepdims)


def _slice(data: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Value:
    if not is_constant(starts, ends, axes, steps):
        raise unsupported("a slice whose place depends on the state")
    axes = range(len(starts)) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        data = ops.slice_axis(data, axis, start, end, step)
    return data


def _pad(data: Value, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Value:
    """`pads` has the start of every axis, and then the end of every axis."""
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise unhandled("Pad", "mode")
    if not is_constant(pads, value, axes) or np.any(value):
        raise unhandled("Pad", "value")
    widths = np.zeros((len(data.shape), 2), int)
    widths[slice(None) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    return ops.pad(data, widths, mode)


def _cast_like(data: Value, like: Value) -> Value:
    is_whole = is_constant(like) and like.dtype.kind in "iub"
    return ops.cast(data, like.dtype if is_whole else float)


def _norm(
    centred: bool, data: Value, gain: Value, shift: Value = None, *, axis: int = -1, epsilon: float = 1e-5
) -> Value:
    return ops.normalize(data, _axes_from(axis, data), as_written(epsilon), gain, shift, centred)


def _axes_from(axis: int, data: Value) -> range:
    return range(len(data.shape))[axis:]


def _batch_norm(data: Value, *statistics: Value, epsilon: float = 1e-5, training_mode: int = 0) -> Value:
    """`statistics` are the gain, shift, mean and variance."""
    return ops.IN_TRAINING if training_mode else ops.batch_norm(data, *statistics, epsilon)


def _sliding(data: Value, kernel: Any, strides: Any, dilations: Any, pads: Any, auto_pad: str) -> Sliding:
    sliding = Sliding.of(kernel, strides, dilations, 0 if pads is None else np.reshape(pads, (2, -1)).T)
    if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        return sliding.with_same_padding(data.shape[2:], odd_pad_first=auto_pad == "SAME_LOWER")
    return sliding


def _conv(
    data: Value,
    weight: Value,
    bias: Value = None,
    *,
    group: int = 1,
    strides: Any = 1,
    dilations: Any = 1,
    pads: Any = None,
    auto_pad: str = "",
) -> Value:
    sliding = _sliding(data, weight.shape[2:], strides, dilations, pads, auto_pad)
    return ops.convolve(data, weight, bias, sliding, group)


def _average_pool(
    data: Value,
    *,
    kernel_shape: Any,
    strides: Any = 1,
    dilations: Any = 1,
    pads: Any = None,
    auto_pad: str = "",
    count_include_pad: int = 0,
    ceil_mode: int = 0,
) -> Value:
    sliding = _sliding(data, kernel_shape, strides, dilations, pads, auto_pad)
    return ops.average_pool(data, sliding, count_include_pad, ceil_mode)


_OPERATORS: Translations = {
    "Identity": lambda data: data,
    "Cast": lambda data, *, to: ops.cast(data, float if to in _FLOAT_TYPES else int),
    "CastLike": _cast_like,
    "Dropout": lambda data, ratio=0.5, training_mode=False: ops.dropout(data, ratio, training_mode),
    "Reshape": lambda data, shape, *, allowzero=0: ops.reshape(data, shape, not allowzero),
    "Flatten": lambda data, *, axis=1: ops.as_matrix(data, axis),
    "Squeeze": lambda data, axes=None: ops.squeeze(data, axes),
    "Unsqueeze": lambda data, axes: ops.unsqueeze(data, axes),
    "Transpose": lambda data, *, perm=None: ops.transpose(data, perm),
    "Expand": ops.expand,
    "Tile": ops.tile,
    "Slice": _slice,
    "Gather": lambda data, indices, *, axis=0: ops.take(data, axis, indices),
    "Split": lambda data, split=None, *, axis=0, num_outputs: (
        ops.chunk(data, num_outputs, axis) if split is None else ops.split(data, split, axis)
    ),
    "Concat": lambda *parts, axis: ops.concatenate(parts, axis),
    "Pad": _pad,
    # Arithmetic
    **{name: partial(_binary, name.lower()) for name in ("Add", "Sub", "Mul", "Div", "Pow")},
    **{name: unary(name.lower()) for name in ("Neg", "Abs", "Exp", "Log", "Erf", "Sqrt", "Reciprocal")},
    "Sum": ops.add_all,
    "MatMul": lambda left, right: ops.matmul(left, right),
    "Gemm": lambda left, right, bias=None, *, alpha=1, beta=1, transA=0, transB=0: ops.matmul(
        ops.transpose(left) if transA else left, ops.transpose(right) if transB else right, bias, alpha, beta
    ),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceSum": partial(_reduce, "sum"),
    "ReduceLogSumExp": lambda data, axes=None: ops.idiom_part("logsumexp", data, axes),
    "Greater": lambda left, right: ops.idiom_part("greater", left, right),
    "Where": lambda test, then, otherwise: ops.idiom_part("where", test, then, otherwise),
    # Clips and choices
    "Clip": lambda data, min=None, max=None: ops.clip(data, min, max),
    "Max": ops.maximum,
    "Min": ops.minimum,
    "Softmax": lambda data, *, axis=-1: ops.over_options(data, "softmax", axis),
    "LogSoftmax": lambda data, *, axis=-1: ops.over_options(data, "log_softmax", axis),
    "ArgMax": lambda data, *, axis=0: ops.over_options(data, "argmax", axis),
    # Layers
    "LayerNormalization": partial(_norm, True),
    "RMSNormalization": partial(_norm, False),
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda data: _average_pool(data, kernel_shape=data.shape[2:]),
    # A sample stands for its mean, or for the likeliest option.
    **dict.fromkeys(("RandomNormal", "RandomNormalLike"), lambda _like=None: NOISE),
    **dict.fromkeys(("RandomUniform", "RandomUniformLike"), lambda _like=None: Opaque(NOISE.reason)),
    "Multinomial": lambda logits: ops.over_options(ops.over_options(logits, "log_softmax"), "argmax"),
}
# Before opset 13, these took in every axis from `axis` on.
_BEFORE_OPSET_13: Translations = {
    "Softmax": lambda data, *, axis=1: _old_softmax(data, "softmax", axis),
    "LogSoftmax": lambda data, *, axis=1: _old_softmax(data, "log_softmax", axis),
}


def _old_softmax(data: Value, kind: str, axis: int) -> Value:
    return ops.over_options(data, kind, _axes_from(axis % max(len(data.shape), 1), data))


_HARMLESS = [
    *("momentum", "is_test", "consumed_inputs", "stash_type", "saturate", "round_mode", "seed", "dtype"),
    # The shapes of the inputs show these.
    *("Conv.kernel_shape", "BatchNormalization.spatial", "Gemm.broadcast"),
    # The result is one number, or noise that is left out.
    *("ArgMax.keepdims", "ReduceLogSumExp.keepdims", "Random*.shape", "Random*.scale"),
    *("Random*.low", "Random*.high"),
]
_NEUTRAL = {
    **dict.fromkeys(("select_last_index", "noop_with_empty_axes", "mean"), (0,)),
    **dict.fromkeys(("sample_size", "Swish.alpha"), (1,)),
}


def onnx_translator(opset: int) -> Translator:
    translations = _OPERATORS | ONNX_ACTIVATIONS
    if opset < 13:
        translations |= _BEFORE_OPSET_13
    return Translator(translations, _HARMLESS, _NEUTRAL)
