"""The rule that turns measurements into a verdict on a finding.

Each seed gives one effect, in log2 of the measure. A 95% Student's t interval over the seeds then decides.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from .experiments import Finding
from .seed_runs import SeedRun

NEGLIGIBLE = math.log2(1.1)  # "no effect" means under 10% per doubling


class Verdict(NamedTuple):
    """The effect and its interval are factors, so 1 is no change."""

    verdict: str  # "holds", "reversed" or "unclear"
    effect: float | None
    low: float | None
    high: float | None
    n_seeds: int

    def __str__(self) -> str:
        if self.effect is None:
            return "unclear: no data"
        interval = "one seed" if self.low is None else f"{self.low:.2f} to {self.high:.2f}"
        return f"{self.verdict}: ×{self.effect:.2f} ({interval})"


def judge_finding(finding: Finding, runs: Sequence[SeedRun]) -> dict[str, Verdict]:
    """Judge the finding twice: on "all" the seeds that didn't diverge, and on those that "learned"."""
    finished = [run for run in runs if run.group in finding.groups and not run.diverged]
    learned = [run for run in finished if run.learned]
    return {
        "all": judge(seed_effects(finished, finding.measure, finding.against), finding.expect),
        "learned": judge(seed_effects(learned, finding.measure, finding.against), finding.expect),
    }


def judge(effects: Sequence[float], expect: str) -> Verdict:
    """`effects` holds one log2 effect for each seed. `expect` is "rises", "falls" or "none"."""
    n_seeds = len(effects)
    if n_seeds < 2:
        return Verdict("unclear", 2 ** effects[0] if effects else None, None, None, n_seeds)
    mean = float(np.mean(effects))
    margin = float(stats.t.ppf(0.975, n_seeds - 1) * stats.sem(effects))
    low, high = mean - margin, mean + margin
    verdict = "unclear"
    if expect == "none":
        if low > -NEGLIGIBLE and high < NEGLIGIBLE:
            verdict = "holds"
        elif low > NEGLIGIBLE or high < -NEGLIGIBLE:
            verdict = "reversed"
    elif low > 0 or high < 0:
        observed = "rises" if low > 0 else "falls"
        verdict = "holds" if observed == expect else "reversed"
    return Verdict(verdict, 2**mean, 2**low, 2 ** min(high, 1000), n_seeds)  # A greater power would overflow.


def seed_effects(runs: Sequence[SeedRun], measure: str, against: str) -> list[float]:
    """Each seed's effect on log2 of the measure. Runs in which the measure is missing or 0 are left out.

    Against training, it is the mean change from the first epoch to the last. Against a size, it is the
    least-squares slope per doubling: within groups for depth, and across groups for units or parameters.
    """
    by_seed = defaultdict(list)
    for run in runs:
        rows = [run.rows[0], run.last] if against == "training" else [run.last]
        if all(row[measure] is not None and row[measure] > 0 for row in rows):
            by_seed[run.seed].append(run)
    effects = []
    for seed_runs in by_seed.values():
        last_values = np.log2([run.last[measure] for run in seed_runs])
        if against == "training":
            first_values = np.log2([run.rows[0][measure] for run in seed_runs])
            effects.append(float(np.mean(last_values - first_values)))
            continue
        sizes = np.log2([run.sizes[against] for run in seed_runs])
        groups = np.array([run.group if against == "depth" else "" for run in seed_runs])
        centred = sizes - [sizes[groups == group].mean() for group in groups]
        if centred @ centred > 1e-12:
            effects.append(float(centred @ last_values / (centred @ centred)))
    return effects
