"""Put parts together into the one network form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import PolicyError
from ...policy.activations import Activation
from ...policy.network import Network, Norm, Step, Term
from ...support.arrays import Array, real_array
from ..load_options import Skip
from .parts import Activate, Dense, Dueling, JoinState, Part, Parts, Residual, Scale, dense_parts


class _Value(NamedTuple):
    """A step that isn't made yet, so that what follows can still be folded into it."""

    terms: dict[int, Array | None]
    bias: Array
    norm: Norm | None = None

    def matrix(self, source: int) -> Array:
        weight = self.terms[source]
        return np.eye(len(self.bias)) if weight is None else weight


def build_network(
    parts: Parts, activations: Sequence[Activation | None], skips: Sequence[Skip] = ()
) -> Network:
    """`activations` has an entry for each `Activate`, in the order of evaluation."""
    if not (layers := dense_parts(parts)):
        raise PolicyError("its network has no dense layer. Choose another with --network.")
    builder = _Builder(layers[0].weight.shape[1], activations)
    output = builder.run_with_skips(parts, skips)
    builder.step(builder.plain(output))
    return Network(builder.n_inputs, tuple(builder.steps))


class _Builder:
    def __init__(self, n_inputs: int, activations: Sequence[Activation | None]) -> None:
        self.n_inputs, self._activations = n_inputs, iter(activations)
        self._state = _Value({0: None}, np.zeros(n_inputs))
        self.steps: list[Step] = []
        self._n_layers = 0

    def step(self, value: _Value, activation: Activation | None = None) -> _Value:
        terms = tuple(Term(*entry) for entry in sorted(value.terms.items(), key=lambda entry: entry[0]))
        self.steps.append(Step(terms, value.bias, activation, value.norm))
        return _Value({len(self.steps): None}, np.zeros(len(value.bias)))

    def plain(self, value: _Value) -> _Value:
        return self.step(value) if value.norm else value

    def _kept(self, value: _Value) -> _Value:
        """For one that is read twice. Otherwise each block of a residual stream would read all before it."""
        return self.step(value) if value.norm or len(value.terms) > 1 else value

    def run_with_skips(self, parts: Parts, skips: Sequence[Skip]) -> _Value:
        """Layer k is the k-th dense part and all up to the next. Layer 0 is the input."""
        layers: list[Parts] = [[]]
        for part in parts:
            layers += [[]] * isinstance(part, Dense)
            layers[-1] = [*layers[-1], part]
        if any(skip.target >= len(layers) for skip in skips):
            raise PolicyError(f"it has {len(layers) - 1} layers, so --skips can't end at a later one.")
        value, results = self._state, list[_Value]()
        for number, layer in enumerate(layers):
            turn = next((place for place, part in enumerate(layer) if isinstance(part, Activate)), len(layer))
            for after, half in enumerate((layer[:turn], layer[turn:])):
                value = self._run(half, value)
                for skip in skips:
                    if (skip.target, skip.after) == (number, after):
                        value = self._add(value, results[skip.source])
            if any(skip.source == number for skip in skips):
                value = self._kept(value)
            results.append(value)
        return value

    def _run(self, parts: Parts, value: _Value) -> _Value:
        for part in parts:
            value = self._apply(part, value)
        return value

    def _apply(self, part: Part, value: _Value) -> _Value:
        match part:
            case Dense():
                return self._dense(value, part)
            case Scale():
                return _scaled(value, part)
            case Norm():
                return self.plain(value)._replace(norm=part)
            case Activate():
                activation = next(self._activations)
                return self.step(value, activation) if activation else value
            case JoinState():
                width = len(value.bias)
                places = np.eye(width + self.n_inputs)
                first = self._times(places[:, :width], value)
                return self._add(first, self._times(places[:, width:], self._state))
            case Residual():
                value = self._kept(value)
                return self._add(value, self._run(part.parts, value))
            case Dueling():
                return self._dueling(self._kept(value), part)

    def _dense(self, value: _Value, layer: Dense) -> _Value:
        self._n_layers += 1
        name = f"layer {self._n_layers}'s"
        weight = real_array(layer.weight, f"{name} weight", 2)
        bias = np.zeros(len(weight)) if layer.bias is None else real_array(layer.bias, f"{name} bias")
        if weight.shape != (*bias.shape, len(value.bias)):
            raise PolicyError(
                f"{name} shapes don't match: '{layer.name}' gets {len(value.bias)} input(s), with weights "
                f"{weight.shape} and bias {bias.shape}. If weights are (in, out), give --weights in-out."
            )
        return self._times(weight, value, bias)

    def _times(self, weight: Array, value: _Value, bias: Array | None = None) -> _Value:
        value, bias = self.plain(value), np.zeros(len(weight)) if bias is None else bias
        terms = {source: weight if own is None else weight @ own for source, own in value.terms.items()}
        return _Value({**terms}, bias + weight @ value.bias if value.bias.any() else bias)

    def _add(self, first: _Value, second: _Value) -> _Value:
        first, second = self.plain(first), self.plain(second)
        if len(first.bias) != len(second.bias):
            raise PolicyError(
                f"a skip can't add {len(second.bias)} values to {len(first.bias)}. Check --skips."
            )
        shared = first.terms.keys() & second.terms.keys()
        sums = {source: first.matrix(source) + second.matrix(source) for source in shared}
        return _Value(first.terms | second.terms | sums, first.bias + second.bias)

    def _dueling(self, features: _Value, streams: Dueling) -> _Value:
        advantage, value = (self._run(parts, features) for parts in streams)
        n_atoms = len(value.bias)
        if not n_atoms or len(advantage.bias) % n_atoms:
            raise PolicyError("its value and advantage streams don't fit together. Choose with --network.")
        n_actions = len(advantage.bias) // n_atoms
        repeat = np.tile(np.eye(n_atoms), (n_actions, 1))
        centre = np.eye(len(repeat)) - repeat @ repeat.T / n_actions
        return self._add(self._times(centre, advantage), self._times(repeat, value))


def _scaled(value: _Value, part: Scale) -> _Value:
    factor, shift = (real_array(each, "a norm's statistics").ravel() for each in part)
    if not {len(factor), len(shift)} <= {1, len(value.bias)}:
        raise PolicyError(f"the shapes don't match: a norm of {len(factor)} gets {len(value.bias)} values.")
    if norm := value.norm:
        if norm.gain.shape != value.bias.shape:
            raise PolicyError("the shapes of its norms don't match. Save the checkpoint again.")
        return value._replace(norm=replace(norm, gain=norm.gain * factor, shift=norm.shift * factor + shift))
    terms = {source: factor[:, None] * value.matrix(source) for source in value.terms}
    return _Value({**terms}, factor * value.bias + shift)
