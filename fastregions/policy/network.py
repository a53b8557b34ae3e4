"""The one form of a network: an ordered list of steps, each of which may read any earlier value.

Values are numbered. Value 0 is the input, and step k computes value k. A step sums its terms and its bias,
and then applies its norm and its activation, if it has them. A skip connection is a term without a weight,
and a concatenation is several terms. Loading turns convolutions, average pools and BatchNorm into weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import PolicyError
from ..support.arrays import Array
from .activations import Activation

Layer = tuple[Array, Array]


class Term(NamedTuple):
    """One summand of a step: an earlier value times a matrix."""

    source: int  # the number of that value
    weight: Array | None  # (width, the source's width), or None to add the source as it is

    def times(self, values: Array) -> Array:
        return values if self.weight is None else values @ self.weight.T


@dataclass(frozen=True, eq=False)
class Norm:
    """LayerNorm if `centred`, else RMSNorm: `gain * z / sqrt(mean(z²) + epsilon) + shift`."""

    centred: bool
    epsilon: float
    gain: Array
    shift: Array

    @property
    def name(self) -> str:
        return "LayerNorm" if self.centred else "RMSNorm"

    def standardize(self, z: Array) -> tuple[Array, Array]:
        """The result before gain and shift, and what each row was divided by."""
        if self.centred:
            z = z - z.mean(axis=1, keepdims=True)
        spread = np.sqrt((z * z).mean(axis=1, keepdims=True) + self.epsilon)
        spread[spread == 0] = 1.0  # with no epsilon, zeros stay zeros
        return z / spread, spread

    def __call__(self, z: Array) -> Array:
        return np.asarray(self.gain * self.standardize(z)[0] + self.shift)

    def pull_back(self, gradient: Array, z: Array) -> Array:
        """Backpropagate an (n, rows, width) gradient through the norm, whose input was `z` (n, width)."""
        standard, spread = self.standardize(z)
        standard, spread = standard[:, None], spread[:, None]
        gradient = gradient * self.gain
        gradient = (gradient - standard * (gradient * standard).mean(axis=2, keepdims=True)) / spread
        return np.asarray(gradient - gradient.mean(axis=2, keepdims=True) if self.centred else gradient)


@dataclass(frozen=True, eq=False)
class Step:
    """One layer: `activation(norm(bias + the sum of the terms))`."""

    terms: tuple[Term, ...]
    bias: Array
    activation: Activation | None = None
    norm: Norm | None = None

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def n_bits(self) -> int:
        return self.width * len(self.activation.hinges) if self.activation else 0

    def total(self, values: Sequence[Array]) -> Array:
        total = self.bias
        for term in self.terms:
            total = total + term.times(values[term.source])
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
    """The last step is the output, with no norm or activation. Inputs are clipped to `±input_clip`."""

    n_inputs: int
    steps: tuple[Step, ...]
    input_clip: float | None = None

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
        if not self.steps or self.steps[-1].activation or self.steps[-1].norm:
            raise PolicyError("a policy needs an output layer, with no activation.")

    @cached_property
    def order(self) -> list[tuple[int, Step]]:
        """The steps to run, each with the number of its value.

        The input clip comes first, as an ordinary step that replaces value 0.
        """
        order = list(enumerate(self.steps, 1))
        if self.input_clip is None:
            return order
        clip = Activation("hardtanh", (-self.input_clip, self.input_clip))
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

    @cached_property
    def piecewise_linear(self) -> bool:
        has_norm = any(step.norm for step in self.steps)
        return not has_norm and all(activation.piecewise_linear for activation in self.activations.values())

    @cached_property
    def layers(self) -> tuple[Layer, ...] | None:
        """(weight, bias) pairs, if the network is a plain stack of them with activations between."""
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
            weights = [term.weight.size for term in step.terms if term.weight is not None]
            if weights:
                count += sum(weights) + step.width
            if step.norm:  # LayerNorm has a gain and a shift, and RMSNorm only a gain
                count += 2 * step.width if step.norm.centred else step.width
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

    def linearize(
        self,
        count: int,
        piece: Callable[[int, Activation], tuple[Array, Array]],
        totals: Sequence[Array] = (),
    ) -> tuple[Array, Array]:
        """The network as `count` affine maps, by backpropagation, since policies have few outputs.

        Args:
            count: The number of states or regions.
            piece: Given a value's number and activation, it returns the slopes and the intercepts that
                stand in for the activation, each (count, width).
            totals: Those of a forward pass. Only norms need them, and they make the intercept meaningless.

        Returns:
            The Jacobians (count, outputs, n_inputs), and the intercepts (count, outputs).
        """
        gradients = {len(self.steps): np.eye(self.n_outputs)[None]}  # one for all, until an activation
        offsets = np.zeros((count, self.n_outputs))
        for number, step in reversed(self.order):
            if (gradient := gradients.pop(number, None)) is None:
                continue
            if step.activation:
                slopes, intercepts = piece(number, step.activation)
                if intercepts.any():
                    offsets += (gradient @ intercepts[..., None])[..., 0]
                gradient = gradient * slopes[:, None]
            if step.norm:
                gradient = step.norm.pull_back(gradient, totals[number])
            rows = gradient.reshape(-1, step.width)  # one matrix product, rather than `count` small ones
            offsets += (rows @ step.bias).reshape(gradient.shape[:2])
            for source, weight in step.terms:
                part = gradient
                if weight is not None:
                    part = (rows @ weight).reshape(*gradient.shape[:2], weight.shape[1])
                gradients[source] = gradients[source] + part if source in gradients else part
        return np.broadcast_to(gradients[0], (*offsets.shape, self.n_inputs)), offsets

    def cut_short(self, n_layers: int) -> "Network":
        """The steps up to its `n_layers`-th activation, whose values become the output."""
        last = self.hidden_layers[n_layers - 1]
        output = Step((Term(last, None),), np.zeros(self.widths[last]))
        return replace(self, steps=(*self.steps[:last], output))


def _check_step(step: Step, number: int, widths: list[int]) -> None:
    if not step.terms or not all(0 <= term.source < number for term in step.terms):
        raise PolicyError(f"layer {number} must read the input or earlier layers.")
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
