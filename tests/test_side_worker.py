"""The second process that `demo` draws in."""

import os
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from fastregions.errors import FastRegionsError, OutputError
from fastregions.jobs.side_worker import SideWorker
from fastregions.support.progress import unwatched


@dataclass
class NoteProcess:
    """Writes the id of the process that runs it."""

    path: Path
    dies_elsewhere: bool = False
    made_in: int = 0

    def run(self, threads, progress=unwatched):
        if self.dies_elsewhere and os.getpid() != self.made_in:
            os._exit(1)
        if self.path.exists():
            raise OutputError("it exists already.", source=self.path)
        self.path.write_text(str(os.getpid()))
        progress(1.0)


def run_beside(worker, task):
    """Returns the process that ran the task, and the progress that was reported."""
    shares = []
    with worker.running(task, shares.append):
        pass
    return int(task.path.read_text()), shares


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
