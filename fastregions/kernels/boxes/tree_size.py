"""Estimate a box's regions by Knuth's tree-size estimator: a mean over random descents of its tree."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ...support.progress import Progress, unwatched
from ...support.threads import map_in_order
from .box_driver import BoxWorker

_DESCENTS_PER_TASK = 64
_GROUPS = 256  # The bootstrap resamples the means of this many groups of descents.
_RESAMPLES = 2000


class Estimate(NamedTuple):
    """An unbiased estimate of a count, and a 95% interval."""

    regions: float
    low: float
    high: float


def estimate(
    worker: BoxWorker, descents: int, seed: int, threads: int, progress: Progress = unwatched
) -> Estimate:
    rng = np.random.default_rng(seed)
    seeds = rng.integers(2**63, size=math.ceil(descents / _DESCENTS_PER_TASK)).tolist()
    batches = []
    for batch in map_in_order(partial(worker.descend, count=_DESCENTS_PER_TASK), seeds, threads):
        batches.append(batch)
        progress(len(batches) / len(seeds))
    return _mean_with_interval(np.concatenate(batches), rng)


@np.errstate(all="ignore")
def _mean_with_interval(estimates: Array, rng: np.random.Generator) -> Estimate:
    """The interval is a studentized bootstrap (bootstrap-t), which allows for the long upper tail."""
    mean = float(estimates.mean())
    means = np.array([group.mean() for group in np.array_split(estimates, min(_GROUPS, len(estimates)))])
    samples = rng.choice(means, (_RESAMPLES, len(means)))
    scores = np.nan_to_num((samples.mean(axis=1) - mean) / samples.std(axis=1), posinf=0, neginf=0)
    low, high = mean - np.quantile(scores, [0.975, 0.025]) * means.std()
    return Estimate(mean, max(float(low), 1.0), float(high))
