"""The one form of a network: an ordered list of steps, each of which may read any earlier value.

Values are numbered. Value 0 is the input, and step k computes value k. A step sums its bias, its terms and
its products, and then applies its norm and its activation, if it has them. A skip connection is a term
without a weight, a concatenation is several terms, and a gate is a product. Loading turns convolutions,
average pools and BatchNorm into weights.

A network with memory is one tick of it: its inputs are the observation and then the memory, and beside its
output it gives the next memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import PolicyError
from ..support.arrays import Array
from .activations import Activation
from .norms import NORMS, NormKind, Scaled

Layer = tuple[Array, Array]


class Term(NamedTuple):
    """One summand of a step: an earlier value times a matrix."""

    source: int  # the number of that value
    weight: Array | None  # (width, the source's width), or None to add the source as it is

    def times(self, values: Array) -> Array:
        return values if self.weight is None else values @ self.weight.T


class Product(NamedTuple):
    """One summand of a step: two earlier values, each as wide as the step, multiplied unit by unit."""

    left: int
    right: int


@dataclass(frozen=True, eq=False)
class Norm:
    """An entry of `NORMS`, whose result is multiplied by `gain` and then has `shift` added."""

    name: str
    epsilon: float
    gain: Array
    shift: Array

    @classmethod
    def plain(cls, name: str, width: int, epsilon: float = 0.0) -> "Norm":
        """One with no gain or shift."""
        return cls(name, epsilon, np.ones(width), np.zeros(width))

    @property
    def kind(self) -> NormKind:
        return NORMS[self.name]

    def scale(self, z: Array) -> Scaled:
        return self.kind.scale(z, self.epsilon)

    def __call__(self, z: Array) -> Array:
        return np.asarray(self.gain * self.scale(z).values + self.shift)

    def pull_back(self, gradient: Array, z: Array) -> Array:
        """Backpropagate an (n, rows, width) gradient through the norm, whose input was `z` (n, width)."""
        return self.kind.pull_back(gradient * self.gain, self.scale(z[:, None]), self.epsilon)


@dataclass(frozen=True, eq=False)
class Step:
    """One layer: `activation(norm(bias + the sum of the terms + the sum of the products))`."""

    terms: tuple[Term, ...]
    bias: Array
    activation: Activation | None = None
    norm: Norm | None = None
    products: tuple[Product, ...] = ()

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def n_bits(self) -> int:
        return self.width * len(self.activation.hinges) if self.activation else 0

    @property
    def sources(self) -> list[int]:
        """The numbers of the values that it reads."""
        return [term.source for term in self.terms] + [source for pair in self.products for source in pair]

    @property
    def is_affine(self) -> bool:
        return not (self.activation or self.norm or self.products)

    @cached_property
    def reach(self) -> Array:
        """The largest size of each unit's total, if no value that it reads is larger than 1."""
        row_sums = [1.0 if weight is None else abs(weight).sum(axis=1) for _, weight in self.terms]
        return np.asarray(abs(self.bias) + sum(row_sums) + len(self.products))

    def renumbered(self, new_number: Callable[[int], int]) -> "Step":
        """The same step in a network whose values have other numbers."""
        terms = tuple(Term(new_number(source), weight) for source, weight in self.terms)
        products = tuple(Product(new_number(left), new_number(right)) for left, right in self.products)
        return replace(self, terms=terms, products=products)

    def total(self, values: Sequence[Array]) -> Array:
        total = self.bias
        for term in self.terms:
            total = total + term.times(values[term.source])
        for left, right in self.products:
            total = total + values[left] * values[right]
        return total


class ForwardPass(NamedTuple):
    """Each list has an (n, width) array for each value. Entry 0 is for the input and its clip."""

    totals: list[Array]  # before the norm
    preactivations: list[Array]  # after the norm
    values: list[Array]  # after the activation

    @classmethod
    def starting_with(cls, inputs: Array, n_steps: int) -> "ForwardPass":
        """Every entry holds the inputs until its step has run."""
        count = n_steps + 1
        return cls([inputs] * count, [inputs] * count, [inputs] * count)


@dataclass(frozen=True, eq=False)
class Network:
    """The steps from normalised states to outputs.

    Attributes:
        n_inputs: The width of the observation plus that of the memory.
        steps: The last is the output, and is affine.
        input_clip: The observation is first clipped to plus or minus this. The memory never is.
        next_memory: An affine step that may read any value. It gives the next tick's last `n_memory` inputs.
    """

    n_inputs: int
    steps: tuple[Step, ...]
    input_clip: float | None = None
    next_memory: Step | None = None

    @classmethod
    def stack(cls, layers: Sequence[Layer], activations: Sequence[Activation]) -> "Network":
        if not layers:
            raise PolicyError("a policy needs at least an output layer.")
        if len(activations) != len(layers) - 1:
            raise PolicyError(f"give one activation, or one for each of the {len(layers) - 1} hidden layers.")
        steps = (
            Step((Term(source, weight),), bias, activation)
            for source, ((weight, bias), activation) in enumerate(zip(layers, [*activations, None]))
        )
        return cls(layers[0][0].shape[1], tuple(steps))

    def __post_init__(self) -> None:
        widths = [self.n_inputs]
        for number, step in enumerate(self.steps, 1):
            _check_step(step, number, widths)
            widths.append(step.width)
        if not self.steps or not self.steps[-1].is_affine:
            raise PolicyError("a policy needs an output layer, with no activation.")
        if self.next_memory:
            _check_step(self.next_memory, len(widths), widths)
            if not self.next_memory.is_affine or self.n_memory > self.n_inputs:
                raise PolicyError("the next memory must be an affine step that is no wider than the input.")

    @property
    def n_memory(self) -> int:
        return self.next_memory.width if self.next_memory else 0

    @property
    def input_limits(self) -> Array:
        """Each input is clipped to plus or minus its entry, which is infinite if it has no clip."""
        limits = np.full(self.n_inputs, np.inf)
        if self.input_clip is not None:
            limits[: self.n_inputs - self.n_memory] = self.input_clip
        return limits

    @cached_property
    def order(self) -> list[tuple[int, Step]]:
        """The steps to run, each with the number of its value.

        The input clip comes first, as an ordinary step that replaces value 0.
        """
        order = list(enumerate(self.steps, 1))
        if self.input_clip is None:
            return order
        clip = Activation.of("hardtanh", -self.input_limits, self.input_limits)
        return [(0, Step((Term(0, None),), np.zeros(self.n_inputs), clip)), *order]

    @cached_property
    def hidden_order(self) -> list[tuple[int, Step]]:
        """The part of `order` that patterns depend on, which ends with the last activation."""
        last = max((place for place, (_, step) in enumerate(self.order) if step.activation), default=-1)
        return self.order[: last + 1]

    @cached_property
    def activations(self) -> dict[int, Activation]:
        """The activation of each value that has one, by the value's number. The input clip's comes last."""
        clip_last = sorted(self.order, key=lambda entry: entry[0] == 0)
        return {number: step.activation for number, step in clip_last if step.activation}

    @cached_property
    def hidden_layers(self) -> list[int]:
        """The numbers of the values that users know as hidden layers."""
        return [number for number in self.activations if number > 0]

    @cached_property
    def bit_ranges(self) -> dict[int, slice]:
        """Where the bits of each value in `activations` lie in a pattern."""
        ranges = {}
        start = 0
        widths = self.widths
        for number, activation in self.activations.items():
            stop = start + widths[number] * len(activation.hinges)
            ranges[number] = slice(start, stop)
            start = stop
        return ranges

    @cached_property
    def n_bits(self) -> int:
        return max((bits.stop for bits in self.bit_ranges.values()), default=0)

    @property
    def depth(self) -> int:
        """The most activations that lie on one path through it. A cell's gates are side by side."""
        depths = {0: 0}
        for number, step in self.order:
            depths[number] = max(depths[source] for source in step.sources) + bool(step.activation)
        return max(depths.values())

    @cached_property
    def piecewise_linear(self) -> bool:
        if any(step.norm or step.products for step in self.steps):
            return False
        return all(activation.piecewise_linear for activation in self.activations.values())

    @cached_property
    def layers(self) -> tuple[Layer, ...] | None:
        """(weight, bias) pairs, if the network is a plain stack of them with activations between."""
        if self.next_memory or any(step.products for step in self.steps):
            return None
        layers = []
        for before, step in enumerate(self.steps):
            (source, weight), *others = step.terms
            activated = step.activation or before + 1 == len(self.steps)
            if source != before or weight is None or others or step.norm or not activated:
                return None
            layers.append((weight, step.bias))
        return tuple(layers)

    @property
    def widths(self) -> list[int]:
        return [self.n_inputs, *(step.width for step in self.steps)]

    @property
    def n_outputs(self) -> int:
        return self.steps[-1].width

    @property
    def n_features(self) -> int:
        return sum(self.widths[term.source] for term in self.steps[-1].terms)

    @property
    def n_parameters(self) -> int:
        count = 0
        for step in self.steps:
            weights = [term.weight for term in step.terms if term.weight is not None]
            if n_weights := sum(weight.size if self.layers else _n_learned(weight) for weight in weights):
                count += n_weights + step.width
            if step.norm:
                count += step.norm.kind.n_learned * step.width
            if step.activation and step.activation.varies_by_unit:
                count += step.width
        return count

    def forward(self, inputs: Array) -> ForwardPass:
        """The reference forward pass, on (n, n_inputs) normalised states."""
        forward = ForwardPass.starting_with(inputs, len(self.steps))
        for number, step in self.order:
            z = forward.totals[number] = step.total(forward.values)
            z = forward.preactivations[number] = step.norm(z) if step.norm else z
            forward.values[number] = step.activation(z) if step.activation else z
        return forward

    def features(self, forward: ForwardPass) -> Array:
        """The values that the output layer reads, side by side. A state-dependent std reads them too."""
        return np.hstack([forward.values[term.source] for term in self.steps[-1].terms])

    def jacobian(self, forward: ForwardPass) -> Array:
        """The derivative of the output by the inputs at each state of the pass: (n, outputs, n_inputs).

        It is found by backpropagation, since policies have few outputs.
        """
        totals, preactivations, values = forward
        gradients = {len(self.steps): np.eye(self.n_outputs)[None]}  # one for all, until an activation
        for number, step in reversed(self.order):
            if (gradient := gradients.pop(number, None)) is None:
                continue
            if step.activation:
                gradient = gradient * step.activation.slope(preactivations[number])[:, None]
            if step.norm:
                gradient = step.norm.pull_back(gradient, totals[number])
            rows = gradient.reshape(-1, step.width)  # one matrix product, rather than n small ones
            parts = []
            for source, weight in step.terms:
                part = gradient if weight is None else rows @ weight
                parts.append((source, part.reshape(*gradient.shape[:2], part.shape[-1])))
            for left, right in step.products:
                parts += [
                    (left, gradient * values[right][:, None]),
                    (right, gradient * values[left][:, None]),
                ]
            for source, part in parts:
                gradients[source] = gradients[source] + part if source in gradients else part
        return np.broadcast_to(gradients[0], (len(values[0]), self.n_outputs, self.n_inputs))

    def cut_short(self, n_layers: int) -> "Network":
        """The steps up to its `n_layers`-th activation, whose values become the output."""
        last = self.hidden_layers[n_layers - 1]
        output = Step((Term(last, None),), np.zeros(self.widths[last]))
        # Its memory stays as it is. It still has one, so that the input clip leaves the same inputs alone.
        memory = np.eye(self.n_memory, self.n_inputs, self.n_inputs - self.n_memory)
        kept = Step((Term(0, memory),), np.zeros(self.n_memory))
        return replace(self, steps=(*self.steps[:last], output), next_memory=self.next_memory and kept)


def _n_learned(weight: Array) -> int:
    """A matrix of 0 and ±1 only routes values, and a column of zeros is for a value that it doesn't read."""
    if np.array_equal(weight, np.sign(weight)):
        return 0
    return len(weight) * int(weight.any(axis=0).sum())


def _check_step(step: Step, number: int, widths: list[int]) -> None:
    if not step.sources or not all(0 <= source < number for source in step.sources):
        raise PolicyError(f"layer {number} must read the input or earlier layers.")
    if any((widths[source],) != step.bias.shape for pair in step.products for source in pair):
        raise PolicyError(f"layer {number} multiplies values that don't have its width, {step.width}.")
    for source, weight in step.terms:
        shape = (widths[source], widths[source]) if weight is None else weight.shape
        if 0 in shape or shape != (*step.bias.shape, widths[source]):
            raise PolicyError(
                f"layer {number}'s shapes don't match: it gets {widths[source]} input(s), with weights "
                f"{shape} and bias {step.bias.shape}. Weights are (out, in), with one bias per row."
            )
    per_unit = [step.norm.gain, step.norm.shift] if step.norm else []
    if step.activation:
        per_unit += [values for values in step.activation.arguments if np.ndim(values)]
    if any(values.shape != step.bias.shape for values in per_unit):
        raise PolicyError(f"layer {number}'s norm or activation doesn't have one parameter for each unit.")
    if step.norm and not 0 <= step.norm.epsilon < np.inf:
        raise PolicyError(f"layer {number}'s norm has the epsilon {step.norm.epsilon}. It must be 0 or more.")
