"""A policy's head: a kind from the table in `head_kinds.py`, with its action bounds and its spread."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import PolicyError
from ..support.arrays import Array, real_array
from .activations import NUMPY
from .head_kinds import HEAD_KINDS, HeadKind

ARRAY_FIELDS = ("low", "high", "log_std", "std_weight", "log_std_range", "sde_std", "atoms")
SDE_EPSILON = 1e-6  # what Stable-Baselines3 adds to gSDE's variance


@dataclass(frozen=True, eq=False)
class Head:
    """What turns the network's output into an action, and how a stochastic policy samples around that.

    Attributes:
        kind: For continuous actions, `linear` is the output itself, `clip` clips it to the bounds, and
            `tanh` squashes it between them. `beta` is the mean of a Beta distribution between the bounds,
            whose two parameters are softplus + 1 of the output's two halves. For discrete actions,
            `argmax` takes the greatest Q-value, `softmax` takes the greatest logit and can sample, and
            `binary` is 1 wherever the output is positive.
        low, high: The action bounds, as numbers or (actions,). For `tanh` and `beta`, they default to ±1.
        mean_clip: The output is clipped to ± this before tanh.
        groups: For several discrete choices at once, the number of options in each.
        log_std: A Gaussian's log standard deviation. With `std_weight`, it is that layer's bias.
        std_weight: The weights (actions, last hidden width) of a second output layer that gives `log_std`.
        log_std_range: The limits to which the log standard deviation is clipped.
        sde_std: gSDE's noise scales, (last hidden width, actions).
        atoms: For a distributional `argmax` (C51), the returns that each action's logits stand for.
    """

    kind: str = "linear"
    low: Array | None = None
    high: Array | None = None
    mean_clip: float | None = None
    groups: tuple[int, ...] | None = None
    log_std: Array | None = None
    std_weight: Array | None = None
    log_std_range: Array | None = None
    sde_std: Array | None = None
    atoms: Array | None = None

    def __post_init__(self) -> None:
        if self.kind not in HEAD_KINDS:
            raise PolicyError(f"the head '{self.kind}' isn't known. Choose from: {', '.join(HEAD_KINDS)}.")
        may_be_infinite = ["log_std_range"] if self.rescales else ["log_std_range", "low", "high"]
        for name in ARRAY_FIELDS:
            if (values := getattr(self, name)) is not None:
                array = real_array(values, f"the head's {name}", finite=name not in may_be_infinite)
                object.__setattr__(self, name, np.atleast_1d(array))
        if self.groups is not None:
            object.__setattr__(self, "groups", tuple(int(size) for size in self.groups))
        if (self.low is None) != (self.high is None) or (self.clips and self.low is None):
            raise PolicyError("the head needs both action bounds. Give them with --action-bounds LOW HIGH.")
        if self.mean_clip is not None and not self.mean_clip > 0:
            raise PolicyError("the head's mean_clip must be positive.")

    def check(self, n_features: int, n_outputs: int) -> None:
        """Raise PolicyError unless it fits an output layer that maps `n_features` values to `n_outputs`."""
        has_q_values = self.rule.output_name == "Q-value"
        if self.atoms is not None and (not has_q_values or self.atoms.ndim > 1 or not self.atoms.size):
            raise PolicyError("the head's atoms must be a vector, and its kind argmax.")
        if n_outputs % self._outputs_each:
            raise PolicyError(
                f"its {self.kind} head needs {self._outputs_each} outputs for each action, but the network "
                f"has {n_outputs}. Choose another with --head."
            )
        n_outputs = self.width(n_outputs)
        per_action: list[tuple[int, ...]] = [(1,), (n_outputs,)]
        shapes: dict[str, list[tuple[int, ...]]] = {
            "low": per_action,
            "high": per_action,
            "log_std": per_action,
            "std_weight": [(n_outputs, n_features)],
            "log_std_range": [(2,)],
            "sde_std": [(n_features, n_outputs), (n_features, 1)],
        }
        for name, allowed in shapes.items():
            if (values := getattr(self, name)) is not None and values.shape not in allowed:
                raise PolicyError(
                    f"the head's {name} has shape {values.shape}, which doesn't fit a network with "
                    f"{n_outputs} output(s). Check that both come from the same policy."
                )
        if self.low is not None and self.high is not None and (self.low > self.high).any():
            raise PolicyError("the lower action bound is above the upper one. Give LOW first, then HIGH.")
        if self.groups is not None and (sum(self.groups) != n_outputs or min(self.groups) < 1):
            raise PolicyError(f"the action space has {self.groups} options but the network has {n_outputs}.")

    @property
    def rule(self) -> HeadKind:
        """This kind's entry in the table of heads. It is internal, and may change."""
        return HEAD_KINDS[self.kind]

    @property
    def discrete(self) -> bool:
        """Whether actions are choices rather than amounts."""
        return self.rule.ending in ("sign", "greatest")

    @property
    def picks_option(self) -> bool:
        """Whether each choice takes the option with the greatest output."""
        return self.rule.ending == "greatest"

    @property
    def clips(self) -> bool:
        """Whether the output is clipped to the action bounds."""
        return self.rule.ending == "clip"

    @property
    def rescales(self) -> bool:
        """Whether a smooth function takes the output between -1 and 1, and then to the action bounds."""
        return self.rule.ending == "rescale"

    @property
    def saturates(self) -> bool:
        """Whether an output that is large enough puts the action at its bound, or within 1% of it."""
        return self.clips or self.rule.saturates_at is not None

    @property
    def stochastic(self) -> bool:
        """Whether sampled actions can differ from the deterministic one."""
        return self.log_std is not None or self.sde_std is not None or self.rule.draw is not None

    @property
    def _outputs_each(self) -> int:
        return self.rule.outputs_per_action if self.atoms is None else len(self.atoms)

    def width(self, n_outputs: int) -> int:
        """Returns the number of continuous actions, or of discrete options, that `n_outputs` stand for."""
        return n_outputs // self._outputs_each

    def option_counts(self, n_outputs: int) -> tuple[int, ...]:
        """Returns the number of options in each discrete choice, for a network with `n_outputs` outputs.

        The result is empty if the actions are continuous.
        """
        if self.picks_option:
            return self.groups or (self.width(n_outputs),)
        return (2,) * n_outputs if self.discrete else ()

    def act(self, output: Array, noise: Array | float = 0.0) -> Array:
        """Returns the actions for (n, outputs) `output`, with `noise` added before any squashing."""
        return self._apply_ending(self.rule.formula(NUMPY, *self._arguments(output, noise)))

    def sample(self, output: Array, features: Array, rng: np.random.Generator) -> Array:
        """Returns actions drawn by `rng`, for (n, outputs) `output` and the `features` before it."""
        if self.rule.draw:
            return self._apply_ending(self.rule.draw(rng, *self._arguments(output)))
        if self.stochastic:
            return self.act(output, self.std(features) * rng.standard_normal(output.shape))
        return self.act(output)

    def _arguments(self, output: Array, noise: Array | float = 0.0) -> list[Array]:
        """The output as the kind's formula takes it."""
        if self.mean_clip is not None:
            output = np.clip(output, -self.mean_clip, self.mean_clip)
        return np.split(output + noise, self.rule.outputs_per_action, axis=-1)

    def _apply_ending(self, values: Array) -> Array:
        match self.rule.ending:
            case "clip":
                return np.clip(values, self.low, self.high)
            case "rescale" if self.low is not None and self.high is not None:
                return np.asarray(self.low + 0.5 * (values + 1) * (self.high - self.low))
            case "sign":
                return (values > 0).astype(np.int64)
            case "greatest":
                choices = [options.argmax(axis=-1) for options in split_choices(self, values)]
                return np.asarray(choices[0]) if self.groups is None else np.stack(choices, axis=-1)
        return values

    def std(self, features: Array) -> Array:
        """Returns the Gaussian's spread (n, actions) before squashing, for the last layer's `features`."""
        if self.sde_std is not None:
            return np.asarray(np.sqrt(features**2 @ self.sde_std**2 + SDE_EPSILON))
        if self.log_std is None:
            raise PolicyError("this policy has no Gaussian spread. Colour by action or pattern instead.")
        log_std = np.broadcast_to(self.log_std, (len(features), len(self.log_std)))
        if self.std_weight is not None:
            log_std = log_std + features @ self.std_weight.T
        if self.log_std_range is not None:
            log_std = np.clip(log_std, self.log_std_range[0], self.log_std_range[1])
        return np.asarray(np.exp(log_std))

    def probabilities(self, output: Array) -> Array:
        """Returns each option's probability, for (n, outputs) `output`; for action values, their softmax."""
        if self.rule.ending == "sign":
            return np.asarray(0.5 + 0.5 * np.tanh(0.5 * output))
        if not self.discrete:
            raise PolicyError("this policy's actions are continuous. Colour by action or std instead.")
        return np.concatenate([_softmax(part) for part in split_choices(self, output)], axis=-1)

    def __str__(self) -> str:
        text = self.kind
        if self.atoms is not None:
            text += f" of the mean over {len(self.atoms)} atoms"
        if self.mean_clip is not None:
            text = f"clip to ±{self.mean_clip:g}, then {text}"
        if self.low is not None and self.high is not None:
            text += f" to {np.round(self.low, 6).tolist()} .. {np.round(self.high, 6).tolist()}"
        if self.std_weight is not None or self.sde_std is not None:
            text += "; Gaussian spread depends on the state"
        elif self.log_std is not None:
            text += "; constant Gaussian spread"
        return text


def saturation_limits(head: Head) -> tuple[Any, Any]:
    """The outputs beyond which a continuous action is at its limit, or within 1% of it if it is squashed."""
    reach = min(head.mean_clip or np.inf, head.rule.saturates_at or np.inf)
    return _clipped_range(head, reach)


def clip_limits(head: Head) -> tuple[Any, Any]:
    """The outputs beyond which a clip holds a continuous action exactly constant."""
    return _clipped_range(head, head.mean_clip or np.inf)


def _clipped_range(head: Head, reach: float) -> tuple[Any, Any]:
    if head.clips:
        return np.clip(-reach, head.low, head.high), np.clip(reach, head.low, head.high)
    return -reach, reach


def squashed_range(head: Head) -> tuple[Array, Array]:
    """The bounds of the actions of a head that rescales."""
    if head.low is None or head.high is None:
        return -np.ones(1), np.ones(1)
    return head.low, head.high


def action_slopes(head: Head, output: Array) -> Array:
    """The derivative of each continuous action by its own output."""
    if head.rule.slope is None:
        raise PolicyError(f"the action of a {head.kind} head has no slope.")
    lowest, highest = clip_limits(head)
    slopes = np.where((output > lowest) & (output < highest), head.rule.slope(NUMPY, output), 0.0)
    if head.rescales:
        low, high = squashed_range(head)
        slopes = slopes * (high - low) / 2
    return slopes


def split_choices(head: Head, output: Array) -> list[Array]:
    """The logits or action values of each discrete choice."""
    if head.atoms is not None:
        shape = (*output.shape[:-1], head.width(output.shape[-1]), len(head.atoms))
        output = _softmax(output.reshape(shape)) @ head.atoms
    return np.split(output, np.cumsum(head.groups or [0])[:-1], axis=-1)


def _softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
