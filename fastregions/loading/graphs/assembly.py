"""Turn a traced output into a policy: normaliser, network and head."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import PolicyError
from ...policy.activations import Activation
from ...policy.network import Network, Norm, Step, Term
from ...policy.normalizer import Normalizer
from ...policy.policy import Policy
from ...support.arrays import Array, real_array
from ..load_options import LoadOptions, assuming, with_evidence
from ..normalizers import with_given_normalizer
from ..refusals import CANT_MAP
from ..spreads import split_off_spread
from .head_patterns import split_head, with_spread
from .symbolic import Node, Traced, Value

_CLIPPED = (
    "The output is clipped to the bounds, as PPO's is. If it was exported without its tanh, as SAC's often "
    "is, give --head tanh; if not, --head clip."
)


class _InputClip(NamedTuple):
    """A clip of the scaled inputs. Its node's value is `middle + stretch *` the normaliser's."""

    node: Node
    normalizer: Normalizer
    middle: Array
    stretch: Array


def assemble(output: Traced, spread: Value = None) -> Policy:
    """`spread` is a second output that gives a Gaussian's log-std, or its std if it ends in exp."""
    ending = split_head(output)
    state, *nodes = _in_order(Node("output", ending.output.size, ending.output))
    if not any(node.operand.dense for node in nodes):
        raise PolicyError("it has no dense layer. Give the network that computes the action.")
    readers = Counter(source for node in nodes for source in node.operand.sources)
    clip = _input_clip(nodes[0]) if readers[state] == 1 else None
    numbers = {clip.node if clip else state: 0}
    fused = {source for node in nodes if (source := _fused_source(node, readers))}
    steps = []
    for node in nodes:
        if node not in fused and node not in numbers:
            steps.append(_step(node, node.operand.sources[0] in fused, numbers, clip))
            numbers[node] = len(steps)
    has_features = ending.output.sources[0] not in (state, clip and clip.node)
    head = with_spread(ending, spread) if has_features and not ending.head.discrete else ending.head
    return Policy(
        network=Network(state.size, tuple(steps)), normalizer=clip.normalizer if clip else None, head=head
    )


def _in_order(output: Node) -> list[Node]:
    """The nodes that it depends on, and itself."""
    found, waiting = {output}, [output]
    while waiting:
        if (operand := waiting.pop().operand) is not None:
            waiting += set(operand.sources) - found
            found.update(operand.sources)
    return sorted(found, key=lambda node: node.order)


def _input_clip(node: Node) -> _InputClip | None:
    scale = node.operand.scale
    if not node.limits or node.operand.dense or scale is None or (scale <= 0).any():
        return None
    low, high = node.limits
    if not np.isfinite(node.limits).all() or (low >= high).any():
        return None
    middle, half = (low + high) / 2, (high - low) / 2
    stretch = half / half.max()  # a normaliser has one symmetric limit
    normalizer = Normalizer((middle - node.operand.bias) / scale, stretch / scale, float(half.max()))
    return _InputClip(node, normalizer, middle, stretch)


def _activation(node: Node) -> Activation | None:
    if node.limits:
        low, high = node.limits
        return (
            Activation.of("relu6")
            if (low == 0).all() and (high == 6).all()
            else Activation.of("hardtanh", low, high)
        )
    if node.kind not in ("activation", "norm", "sum", "output"):
        raise PolicyError(f"it applies {node.kind} before its last step, {CANT_MAP}")
    return node.activation


def _fused_source(node: Node, readers: Counter[Node]) -> Node | None:
    """The norm or sum that only this activation reads, so that the two make one step."""
    source: Node = node.operand.sources[0]
    if not (node.activation or node.limits) or readers[source] > 1 or node.operand.scale is None:
        return None
    return source if source.norm or (source.kind == "sum" and node.operand.is_unchanged) else None


def _step(node: Node, fused: bool, numbers: dict[Node, int], clip: _InputClip | None) -> Step:
    operand, norm = node.operand, node.norm
    if fused:
        operand, norm = operand.sources[0].operand, operand.sources[0].norm
        if norm:
            scale, shift = node.operand.scale, node.operand.bias
            norm = replace(norm, gain=norm.gain * scale, shift=norm.shift * scale + shift)
    terms, bias, name = [], operand.bias, f"layer {len(numbers)}'s"
    for source, weight in operand.weights.items():
        if clip and source is clip.node:
            weight, bias = weight * clip.stretch, bias + weight @ clip.middle
        # A plain stack keeps even an identity, so that it stays one.
        in_stack = not norm and len(operand.sources) == 1 and source.kind not in ("sum", "norm")
        passes = not in_stack and np.array_equal(weight, np.eye(source.size))
        terms.append(Term(numbers[source], None if passes else real_array(weight, f"{name} weight")))
    if norm:
        norm = Norm(
            norm.centred,
            norm.epsilon,
            *(real_array(part, f"{name} norm") for part in (norm.gain, norm.shift)),
        )
    return Step(tuple(terms), real_array(bias, f"{name} bias"), _activation(node), norm)


def finish(policy: Policy, file_format: str, how: str, options: LoadOptions) -> Policy:
    """Apply the user's head where the graph has none of its own, and record the evidence."""
    head_evidence, is_bare = how, policy.head.kind == "linear"
    if options.spread == "second-half" and is_bare:
        network, head = split_off_spread(policy.network, policy.head, is_log_std=False)
        policy = replace(policy, network=network, head=head)
    if (options.head or options.action_bounds) and policy.head.kind in ("linear", "tanh"):
        head = (options if is_bare else replace(options, head=None)).given_head(policy.head)
        policy, head_evidence = replace(policy, head=head), f"{how}, and as given"
    if is_bare and options.action_bounds and not options.head:
        policy = assuming(policy, _CLIPPED)
    normalizer = how if policy.normalizer else "any scaling of the inputs is folded into the first layer"
    evidence = {"layers": how, "activation": how, "normalizer": normalizer, "head": head_evidence}
    return with_given_normalizer(with_evidence(policy, format=file_format, **evidence), options)
