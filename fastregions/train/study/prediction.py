"""Do the statistics of a policy's regions say how well it does, beyond what its architecture and epoch say?

Each seed is held out in turn. The baseline predicts the mean of the other seeds with the same settings and
epoch. The model adds a ridge regression on how the statistics differ from those seeds' means. A seed's
effect is the model's squared error over the baseline's, and the usual rule judges whether that is below 1.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...episodes.point_mass import POINT_MASS
from ...support.arrays import Array
from .results import Run
from .verdicts import Verdict, judge

# These need only the network. The rest come from its episodes, and so already show how it behaves.
OF_THE_MAP = (
    "n_regions",
    "n_missed_regions",
    "n_plane_regions",
    "dead_units",
    "always_on_units",
    "boundary_per_area",
    "births",
)
OF_EPISODES = ("visited", "transitions_own", "density_own")
_DENSITIES = ("boundary_per_area", "density_own")
_RIDGE, _CHECKPOINTS, _BEST_RETURN, _FEWEST_RUNS = 10.0, 10, 1000.0, 30


class Prediction(NamedTuple):
    claim: str
    verdict: Verdict


def predictions(runs: Sequence[Run]) -> Iterator[Prediction]:
    """Over the point-mass runs that finished, each taken once."""
    distinct = {
        (run["config"], run["seed"]): run
        for run in runs
        if run["config"].env == POINT_MASS and not run["diverged"]
    }
    if len(distinct) < _FEWEST_RUNS or len({seed for _, seed in distinct}) < 3:
        return
    over_training = [
        (run, row)
        for run in distinct.values()
        for row in run["rows"][: 0 : -max(1, len(run["rows"]) // _CHECKPOINTS)]
    ]
    at_the_end = [(run, run["last"]) for run in distinct.values()]
    # Failed policies fly off, and returns of -20,000 would outweigh all the rest.
    targets = {
        "predict the return": (
            over_training,
            [np.clip(row["return"], 0, _BEST_RETURN) for _, row in over_training],
        ),
        "tell learned from failed runs": (at_the_end, [float(run["learned"]) for run, _ in at_the_end]),
    }
    for source, names in (
        ("Statistics of the map", OF_THE_MAP),
        ("With those of episodes, they", OF_THE_MAP + OF_EPISODES),
    ):
        for words, (cases, values) in targets.items():
            features = np.array([[_feature(row, name) for name in names] for _, row in cases])
            settings = [f"{run['folder']} {row['epoch']}" for run, row in cases]
            _, cells = np.unique(settings, return_inverse=True)
            effects = held_out_effects(
                features, np.array(values), cells, np.array([run["seed"] for run, _ in cases])
            )
            yield Prediction(f"{source} {words}", judge(effects, "falls"))


def _feature(row: Run, name: str) -> float:
    return float(np.log((row[name] or 0.0) + (1e-3 if name in _DENSITIES else 1.0)))


def held_out_effects(features: Array, targets: Array, cells: Array, seeds: Array) -> list[float]:
    """For each seed, log2 of the model's squared error over the baseline's."""
    effects, both = [], np.column_stack([features, targets])
    for seed in np.unique(seeds).tolist():
        is_known = seeds != seed
        counts = np.bincount(cells[is_known], minlength=cells.max() + 1)
        sums = np.column_stack(
            [np.bincount(cells[is_known], column, len(counts)) for column in both[is_known].T]
        )
        differences = both - (sums / np.maximum(counts, 1)[:, None])[cells]
        differences[:, :-1] /= np.maximum(differences[is_known, :-1].std(axis=0), 1e-12)
        known, held = differences[is_known], differences[~is_known & (counts[cells] > 0)]
        ridge = known[:, :-1].T @ known[:, :-1] + _RIDGE * np.eye(features.shape[1])
        errors = held[:, -1] - held[:, :-1] @ np.linalg.solve(ridge, known[:, :-1].T @ known[:, -1])
        if held[:, -1].any():
            effects.append(float(np.log2(errors @ errors / (held[:, -1] @ held[:, -1]))))
    return effects
