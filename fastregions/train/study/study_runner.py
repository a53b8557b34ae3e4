"""Run a study: train each distinct configuration once, then write figures, tables and the report."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...draw.figure_layout import save_figure
from ...episodes.point_mass import POINT_MASS
from ...jobs.executors import Workers, run_tasks
from ...space.box import Box
from ...support.atomic import claim, clear_leftovers, write_file
from ...support.text import csv_text
from ..config import TrainConfig, parse_shape
from ..task import describe_task
from . import report, study_figures
from .experiments import MEASURES, Experiment, Group, run_name
from .measurements import StudyRun
from .prediction import predictions
from .results import Run, gather, verdicts

_KEYS = ("experiment", "group", "network", "env", "policy", "value", "seed", "learned", "epoch", "parameters")
_VERDICT_COLUMNS = (
    "experiment",
    "claim",
    "measure",
    "against",
    "expect",
    "seeds",
    "verdict",
    "effect",
    "low",
    "high",
    "n_seeds",
)
_log = logging.getLogger("fastregions")


def run_study(
    experiments: Sequence[Experiment],
    output: Path,
    keep_maps: bool,
    workers: Workers,
    force: bool,
    progress: Callable[[float], None],
) -> tuple[list[dict[str, str]], bool]:
    """Returns a line per finding, and whether every configuration ran."""
    groups = [group for each in experiments for group in each.groups]
    configs = list(dict.fromkeys(config for group in groups for config in group.configs))
    for config in {(config.env, config.head): config for config in configs}.values():
        describe_task(config)  # refuse a bad environment now, not after an hour of the others
    # The slowest first, so that no core is left alone with one at the end.
    configs.sort(
        key=lambda config: (
            config.env == POINT_MASS,
            -sum(parse_shape(config.policy) + parse_shape(config.value)),
        )
    )
    runs_folder, missing = (output / "runs").absolute(), set()
    tasks = [
        StudyRun(config, runs_folder / run_name(config), keep_maps, force, _boxes_of(config, groups))
        for config in configs
    ]
    with claim(output / "report.md"):
        for name in (
            "measures.csv",
            "verdicts.csv",
            *(f"{each.name}.{kind}" for each in experiments for kind in ("png", "pdf")),
        ):
            clear_leftovers(output, name)
        for done, (task, outcome) in enumerate(run_tasks(tasks, workers), 1):
            if outcome.error:
                _log.error("%s: %s", task.folder, outcome.error)
                missing.add(task.folder.name)
            progress(done / len(tasks))
        results = [(each, runs) for each in experiments if (runs := gather(each, runs_folder, missing))]
        return _write_results(results, output), not missing


def _boxes_of(config: TrainConfig, groups: Sequence[Group]) -> tuple[Box, ...]:
    return tuple(dict.fromkeys(group.box for group in groups if group.box and config in group.configs))


def _write_results(results: list[tuple[Experiment, list[Run]]], output: Path) -> list[dict[str, str]]:
    tidy = (
        {"experiment": experiment.name}
        | {key: getattr(run["config"], key) for key in ("env", "policy", "value")}
        | run
        | row
        for experiment, runs in results
        for run in runs
        for row in run["rows"]
    )
    write_file(output / "measures.csv", csv_text(tidy, (*_KEYS, *MEASURES)))
    lines: list[dict[str, str]] = []
    table: list[dict[str, Any]] = []
    for experiment, runs in results:
        figure = study_figures.draw(experiment, runs)
        for suffix in ("png", "pdf"):
            save_figure(figure, output / f"{experiment.name}.{suffix}")
        for finding, pair in zip(experiment.findings, verdicts(experiment, runs)):
            both = dict(zip(("all", "learned"), pair))
            named = {"experiment": experiment.name} | vars(finding)
            table += [named | {"seeds": seeds} | verdict._asdict() for seeds, verdict in both.items()]
            lines.append(named | {seeds: report.verdict_text(verdict) for seeds, verdict in both.items()})
    found = list(predictions([run for _, runs in results for run in runs]))
    for words, verdict in found:
        named = {"experiment": "prediction", "claim": words}
        table.append(named | {"expect": "falls", "seeds": "all"} | verdict._asdict())
        lines.append(named | {"all": report.verdict_text(verdict)})
    sections = [report.section(*result) for result in results]
    if found:
        sections.append(report.prediction_section(found))
    write_file(output / "verdicts.csv", csv_text(table, _VERDICT_COLUMNS))
    write_file(output / "report.md", "\n".join([report.OPENING, *sections]))
    return lines
