"""Experiments, as TOML files describe them. docs/study.md gives the format."""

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
from ..config import TrainConfig, known_keys, read_toml

SHIPPED = (
    *("gallery", "fixed-units", "fixed-params", "narrow-layers", "value-net", "higher-dim"),
    *("gallery-torch", "gallery-he", "fixed-units-torch", "fixed-units-he"),
)
BOX_MEASURES = {
    "box_regions": "generated in the box",
    "box_visited": "visited in the box",
    "box_ratio": "visited ÷ generated, in the box",
    "box_share_inside": "share of states in the box",
}
MEASURES = (*MAP_MEASURES, "area_near_goal", "area_along_path", *BOX_MEASURES)
_POINT_MASS_LEARNED = {"measure": "return", "at_least": 850}


@dataclass(frozen=True)
class Group:
    """Networks that are compared with one another."""

    name: str
    configs: tuple[TrainConfig, ...]
    learned_measure: str
    learned_at: float
    box: Box | None = None  # in which regions are counted, at a few epochs


@dataclass(frozen=True)
class Finding:
    claim: str
    measure: str
    against: str
    expect: str
    groups: tuple[str, ...]


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    figure: str
    vary: str
    measures: tuple[str, ...]
    groups: tuple[Group, ...]
    findings: tuple[Finding, ...]


def run_name(config: TrainConfig) -> str:
    """Equal configurations get one folder, whichever experiments ask for them."""
    words = (config.env.rpartition("/")[2], "policy", config.policy[:40], "value", config.value[:40])
    # Later settings are left out while at their defaults, so that earlier studies keep their folders.
    settings = config.to_toml().replace('activation = "relu"\n', "").replace('init = "orthogonal"\n', "")
    return re.sub(r"[^\w-]", "-", "_".join(words)) + "_" + hashlib.sha256(settings.encode()).hexdigest()[:8]


def load_experiments(name: str, overrides: Mapping[str, Any]) -> list[Experiment]:
    if name == "all" or name in SHIPPED:
        paths = [Path(__file__).with_name(f"{each}.toml") for each in SHIPPED if name in ("all", each)]
    elif name.endswith(".toml") or Path(name).is_file():
        paths = [Path(name)]
    else:
        raise SettingsError(
            f"there is no study '{name}'. Choose from {', '.join(SHIPPED)}, all; or give a TOML file."
        )
    return [_experiment(path, overrides) for path in paths]


def _choice(name: str, value: Any, allowed: Sequence[str]) -> str:
    if value not in allowed:
        raise SettingsError(f"{name} can't be {value!r}. Choose from: {', '.join(allowed)}.")
    return str(value)


def _table(value: Any, what: str, keys: list[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise SettingsError(f"{what} must be a table of settings, not {value!r}.")
    return known_keys(value, keys or list(TrainConfig.__dataclass_fields__))


def _list(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise SettingsError(f"{what} must be a list with at least one entry. docs/study.md has an example.")
    return value


def _experiment(path: Path, overrides: Mapping[str, Any]) -> Experiment:
    with naming(path):
        table = known_keys(
            read_toml(path), ["title", "figure", "vary", "measures", "train", "group", "finding", "repeats"]
        )
        if "repeats" in table:
            table = (
                read_toml(
                    Path(__file__).with_name(f"{_choice('repeats', table['repeats'], SHIPPED[:6])}.toml")
                )
                | table
            )
        vary = _choice("vary", table.get("vary", "policy"), ("policy", "value"))
        shared = _table(table.get("train", {}), "train")
        groups = tuple(
            _group(entry, vary, shared, overrides) for entry in _list(table.get("group"), "[[group]]")
        )
        names = [group.name for group in groups]
        if len(set(names)) < len(names):
            raise SettingsError("two groups have the same name. Give each its own.")
        measures = _list(table.get("measures", ["n_regions", "visited", "ratio"]), "measures")
        findings = _list(table["finding"], "[[finding]]") if "finding" in table else []
        return Experiment(
            name=path.stem,
            title=str(table.get("title", path.stem)),
            figure=_choice("figure", table.get("figure", "curves"), ("curves", "depth", "gallery")),
            vary=vary,
            measures=tuple(_choice("a measure", measure, MEASURES) for measure in measures),
            groups=groups,
            findings=tuple(_finding(entry, names) for entry in findings),
        )


def _group(entry: Any, vary: str, shared: dict[str, Any], overrides: Mapping[str, Any]) -> Group:
    table = _table(entry, "a group", ["name", "networks", "train", "learned", "box"])
    settings = shared | _table(table.get("train", {}), "train") | dict(overrides)
    configs = tuple(
        dict.fromkeys(
            TrainConfig(**settings | {vary: shape}) for shape in _list(table.get("networks"), "networks")
        )
    )
    default = _POINT_MASS_LEARNED if configs[0].env == POINT_MASS else {}
    learned = _table(table.get("learned", default), "learned", ["measure", "at_least"])
    if not isinstance(learned.get("at_least"), int | float):
        raise SettingsError(
            f"say what counts as learning {configs[0].env}, like: learned = {{ at_least = 475 }}"
        )
    measure = _choice("learned's measure", learned.get("measure", "return"), ("return", "sampled_return"))
    corners = _table(table["box"], "box", ["low", "high"]) if "box" in table else None
    return Group(
        str(table.get("name", " / ".join(getattr(each, vary) for each in configs))),
        configs,
        measure,
        learned["at_least"],
        None if corners is None else Box(corners.get("low", ()), corners.get("high", ())),
    )


def _finding(entry: Any, groups: list[str]) -> Finding:
    table = _table(entry, "a finding", ["claim", "measure", "against", "expect", "groups"])
    measure = _choice("measure", table.get("measure"), MEASURES)
    against = _choice("against", table.get("against"), ("training", "depth", "units", "parameters"))
    expect = _choice("expect", table.get("expect"), ("rises", "falls", "none"))
    chosen = tuple(
        _choice("a finding's group", name, groups) for name in _list(table.get("groups", groups), "groups")
    )
    return Finding(
        str(table.get("claim", f"{measure} against {against}: {expect}")), measure, against, expect, chosen
    )
