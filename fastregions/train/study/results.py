"""Gather an experiment's measurements, seed by seed."""

from itertools import pairwise
from pathlib import Path
from typing import Any

from ..config import parse_shape
from .experiments import BOX_MEASURES, Experiment, run_name
from .measurements import box_key, read_measures
from .verdicts import Verdict, judge, seed_effects

Run = dict[str, Any]


def gather(experiment: Experiment, runs_folder: Path, missing: set[str]) -> list[Run]:
    """One entry per group, network and seed. Sizes are those of the network that the experiment varies."""
    runs = []
    for group in experiment.groups:
        for config in (config for config in group.configs if run_name(config) not in missing):
            network, folder = getattr(config, experiment.vary), runs_folder / run_name(config)
            widths = parse_shape(network)
            for seed in config.seeds:
                rows = [
                    dict.fromkeys(BOX_MEASURES) | row | row.get(box_key(group.box), {})
                    for row in read_measures(folder, seed)
                ]
                diverged = rows[-1]["epoch"] < config.epochs
                value_parameters = sum((a + 1) * b for a, b in pairwise([rows[0]["state_dim"], *widths, 1]))
                runs.append(
                    {
                        "group": group.name,
                        "network": network,
                        "seed": seed,
                        "config": config,
                        "folder": folder,
                        "depth": len(widths),
                        "units": sum(widths),
                        "parameters": rows[0]["parameters"]
                        if experiment.vary == "policy"
                        else value_parameters,
                        "rows": rows,
                        "first": rows[0],
                        "last": rows[-1],
                        "diverged": diverged,
                        "learned": not diverged and rows[-1][group.learned_measure] >= group.learned_at,
                    }
                )
    return runs


def verdicts(experiment: Experiment, runs: list[Run]) -> list[tuple[Verdict, Verdict]]:
    """For each finding: with all seeds that finished, and with those that learned."""
    result = []
    for finding in experiment.findings:
        finished = [run for run in runs if run["group"] in finding.groups and not run["diverged"]]
        every, learned = (
            judge(seed_effects(chosen, finding.measure, finding.against), finding.expect)
            for chosen in (finished, [run for run in finished if run["learned"]])
        )
        result.append((every, learned))
    return result


def by_network(runs: list[Run], group: str | None = None) -> dict[tuple[str, str], list[Run]]:
    """The seeds of each (group, network)."""
    found: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        if group in (None, run["group"]):
            found.setdefault((run["group"], run["network"]), []).append(run)
    return found
