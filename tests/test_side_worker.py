"""The second process that `demo` draws in, and that packs some of a long page."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import SQUARE

import fastregions as fr
from fastregions.errors import FastRegionsError, OutputError
from fastregions.jobs.side_worker import SideWorker
from fastregions.support.progress import unwatched
from fastregions.viewer.epoch_packing import EpochPacker


@dataclass
class NoteProcess:
    """Makes a new file, and returns the id of the process that did."""

    path: Path
    dies_elsewhere: bool = False
    made_in: int = 0

    def run(self, threads, progress=unwatched):
        if self.dies_elsewhere and os.getpid() != self.made_in:
            os._exit(1)
        if self.path.exists():
            raise OutputError("it exists already.", source=self.path)
        self.path.touch()
        progress(1.0)
        return os.getpid()


def run_beside(worker, task):
    """Returns the process that ran the task, and the progress that was reported."""
    shares = []
    finish = worker.start(task)
    return finish(shares.append), shares


def test_a_task_runs_elsewhere_and_its_error_comes_back_and_stops_the_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTREGIONS_THREADS", "2")
    task = NoteProcess(tmp_path / "id")
    with pytest.raises(FastRegionsError, match="id: it exists already"), SideWorker(["json"]) as worker:
        process, _ = run_beside(worker, task)
        assert process != os.getpid() and psutil.pid_exists(process)
        run_beside(worker, task)
    assert not psutil.pid_exists(process)


@pytest.mark.parametrize("cores", ["1", "2"])
def test_a_task_runs_here_on_one_core_or_if_the_worker_dies(cores, tmp_path, monkeypatch):
    monkeypatch.setenv("FASTREGIONS_THREADS", cores)
    with SideWorker([]) as worker:
        for name in ("first", "second"):
            task = NoteProcess(tmp_path / name, dies_elsewhere=True, made_in=os.getpid())
            assert run_beside(worker, task) == (os.getpid(), [1.0])


@dataclass
class NoteItems:
    """Gives each item with the id of the process that handled it."""

    items: list[int]
    fault: str | None = None

    def run(self, threads):
        if self.fault == "death":
            os._exit(1)
        if self.fault:
            raise OutputError("it failed.")
        return [(item, os.getpid()) for item in self.items]


def test_items_are_shared_and_come_back_in_order_whatever_befalls_the_worker(monkeypatch):
    monkeypatch.setenv("FASTREGIONS_THREADS", "2")
    with SideWorker([]) as worker:
        for fault in (None, "error", "death", "is dead"):
            task_for = partial(NoteItems, fault=fault)
            items, processes = zip(*worker.map(lambda item: (item, os.getpid()), range(20), task_for))
            assert items == tuple(range(20)) and processes[0] == os.getpid()
            assert len(set(processes)) == (1 if fault else 2)


def test_a_page_is_the_same_if_two_processes_pack_it(tmp_path, cli, monkeypatch):
    rng = np.random.default_rng(0)
    shapes = [(5, 2), (2, 5)]
    policies = [
        fr.Policy.from_layers([(rng.normal(size=shape), rng.normal(size=shape[0])) for shape in shapes])
        for _ in range(6)
    ]
    fr.save_maps(
        tmp_path / "m.h5", {n: fr.map_regions(policy, SQUARE, None) for n, policy in enumerate(policies)}
    )
    cli("render", tmp_path / "m.h5", "-o", tmp_path / "alone.html")

    packed_here = []
    pack = EpochPacker.pack
    monkeypatch.setattr(
        EpochPacker, "pack", lambda *given: packed_here.append(given[1].epoch) or pack(*given)
    )
    monkeypatch.setattr("fastregions.viewer.page._WORK_WORTH_A_PROCESS", 0)
    monkeypatch.setenv("FASTREGIONS_THREADS", "2")
    cli("render", tmp_path / "m.h5", "-o", tmp_path / "shared.html")
    assert packed_here == [0, 1, 2, 3]
    assert (tmp_path / "shared.html").read_bytes() == (tmp_path / "alone.html").read_bytes()
