"""Recognise the last nodes of a graph as a head: a choice, a clip, or a squashing function."""

from dataclasses import replace

import numpy as np

from ...policy.head import Head
from ...support.arrays import Array
from .symbolic import Node, Traced, Value

HeadAndOutput = tuple[Head, Traced]  # a head, and the network's output that it is applied to


def split_head(output: Traced) -> HeadAndOutput:
    """The longest ending that is a head. Whatever comes before it belongs to the network."""
    tail = _tail(output)
    for start in range(len(tail) - 1):
        if match := _choice(tail[start:]) or _clip(tail[start:]) or _squash(tail[start:]):
            return match
    return Head(), output


def _tail(output: Traced) -> list[Node]:
    """The chain of nodes after the last dense layer, and then one that stands for the output."""
    tail = [Node("output", output.size, output)]
    while not output.dense and len(output.sources) == 1 and output.sources[0].kind != "input":
        tail.insert(0, output.sources[0])
        output = tail[0].operand
    return tail


def _kinds(tail: list[Node]) -> list[str]:
    return [node.activation.name if node.activation else node.kind for node in tail[:-1]]


def _positive_scale(node: Node) -> Array | None:
    scale: Array | None = node.operand.scale
    return scale if scale is not None and (scale > 0).all() else None


def _choice(tail: list[Node]) -> HeadAndOutput | None:
    kinds = _kinds(tail)
    if set(kinds) - {"softmax", "log_softmax", "argmax"}:
        return None
    if not all(node.operand.is_unchanged for node in tail[1:]):
        return None
    return Head("argmax" if kinds == ["argmax"] else "softmax", groups=tail[-2].groups), tail[0].operand


def _clip(tail: list[Node]) -> HeadAndOutput | None:
    """A clip that is then rescaled is the same as rescaling first."""
    if len(tail) != 2 or not tail[0].limits or (scale := _positive_scale(tail[1])) is None:
        return None
    shift = tail[1].operand.bias
    low, high = (scale * limit + shift for limit in tail[0].limits)
    return Head("clip", low, high), tail[0].operand.scaled(scale, shift)


def _squash(tail: list[Node]) -> HeadAndOutput | None:
    """tanh or sigmoid, perhaps after a symmetric clip, then rescaled, then perhaps clipped to no effect."""
    output = tail[0].operand
    mean_clip = None
    if tail[0].limits and _kinds(tail)[1:2] == ["tanh"] and tail[1].operand.is_unchanged:
        lowest, highest = tail[0].limits
        if len(np.unique([-lowest, highest])) != 1:
            return None
        mean_clip = float(highest[0])
        tail = tail[1:]
    kind, *later_kinds = _kinds(tail)
    scale = _positive_scale(tail[1])
    if kind not in ("tanh", "sigmoid") or later_kinds not in ([], ["clip"]) or scale is None:
        return None
    shift = tail[1].operand.bias
    low = shift - scale if kind == "tanh" else shift
    high = shift + scale
    if limits := tail[1].limits:
        has_no_effect = (limits[0] <= low + 1e-6).all() and (limits[1] >= high - 1e-6).all()
        if not has_no_effect or not tail[2].operand.is_unchanged:
            return None
    if kind == "sigmoid":  # sigmoid(z) = (1 + tanh(z / 2)) / 2
        output = output.scaled(np.array([0.5]))
    return Head("tanh", low, high, mean_clip), output


def with_spread(head: Head, output: Traced, spread: Value) -> Head:
    """The head with a Gaussian's log-std, if `spread` has a form that heads can hold. Maps don't use it."""
    if isinstance(spread, np.ndarray):
        return replace(head, log_std=spread.ravel()) if spread.size in (1, output.size) else head
    if not isinstance(spread, Traced):
        return head
    tail = _tail(spread)
    layer = tail[0].operand
    limits = tail[0].limits
    if (
        _kinds(tail) not in ([], ["exp"], ["clip"], ["clip", "exp"])
        or (layer.sources, layer.size) != (output.sources, output.size)
        or not all(node.operand.is_unchanged for node in tail[1:])
        or (limits and any(np.ptp(limit) > 0 for limit in limits))
    ):
        return head
    return replace(
        head,
        std_weight=np.hstack([layer.matrix(source) for source in layer.sources]),
        log_std=layer.bias,
        log_std_range=np.array([limit[0] for limit in limits]) if limits else None,
    )
