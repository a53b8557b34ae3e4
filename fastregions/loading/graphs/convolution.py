"""Convolutions and average pools on batches, so that they can be followed as affine maps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...support.arrays import Array
from ...support.file_faults import parsing
from . import symbolic
from .symbolic import Opaque, Traced, Value

LARGEST_CONVOLUTION = 4096  # values going in, and values coming out
TOO_LARGE = Opaque(
    f"it has a convolution or pool of more than {LARGEST_CONVOLUTION:,} values, which is too large "
    "to follow. "
    "Map the dense layers behind it, as a network of their own."
)


class Sliding(NamedTuple):
    """How a window moves along each spatial axis."""

    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[tuple[int, int]]

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True)]

    def padded_to_fit(self, sizes: Sequence[int], extra_first: bool) -> "Sliding":
        """With the padding that gives ceil(size / stride) outputs."""
        pads = []
        for size, span, stride in zip(sizes, self.spans, self.strides, strict=True):
            total = max(0, (-(-size // stride) - 1) * stride + span - size)
            before = (total + extra_first) // 2
            pads.append((before, total - before))
        return self._replace(pads=pads)

    def windows(self, batch: Array, fill: float = 0.0) -> Array:
        """(n, channels, *outputs, *kernel)"""
        padded = np.pad(batch, [(0, 0), (0, 0), *self.pads], constant_values=fill)
        view: Any = sliding_window_view(padded, self.spans, axis=tuple(range(2, batch.ndim)))
        return np.asarray(
            view[(..., *(slice(None, None, step) for step in (*self.strides, *self.dilations)))]
        )


def _convolve(batch: Array, weight: Array, sliding: Sliding, groups: int) -> Array:
    """`weight` is (out, in / groups, *kernel)."""
    parts = []
    for inputs, kernels in zip(np.split(batch, groups, axis=1), np.split(weight, groups)):
        windows = sliding.windows(inputs)
        offsets = ((..., *offset) for offset in np.ndindex(*sliding.kernel))
        parts.append(sum(np.tensordot(windows[at], kernels[at], (1, 1)) for at in offsets))
    return np.moveaxis(np.concatenate(parts, axis=-1), -1, 1)


def _average_pool(batch: Array, sliding: Sliding, count_padding: bool, round_up: bool) -> Array:
    counted = np.pad(
        np.ones((1, 1, *batch.shape[2:])), [(0, 0), (0, 0), *sliding.pads], constant_values=count_padding
    )
    overhangs = []
    for size, padded, span, stride, (before, _) in zip(
        batch.shape[2:], counted.shape[2:], sliding.spans, sliding.strides, sliding.pads, strict=True
    ):
        last_start = -(-(padded - span) // stride) * stride
        # Rounding up adds a window that hangs over the end, unless it would start in the padding.
        overhangs.append(last_start + span - padded if round_up and last_start < size + before else 0)
    within = tuple(range(-len(overhangs), 0))
    extended = [(before, after + extra) for (before, after), extra in zip(sliding.pads, overhangs)]
    totals = sliding._replace(pads=extended).windows(batch).sum(axis=within)
    counts = sliding._replace(pads=[(0, extra) for extra in overhangs]).windows(counted).sum(axis=within)
    return np.asarray(totals / counts)


def _within_limit(operand: Traced, sliding: Sliding, layer: Callable[[Any], Any]) -> Value:
    if operand.size > LARGEST_CONVOLUTION or np.max(sliding.pads, initial=0) > LARGEST_CONVOLUTION:
        return TOO_LARGE
    with parsing():
        n_outputs = layer(operand.terms[0]).size
    return TOO_LARGE if n_outputs > LARGEST_CONVOLUTION else symbolic.on_batch(layer, operand)


def follow_convolution(operand: Traced, weight: Array, bias: Value, sliding: Sliding, groups: int) -> Value:
    result = _within_limit(operand, sliding, lambda batch: _convolve(batch, weight, sliding, groups))
    if bias is None or isinstance(result, Opaque):
        return result
    return symbolic.linear(np.add, [result, symbolic.per_channel(bias, result)])


def follow_average_pool(operand: Traced, sliding: Sliding, count_padding: bool, round_up: bool) -> Value:
    return _within_limit(
        operand, sliding, lambda batch: _average_pool(batch, sliding, count_padding, round_up)
    )
