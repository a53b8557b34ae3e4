"""Whole commands, as a user waits for them, against the same commands of an earlier revision."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from checkouts import REFERENCE, THIS_CHECKOUT, check_out, in_turns
from common import Row, agent_path, available, process, seconds
from revision import digest

import fastregions as fr

MOST_TURNS, PATIENCE = 3, 45


class Wait(NamedTuple):
    """A row. `must` and `goal` are the greatest ratios of our time to the earlier revision's."""

    work: str
    arguments: list[object]
    must: float
    goal: float
    is_cold: bool = False  # whether it starts with an empty compile cache
    map_file: str | None = None  # a file that it writes, whose maps must be the same in both revisions


@dataclass(frozen=True)
class Revision:
    """A revision's source, and the folder in which its commands run."""

    source: Path
    folder: Path

    def run_python(self, *arguments: object, **environment: str) -> float:
        environment["PYTHONPATH"] = str(self.source)
        return process([sys.executable, *arguments], self.folder, **environment)[0]

    def write_inputs(self) -> None:
        self.folder.mkdir()
        self.run_python(Path(__file__).with_name("inputs.py"), self.folder)
        # This also compiles the modules and most of the kernels.
        self.run_python("-m", "fastregions", "demo", "-o", "demo")

    def time(self, wait: Wait) -> float:
        command = partial(self.run_python, "-m", "fastregions", *wait.arguments)
        if wait.is_cold:
            cache = self.folder / "cache"
            shutil.rmtree(cache, ignore_errors=True)
            return command(NUMBA_CACHE_DIR=str(cache))
        n_before = self._n_compiled_kernels()
        elapsed = command()
        if self._n_compiled_kernels() > n_before:
            elapsed = command()
        return elapsed

    def digests(self, map_file: str) -> list[str]:
        with fr.open_maps(self.folder / map_file) as maps:
            return [digest(maps[epoch]) for epoch in maps.epochs]

    def _n_compiled_kernels(self) -> int:
        return len(list((self.source / "fastregions").rglob("*.nbc")))


def _render(source: str, output: str) -> list[object]:
    return ["render", source, "-o", output, "--force"]


def _all_waits(quick: bool) -> Iterator[Wait]:
    for name, activation in (("SAC", "ReLU"), ("PPO", "tanh")):
        if available([name]):
            arguments = ["map", agent_path(name), "-o", "first.h5", "--force"]
            yield Wait(f"First `map`, {activation}", arguments, 0.5, 0.2, is_cold=True, map_file="first.h5")
    yield Wait("PNG of the 2x256 map", _render("2x256.h5", "m.png"), 0.6, 0.3)
    regions_alone = [*_render("2x256.h5", "m.png"), "--color", "pattern"]  # the reference's default figure
    yield Wait("The same, with the regions alone", regions_alone, 0.6, 0.3)
    yield Wait("HTML of 100 epochs", _render("100-epochs.h5", "m.html"), 0.4, 0.1)
    if not quick:
        yield Wait("HTML of 1,000 epochs", _render("1000-epochs.h5", "m.html"), 0.25, 0.1)
        yield Wait("SVG of 909,338 regions", _render("2x820.h5", "m.svg"), 0.2, 0.05)
    demo_maps = "demo/seed-0/maps.h5"
    yield Wait("`control` on the demo's run", ["control", demo_maps], 0.4, 0.15)
    yield Wait("The same, with a portrait", ["control", demo_maps, "-o", "m.png", "--force"], 0.4, 0.15)
    for output in ("table", "csv", "json"):
        arguments = ["stats", "robot.h5", "--regions", "--format", output]
        yield Wait(f"`stats --regions` on 67,278 regions, {output}", arguments, 0.4, 0.15)
    yield Wait("Warm `demo`", ["demo", "-o", "demo", "--force"], 0.6, 0.3, map_file=demo_maps)


def waits(scratch: Path, quick: bool) -> Iterator[Row]:
    ours = Revision(THIS_CHECKOUT, scratch / "ours")
    theirs = Revision(check_out(REFERENCE, scratch / "source"), scratch / "theirs")
    ours.write_inputs()
    theirs.write_inputs()
    for wait in _all_waits(quick):
        times = in_turns(partial(ours.time, wait), partial(theirs.time, wait), MOST_TURNS, PATIENCE)
        if wait.map_file:
            assert ours.digests(wait.map_file) == theirs.digests(wait.map_file), wait.work
        peer = f"{REFERENCE} {seconds(times.theirs)}"
        yield Row(
            f"{wait.work}, time",
            seconds(times.ours),
            peer,
            times.ratio,
            "×",
            wait.must,
            wait.goal,
            at_most=True,
        )
