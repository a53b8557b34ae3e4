"""A policy's head: a kind from the table in `head_kinds.py`, with its action bounds and its spread."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from ..errors import PolicyError
from ..support.arrays import Array, real_array
from .activations import NUMPY, Activation
from .head_kinds import HEAD_KINDS, KNOWN_KINDS, MEAN_SQUASHES, HeadKind

ARRAY_FIELDS = (
    "low",
    "high",
    "log_std",
    "std_weight",
    "log_std_range",
    "sde_std",
    "atoms",
    "scale",
    "offset",
)
SDE_EPSILON = 1e-6  # what Stable-Baselines3 adds to gSDE's variance
# Each of these fields has no effect without the other.
_NEEDS = {"std_weight": "log_std", "log_std_range": "log_std", "mean_scale": "mean_squash"}


@dataclass(frozen=True, eq=False)
class Head:
    """What turns the network's output into an action, and how a stochastic policy samples around that.

    A continuous action is made in four steps. The output becomes a mean, by `mean_clip` or `mean_squash`.
    A sampled action then gets Gaussian noise. Next `kind` is applied, and last `scale` and `offset`.
    A field that would have no effect raises PolicyError.

    Attributes:
        kind: For continuous actions, `linear` is the output itself, `clip` clips it to the bounds, and
            `tanh` squashes it between them. `beta` is the mean of a Beta distribution between the bounds,
            whose two parameters are softplus + 1 of the output's two halves. For discrete actions,
            `argmax` takes the greatest Q-value, `softmax` takes the greatest logit and can sample, and
            `binary` is 1 wherever the output is positive. With `unknown`, there are outputs but no actions.
        low, high: The action bounds, as numbers or (actions,). For `tanh` and `beta`, they default to ±1.
        mean_clip: The mean is the output, clipped to ± this.
        groups: For several discrete choices at once, the number of options in each.
        log_std: A Gaussian's log standard deviation. With `std_weight`, it is that layer's bias.
        std_weight: The weights (actions, last hidden width) of a second output layer that gives `log_std`.
        log_std_range: The limits to which the log standard deviation is clipped.
        sde_std: gSDE's noise scales, (last hidden width, actions).
        atoms: For a distributional `argmax` (C51), the returns that each action's logits stand for.
        scale, offset: Numbers or (actions,). The action is `offset + scale *` what `kind` gives.
        mean_squash, mean_scale: With "tanh" or "softsign", the mean is `mean_scale` (by default 1) times
            that function of the output.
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
    scale: Array | None = None
    offset: Array | None = None
    mean_squash: str | None = None
    mean_scale: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kind, str) or self.kind not in HEAD_KINDS:
            raise PolicyError(f"the head '{self.kind}' isn't known. Choose from: {', '.join(KNOWN_KINDS)}.")
        for name, reason in _unused_fields(self.kind, head_fields(self)).items():
            raise PolicyError(f"the head's {name} would have no effect, because {reason}")
        may_be_infinite = ["log_std_range"] if self.rescales else ["log_std_range", "low", "high"]
        for name in ARRAY_FIELDS:
            if (values := getattr(self, name)) is not None:
                array = real_array(values, f"the head's {name}", finite=name not in may_be_infinite)
                object.__setattr__(self, name, np.atleast_1d(array))
        if self.groups is not None:
            sizes = real_array(self.groups, "the head's groups", 1)
            if not sizes.size or (sizes % 1).any():
                raise PolicyError("the head's groups must be whole numbers: the options in each choice.")
            object.__setattr__(self, "groups", tuple(int(size) for size in sizes))
        self._check_bounds()
        self._check_mean()

    def _check_bounds(self) -> None:
        low, high = self.low, self.high
        if (low is None) != (high is None) or (self.clips and low is None):
            raise PolicyError("the head needs both action bounds. Give them with --action-bounds LOW HIGH.")
        if low is None or high is None:
            return
        if low.shape != high.shape and 1 not in (low.size, high.size):
            raise PolicyError(
                f"the head has {low.size} lower bounds but {high.size} upper ones. Give a pair each."
            )
        if (low > high).any():
            raise PolicyError("the lower action bound is above the upper one. Give LOW first, then HIGH.")
        if np.isposinf(low).any() or np.isneginf(high).any():
            raise PolicyError("no finite action lies between the action bounds. Check their signs.")

    def _check_mean(self) -> None:
        if isinstance(self.mean_clip, Real) and self.mean_clip == math.inf:  # It is never reached.
            object.__setattr__(self, "mean_clip", None)
        for name in ("mean_clip", "mean_scale"):
            if (value := getattr(self, name)) is None:
                continue
            if not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise PolicyError(f"the head's {name} must be positive, and a single number.")
            if isinstance(value, np.generic):  # JSON can't hold NumPy's numbers.
                object.__setattr__(self, name, value.item())
        if self.mean_squash is None:
            return
        if not isinstance(self.mean_squash, str) or self.mean_squash not in MEAN_SQUASHES:
            raise PolicyError(f"the head's mean_squash must be one of: {', '.join(MEAN_SQUASHES)}.")
        if self.mean_clip is not None:
            raise PolicyError("the head's mean is either clipped or squashed. Leave out one of the two.")
        reach = self.mean_scale or 1.0
        object.__setattr__(self, "mean_scale", float(reach))
        if self.clips and (np.any(np.asarray(self.low) >= reach) or np.any(np.asarray(self.high) <= -reach)):
            raise PolicyError(
                f"the head's mean stays within ±{reach:g}, so it never reaches the action bounds. Check both."
            )

    def check(self, n_features: int, n_outputs: int) -> None:
        """Raise PolicyError unless it fits an output layer that maps `n_features` values to `n_outputs`."""
        if self.atoms is not None and (self.atoms.ndim > 1 or not self.atoms.size):
            raise PolicyError("the head's atoms must be a vector.")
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
            "scale": per_action,
            "offset": per_action,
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
        if self.log_std_range is not None and self.log_std_range[0] > self.log_std_range[1]:
            raise PolicyError("the head's log_std_range is reversed. Give the lower limit first.")
        if self.groups is not None and (sum(self.groups) != n_outputs or min(self.groups) < 1):
            raise PolicyError(f"the action space has {self.groups} options but the network has {n_outputs}.")

    @property
    def rule(self) -> HeadKind:
        """This kind's entry in the table of heads. It is internal, and may change."""
        return HEAD_KINDS[self.kind]

    @property
    def is_known(self) -> bool:
        """Whether it gives actions. If nothing showed how outputs become actions, it doesn't."""
        return self.rule.ending != "unknown"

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
    def is_curved(self) -> bool:
        """Whether a smooth function, such as tanh, lies between the output and a continuous action."""
        return self.rescales or self.mean_squash is not None

    @property
    def is_identity(self) -> bool:
        """Whether the deterministic action is the output itself."""
        changes = (self.mean_clip, self.mean_squash, self.scale, self.offset)
        return self.rule.ending == "none" and all(change is None for change in changes)

    @property
    def saturates(self) -> bool:
        """Whether an output that is large enough puts the action at its bound, or within 1% of it."""
        return self.clips or self.rule.saturates_at is not None or self.mean_squash is not None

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
        """Returns the actions for (n, outputs) `output`, with `noise` added to the mean."""
        require_known(self, "acting")
        return self._finish(self.rule.formula(NUMPY, *self._arguments(output, noise)))

    def sample(self, output: Array, features: Array, rng: np.random.Generator) -> Array:
        """Returns actions drawn by `rng`, for (n, outputs) `output` and the `features` before it."""
        if self.rule.draw:
            return self._finish(self.rule.draw(rng, *self._arguments(output)))
        if self.stochastic:
            return self.act(output, self.std(features) * rng.standard_normal(output.shape))
        return self.act(output)

    def _arguments(self, output: Array, noise: Array | float = 0.0) -> list[Array]:
        """The output as the kind's formula takes it."""
        mean, count = _mean(self, output) + noise, self.rule.outputs_per_action
        return [mean] if count == 1 else np.split(mean, count, axis=-1)

    def _finish(self, values: Array) -> Array:
        return scaled(self, self._apply_ending(values))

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
        """Returns the Gaussian's spread (n, actions) around the mean, for the last layer's `features`."""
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
        require_known(self, "a probability")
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
        if self.mean_squash is not None:
            text = f"{self.mean_scale:g} × {self.mean_squash}, then {text}"
        if self.low is not None and self.high is not None:
            text += f" to {np.round(self.low, 6).tolist()} .. {np.round(self.high, 6).tolist()}"
        if self.scale is not None:
            text += f", times {np.round(self.scale, 6).tolist()}"
        if self.offset is not None:
            text += f", plus {np.round(self.offset, 6).tolist()}"
        if self.std_weight is not None or self.sde_std is not None:
            text += "; Gaussian spread depends on the state"
        elif self.log_std is not None:
            text += "; constant Gaussian spread"
        return text


def require_known(head: Head, needed_by: str) -> None:
    """Raise PolicyError if the head gives no action. `needed_by` is a noun, such as "a control law"."""
    if not head.is_known:
        raise PolicyError(
            f"{needed_by} needs the policy's action, but nothing shows how its outputs become one.",
            remedy=f"Load or map its checkpoint with --head (head= in Python): {', '.join(KNOWN_KINDS)}.",
        )


def head_fields(head: Head) -> dict[str, Any]:
    """The fields besides `kind` that are set."""
    values = {field.name: getattr(head, field.name) for field in fields(head) if field.name != "kind"}
    return {name: value for name, value in values.items() if value is not None}


def head_keeping(kind: str, values: Mapping[str, Any]) -> Head:
    """A head of that kind, with those of the fields in `values` that it has a use for."""
    given = {name: value for name, value in values.items() if value is not None}
    unused = _unused_fields(kind, given) if kind in HEAD_KINDS else {}
    return Head(kind, **{name: value for name, value in given.items() if name not in unused})


def _unused_fields(kind: str, given: Mapping[str, Any]) -> dict[str, str]:
    """Each of the `given` fields that a head of that kind would ignore, with the reason and the remedy."""
    unused = {}
    for name in given:
        needed = _NEEDS.get(name)
        if name not in HEAD_KINDS[kind].options:
            takers = [other for other in KNOWN_KINDS if name in HEAD_KINDS[other].options]
            unused[name] = (
                f"its kind is {kind}. Leave it out, or choose with --head from: {', '.join(takers)}."
            )
        elif name == "log_std" and "sde_std" in given:
            unused[name] = "sde_std gives the spread. Leave out one of the two."
        elif needed and (needed not in given or needed in unused):
            unused[name] = f"it has no {needed}. Give both or neither."
    return unused


def _mean(head: Head, output: Array) -> Array:
    if head.mean_clip is not None:
        return np.clip(output, -head.mean_clip, head.mean_clip)
    if head.mean_squash is not None:
        return np.asarray(np.multiply(head.mean_scale or 1.0, Activation(head.mean_squash)(output)))
    return output


def _output_for_mean(head: Head, mean: Any) -> Any:
    """The output that is squashed to `mean`. It is infinite if the mean never gets that far."""
    if head.mean_squash is None:
        return mean
    with np.errstate(divide="ignore"):
        return MEAN_SQUASHES[head.mean_squash](np.clip(np.divide(mean, head.mean_scale or 1.0), -1, 1))


def scaled(head: Head, values: Array) -> Array:
    """Apply the head's last step, its scale and offset, to (..., actions) values."""
    if head.scale is not None:
        values = values * head.scale
    if head.offset is not None:
        values = values + head.offset
    return values


def action_range(head: Head, n_actions: int) -> tuple[Array, Array]:
    """The (n_actions,) bounds of a continuous deterministic action. They are infinite where it has none."""
    require_known(head, "the range of actions")
    if head.clips or head.rescales:
        ends = np.array(np.broadcast_arrays(*squashed_range(head)))
    else:
        ends = np.array([[-1.0], [1.0]]) * (head.mean_clip or head.mean_scale or np.inf)
    if head.scale is not None:
        ends = np.where(head.scale == 0, 0.0, ends)  # 0 times infinity is NaN
    low, high = np.sort(scaled(head, np.broadcast_to(ends, (2, n_actions))), axis=0)
    return low, high


def saturation_limits(head: Head) -> tuple[Any, Any]:
    """The outputs beyond which a continuous action is at its limit, or within 1% of it if it is squashed."""
    reach = min(head.mean_clip or np.inf, _output_for_mean(head, head.rule.saturates_at or np.inf))
    if head.mean_squash is not None:
        reach = min(reach, MEAN_SQUASHES[head.mean_squash](np.array(0.99)))
    return _clipped_range(head, reach)


def clip_limits(head: Head) -> tuple[Any, Any]:
    """The outputs beyond which a clip holds a continuous action exactly constant."""
    return _clipped_range(head, head.mean_clip or np.inf)


def _clipped_range(head: Head, reach: float) -> tuple[Any, Any]:
    if head.clips:
        low, high = _output_for_mean(head, head.low), _output_for_mean(head, head.high)
        return np.clip(-reach, low, high), np.clip(reach, low, high)
    return -reach, reach


def squashed_range(head: Head) -> tuple[Array, Array]:
    """The bounds of a head that clips or rescales, before its scale and offset."""
    if head.low is None or head.high is None:
        return -np.ones(1), np.ones(1)
    return head.low, head.high


def action_slopes(head: Head, output: Array) -> Array:
    """The derivative of each continuous action by its own output."""
    lowest, highest = clip_limits(head)
    return np.where((output > lowest) & (output < highest), unclipped_slopes(head, output), 0.0)


def unclipped_slopes(head: Head, output: Array) -> Array:
    """The same where no clip holds the action. Its size falls as the output moves away from 0."""
    require_known(head, "the action's gain")
    if head.rule.slope is None:
        raise PolicyError(f"the action of a {head.kind} head has no slope.")
    slopes = np.ones(output.shape) * head.rule.slope(NUMPY, _mean(head, output))
    if head.mean_squash is not None:
        slopes = slopes * head.mean_scale * Activation(head.mean_squash).slope(output)
    if head.rescales:
        low, high = squashed_range(head)
        slopes = slopes * (high - low) / 2
    return np.asarray(slopes if head.scale is None else slopes * head.scale)


def split_choices(head: Head, output: Array) -> list[Array]:
    """The logits or action values of each discrete choice."""
    if head.atoms is not None:
        shape = (*output.shape[:-1], head.width(output.shape[-1]), len(head.atoms))
        output = _softmax(output.reshape(shape)) @ head.atoms
    return np.split(output, np.cumsum(head.groups or [0])[:-1], axis=-1)


def _softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
