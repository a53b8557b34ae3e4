"""Read experiments from their TOML files. docs/study.md gives the format."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...episodes.point_mass import POINT_MASS
from ...errors import SettingsError, naming
from ...measure.measure_table import MEASURES as MAP_MEASURES
from ...space.box import Box
from ..config import TrainConfig, known_keys, read_toml, training_settings

_ORIGINALS = ("gallery", "fixed-units", "fixed-params", "narrow-layers", "value-net", "higher-dim")
_REPEATS = (
    "gallery-torch",
    "gallery-he",
    "fixed-units-torch",
    "fixed-units-he",
)  # with other initialisations
SHIPPED = (*_ORIGINALS, *_REPEATS)  # each is a TOML file beside this one
BOX_MEASURES = {
    "box_regions": "generated in the box",
    "box_visited": "visited in the box",
    "box_ratio": "visited ÷ generated, in the box",
    "box_share_inside": "share of states in the box",
}
MEASURES = (*MAP_MEASURES, "area_near_goal", "area_along_path", *BOX_MEASURES)
# Settings that the first release lacked, with the values that it always used.
_LATER_SETTINGS = {"activation": "relu", "init": "orthogonal"}
_POINT_MASS_LEARNED = {"measure": "return", "at_least": 850}


@dataclass(frozen=True)
class NetworkGroup:
    """Networks that are compared with one another."""

    name: str
    configs: tuple[TrainConfig, ...]
    learned_measure: str
    learned_at: float  # a seed has learned if its last epoch's `learned_measure` is at least this
    box: Box | None = None  # the box in which regions are counted at a few epochs


@dataclass(frozen=True)
class Finding:
    """A claim to test, such as that the number of regions falls with depth."""

    claim: str
    measure: str
    against: str  # "training", "depth", "units" or "parameters"
    expect: str  # "rises", "falls" or "none"
    groups: tuple[str, ...]


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    figure: str  # "curves", "depth" or "gallery"
    vary: str  # the network that differs within a group: "policy" or "value"
    measures: tuple[str, ...]
    groups: tuple[NetworkGroup, ...]
    findings: tuple[Finding, ...]


def run_name(config: TrainConfig) -> str:
    """The name of a configuration's folder. Experiments that ask for the same configuration share it."""
    words = (config.env.rpartition("/")[2], "policy", config.policy[:40], "value", config.value[:40])
    # Leaving these out of the hash lets a study from the first release find its folders, and resume.
    unchanged = [name for name, value in _LATER_SETTINGS.items() if getattr(config, name) == value]
    digest = hashlib.sha256(config.to_toml(leave_out=unchanged).encode()).hexdigest()
    return re.sub(r"[^\w-]", "-", "_".join([*words, digest[:8]]))


def load_experiments(name: str, overrides: Mapping[str, Any]) -> list[Experiment]:
    """Load a shipped experiment, "all" of them, or a file. `overrides` replace their training settings."""
    if name == "all":
        paths = list(map(_shipped_path, SHIPPED))
    elif name in SHIPPED:
        paths = [_shipped_path(name)]
    elif name.endswith(".toml") or Path(name).is_file():
        paths = [Path(name)]
    else:
        raise SettingsError(
            f"there is no study '{name}'. Choose from {', '.join(SHIPPED)}, all; or give a TOML file."
        )
    return [_read_experiment(path, overrides) for path in paths]


def _shipped_path(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.toml")


def _choice(what: str, value: Any, allowed: Sequence[str]) -> str:
    if value not in allowed:
        raise SettingsError(f"{what} can't be {value!r}. Choose from: {', '.join(allowed)}.")
    return str(value)


def _table(what: str, value: Any, keys: list[str] | None = None) -> dict[str, Any]:
    """Check a TOML table and its keys, which by default are the training settings."""
    if not isinstance(value, dict):
        raise SettingsError(f"{what} must be a table of settings, not {value!r}.")
    return known_keys(value, keys) if keys else training_settings(value)


def _list(what: str, value: Any) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise SettingsError(f"{what} must be a list with at least one entry. docs/study.md has an example.")
    return value


def _read_experiment(path: Path, overrides: Mapping[str, Any]) -> Experiment:
    with naming(path):
        keys = ["title", "figure", "vary", "measures", "train", "group", "finding", "repeats"]
        table = known_keys(read_toml(path), keys)
        if "repeats" in table:
            original = _choice("repeats", table["repeats"], _ORIGINALS)
            table = read_toml(_shipped_path(original)) | table
        vary = _choice("vary", table.get("vary", "policy"), ("policy", "value"))
        settings = _table("train", table.get("train", {}))
        entries = _list("[[group]]", table.get("group"))
        groups = tuple(_read_group(entry, vary, settings, overrides) for entry in entries)
        group_names = [group.name for group in groups]
        if len(set(group_names)) < len(group_names):
            raise SettingsError("two groups have the same name. Give each its own.")
        measures = _list("measures", table.get("measures", ["n_regions", "visited", "ratio"]))
        findings = _list("[[finding]]", table["finding"]) if "finding" in table else []
        return Experiment(
            name=path.stem,
            title=str(table.get("title", path.stem)),
            figure=_choice("figure", table.get("figure", "curves"), ("curves", "depth", "gallery")),
            vary=vary,
            measures=tuple(_choice("a measure", measure, MEASURES) for measure in measures),
            groups=groups,
            findings=tuple(_read_finding(entry, group_names) for entry in findings),
        )


def _read_group(
    entry: Any, vary: str, settings: dict[str, Any], overrides: Mapping[str, Any]
) -> NetworkGroup:
    table = _table("a group", entry, ["name", "networks", "train", "learned", "box"])
    settings = settings | _table("train", table.get("train", {})) | dict(overrides)
    shapes = _list("networks", table.get("networks"))
    configs = tuple(dict.fromkeys(TrainConfig(**settings | {vary: shape}) for shape in shapes))  # each once
    name = str(table.get("name", " / ".join(getattr(config, vary) for config in configs)))

    env = configs[0].env
    default = _POINT_MASS_LEARNED if env == POINT_MASS else {}
    learned = _table("learned", table.get("learned", default), ["measure", "at_least"])
    if not isinstance(learned.get("at_least"), int | float):
        raise SettingsError(f"say what counts as learning {env}, like: learned = {{ at_least = 475 }}")
    measure = _choice("learned's measure", learned.get("measure", "return"), ("return", "sampled_return"))

    box = None
    if "box" in table:
        corners = _table("box", table["box"], ["low", "high"])
        box = Box(corners.get("low", ()), corners.get("high", ()))
    return NetworkGroup(name, configs, measure, learned["at_least"], box)


def _read_finding(entry: Any, group_names: list[str]) -> Finding:
    table = _table("a finding", entry, ["claim", "measure", "against", "expect", "groups"])
    measure = _choice("measure", table.get("measure"), MEASURES)
    against = _choice("against", table.get("against"), ("training", "depth", "units", "parameters"))
    expect = _choice("expect", table.get("expect"), ("rises", "falls", "none"))
    names = _list("groups", table.get("groups", group_names))
    groups = tuple(_choice("a finding's group", name, group_names) for name in names)
    claim = str(table.get("claim", f"{measure} against {against}: {expect}"))
    return Finding(claim, measure, against, expect, groups)
