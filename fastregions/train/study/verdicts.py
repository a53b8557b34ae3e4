"""The rule that turns measurements into a verdict.

Each seed gives one effect, in log2 of the measure. A t interval over the seeds then decides.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...support.text import Row

NEGLIGIBLE = math.log2(1.1)  # "no effect" means under 10% per doubling


class Verdict(NamedTuple):
    """The effect and its 95% interval, as factors: 1 is no change."""

    verdict: str
    effect: float | None
    low: float | None
    high: float | None
    n_seeds: int


def t_quantile(degrees: int) -> float:
    """The 97.5% point of Student's t. With t = sqrt(degrees) tan(a), the density is a power of cos(a)."""
    angles = np.linspace(0, np.pi / 2, 100_001)
    density = np.cos(angles) ** (degrees - 1)
    mass = np.r_[0, np.cumsum(density[1:] + density[:-1])]
    return math.sqrt(degrees) * math.tan(np.interp(0.95 * mass[-1], mass, angles))


def judge(effects: Sequence[float], expect: str) -> Verdict:
    """`effects` holds one log2 effect per seed; `expect` is rises, falls or none."""
    if len(effects) < 2:
        return Verdict("unclear", 2 ** effects[0] if effects else None, None, None, len(effects))
    mean = float(np.mean(effects))
    reach = t_quantile(len(effects) - 1) * float(np.std(effects, ddof=1)) / math.sqrt(len(effects))
    low, high = mean - reach, mean + reach
    if expect == "none":
        holds, opposite = low > -NEGLIGIBLE and high < NEGLIGIBLE, low > NEGLIGIBLE or high < -NEGLIGIBLE
    else:
        holds, opposite = (low > 0, high < 0) if expect == "rises" else (high < 0, low > 0)
    verdict = "holds" if holds else "reversed" if opposite else "unclear"
    return Verdict(verdict, 2**mean, 2**low, 2 ** min(high, 1000), len(effects))


def seed_effects(runs: Sequence[Row], measure: str, against: str) -> list[float]:
    """Each seed's effect. A run has `seed`, `group`, its sizes, and its `first` and `last` epoch's rows.

    Against training: the mean change from first to last. Against depth: the slope per doubling,
    within groups. Against units or parameters: the slope per doubling, across groups.
    """
    by_seed = defaultdict(list)
    for run in runs:
        needed = [run["last"][measure], run["first"][measure]][: 2 if against == "training" else 1]
        if all(value is not None and value > 0 for value in needed):
            by_seed[run["seed"]].append(run)
    effects = []
    for own in by_seed.values():
        values = np.log2([run["last"][measure] for run in own])
        if against == "training":
            effects.append(float(np.mean(values - np.log2([run["first"][measure] for run in own]))))
            continue
        sizes = np.log2([run[against] for run in own])
        groups = np.array([run["group"] if against == "depth" else "" for run in own])
        centred = sizes - [sizes[groups == group].mean() for group in groups]
        if centred @ centred > 1e-12:
            effects.append(float(centred @ values / (centred @ centred)))
    return effects
