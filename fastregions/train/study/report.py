"""The study's report, in Markdown."""

import re
from collections.abc import Sequence
from urllib.parse import quote

import numpy as np

from ...support.text import printable
from .experiments import Experiment
from .measurements import GRID
from .prediction import Prediction
from .results import Run, by_network, verdicts
from .verdicts import Verdict

OPENING = f"""\
# Study report

A finding is its verdict, then its effect as a factor, with a 95% interval over n seeds. fastregions'
docs/study.md gives the rule.

Counts are means over seeds at the last epoch. "Exact" counts the window's regions, "{GRID}² grid" those
that such a grid finds, and "whole plane" those of the unbounded plane.
"""


def _plain(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#!~$])", r"\\\1", printable(text))


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [headings, ["---"] * len(headings), *rows])


def verdict_text(verdict: Verdict) -> str:
    if verdict.effect is None:
        return "unclear: no data"
    interval = "one seed" if verdict.low is None else f"{verdict.low:.2f} to {verdict.high:.2f}"
    return f"{verdict.verdict}: ×{verdict.effect:.2f} ({interval})"


def _mean(seeds: list[Run], measure: str, form: str = ",.1f") -> str:
    values = [
        run["last"][measure] for run in seeds if run["last"][measure] is not None and not run["diverged"]
    ]
    return format(np.mean(values), form) if values else "-"


def section(experiment: Experiment, runs: list[Run]) -> str:
    findings = [
        [
            _plain(finding.claim),
            "first to last epoch" if finding.against == "training" else f"doubling of {finding.against}",
        ]
        + [f"{verdict_text(verdict)}, n = {verdict.n_seeds}" for verdict in pair]
        for finding, pair in zip(experiment.findings, verdicts(experiment, runs))
    ]
    networks, has_box = [], any(group.box for group in experiment.groups)
    for (group, network), seeds in by_network(runs).items():
        failed = [f"{run['seed']}{' (diverged)' * run['diverged']}" for run in seeds if not run["learned"]]
        counts = [
            _mean(seeds, name)
            for name in ("return", "n_regions", "n_sampled_regions", "n_plane_regions", "visited")
        ]
        networks.append(
            [
                _plain(group),
                network,
                str(seeds[0]["parameters"]),
                ", ".join(failed) or "none",
                *counts,
                _mean(seeds, "ratio", ".3f"),
                *[_mean(seeds, "box_regions", ",.0f"), _mean(seeds, "box_ratio", ".2g")] * has_box,
            ]
        )
    bars = dict.fromkeys(
        f"{_plain(group.learned_measure)} below {group.learned_at:g}" for group in experiment.groups
    )
    headings = [
        "Group",
        experiment.vary.title(),
        "Parameters",
        "Failed seeds",
        "Return",
        "Exact",
        f"{GRID}² grid",
        "Whole plane",
        "Visited",
        "Ratio",
        *["In the box", "Its ratio"] * has_box,
    ]
    parts = [
        f"## {_plain(experiment.title)}\n",
        _table(["Finding", "Effect per", "All seeds", "Seeds that learned"], findings) if findings else "",
        f"{sum(not run['learned'] for run in runs)} of {len(runs)} seeds failed to learn "
        f"({' or '.join(bars)}).\n",
        _table(headings, networks),
        f"![{_plain(experiment.title)}]({quote(experiment.name)}.png)\n",
    ]
    return "\n".join(part for part in parts if part)


def prediction_section(found: Sequence[Prediction]) -> str:
    rows = [[_plain(claim), f"{verdict_text(verdict)}, n = {verdict.n_seeds}"] for claim, verdict in found]
    return (
        "## Do region statistics characterise a policy?\n\nEach seed of the point mass is held out in "
        "turn. Its effect is "
        "the squared error of a prediction from region statistics,\nover that of one from architecture "
        "and epoch alone.\n\n" + _table(["Finding", "Error"], rows)
    )
