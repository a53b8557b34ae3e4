"""The settings of a training run."""

import json
import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..errors import SettingsError, naming
from ..text import decode_text
from .point_mass import POINT_MASS

HEADS = ("auto", "gaussian", "state-gaussian", "tanh-gaussian", "tanh-state-gaussian", "softmax")
_MOST_LAYERS, _MOST_UNITS, _MOST_SEEDS = 256, 8192, 1000
_ALLOWED = {
    "epochs": (0, 1e6),
    "rollouts": (1, 1e5),
    "steps": (1, 1e7),
    "passes": (1, 1e4),
    "minibatch": (2, 1e9),
    "learning_rate": (0, 1e38),
    "gamma": (0, 1),
    "gae_lambda": (0, 1),
    "clip": (1e-6, 1e6),
    "entropy": (0, 1e6),
    "value_weight": (0, 1e6),
    "max_grad_norm": (1e-9, math.inf),
    "log_std": (-20, 2),
    "reward_shift": (-1e30, 1e30),
    "reward_scale": (1e-30, 1e30),
}


@dataclass(frozen=True)
class TrainConfig:
    """Everything that decides a run's result. docs/training.md describes each setting."""

    env: str = POINT_MASS
    policy: str = "2x16"
    value: str = "2x64"
    head: str = "auto"
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    epochs: int = 100
    rollouts: int = 16
    steps: int = 250
    passes: int = 4
    minibatch: int = 500
    learning_rate: float = 3e-3
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    entropy: float = 0.0
    value_weight: float = 0.5
    max_grad_norm: float = 0.5
    log_std: float = 0.0
    reward_shift: float | None = None  # -1 for the point mass, else 0
    reward_scale: float | None = None  # 1 - gamma, which keeps values near the size of rewards
    start_noise: bool = False

    def __post_init__(self) -> None:
        def settle(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        settle("env", POINT_MASS if self.env == "PointMass-v0" else self.env)
        settle("policy", shape_name(parse_shape(self.policy)))
        settle("value", shape_name(parse_shape(self.value)))
        settle("seeds", parse_seeds(self.seeds))
        for entry in fields(self):
            if entry.name in _ALLOWED and (value := getattr(self, entry.name)) is not None:
                settle(entry.name, _number(entry.name, value, whole=entry.type is int))
        if self.reward_shift is None:
            settle("reward_shift", -1.0 if self.env == POINT_MASS else 0.0)
        if self.reward_scale is None:
            # Near the goal the point mass's rewards are tiny, and at 1 - gamma some seeds stop short of it.
            settle("reward_scale", 0.1 if self.env == POINT_MASS else round(1 - self.gamma, 12) or 1.0)
        if not isinstance(self.env, str) or not isinstance(self.start_noise, bool):
            raise SettingsError("env must be text in quotes, and start_noise true or false.")
        if self.head not in HEADS:
            raise SettingsError(f"the head '{self.head}' isn't known. Choose from: {', '.join(HEADS)}.")
        if self.start_noise and self.env != POINT_MASS:
            raise SettingsError("start_noise is an option of the point mass alone. Leave it out.")

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "TrainConfig":
        known = [entry.name for entry in fields(cls)]
        return cls(**known_keys(table, known))

    def to_toml(self) -> str:
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return "".join(
            f"{name} = {repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)}\n"
            for name, value in values.items()
        )


def _number(name: str, value: Any, whole: bool) -> float:
    low, high = _ALLOWED[name]
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or not low <= value <= high or (whole and value != int(value)):
        kind = "a whole number" if whole else "a number"
        raise SettingsError(f"{name} must be {kind} from {low:g} to {high:g}, not {value!r}.")
    return int(value) if whole else float(value)


def known_keys(table: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
    """The table with its keys spelt as in `known`. A misspelt key is an error, never a silent default."""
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


def parse_shape(shape: Any) -> tuple[int, ...]:
    """Hidden widths from `2x16` (two layers of 16), `32,2,2`, a mix of both, or a list."""
    text = ",".join(map(str, shape)) if isinstance(shape, list | tuple) else str(shape)
    parts = [
        re.fullmatch(r"\s*(?:([1-9]\d{0,2})\s*[xX×]\s*)?([1-9]\d{0,5})\s*", part) for part in text.split(",")
    ]
    widths = tuple(int(part[2]) for part in parts if part for _ in range(int(part[1] or 1)))
    if not all(parts) or len(widths) > _MOST_LAYERS or max(widths) > _MOST_UNITS:
        raise SettingsError(
            f"'{text}' isn't a network shape. Write layers x width, like 2x16, or widths, like 32,2,2 "
            f"(at most {_MOST_LAYERS} layers of {_MOST_UNITS} units)."
        )
    return widths


def shape_name(widths: tuple[int, ...]) -> str:
    return f"{len(widths)}x{widths[0]}" if len(set(widths)) == 1 else ",".join(map(str, widths))


def parse_seeds(seeds: Any) -> tuple[int, ...]:
    """Seeds from `3`, `0-4`, `0,2,5-7` or a list."""
    text = ",".join(map(str, seeds)) if isinstance(seeds, list | tuple) else str(seeds)
    parts = [re.fullmatch(r"\s*(\d{1,18})\s*(?:[-–]\s*(\d{1,18})\s*)?", part) for part in text.split(",")]
    spans = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
    if not all(parts) or not all(spans) or sum(map(len, spans)) > _MOST_SEEDS:
        raise SettingsError(f"'{text}' isn't a list of seeds. Write 3, 0-4 or 0,2,5 (at most {_MOST_SEEDS}).")
    return tuple(sorted({seed for span in spans for seed in span}))
