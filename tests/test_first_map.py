"""The second process that compiles some of a first map's kernels."""

import sys
import time
from pathlib import Path

import pytest
from support import run_python

from fastregions.mapping.first_map import in_second_process

KERNELS_BEYOND_THE_REHEARSAL = """
import gc, numba, numpy as np, fastregions as fr
from fastregions.mapping import first_map as f

def compiled():
    kernels = [item for item in gc.get_objects() if isinstance(item, numba.core.registry.CPUDispatcher)]
    ours = [kernel for kernel in kernels if kernel.stats.cache_path]  # Numba has some of its own
    return {(kernel.__name__, signature) for kernel in ours for signature in kernel.signatures}

rng = np.random.default_rng(0)
policy = fr.Policy.from_layers([(rng.normal(size=(8, 2)), np.ones(8)), (np.ones((1, 8)), np.ones(1))])
f.rehearse_exact(), f.rehearse_sampled(), list(f.cut_in_batches(f.blank_network(), 1))
rehearsed = compiled()
for method in ("exact", "sample"):
    fr.map_regions(policy, fr.Window(x=(-1, 1), y=(-1, 1)), 50, method)
print(*(name for name, _ in compiled() - rehearsed), "|", *(name for name, _ in rehearsed))
"""


def test_rehearsals_compile_what_a_map_calls_with_the_same_types():
    beyond, rehearsed = map(str.split, run_python(KERNELS_BEYOND_THE_REHEARSAL).split("|"))
    assert beyond == ["sample_rows"]
    assert len(rehearsed) == len(set(rehearsed))


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """A module that only this process's `sys.path` finds, and an impostor in the current folder."""
    for folder, text in (("modules", "real"), ("current", "impostor")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "second_tasks.py").write_text(
            "import os, pathlib, time\n"
            f"def write(): time.sleep(0.1); pathlib.Path('done').write_text('{text}')\n"
            "def hang(): pathlib.Path('new').write_text(str(os.getpid())); os.rename('new', 'pid'); "
            "time.sleep(600)\n"
        )
    monkeypatch.syspath_prepend(tmp_path / "modules")
    monkeypatch.chdir(tmp_path / "current")
    monkeypatch.setattr("sys.path", [folder for folder in sys.path if folder])
    return __import__("second_tasks")


def test_the_block_waits_for_a_process_that_imports_what_this_one_would(tasks):
    with in_second_process(tasks.write):
        pass
    assert Path("done").read_text() == "real"


def test_an_interrupt_stops_the_process(tasks):
    psutil = pytest.importorskip("psutil")
    with pytest.raises(KeyboardInterrupt), in_second_process(tasks.hang):
        while not Path("pid").exists():
            time.sleep(0.01)
        raise KeyboardInterrupt
    assert not psutil.pid_exists(int(Path("pid").read_text()))


def test_the_block_runs_where_python_cannot_be_started(tasks, monkeypatch):
    monkeypatch.setattr("sys.executable", "no such program")
    with in_second_process(tasks.write):
        Path("done").write_text("by this process")
    assert Path("done").read_text() == "by this process"
