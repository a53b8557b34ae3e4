"""Do the statistics of a policy's regions say how well it does, beyond what its architecture and epoch say?

Each seed is held out in turn. The baseline predicts the mean of the other seeds with the same settings and
epoch. The model adds a ridge regression on how the statistics differ from those seeds' means. A seed's
effect is the model's squared error over the baseline's, and `verdicts.judge` says whether that is below 1.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...episodes.point_mass import POINT_MASS
from ...support.arrays import Array
from ...support.text import Row
from .seed_runs import SeedRun
from .verdicts import Verdict, judge

# These need only the network.
_MAP_STATISTICS = (
    *("n_regions", "n_missed_regions", "n_plane_regions"),
    *("dead_units", "always_on_units", "boundary_per_area", "births"),
)
# These come from episodes, and so already show how the policy behaves.
_EPISODE_STATISTICS = ("visited", "transitions_own", "density_own")
_DENSITIES = ("boundary_per_area", "density_own")
_RIDGE = 10.0
_EPOCHS_PER_RUN = 10  # roughly
_BEST_RETURN = 1000.0
_FEWEST_RUNS, _FEWEST_SEEDS = 30, 3


class _Case(NamedTuple):
    run: SeedRun
    row: Row  # one epoch's statistics
    target: float  # what they should predict


def predictions(runs: Sequence[SeedRun]) -> Iterator[tuple[str, Verdict]]:
    """Yield each claim with its verdict, over the point-mass runs that finished, if there are enough."""
    finished = [run for run in runs if run.config.env == POINT_MASS and not run.diverged]
    runs = list({(run.config, run.seed): run for run in finished}.values())  # Experiments may share runs.
    if len(runs) < _FEWEST_RUNS or len({run.seed for run in runs}) < _FEWEST_SEEDS:
        return
    return_cases = []
    for run in runs:
        stride = max(1, len(run.rows) // _EPOCHS_PER_RUN)
        for epoch in range(len(run.rows) - 1, 0, -stride):
            row = run.rows[epoch]
            # Failed policies fly off, and their returns of -20,000 would outweigh all the rest.
            return_cases.append(_Case(run, row, np.clip(row["return"], 0, _BEST_RETURN)))
    learning_cases = [_Case(run, run.last, float(run.learned)) for run in runs]
    for subject, statistics in (
        ("Statistics of the map", _MAP_STATISTICS),
        ("With those of episodes, they", _MAP_STATISTICS + _EPISODE_STATISTICS),
    ):
        yield f"{subject} predict the return", _judge_cases(return_cases, statistics)
        yield f"{subject} tell learned from failed runs", _judge_cases(learning_cases, statistics)


def _judge_cases(cases: Sequence[_Case], statistics: Sequence[str]) -> Verdict:
    values = np.array([[case.row[name] or 0.0 for name in statistics] for case in cases])
    # An offset gives 0 a logarithm. Densities are far smaller than counts, and so is their offset.
    features = np.log(values + [1e-3 if name in _DENSITIES else 1.0 for name in statistics])
    targets = np.array([case.target for case in cases])
    _, cells = np.unique([f"{case.run.folder} {case.row['epoch']}" for case in cases], return_inverse=True)
    seeds = np.array([case.run.seed for case in cases])
    return judge(held_out_effects(features, targets, cells, seeds), "falls")


def held_out_effects(features: Array, targets: Array, cells: Array, seeds: Array) -> list[float]:
    """For each seed held out, log2 of the model's squared error over the baseline's.

    Each array has a row for each case. Cases with the same settings and epoch share a number in `cells`.
    """
    effects = []
    for seed in np.unique(seeds).tolist():
        is_training = seeds != seed
        x = _less_cell_means(features, cells, is_training)
        x /= np.maximum(x[is_training].std(axis=0), 1e-12)
        y = _less_cell_means(targets[:, None], cells, is_training)[:, 0]  # the baseline's errors
        gram = x[is_training].T @ x[is_training] + _RIDGE * np.eye(x.shape[1])
        weights = np.linalg.solve(gram, x[is_training].T @ y[is_training])

        is_test = ~is_training & np.isin(cells, cells[is_training])
        baseline_errors = y[is_test]
        model_errors = baseline_errors - x[is_test] @ weights
        if baseline_errors.any():
            effects.append(float(np.log2(model_errors @ model_errors / (baseline_errors @ baseline_errors))))
    return effects


def _less_cell_means(values: Array, cells: Array, is_training: Array) -> Array:
    """Subtract from each row the mean of the training rows in its cell."""
    counts = np.bincount(cells[is_training], minlength=cells.max() + 1)
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, cells[is_training], values[is_training])
    return np.asarray(values - (sums / np.maximum(counts, 1)[:, None])[cells])
