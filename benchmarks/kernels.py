"""The kernels and the writer against their peers."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from common import (
    COMMAND,
    Row,
    agent_path,
    available,
    baseline,
    check_against_baseline,
    network,
    process,
    regioncam_count,
    seconds,
    timed,
)

import fastregions as fr
from fastregions.jobs.job import Job
from fastregions.jobs.map_options import MapOptions


def polygons(scratch: Path, quick: bool) -> Iterator[Row]:
    ratios = []
    for name in available(["SAC", "DQN", "DDPG", "2x32", "4x64", "2x256", "4x256"][: 6 if quick else 7]):
        policy, window = network(name)
        # Enough repeats that each side is timed for the same four seconds.
        ours, m = timed(partial(fr.map_regions, policy, window, None), repeats=100_000)
        theirs, count = timed(partial(regioncam_count, policy, window), repeats=100_000)
        # regioncam works in float32, and loses or invents a few slivers in the largest networks.
        assert abs(count - m.n_regions) <= 1e-3 * count and np.isclose(m.areas.sum(), window.area), (
            name,
            count,
            m,
        )
        ratios.append(theirs / ours)
        yield Row(
            f"Polygons, {name}: {m.n_regions:,} regions",
            seconds(ours),
            f"regioncam {seconds(theirs)}, {count:,}",
            ratios[-1],
            must=3,
        )
    yield Row(
        f"Polygons, geometric mean of {len(ratios)}",
        "",
        "regioncam",
        float(np.exp(np.log(ratios).mean())),
        must=10,
        goal=50,
    )


def grids(scratch: Path, quick: bool) -> Iterator[Row]:
    cases = {
        "2x32": ("relu", 4096, {"exact": (500, 3000), "sample": (10, 100)}),
        "DQN": ("relu", 4096, {"exact": (500, 3000), "sample": (3, 30)}),
    }
    for name in available(list(cases)):
        activation, side, targets = cases[name]
        policy, window = network(name, activation)
        theirs, expected = timed(partial(baseline, policy, window, side))
        for method, (must, goal) in targets.items():
            ours, m = timed(partial(fr.map_regions, policy, window, side, method), repeats=15)
            check_against_baseline(m, *expected)
            yield Row(
                f"`{method}`, {side}², {name} {activation}",
                seconds(ours),
                f"baseline {seconds(theirs)}",
                theirs / ours,
                "×",
                must,
                goal,
            )


def large_grids(scratch: Path, quick: bool) -> Iterator[Row]:
    if not (source := agent_path("DQN")):
        return
    ours, m = timed(partial(fr.map_regions, *network("DQN"), 16384))
    theirs = timed(lambda: np.full(m.labels.shape, 257, m.labels.dtype))[0]
    yield Row(
        "`exact`, 16384², DQN, time",
        seconds(ours),
        f"`np.full` {seconds(theirs)}",
        ours / theirs,
        "×",
        3,
        1.2,
        True,
    )

    def with_gzip() -> None:
        with h5py.File(scratch / "gzip.h5", "w") as file:
            file.create_dataset(
                "labels", data=m.labels, chunks=(512, 512), compression="gzip", compression_opts=4
            )

    # Ours is the whole job, from loading the checkpoint to fsync; the peer starts from the finished array.
    ours, theirs = (
        timed(Job([source], scratch / "m.h5", MapOptions(resolution=16384), force=True).run)[0],
        timed(with_gzip)[0],
    )
    with h5py.File(scratch / "m.h5") as file, h5py.File(scratch / "gzip.h5") as other:
        assert np.array_equal(file["epochs/000000/labels"][:], m.labels)
        size, peer_size = (
            labels.id.get_storage_size() / 1e6 for labels in (file["epochs/000000/labels"], other["labels"])
        )
    yield Row(
        "Writing 16384², DQN, whole job",
        seconds(ours),
        f"h5py gzip 4 {seconds(theirs)}",
        theirs / ours,
        "×",
        5,
        30,
    )
    yield Row(
        "Size of those labels",
        f"{size:.2f} MB",
        f"h5py gzip 4 {peer_size:.2f} MB",
        size / peer_size,
        "×",
        1.5,
        1,
        True,
    )
    ours = timed(partial(fr.save_maps, scratch / "m.h5", m, force=True))[0]
    yield Row(
        "Writing 16384² from memory (`save_maps`)",
        seconds(ours),
        f"h5py gzip 4 {seconds(theirs)}",
        theirs / ours,
        must=5,
    )
    for work, arguments in (
        ("`map`", ["map", source, "-o", scratch / "big.h5", "--resolution", 65536]),
        ("`render`", ["render", scratch / "big.h5", "-o", scratch / "big.png"]),
    ):
        elapsed, peak = process([*COMMAND, *arguments])
        yield Row(f"Peak memory, {work}, 65,536², DQN", seconds(elapsed), "", peak, " MiB", 1024, None, True)


def threads_and_memory(scratch: Path, quick: bool) -> Iterator[Row]:
    work = partial(fr.map_regions, *network("4x256"), None)
    # In turns, so that a busy spell on the machine can't fall on one side alone.
    turns = [timed(partial(work, threads=count), 1)[0] for _ in range(8) for count in (1, 2)]
    one, two, first = min(turns[::2]), min(turns[1::2]), work(threads=1)
    started = time.process_time()
    elapsed, second = timed(partial(work, threads=2), 1)
    ours = f"{seconds(two)}, {(time.process_time() - started) / elapsed:.2f} cores busy"
    assert np.array_equal(first.polygons.vertices, second.polygons.vertices)
    yield Row("Two threads, 4x256 exact", ours, f"one thread {seconds(one)}", one / two, "×", 1.7, 1.95)
    peak = process([sys.executable, "-c", "from common import *; fr.map_regions(*network('4x256'), None)"])[1]
    yield Row("Peak memory, 4x256 exact, whole process", "", "", peak, " MiB", 600, 300, True)
