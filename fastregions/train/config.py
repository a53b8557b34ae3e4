"""The settings of a training run, and how they are read from and written to TOML."""

import json
import math
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from ..episodes.point_mass import POINT_MASS
from ..errors import SettingsError, naming
from ..policy.activations import Activation
from ..support.option_tables import OptionTable, option, set_field
from ..support.text import decode_text
from .initializers import INITIALIZERS

_MOST_LAYERS = 256
_MOST_UNITS = 8192
_MOST_SEEDS = 1000
_PPO = "PPO"


class ActionDistribution(NamedTuple):
    discrete: bool = False  # a softmax over options, rather than a Gaussian
    squashed: bool = False  # by tanh, rather than clipped to the action bounds
    std_follows_state: bool = False  # the log-std is a second output of the network


DISTRIBUTIONS = {
    "gaussian": ActionDistribution(),
    "state-gaussian": ActionDistribution(std_follows_state=True),
    "tanh-gaussian": ActionDistribution(squashed=True),
    "tanh-state-gaussian": ActionDistribution(squashed=True, std_follows_state=True),
    "softmax": ActionDistribution(discrete=True),
}


@dataclass(frozen=True)
class TrainConfig(OptionTable):
    """Everything that decides a run's result. docs/training.md describes each setting."""

    env: str = option(POINT_MASS, "A Gymnasium id.", metavar="ID")
    policy: str = option("2x16", "The policy's hidden layers, like 32,2,2.", metavar="SHAPE")
    value: str = option("2x64", "The value network's hidden layers.", metavar="SHAPE")
    head: str = option("auto", "The action's distribution.", choices=("auto", *DISTRIBUTIONS))
    seeds: tuple[int, ...] = option((0, 1, 2, 3, 4), "Like 3, 0-4 or 0,2,5.", flag_type=str, shown="0-4")
    epochs: int = option(100, "Epochs to train.", bounds=(0, 1e6))
    rollouts: int = option(16, "Environments per seed.", panel=_PPO, bounds=(1, 1e5))
    steps: int = option(250, "Steps per rollout and epoch.", panel=_PPO, bounds=(1, 1e7))
    passes: int = option(4, "Passes over an epoch's steps.", panel=_PPO, bounds=(1, 1e4))
    minibatch: int = option(500, "Steps per update.", panel=_PPO, bounds=(2, 1e9))
    learning_rate: float = option(3e-3, "Falls linearly to 0.", panel=_PPO, bounds=(0, 1e38))
    gamma: float = option(0.99, "Discount factor.", panel=_PPO, bounds=(0, 1))
    gae_lambda: float = option(0.95, "GAE's lambda.", panel=_PPO, bounds=(0, 1))
    clip: float = option(0.2, "Clip range of the probability ratio.", panel=_PPO, bounds=(1e-6, 1e6))
    entropy: float = option(0.0, "Weight of the entropy bonus.", panel=_PPO, bounds=(0, 1e6))
    value_weight: float = option(0.5, "Weight of the value loss.", panel=_PPO, bounds=(0, 1e6))
    max_grad_norm: float = option(
        0.5, "Limit on each seed's gradient norm.", panel=_PPO, bounds=(1e-9, math.inf)
    )
    log_std: float = option(0.0, "Initial log of the Gaussian's std.", panel=_PPO, bounds=(-20, 2))
    reward_shift: float | None = option(
        None, "Added to rewards.", panel=_PPO, bounds=(-1e30, 1e30), shown="0; point mass -1"
    )
    reward_scale: float | None = option(
        None,
        "Multiplies the shifted rewards.",
        panel=_PPO,
        bounds=(1e-30, 1e30),
        shown="1 - gamma; point mass 0.1",
    )
    start_noise: bool = option(False, "Vary the point mass's start.", negatable=True)
    activation: str = option("relu", "For both networks, such as tanh or leaky_relu:0.2.", metavar="NAME")
    init: str = option(
        "orthogonal",
        "Orthogonal with zero biases, torch's default, or He with small biases.",
        choices=tuple(INITIALIZERS),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        set_field(self, "policy", shape_name(parse_shape(self.policy)))
        set_field(self, "value", shape_name(parse_shape(self.value)))
        set_field(self, "seeds", parse_seeds(self.seeds))
        set_field(self, "activation", str(Activation.parse(self.activation)))
        if self.reward_shift is None:
            set_field(self, "reward_shift", -1.0 if self.env == POINT_MASS else 0.0)
        if self.reward_scale is None:
            # Scaling by 1 - gamma keeps values near the size of rewards. The point mass needs more: its
            # rewards are tiny near the goal, and at that scale some seeds stop short of it.
            usual_scale = round(1 - self.gamma, 12) or 1.0
            set_field(self, "reward_scale", 0.1 if self.env == POINT_MASS else usual_scale)
        if not isinstance(self.env, str) or not isinstance(self.start_noise, bool):
            raise SettingsError("env must be text in quotes, and start_noise true or false.")
        if self.start_noise and self.env != POINT_MASS:
            raise SettingsError("start_noise is an option of the point mass alone. Leave it out.")
        if Activation.parse(self.activation).name == "prelu":
            raise SettingsError("training doesn't learn PReLU's slopes. Use leaky_relu:SLOPE.")

    def to_toml(self, leave_out: Collection[str] = ()) -> str:
        """Studies name their folders by a hash of this text, so its format must not change."""
        lines = []
        for name, value in asdict(self).items():
            # TOML writes values as JSON does, except for an infinite float.
            text = repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
            if name not in leave_out:
                lines.append(f"{name} = {text}\n")
        return "".join(lines)


def training_settings(table: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `TrainConfig` that a TOML table holds."""
    return known_keys(table, [entry.name for entry in fields(TrainConfig)])


def known_keys(table: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
    """Check a table's keys against `known`, ignoring letter case and taking a hyphen for an underscore."""
    result = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in result:
            raise SettingsError(f"'{name}' is set twice. Keep one.")
        if name not in known:
            close = get_close_matches(name, known, 1)
            hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
            raise SettingsError(f"there is no setting '{key}'. {hint}")
        result[name] = value
    return result


def read_toml(path: Path) -> dict[str, Any]:
    with naming(path):
        try:
            table = tomllib.loads(decode_text(path.read_bytes()))
        except OSError as error:
            raise SettingsError(f"can't read it: {error.strerror}. Check the path.") from None
        except tomllib.TOMLDecodeError as error:
            raise SettingsError(f'it isn\'t valid TOML: {error}. Write lines like policy = "2x16".') from None
        if not table:
            raise SettingsError('it holds no settings. Write lines like policy = "2x16".')
    return table


def _comma_separated(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def parse_shape(shape: Any) -> tuple[int, ...]:
    """Read hidden widths from `2x16` (two layers of 16), `32,2,2`, a mix of both, or a list."""
    text = _comma_separated(shape)
    pattern = r"\s*(?:(?P<layers>[1-9]\d{0,2})\s*[xX×]\s*)?(?P<width>[1-9]\d{0,5})\s*"
    matches = [re.fullmatch(pattern, part) for part in text.split(",")]
    widths = []
    for match in filter(None, matches):
        widths += [int(match["width"])] * int(match["layers"] or 1)
    if not all(matches) or len(widths) > _MOST_LAYERS or max(widths) > _MOST_UNITS:
        raise SettingsError(
            f"'{text}' isn't a network shape. Write layers x width, like 2x16, or widths, like 32,2,2 "
            f"(at most {_MOST_LAYERS} layers of {_MOST_UNITS} units)."
        )
    return tuple(widths)


def shape_name(widths: tuple[int, ...]) -> str:
    return f"{len(widths)}x{widths[0]}" if len(set(widths)) == 1 else _comma_separated(widths)


def parse_seeds(seeds: Any) -> tuple[int, ...]:
    """Read seeds from `3`, `0-4`, `0,2,5-7` or a list."""
    text = _comma_separated(seeds)
    pattern = r"\s*(?P<first>\d{1,18})\s*(?:[-–]\s*(?P<last>\d{1,18})\s*)?"
    matches = [re.fullmatch(pattern, part) for part in text.split(",")]
    spans = [
        range(int(match["first"]), int(match["last"] or match["first"]) + 1) for match in matches if match
    ]
    if not all(matches) or not all(spans) or sum(map(len, spans)) > _MOST_SEEDS:
        raise SettingsError(f"'{text}' isn't a list of seeds. Write 3, 0-4 or 0,2,5 (at most {_MOST_SEEDS}).")
    return tuple(sorted({seed for span in spans for seed in span}))
