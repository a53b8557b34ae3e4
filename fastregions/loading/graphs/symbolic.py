"""Follow a state through a computation graph, to recover the network that it computes.

Every kind of graph shares this. Each tensor that depends on the state is a Traced: an affine function
of some Nodes, for a batch of one. A Node is the input, or the result of something that isn't affine.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...errors import PolicyError
from ...policy.activations import Activation
from ...policy.network import Norm
from ...support.arrays import Array
from ...support.file_faults import parsing
from ..refusals import CANT_MAP, is_recurrent

Value = Any  # a Traced, an Opaque, or a constant array
LARGEST_VALUE = 8192  # entries of one tensor; each has a coefficient for each entry of the one before
_counter = itertools.count()


class Recipe(NamedTuple):
    """The elementwise operation or reduction that made a value, by which idioms are recognised."""

    operation: str
    operands: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Node:
    """`kind` is input, sum, activation, norm, clip, softmax, log_softmax, argmax, exp or output."""

    kind: str
    size: int
    operand: Any = None  # a Traced, but for the input
    activation: Activation | None = None
    norm: Norm | None = None
    limits: tuple[Array, Array] | None = None
    groups: tuple[int, ...] | None = None  # of an argmax that makes several choices
    order: int = field(default_factory=lambda: next(_counter))


@dataclass(frozen=True, eq=False)
class Traced:
    sources: tuple[Node, ...]  # in the order of evaluation
    terms: Array  # (1 + the sources' entries, *shape): the constant, then each entry's coefficient
    dense: bool = False  # whether a matrix product made it, rather than elementwise scaling
    recipe: Recipe | None = None

    @classmethod
    def of(cls, node: Node, shape: Sequence[int]) -> "Traced":
        return cls((node,), np.eye(node.size + 1, node.size, -1).reshape(node.size + 1, *shape))

    @classmethod
    def input(cls, shape: Sequence[int]) -> "Traced":
        return cls.of(Node("input", int(np.prod(shape))), shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.terms.shape[1:]

    @property
    def size(self) -> int:
        return int(self.terms[0].size)

    @property
    def is_choice(self) -> bool:
        """After argmax, `terms` keeps the shape of the logits, so only reshaping may follow."""
        return any(source.kind == "argmax" for source in self.sources)

    @property
    def bias(self) -> Array:
        return np.asarray(self.terms[0].ravel())

    @property
    def blocks(self) -> dict[Node, Array]:
        """Each source's rows of `terms`."""
        ends = np.cumsum([1, *(source.size for source in self.sources)]).tolist()
        return {source: self.terms[start:end] for source, start, end in zip(self.sources, ends, ends[1:])}

    @property
    def weights(self) -> dict[Node, Array]:
        return {source: block.reshape(source.size, self.size).T for source, block in self.blocks.items()}

    @property
    def scale(self) -> Array | None:
        """Each entry's factor, if it only scales and shifts the entries of one source."""
        weight, *others = self.weights.values()
        square = not others and weight.shape[0] == weight.shape[1]
        diagonal = np.diagonal(weight)
        return diagonal if square and np.count_nonzero(weight) == np.count_nonzero(diagonal) else None

    @property
    def is_unchanged(self) -> bool:
        """Whether it is one source as it is."""
        return (scale := self.scale) is not None and bool((scale == 1).all()) and not self.bias.any()


@dataclass(frozen=True, eq=False)
class Opaque:
    """A tensor that we can't follow. It is an error only if the chosen output depends on it."""

    reason: str
    recipe: Recipe | None = None


# Zero-mean noise. Scaling it and adding it to a mean leaves that mean, and any other use is refused.
NOISE = Opaque("it samples its action in a way that can't be undone. Export it with deterministic=True.")
IN_TRAINING = Opaque("it was exported in training mode. Call eval() on the module, and export it again.")


def first_three(operands: Sequence[Value]) -> list[Value]:
    """With None for optional ones that are left out."""
    return [*operands, None, None, None][:3]


def unsupported(operation: str) -> Opaque:
    what = f"recurrence ({operation})" if is_recurrent(operation) else operation
    return Opaque(f"it uses {what}, {CANT_MAP}")


def first_opaque(operands: Sequence[Value]) -> Opaque | None:
    """What an operation on these makes if any can't be followed."""
    return next((Opaque(operand.reason) for operand in operands if isinstance(operand, Opaque)), None)


def linear(function: Callable[..., Array], operands: Sequence[Value], dense: bool = False) -> Traced:
    """Apply a function that is linear in all its operands together, such as a sum or a reshape."""
    traced = [operand for operand in operands if isinstance(operand, Traced)]
    sources = sorted(
        {source for operand in traced for source in operand.sources}, key=lambda node: node.order
    )
    blocks = [operand.blocks if isinstance(operand, Traced) else {} for operand in operands]
    with parsing():  # the operands' shapes are the file's word
        constants = [
            each.terms[0] if isinstance(each, Traced) else np.asarray(each, float) for each in operands
        ]
        rows, zeros = [np.array([function(*constants)], float)], [np.zeros_like(each) for each in constants]
    kept = []
    for source in sources:
        given = [own[source] if source in own else [zero] * source.size for own, zero in zip(blocks, zeros)]
        block = np.array([function(*coefficients) for coefficients in zip(*given)], float)
        # A branch that was joined to others and then sliced away is no part of this value.
        if dense or len(sources) == 1 or block.any() or not any(np.any(each) for each in given):
            kept.append(source)
            rows.append(block)
    if not kept:
        kept, rows = sources[:1], [*rows, np.zeros((sources[0].size, *rows[0].shape[1:]))]
    result = Traced(tuple(kept), np.concatenate(rows), dense or any(operand.dense for operand in traced))
    # A residual sum becomes a node, or each block would read all those before it.
    is_sum = (
        all(len(operand.sources) < len(kept) for operand in traced) and len(result.terms) > 1 + result.size
    )
    return step("sum", result) if is_sum and result.size <= max(each.size for each in traced) else result


def state_of(shape: Sequence[int]) -> Traced:
    if min(shape, default=0) < 1 or math.prod(shape) > LARGEST_VALUE:
        raise PolicyError(
            f"its input has the shape {tuple(shape)}, and at most {LARGEST_VALUE:,} values can be followed. "
            "Map the dense layers behind any convolution, as a network of their own."
        )
    return Traced.input(shape)


def joined_states(shapes: Sequence[Sequence[int]]) -> list[Traced]:
    """Several inputs, as the consecutive parts of one state."""
    if len(shapes) == 1:
        return [state_of(shapes[0])]
    ends = [0, *itertools.accumulate(max(0, math.prod(shape)) for shape in shapes)]
    whole = state_of([ends[-1]])
    with parsing():
        return [
            Traced(whole.sources, whole.terms[:, start:end].reshape(len(whole.terms), *shape))
            for shape, start, end in zip(shapes, ends, ends[1:])
        ]


def on_batch(function: Callable[[Array], Array], operand: Traced) -> Traced:
    """Apply a linear layer that takes a batch, such as a bare convolution, to all terms at once."""
    with parsing():
        terms = function(operand.terms.reshape(-1, *operand.shape[1:]))
    return Traced(operand.sources, terms.reshape(len(operand.terms), -1, *terms.shape[1:]), dense=True)


def product(
    function: Callable[[Array, Array], Array], left: Value, right: Value, dense: bool = False
) -> Value:
    if isinstance(left, Traced) and isinstance(right, Traced):
        return Opaque(f"it multiplies two values that both depend on the state, {CANT_MAP}")
    if isinstance(left, Traced):
        return linear(lambda values: function(values, right), [left], dense)
    return linear(lambda values: function(left, values), [right], dense)


def quotient(left: Value, right: Value) -> Value:
    if not isinstance(right, Traced):
        return product(np.divide, left, right)
    if [source.kind for source in right.sources] == ["softmax"] and (right.terms[1:] == 1).all():
        return left  # probabilities over their sum, which is 1
    return Opaque(f"it divides by a value that depends on the state, {CANT_MAP}")


def step(kind: str, operand: Traced, **details: Any) -> Traced:
    return Traced.of(Node(kind, operand.size, operand, **details), operand.shape)


def join_choices(choices: Sequence[Value]) -> Value:
    """Several argmaxes side by side, as one over groups of logits."""
    if len(choices) == 1:
        return choices[0]
    logits, is_sampled = [], False
    for choice in choices:
        if not isinstance(choice, Traced) or not choice.is_choice or choice.sources[0].groups:
            return unsupported("a mix of choices and other values")
        value = choice.sources[0].operand
        while value.is_unchanged and value.sources[0].kind in ("softmax", "log_softmax"):
            value, is_sampled = value.sources[0].operand, True
        logits.append(value)
    joined = linear(lambda *parts: np.concatenate([part.reshape(1, -1) for part in parts], axis=1), logits)
    joined = step("log_softmax", joined) if is_sampled else joined
    return step("argmax", joined, groups=tuple(each.size for each in logits))


def per_entry(values: Value, operand: Traced) -> Array:
    with parsing():
        return np.broadcast_to(np.asarray(values, float), operand.shape).ravel()


def activate(operand: Traced, name: str, *parameters: Value) -> Traced:
    return step("activation", operand, activation=Activation.of(name, *parameters))


def prelu(operand: Traced, slopes: Array) -> Traced:
    slopes = per_entry(slopes, operand)
    return activate(operand, "leaky_relu" if len(np.unique(slopes)) == 1 else "prelu", slopes)


def normalize(
    operand: Traced, centred: bool, epsilon: float, gain: Value = None, shift: Value = None
) -> Traced:
    """LayerNorm or RMSNorm over all its entries."""
    gain, shift = (
        per_entry(1.0 if gain is None else gain, operand),
        per_entry(0.0 if shift is None else shift, operand),
    )
    return step("norm", operand, norm=Norm(centred, float(epsilon), gain, shift))


def clip(operand: Traced, low: Value, high: Value) -> Value:
    if isinstance(low, Traced) or isinstance(high, Traced):
        return unsupported("a maximum or minimum of two values that depend on the state")
    low, high = (
        per_entry(-np.inf if low is None else low, operand),
        per_entry(np.inf if high is None else high, operand),
    )
    if (low == 0).all() and np.isinf(high).all():
        return activate(operand, "relu")
    if (limits := (last := operand.sources[0]).limits) and operand.is_unchanged:  # a maximum, then a minimum
        merged = np.clip(limits[0], low, high), np.clip(limits[1], low, high)
        return Traced.of(Node("clip", last.size, last.operand, limits=merged), operand.shape)
    return step("clip", operand, limits=(np.minimum(low, high), high))


def per_channel(values: Value, operand: Traced) -> Array:
    """Shaped to broadcast along the axis after the batch's."""
    return np.reshape(values, (-1,) + (1,) * (len(operand.shape) - 2))


def batch_norm(
    operand: Traced, weight: Value, bias: Value, mean: Array, variance: Array, epsilon: float
) -> Value:
    with parsing():
        scale = (1.0 if weight is None else weight) / np.sqrt(variance + epsilon)
        shift = (0.0 if bias is None else bias) - mean * scale
    return linear(
        np.add, [product(np.multiply, operand, per_channel(scale, operand)), per_channel(shift, operand)]
    )
