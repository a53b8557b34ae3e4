"""Estimate a box's regions from random descents of its cutting tree."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ...support.progress import Progress, unwatched
from ...support.threads import map_in_order
from .box_driver import BoxWorker

_AT_ONCE, _RESAMPLES, _GROUPS = 64, 2000, 256


class Estimate(NamedTuple):
    """An unbiased estimate of a count, and a 95% interval."""

    regions: float
    low: float
    high: float


def estimate(
    worker: BoxWorker, descents: int, seed: int, threads: int, progress: Progress = unwatched
) -> Estimate:
    rng, parts = np.random.default_rng(seed), []
    seeds = rng.integers(2**63, size=-(-descents // _AT_ONCE)).tolist()
    for weights in map_in_order(partial(worker.descend, count=_AT_ONCE), seeds, threads):
        parts.append(weights)
        progress(len(parts) / len(seeds))
    return _with_interval(np.concatenate(parts), rng)


@np.errstate(all="ignore")
def _with_interval(weights: Array, rng: np.random.Generator) -> Estimate:
    """A bootstrap of t, which allows for the long upper tail of the weights."""
    means = np.array([part.mean() for part in np.array_split(weights, min(_GROUPS, len(weights)))])
    mean, samples = float(weights.mean()), rng.choice(means, (_RESAMPLES, len(means)))
    scores = np.nan_to_num((samples.mean(axis=1) - mean) / samples.std(axis=1), posinf=0, neginf=0)
    low, high = mean - np.quantile(scores, [0.975, 0.025]) * means.std()
    return Estimate(mean, max(float(low), 1.0), float(high))
