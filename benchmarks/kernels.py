"""Benchmarks of polygons, grids and the file writer, each against what people would use otherwise."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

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
    """Exact regions without a grid, against regioncam."""
    names = ["SAC", "DQN", "DDPG", "2x32", "4x64", "2x256"]
    if not quick:
        names.append("4x256")
    ratios = []
    for name in available(names):
        policy, window = network(name)
        # Enough repeats that each side is timed for the same four seconds.
        ours, m = timed(partial(fr.map_regions, policy, window, None), repeats=100_000)
        theirs, count = timed(partial(regioncam_count, policy, window), repeats=100_000)
        # regioncam works in float32, and loses or invents a few slivers in the largest networks.
        assert abs(count - m.n_regions) <= 1e-3 * count, (name, count, m)
        assert np.isclose(m.areas.sum(), window.area), name
        ratios.append(theirs / ours)
        work = f"Polygons, {name}: {m.n_regions:,} regions"
        yield Row(work, seconds(ours), f"regioncam {seconds(theirs)}, {count:,}", theirs / ours, must=3)
    mean = geometric_mean(ratios)
    yield Row(f"Polygons, geometric mean of {len(ratios)}", "", "regioncam", mean, must=10, goal=50)


def grids(scratch: Path, quick: bool) -> Iterator[Row]:
    """Label grids by both methods, against a torch forward pass at every pixel."""
    side = 4096
    targets = {  # (must, goal)
        "2x32": {"exact": (500, 3000), "sample": (10, 100)},
        "DQN": {"exact": (500, 3000), "sample": (3, 30)},
    }
    for name in available(list(targets)):
        policy, window = network(name)
        theirs, expected = timed(partial(baseline, policy, window, side))
        for method, (must, goal) in targets[name].items():
            ours, m = timed(partial(fr.map_regions, policy, window, side, method), repeats=15)
            check_against_baseline(m, *expected)
            work = f"`{method}`, {side}², {name} relu"
            yield Row(work, seconds(ours), f"baseline {seconds(theirs)}", theirs / ours, must=must, goal=goal)


def large_grids(scratch: Path, quick: bool) -> Iterator[Row]:
    """Painting a very large grid, writing it to a file, and the memory that a still larger one takes."""
    source = agent_path("DQN")
    if not source:
        return
    ours, m = timed(partial(fr.map_regions, *network("DQN"), 16384))
    theirs, _ = timed(lambda: np.full(m.labels.shape, 257, m.labels.dtype))
    work, peer = "`exact`, 16384², DQN, time", f"`np.full` {seconds(theirs)}"
    yield Row(work, seconds(ours), peer, ours / theirs, must=3, goal=1.2, at_most=True)

    def write_with_gzip() -> None:
        with h5py.File(scratch / "gzip.h5", "w") as file:
            file.create_dataset(
                "labels", data=m.labels, chunks=(512, 512), compression="gzip", compression_opts=4
            )

    # Ours is the whole job, from loading the checkpoint to fsync; the peer starts from the finished array.
    ours, _ = timed(Job([source], scratch / "m.h5", MapOptions(resolution=16384), force=True).run)
    theirs, _ = timed(write_with_gzip)
    gzip_time = f"h5py gzip 4 {seconds(theirs)}"
    yield Row("Writing 16384², DQN, whole job", seconds(ours), gzip_time, theirs / ours, must=5, goal=30)

    with h5py.File(scratch / "m.h5") as file, h5py.File(scratch / "gzip.h5") as peer_file:
        assert np.array_equal(file["epochs/000000/labels"][:], m.labels)
        size = file["epochs/000000/labels"].id.get_storage_size() / 1e6
        peer_size = peer_file["labels"].id.get_storage_size() / 1e6
    peer = f"h5py gzip 4 {peer_size:.2f} MB"
    yield Row(
        "Size of those labels", f"{size:.2f} MB", peer, size / peer_size, must=1.5, goal=1, at_most=True
    )

    ours, _ = timed(partial(fr.save_maps, scratch / "m.h5", m, force=True))
    yield Row("Writing 16384² from memory (`save_maps`)", seconds(ours), gzip_time, theirs / ours, must=5)

    for arguments in (
        ["map", source, "-o", scratch / "big.h5", "--resolution", 65536],
        ["render", scratch / "big.h5", "-o", scratch / "big.png"],
    ):
        elapsed, peak = process([*COMMAND, *arguments])
        work = f"Peak memory, `{arguments[0]}`, 65,536², DQN"
        yield Row(work, seconds(elapsed), "", peak, " MiB", must=1024, at_most=True)


def threads_and_memory(scratch: Path, quick: bool) -> Iterator[Row]:
    """What a second thread gains on the largest network, and the memory that it takes."""
    cut = partial(fr.map_regions, *network("4x256"), None)
    times: dict[int, list[float]] = {1: [], 2: []}
    for _ in range(8):  # in turns, so that a busy spell on the machine can't fall on one side alone
        for threads in times:
            times[threads].append(timed(partial(cut, threads=threads), repeats=1)[0])
    one, two = min(times[1]), min(times[2])
    started = time.process_time()
    elapsed, m = timed(partial(cut, threads=2), repeats=1)
    ours = f"{seconds(two)}, {(time.process_time() - started) / elapsed:.2f} cores busy"
    assert np.array_equal(m.polygons.vertices, cut(threads=1).polygons.vertices)
    yield Row("Two threads, 4x256 exact", ours, f"one thread {seconds(one)}", one / two, must=1.7, goal=1.95)

    _, peak = process([sys.executable, "-c", "from common import *; fr.map_regions(*network('4x256'), None)"])
    yield Row(
        "Peak memory, 4x256 exact, whole process", "", "", peak, " MiB", must=600, goal=300, at_most=True
    )
