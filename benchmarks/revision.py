"""Compare the kernels with an earlier revision's: `python benchmarks/revision.py 8bdf2c0`.

Each revision runs in a process of its own. They take turns, so that a change in the machine's load affects
both alike. The table gives the median ratio of their times, and whether their results are identical.
"""

import hashlib
import operator
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from common import available, network, random_policy, seconds, timed

import fastregions as fr

HERE = Path(__file__).parent
TURNS = 21
SLOWEST = 1.1
Work = Callable[[], Any]


def plane(name: str, activation: str, side: int | None, method: str) -> Work:
    return partial(fr.map_regions, *network(name, activation), side, method)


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
        rows[f"{name} tanh, sample, 2048²"] = partial(plane, name, "tanh", 2048, "sample")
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


def check_out(revision: str, folder: Path) -> None:
    """Arrange the revision's files as they are when it is installed."""
    archive = subprocess.run(["git", "archive", revision], cwd=HERE.parent, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    for package in ("cli", "train"):
        if (folder / package).is_dir():  # Up to 8bdf2c0, these two lay beside the package.
            shutil.move(folder / package, folder / "fastregions")


def start_worker(folder: Path | str) -> subprocess.Popen[str]:
    environment = os.environ | {"PYTHONPATH": str(folder)}
    command = [sys.executable, __file__]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    )


def compare(row: str, ours: subprocess.Popen[str], theirs: subprocess.Popen[str]) -> str:
    times = {ours: [], theirs: []}
    results = set()
    for worker in [ours, theirs] * TURNS:
        print(row, file=worker.stdin, flush=True)
        time, result = worker.stdout.readline().split()
        times[worker].append(float(time))
        results.add(result)
    ratio = median(map(operator.truediv, times[ours], times[theirs]))
    cells = [
        row,
        seconds(median(times[ours])),
        seconds(median(times[theirs])),
        f"{ratio:.2f}× **slower**" if ratio > SLOWEST else f"{ratio:.2f}×",
        "identical" if len(results) == 1 else "**different**",
    ]
    return f"| {' | '.join(cells)} |"


def main(revision: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        check_out(revision, Path(folder))
        with start_worker(HERE.parent) as ours, start_worker(folder) as theirs:
            print(f"| Work | Now | {revision} | Ratio | Results |\n|---|---|---|---|---|")
            for row in cases():
                print(compare(row, ours, theirs), flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        main(sys.argv[1])
    else:
        serve()
