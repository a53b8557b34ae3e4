"""Follow a state through a computation graph, to recover the network that it computes.

ONNX graphs and live modules share this. Each tensor that depends on the state is a Traced: an affine
function of the last nonlinear step's output, for a batch of one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from .refusals import ONLY_MLPS, layer_kind


@dataclass(frozen=True, eq=False)
class Step:
    """`kind(weight @ previous + bias)`, where kind is an activation, clip, softmax, argmax or exp."""

    kind: str
    weight: Array
    bias: Array
    dense: bool  # whether a matrix product made the weight, rather than elementwise scaling
    limits: tuple[Array, Array] | None = None


@dataclass(frozen=True, eq=False)
class Traced:
    steps: tuple[Step, ...]
    terms: Array  # (1 + outputs of the last step, *shape): the constant, then each output's coefficient
    dense: bool = False

    @classmethod
    def identity(cls, shape: Sequence[int], steps: tuple[Step, ...] = ()) -> "Traced":
        size = int(np.prod(shape))
        return cls(steps, np.eye(size + 1, size, -1).reshape(size + 1, *shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.terms.shape[1:]

    @property
    def is_choice(self) -> bool:
        """After argmax, `terms` keeps the shape of the logits, so only reshaping may follow."""
        return bool(self.steps) and self.steps[-1].kind == "argmax"

    @property
    def affine(self) -> tuple[Array, Array]:
        flat = self.terms.reshape(len(self.terms), -1)
        return flat[1:].T, flat[0]


@dataclass(frozen=True)
class Opaque:
    """A tensor that we can't follow. It is an error only if the chosen output depends on it."""

    reason: str


Value = Any  # a Traced, an Opaque, or a constant array


def first_three(operands: Sequence[Value]) -> list[Value]:
    """With None for optional ones that are left out."""
    return [*operands, None, None][:3]


def unsupported(operation: str) -> Opaque:
    kind = layer_kind(operation)
    return Opaque(f"it uses {f'{kind} ({operation})' if kind else operation}. {ONLY_MLPS}")


def linear(function: Callable[..., Array], operands: Sequence[Value], dense: bool = False) -> Value:
    """Apply a function that is linear in all its operands together, such as a sum or a reshape."""
    traced = [operand for operand in operands if isinstance(operand, Traced)]
    steps = traced[0].steps
    if any(operand.steps != steps for operand in traced):
        return Opaque(f"it has a skip connection, or joins separate branches. {ONLY_MLPS}")
    terms = [
        function(
            *(
                operand.terms[term]
                if isinstance(operand, Traced)
                else np.asarray(operand, float) * (term == 0)
                for operand in operands
            )
        )
        for term in range(len(traced[0].terms))
    ]
    return Traced(steps, np.array(terms, float), dense or any(operand.dense for operand in traced))


def product(
    function: Callable[[Array, Array], Array], left: Value, right: Value, dense: bool = False
) -> Value:
    if isinstance(left, Traced) and isinstance(right, Traced):
        return Opaque(f"it multiplies two values that both depend on the state. {ONLY_MLPS}")
    if isinstance(left, Traced):
        return linear(lambda values: function(values, right), [left], dense)
    return linear(lambda values: function(left, values), [right], dense)


def quotient(left: Value, right: Value) -> Value:
    if not isinstance(right, Traced):
        return product(np.divide, left, right)
    if right.steps and right.steps[-1].kind == "softmax" and (right.affine[0] == 1).all():
        return left  # probabilities over their sum, which is 1
    return Opaque(f"it divides by a value that depends on the state, as LayerNorm does. {ONLY_MLPS}")


def nonlinear(kind: str, operand: Traced, limits: tuple[Array, Array] | None = None) -> Traced:
    step = Step(kind, *operand.affine, operand.dense, limits)
    return Traced.identity(operand.shape, (*operand.steps, step))


def clip(operand: Traced, low: Value, high: Value) -> Value:
    if isinstance(low, Traced) or isinstance(high, Traced):
        return unsupported("a maximum or minimum of two values that depend on the state")
    low, high = (
        np.broadcast_to(np.asarray(default if limit is None else limit, float), operand.shape).ravel()
        for limit, default in ((low, -np.inf), (high, np.inf))
    )
    if (low == 0).all() and np.isinf(high).all():
        return nonlinear("relu", operand)
    last = operand.steps[-1] if operand.steps else None
    weight, bias = operand.affine
    if last and last.limits and not bias.any() and np.array_equal(weight, np.eye(len(bias))):
        # A maximum, then a minimum: one clip.
        limits = np.clip(last.limits[0], low, high), np.clip(last.limits[1], low, high)
        merged = Step("clip", last.weight, last.bias, last.dense, limits)
        return Traced((*operand.steps[:-1], merged), operand.terms)
    return nonlinear("clip", operand, (low, high))


def batch_norm(
    operand: Traced, weight: Value, bias: Value, mean: Array, variance: Array, epsilon: float
) -> Value:
    per_channel = (-1,) + (1,) * (len(operand.shape) - 2)
    scale = (1.0 if weight is None else weight) / np.sqrt(variance + epsilon)
    shift = (0.0 if bias is None else bias) - mean * scale
    scaled = product(np.multiply, operand, scale.reshape(per_channel))
    return linear(np.add, [scaled, shift.reshape(per_channel)])
