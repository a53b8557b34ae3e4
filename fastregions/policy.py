"""A policy: normaliser, dense layers and head, all in float64."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .activations import Activation
from .arrays import Array, real_array
from .errors import PolicyError
from .head import Head
from .window import Window

Layer = tuple[Array, Array]
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Normalizer:
    """The network sees `(state - mean) / std`, clipped to `±clip` if that is given."""

    mean: Array
    std: Array
    clip: float | None = None

    def __post_init__(self) -> None:
        for name in ("mean", "std"):
            object.__setattr__(
                self, name, real_array(getattr(self, name), f"the normaliser's {name}").ravel()
            )
        if self.mean.shape != self.std.shape or (self.std <= 0).any():
            raise PolicyError("the normaliser needs one positive std for each mean. Check its source.")
        if self.clip is not None:
            if not self.clip > 0:
                raise PolicyError(f"the normaliser's clip must be positive, not {self.clip}.")
            object.__setattr__(self, "clip", float(self.clip) if np.isfinite(self.clip) else None)


@dataclass(frozen=True, eq=False)
class PolicyInfo:
    """What a checkpoint says beyond the function itself.

    `evidence` tells how each part of the policy was determined; `inspect` prints it.
    """

    source: str = ""
    sha256: str = ""
    epoch: int = 0
    env: str | None = None
    seed: int | None = None
    state_low: Array | None = None
    state_high: Array | None = None
    state_names: tuple[str, ...] | None = None
    window: Window | None = None
    goal: tuple[float, ...] | None = None
    evidence: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A multilayer perceptron that acts on raw states. Build one with `from_layers` or `load_policy`."""

    layers: tuple[Layer, ...]
    activations: tuple[Activation, ...]
    normalizer: Normalizer | None = None
    head: Head = field(default_factory=Head)
    info: PolicyInfo = field(default_factory=PolicyInfo)

    @classmethod
    def from_layers(
        cls,
        layers: Sequence[tuple[Any, Any]],
        activation: str | Sequence[str] = "relu",
        *,
        normalizer: Normalizer | None = None,
        head: Head | str = "linear",
    ) -> "Policy":
        """Build a policy from `(W, b)` pairs, output layer last.

        `W` is (out, in), and `b` may be None. `activation` is one name, or one per hidden layer.
        """
        try:
            pairs = [(weight, bias) for weight, bias in layers]
        except (TypeError, ValueError):
            raise PolicyError("layers must be a list of (weights, bias) pairs.") from None
        checked = []
        for number, (weight, bias) in enumerate(pairs, 1):
            weight = real_array(weight, f"layer {number}'s weight", 2)
            bias = np.zeros(len(weight)) if bias is None else real_array(bias, f"layer {number}'s bias", 1)
            checked.append((weight, bias))
        if isinstance(activation, list | tuple):
            activations = tuple(Activation.parse(name) for name in activation)
        else:
            activations = (Activation.parse(activation),) * (len(checked) - 1)
        return cls(tuple(checked), activations, normalizer, head if isinstance(head, Head) else Head(head))

    def __post_init__(self) -> None:
        if not self.layers:
            raise PolicyError("a policy needs at least an output layer.")
        width = self.state_dim
        for number, (weight, bias) in enumerate(self.layers, 1):
            if weight.size == 0 or weight.shape[1] != width or bias.shape != weight.shape[:1]:
                raise PolicyError(
                    f"layer {number}'s shapes don't match: it gets {width} input(s), with weights "
                    f"{weight.shape} and bias {bias.shape}. Weights are (out, in), with one bias per row."
                )
            width = len(weight)
        if len(self.activations) != len(self.hidden):
            raise PolicyError(
                f"give one activation, or one for each of the {len(self.hidden)} hidden layers."
            )
        if self.normalizer is not None and len(self.normalizer.mean) != self.state_dim:
            raise PolicyError(
                f"the normaliser is for {len(self.normalizer.mean)} inputs but the network takes "
                f"{self.state_dim}. Use the normaliser saved with this policy."
            )
        for per_axis in (self.info.state_low, self.info.state_high, self.info.state_names, self.info.goal):
            if per_axis is not None and len(per_axis) != self.state_dim:
                raise PolicyError(
                    f"the state space has {len(per_axis)} dimensions but the network takes {self.state_dim}. "
                    "Only networks that take the state directly can be mapped."
                )
        self.head.check(self.layers[-1][0].shape[1], width)

    @property
    def state_dim(self) -> int:
        return int(self.layers[0][0].shape[1])

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(len(bias) for _, bias in self.layers[:-1])

    @property
    def activation(self) -> str:
        """The activation's name, or a comma-separated name per layer where they differ."""
        names = [str(activation) for activation in self.activations]
        return ",".join(names) if len(set(names)) > 1 else names[0] if names else "none"

    @property
    def n_parameters(self) -> int:
        return sum(weight.size + bias.size for weight, bias in self.layers)

    @property
    def input_clip(self) -> float | None:
        return self.normalizer.clip if self.normalizer else None

    @property
    def n_bits(self) -> int:
        return sum(self.hidden) + (2 * self.state_dim if self.input_clip else 0)

    @property
    def piecewise_linear(self) -> bool:
        return all(activation.piecewise_linear for activation in self.activations)

    def act(self, states: Any, *, rng: np.random.Generator | None = None) -> Array:
        """Actions for (n, state_dim) raw states: deterministic, or sampled if `rng` is given."""
        if rng is None:
            return self.head.act(self.output(states))
        features = self._features(states)
        return self.head.sample(self._last_layer(features), features, rng)

    def output(self, states: Any) -> Array:
        """The network's output, before the head."""
        return np.concatenate([self._last_layer(self._forward(rows)) for rows in self._batches(states)])

    def std(self, states: Any) -> Array:
        """A Gaussian head's spread, before any squashing."""
        return np.concatenate([self.head.std(self._forward(rows)) for rows in self._batches(states)])

    def patterns(self, states: Any) -> Array:
        """The packed activation pattern of each state."""
        packed = []
        for rows in self._batches(states):
            bits = np.empty((len(rows), self.n_bits), bool)
            self._forward(rows, bits)
            packed.append(np.packbits(bits, axis=1))
        return np.concatenate(packed)

    def _normalize(self, states: Array) -> Array:
        return (states - self.normalizer.mean) / self.normalizer.std if self.normalizer else states

    def _features(self, states: Any) -> Array:
        return np.concatenate([self._forward(rows) for rows in self._batches(states)])

    def _last_layer(self, features: Array) -> Array:
        weight, bias = self.layers[-1]
        return np.asarray(features @ weight.T + bias)

    def _batches(self, states: Any) -> Iterator[Array]:
        rows = real_array(states, "states")
        if rows.ndim != 2 or rows.shape[1] != self.state_dim:
            raise PolicyError(f"states must have shape (n, {self.state_dim}), not {rows.shape}.")
        for start in range(0, max(len(rows), 1), _ROWS_AT_ONCE):
            yield rows[start : start + _ROWS_AT_ONCE]

    def _forward(self, states: Array, bits: Array | None = None) -> Array:
        """The last hidden layer's values. Fills `bits` with the pattern, if given."""
        values = self._normalize(states)
        if clip := self.input_clip:
            if bits is not None:
                bits[:, sum(self.hidden) :] = np.hstack([values > clip, values < -clip])
            values = np.clip(values, -clip, clip)
        start = 0
        for (weight, bias), activation in zip(self.layers, self.activations):
            before = values @ weight.T + bias
            if bits is not None:
                bits[:, start : start + len(bias)] = before > 0
                start += len(bias)
            values = activation(before)
        return values

    def __repr__(self) -> str:
        sizes = "-".join(map(str, (self.state_dim, *self.hidden, len(self.layers[-1][1]))))
        return f"<Policy {sizes}, {self.activation}, head {self.head.kind}>"
