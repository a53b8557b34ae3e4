"""Compare the kernels with an earlier revision's: `python benchmarks/revision.py 8bdf2c0`.

Each revision runs in a process of its own. They take turns, so that a change in the machine's load affects
both alike. The table gives the median ratio of their times, and whether their results are identical.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from checkouts import REFERENCE, THIS_CHECKOUT, Times, check_out, in_turns
from common import PHASE_PLANE, Row, available, network, random_policy, seconds, timed, with_layer_norm

import fastregions as fr

MOST_TURNS, PATIENCE = 21, 25
SLOWEST = 1.1
# How many times as fast as the reference these rows must be, and the goal.
POLYGON_TARGETS = {
    "SAC, polygons": (2, 3),
    "DQN, polygons": (None, None),
    "DDPG, polygons": (None, None),
    "2x32, polygons": (2, 3),
    "4x64, polygons": (None, None),
}
SAMPLING_TARGETS = {
    "2x256 with LayerNorm, sample, 2048²": (4, 15),
    "2x256 with LayerNorm, sample, 4096²": (4, 15),
    "2x64 tanh, sample, 4096²": (1.3, 2),
    "Pendulum's phase plane, sample, 4096²": (1.3, 2),
}
Work = Callable[[], Any]
Worker = subprocess.Popen[str]


def plane(name: str, activation: str, side: int | None, method: str) -> Work:
    return partial(fr.map_regions, *network(name, activation), side, method)


def normed_plane(name: str, side: int) -> Work:
    policy, window = network(name)
    return partial(fr.map_regions, with_layer_norm(policy), window, side, "sample")


def phase_plane(side: int) -> Work:
    policy, _ = network("Pendulum")
    return partial(fr.map_regions, policy, PHASE_PLANE, side, "sample")


def box(function: Callable[..., Any], sizes: list[int]) -> Work:
    return partial(function, random_policy(sizes), fr.Box([-1] * sizes[0], [1] * sizes[0]))


def path(sizes: list[int]) -> Work:
    states = np.random.default_rng(7).normal(0, 0.05, (1000, sizes[0])).cumsum(axis=0)
    return partial(fr.trajectory_measures, random_policy(sizes), states)


def cases() -> dict[str, Callable[[], Work]]:
    """For each row of the table, a function that prepares its work."""
    rows = {}
    for name in available(["SAC", "DQN", "DDPG", "2x32", "4x64", "2x256", "4x256"]):
        rows[f"{name}, polygons"] = partial(plane, name, "relu", None, "exact")
    for name in available(["2x32", "DQN"]):
        for method in ("exact", "sample"):
            rows[f"{name}, {method}, 4096²"] = partial(plane, name, "relu", 4096, method)
    for name in available(["2x64", "PPO"]):
        rows[f"{name} tanh, sample, 4096²"] = partial(plane, name, "tanh", 4096, "sample")
    for side in (2048, 4096):
        rows[f"2x256 with LayerNorm, sample, {side}²"] = partial(normed_plane, "2x256", side)
    if available(["Pendulum"]):
        rows["Pendulum's phase plane, sample, 4096²"] = partial(phase_plane, 4096)
    for name in available(["DQN"]):
        rows[f"{name}, exact, 16384²"] = partial(plane, name, "relu", 16384, "exact")
    rows["2x32, count a 3-D box"] = partial(box, fr.count_regions, [3, 32, 32, 1])
    rows["2x16, count a 5-D box"] = partial(box, fr.count_regions, [5, 16, 16, 1])
    with_volumes = partial(fr.enumerate_regions, volumes=True)
    rows["2x16, list a 4-D box, with volumes"] = partial(box, with_volumes, [4, 16, 16, 1])
    rows["2x32, estimate a 4-D box"] = partial(box, fr.estimate_regions, [4, 32, 32, 1])
    rows["2x256, a path of 1,000 steps in 11-D"] = partial(path, [11, 256, 256, 3])
    return rows


def digest(result: Any) -> str:
    """A hash of its counts, patterns, labels and geometry."""
    if isinstance(result, fr.RegionMap):
        arrays = [result.patterns, result.areas]
        if result.resolution:
            arrays.append(result.labels)
        if result.polygons:
            arrays.append(result.polygons.vertices)
    elif hasattr(result, "patterns"):
        arrays = [result.patterns, result.points, result.volumes]
    else:
        arrays = [np.array(repr(result))]
    return "".join(hashlib.sha256(np.ascontiguousarray(array)).hexdigest() for array in arrays)


def serve() -> None:
    """For each row's name on stdin, print its best time in a tenth of a second, and its result's hash."""

    @cache
    def prepare(row: str) -> tuple[Work, str]:
        work = cases()[row]()
        return work, digest(work())

    for line in sys.stdin:
        work, result = prepare(line.strip())
        print(timed(work, repeats=100_000, patience=0.1)[0], result, flush=True)


def start_worker(source: Path) -> Worker:
    environment = os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, __file__]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    )


@contextmanager
def both_workers(revision: str, scratch: Path) -> Iterator[tuple[Worker, Worker]]:
    with start_worker(THIS_CHECKOUT) as ours, start_worker(check_out(revision, scratch)) as theirs:
        yield ours, theirs


def compare(row: str, ours: Worker, theirs: Worker) -> tuple[Times, bool]:
    """The times of a row, and whether every result was the same."""
    results = set()

    def time_in(worker: Worker) -> float:
        print(row, file=worker.stdin, flush=True)
        time, result = worker.stdout.readline().split()
        results.add(result)
        return float(time)

    times = in_turns(partial(time_in, ours), partial(time_in, theirs), MOST_TURNS, PATIENCE)
    return times, len(results) == 1


def _gains(targets: dict[str, Any], ours: Worker, theirs: Worker) -> Iterator[Row]:
    for row, (must, goal) in targets.items():
        if row in cases():
            times, is_identical = compare(row, ours, theirs)
            assert is_identical, row
            peer = f"{REFERENCE} {seconds(times.theirs)}"
            yield Row(row, seconds(times.ours), peer, 1 / times.ratio, must=must, goal=goal)


def kernel_gains(scratch: Path, quick: bool) -> Iterator[Row]:
    """The rows that have a target against the reference, as a section of `run.py`."""
    with both_workers(REFERENCE, scratch) as workers:
        polygons = list(_gains(POLYGON_TARGETS, *workers))
        yield from polygons
        mean = geometric_mean(row.figure for row in polygons)
        yield Row(f"Polygons, geometric mean of {len(polygons)}", "", REFERENCE, mean, must=1.5, goal=3)
        yield from _gains(SAMPLING_TARGETS, *workers)


def main(revision: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, both_workers(revision, Path(scratch)) as workers:
        print(f"| Work | Now | {revision} | Ratio | Results |\n|---|---|---|---|---|")
        for row in cases():
            times, is_identical = compare(row, *workers)
            cells = [
                row,
                seconds(times.ours),
                seconds(times.theirs),
                f"{times.ratio:.2f}× **slower**" if times.ratio > SLOWEST else f"{times.ratio:.2f}×",
                "identical" if is_identical else "**different**",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        main(sys.argv[1])
    else:
        serve()
