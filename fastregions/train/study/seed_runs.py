"""Read an experiment's measurements back from disk, as one record for each seed of each network."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..config import TrainConfig, parse_shape
from ..run_folder import seed_folder
from .experiments import BOX_MEASURES, Experiment, NetworkGroup, run_name
from .measurements import box_key, read_measures


@dataclass(frozen=True)
class SeedRun:
    group: str
    network: str  # the shape of the network that the experiment varies
    sizes: dict[str, int]  # that network's "depth", "units" and "parameters"
    config: TrainConfig
    folder: Path  # of the configuration, which all its seeds share
    seed: int
    rows: list[dict[str, Any]]  # the measures of each epoch
    diverged: bool
    learned: bool

    @property
    def last(self) -> dict[str, Any]:
        return self.rows[-1]


def read_runs(experiment: Experiment, runs_folder: Path, failed: set[TrainConfig]) -> list[SeedRun]:
    """Read every seed of every group's networks, except those of the configurations that `failed`."""
    runs = []
    for group in experiment.groups:
        for config in group.configs:
            if config not in failed:
                folder = runs_folder / run_name(config)
                runs += [_read_run(experiment.vary, group, config, folder, seed) for seed in config.seeds]
    return runs


def _read_run(vary: str, group: NetworkGroup, config: TrainConfig, folder: Path, seed: int) -> SeedRun:
    no_box_counts = dict.fromkeys(BOX_MEASURES)  # Only a few epochs have them.
    stored_rows = read_measures(seed_folder(folder, seed))
    rows = [no_box_counts | row | row.get(box_key(group.box), {}) for row in stored_rows]
    network = getattr(config, vary)
    widths = parse_shape(network)
    if vary == "policy":
        parameters = rows[0]["parameters"]
    else:
        parameters = sum(
            (fan_in + 1) * width for fan_in, width in pairwise([rows[0]["state_dim"], *widths, 1])
        )
    sizes = {"depth": len(widths), "units": sum(widths), "parameters": parameters}
    diverged = rows[-1]["epoch"] < config.epochs
    learned = not diverged and rows[-1][group.learned_measure] >= group.learned_at
    return SeedRun(group.name, network, sizes, config, folder, seed, rows, diverged, learned)


def by_network(runs: list[SeedRun]) -> list[list[SeedRun]]:
    """Split the runs into a list of seeds for each network of each group."""
    seeds = defaultdict(list)
    for run in runs:
        seeds[run.group, run.network].append(run)
    return list(seeds.values())
