"""One configuration of a study: train it, then measure every checkpoint."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ... import mapping
from ...errors import DataError, naming
from ...jobs.job import Job
from ...jobs.map_options import MapOptions
from ...loading.load import load_policy
from ...measure.box_counts import box_row
from ...measure.measure_table import Epoch
from ...measure.summary import summary_row
from ...measure.transitions import reference_paths
from ...regions.region_map import RegionMap
from ...space.box import Box
from ...space.window import in_unit_square
from ...support.atomic import write_file
from ...support.file_faults import parsing, raising
from ..config import TrainConfig
from ..run_folder import MAPS_FILE, MEASURES_FILE, checkpoints_in, seed_folder, train

GRID = 300  # the paper's
_GOAL_REACH = 0.05  # of the window's sides
_PATH_POINTS = 200
_COUNTED_EPOCHS, _MOST_IN_A_BOX = 6, 200_000_000


@dataclass(frozen=True)
class StudyRun:
    config: TrainConfig
    folder: Path
    keep_maps: bool
    force: bool
    boxes: tuple[Box, ...] = ()

    def run(self, threads: int) -> None:
        train(self.config, self.folder, self.force)
        for seed in self.config.seeds:
            folder = seed_folder(self.folder, seed)
            if not (folder / MEASURES_FILE).exists():
                write_file(
                    folder / MEASURES_FILE,
                    json.dumps(_measure(checkpoints_in(folder), self.config.env, threads)),
                )
            for box in self.boxes:
                self._count_in(box, seed, threads)
            if self.keep_maps:
                Job(checkpoints_in(folder), folder / MAPS_FILE, MapOptions(), in_batch=True).run(threads)

    def _count_in(self, box: Box, seed: int, threads: int) -> None:
        rows, folder = read_measures(self.folder, seed), seed_folder(self.folder, seed)
        if box_key(box) in rows[-1]:
            return
        checkpoints = checkpoints_in(folder)
        for place in np.unique(np.linspace(0, len(rows) - 1, _COUNTED_EPOCHS).round().astype(int)).tolist():
            policy = load_policy(checkpoints[place])
            played = mapping.rollout(policy, self.config.env, seed=policy.info.seed or 0)
            counts = box_row(policy, box, played, threads, _MOST_IN_A_BOX)
            rows[place][box_key(box)] = {
                f"box_{name.removeprefix('n_')}": value for name, value in counts.items()
            }
        write_file(folder / MEASURES_FILE, json.dumps(rows))


def box_key(box: Box | None) -> str:
    """Under which an epoch's row keeps its counts, since groups with other boxes may share the run."""
    return f"box {box.low} {box.high}" if box else ""


def read_measures(folder: Path, seed: int) -> list[dict[str, Any]]:
    with naming(path := seed_folder(folder, seed) / MEASURES_FILE), raising(DataError), parsing():
        return list(json.loads(path.read_text()))


def map_checkpoint(path: Path, env: str, threads: int | None = None) -> RegionMap:
    policy = load_policy(path)
    region_map = mapping.map_regions(policy, None, GRID, threads=threads)
    region_map.trajectories = mapping.rollout(policy, env, seed=policy.info.seed or 0)
    return region_map


def _measure(checkpoints: list[Path], env: str, threads: int) -> list[dict[str, Any]]:
    paths = reference_paths(map_checkpoint(checkpoints[-1], env, threads))
    rows, previous = [], None
    for path in checkpoints:
        region_map = map_checkpoint(path, env, threads)
        row = {
            "parameters": region_map.policy.n_parameters,
            "state_dim": region_map.policy.state_dim,
        } | summary_row(Epoch(region_map, previous, paths))
        rows.append(row | _local_sizes(region_map, paths["fixed"][0]))
        previous = region_map
    return rows


def _local_sizes(region_map: RegionMap, path: Any) -> dict[str, float | None]:
    """The typical region's area near the goal, and on the final trajectory, over that anywhere.

    "Typical" is the geometric mean. Dividing by the whole window's makes this a measure of where
    regions are fine, not of how many there are.
    """
    sizes: dict[str, float | None] = {"area_near_goal": None, "area_along_path": None}
    if region_map.policy.state_dim != 2:
        return sizes
    window, logs = region_map.window, np.log(region_map.areas.clip(1e-300))[region_map.labels]
    logs -= logs.mean()
    if goal := region_map.policy.info.goal:
        column, row = in_unit_square(window.project([goal]), window)[0]
        centres = (np.arange(GRID) + 0.5) / GRID
        sizes["area_near_goal"] = float(
            np.exp(logs[np.ix_(abs(centres - row) < _GOAL_REACH, abs(centres - column) < _GOAL_REACH)].mean())
        )
    points = in_unit_square(window.project(path), window)
    points = points[: np.r_[((points < 0) | (points >= 1)).any(axis=1), True].argmax()]  # until it leaves
    if len(points):
        along = np.r_[0, np.cumsum(np.hypot(*np.diff(points, axis=0).T))]
        columns, rows = (
            (GRID * np.interp(np.linspace(0, along[-1], _PATH_POINTS), along, axis)).astype(int)
            for axis in points.T
        )
        sizes["area_along_path"] = float(np.exp(logs[rows, columns].mean()))
    return sizes
