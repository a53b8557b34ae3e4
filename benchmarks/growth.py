"""Benchmarks of work that must grow no faster than its input. Each runs at one size, and at ten times it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas
from common import COMMAND, SQUARE, Row, network, process, seconds, timed
from inputs import save_long_run, save_npz, save_robot_slice

import fastregions as fr

LINEAR = 11  # Ten times the input may cost this many times as much.
MAP_FLAGS = ["--activation", "relu", "--x", -1, 1, "--y", -1, 1, "--force"]


def _tenfold(work: str, small: float, large: float, show=seconds) -> Row:
    return Row(work, show(large), f"a tenth: {show(small)}", large / small, must=LINEAR, at_most=True)


def many_epochs(scratch: Path, quick: bool) -> Iterator[Row]:
    times, sizes, pages = [], [], []
    for count in (400, 4000):
        folder = scratch / f"run{count}"
        for epoch in range(count):
            save_npz(folder / f"model_{epoch}.npz", network("1x4")[0])
        command = [*COMMAND, "map", folder, "-o", scratch / "m.h5", *MAP_FLAGS, "--resolution", 16]
        times.append(process(command)[0])
        sizes.append((scratch / "m.h5").stat().st_size)
    yield _tenfold("`map`, 4,000 epochs, time", *times)
    yield _tenfold("`map`, 4,000 epochs, size", *sizes, show=lambda size: f"{size / 1e6:.3g} MB")
    for count in (100, 1000):
        save_long_run(scratch / "m.h5", count)
        pages.append(process([*COMMAND, "render", scratch / "m.h5", "-o", scratch / "m.html", "--force"])[0])
    yield _tenfold("HTML, 1,000 epochs", *pages)


def region_rows(scratch: Path, quick: bool) -> Iterator[Row]:
    save_robot_slice(scratch / "small.h5", 0.47)
    n_regions = save_robot_slice(scratch / "large.h5", 2.52)
    for output in ("table", "csv", "json"):
        small, large = (
            process([*COMMAND, "stats", scratch / f"{name}.h5", "--regions", "--format", output])
            for name in ("small", "large")
        )
        work = f"`stats --regions`, {output}, 48 → 12, {n_regions:,} regions"
        yield _tenfold(work, small[0], large[0])
        yield Row(f"{work}, memory", "", "", large[1], " MiB", 600, at_most=True)


def long_episodes(scratch: Path, quick: bool) -> Iterator[Row]:
    policy, _ = network("2x64")
    path = scratch / "t.csv"
    stats = []
    for steps in (100_000, 1_000_000):
        time = np.arange(steps)
        table = {
            "episode": time // 1000,
            "s0": np.sin(time / 70),
            "s1": np.cos(time / 110),
            "reward": np.cos(time),
        }
        pandas.DataFrame(table).to_csv(path, index=False)
        ours, played = timed(partial(fr.load_trajectories, path, policy), 3)
        theirs = timed(partial(pandas.read_csv, path), 3)[0]
        yield Row(
            f"CSV, {steps:,} rows, time",
            seconds(ours),
            f"pandas {seconds(theirs)}",
            ours / theirs,
            must=3 if steps > 100_000 else None,
            at_most=True,
        )
        fr.save_maps(
            scratch / "m.h5", replace(fr.map_regions(policy, SQUARE, 64), trajectories=played), force=True
        )
        stats.append(process([*COMMAND, "stats", scratch / "m.h5"])[0])
    yield _tenfold("`stats`, a million steps", *stats)


def many_regions(scratch: Path, quick: bool) -> Iterator[Row]:
    file = scratch / "m.h5"
    render = [*COMMAND, "render", file, "--force", "-o"]
    commands = {
        "`map`": [*COMMAND, "map", scratch / "p.npz", "-o", file, *MAP_FLAGS],
        "PNG": [*render, scratch / "m.png"],
        "`compare`": [*COMMAND, "compare", file, file],
    }
    slow_outputs = {} if quick else {"svg": [], "html": []}  # the seconds that each takes, at each size
    for name in ("2x256", "2x820"):
        save_npz(scratch / "p.npz", network(name)[0])
        turns = [{work: process(command)[0] for work, command in commands.items()} for _ in range(3)]
        best = {work: min(turn[work] for turn in turns) for work in commands}
        with fr.open_maps(file) as maps:
            count = maps[0].n_regions
        peer = f"`map` {seconds(best['`map`'])}"
        must = 1 if count > 500_000 else None
        for work in ("PNG", "`compare`"):
            title = f"{work}, {count:,} regions, time"
            yield Row(title, seconds(best[work]), peer, best[work] / best["`map`"], must=must, at_most=True)
        for suffix, times in slow_outputs.items():
            times.append(process([*render, scratch / f"m.{suffix}"])[0])
    for suffix, times in slow_outputs.items():
        yield _tenfold(f"{suffix.upper()}, {count:,} regions", *times)
