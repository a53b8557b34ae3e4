"""Recognise the last nodes of a graph as a head."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...policy.head import Head
from ...support.arrays import Array
from .symbolic import Node, Traced, Value


class Ending(NamedTuple):
    head: Head
    output: Traced  # the network's, before the head


def tail_of(output: Traced) -> list[Node]:
    """The nodes from the last dense layer on, then one that stands for the output."""
    tail = [Node("output", output.size, output)]
    while not (last := tail[0].operand).dense and len(last.sources) == 1 and last.sources[0].kind != "input":
        tail.insert(0, last.sources[0])
    return tail


def split_head(output: Traced) -> Ending:
    """The longest ending that is a head. Whatever comes before it belongs to the network."""
    tail = tail_of(output)
    for start in range(len(tail) - 1):
        if ending := _choice(tail[start:]) or _clip(tail[start:]) or _squash(tail[start:]):
            return ending
    return Ending(Head(), output)


def _kinds(tail: list[Node]) -> list[str]:
    return [node.activation.name if node.activation else node.kind for node in tail[:-1]]


def _positive_scale(node: Node) -> Array | None:
    scale: Array | None = node.operand.scale
    return scale if scale is not None and (scale > 0).all() else None


def _rescaled(value: Traced, scale: Array | float, shift: Array | float = 0.0) -> Traced:
    terms = value.terms.reshape(len(value.terms), -1) * scale
    terms[0] += shift
    return replace(value, terms=terms)


def _choice(tail: list[Node]) -> Ending | None:
    kinds = _kinds(tail)
    if set(kinds) <= {"softmax", "log_softmax", "argmax"} and all(
        node.operand.is_unchanged for node in tail[1:]
    ):
        return Ending(
            Head("argmax" if kinds == ["argmax"] else "softmax", groups=tail[-2].groups), tail[0].operand
        )
    return None


def _clip(tail: list[Node]) -> Ending | None:
    if len(tail) != 2 or not tail[0].limits or (scale := _positive_scale(tail[1])) is None:
        return None
    shift = tail[1].operand.bias
    low, high = (scale * limit + shift for limit in tail[0].limits)
    return Ending(Head("clip", low, high), _rescaled(tail[0].operand, scale, shift))


def _squash(tail: list[Node]) -> Ending | None:
    """tanh or sigmoid, perhaps after a symmetric clip, then rescaled, then perhaps clipped to no effect."""
    output, mean_clip = tail[0].operand, None
    if (limits := tail[0].limits) and _kinds(tail)[1:2] == ["tanh"] and tail[1].operand.is_unchanged:
        if len(np.unique([-limits[0], limits[1]])) != 1:
            return None
        mean_clip, tail = float(limits[1][0]), tail[1:]
    kind, *after = _kinds(tail)
    if (
        kind not in ("tanh", "sigmoid")
        or after not in ([], ["clip"])
        or (scale := _positive_scale(tail[1])) is None
    ):
        return None
    shift = tail[1].operand.bias
    low, high = shift - scale * (kind == "tanh"), shift + scale
    if limits := tail[1].limits:
        idle = (limits[0] <= low + 1e-6).all() and (limits[1] >= high - 1e-6).all()
        if not idle or not tail[2].operand.is_unchanged:
            return None
    # sigmoid(z) = (1 + tanh(z / 2)) / 2
    return Ending(Head("tanh", low, high, mean_clip), output if kind == "tanh" else _rescaled(output, 0.5))


def with_spread(ending: Ending, spread: Value) -> Head:
    """The head with its spread, if that is a form that heads can hold. Maps don't depend on it.

    `spread` is a second output that gives a Gaussian's log-std, or its std if it ends in exp.
    """
    head, output = ending
    if isinstance(spread, np.ndarray):
        return replace(head, log_std=spread.ravel()) if spread.size in (1, output.size) else head
    if not isinstance(spread, Traced):
        return head
    first, *rest = tail = tail_of(spread)
    if (
        _kinds(tail) not in ([], ["exp"], ["clip"], ["clip", "exp"])
        or (first.operand.sources, first.size) != (output.sources, output.size)
        or not all(node.operand.is_unchanged for node in rest)
        or (first.limits and any(np.ptp(limit) > 0 for limit in first.limits))
    ):
        return head
    return replace(
        head,
        std_weight=np.hstack(list(first.operand.weights.values())),
        log_std=first.operand.bias,
        log_std_range=np.array([limit[0] for limit in first.limits]) if first.limits else None,
    )
