"""Real processes that are killed, interrupted, starved of disk, or set against each other."""

import os
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, SQUARE, datasets, random_layers, random_policy, run_python, save_npz

import fastregions as fr
from fastregions import mapping
from fastregions.store import resumable_file

FLAGS = ["--activation", "relu", "--x", "-1", "1", "--y", "-1", "1", "--resolution", "300"]


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for run in "abc":
        for epoch in range(40):
            save_npz(folder / run / f"model_{epoch}.npz", random_layers([40, 40], epoch + ord(run)))
    return folder


def start(arguments, **options):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def contents(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "summary.csv")
    return {
        str(path.relative_to(folder)): datasets(path) if path.suffix == ".h5" else path.read_bytes()
        for path in files
    }


@pytest.mark.parametrize("command", ["map", "batch", "train"])
def test_killed_runs_resume_to_the_unbroken_result(command, checkpoints, tmp_path, cli, request):
    def arguments(out):
        return {
            "map": ["map", checkpoints / "a", "-o", out / "m.h5", *FLAGS],
            "batch": ["batch", checkpoints, "-o", out, *FLAGS],
            "train": ["train", "-o", out, "--seeds", "0-1", "--epochs", 20, "--resolution", 64],
        }[command]

    def launch(out):
        """Returns once the process has begun to write."""
        before = set(out.rglob("*"))
        # A background shell job ignores Ctrl-C, and its children would inherit that.
        process = start(arguments(out), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        while process.poll() is None and not any(path.is_file() for path in set(out.rglob("*")) - before):
            time.sleep(0.002)
        return process

    whole, broken, rng = tmp_path / "whole", tmp_path / "broken", np.random.default_rng(0)
    # Compile and import first, so that the duration includes neither.
    if command == "train":
        request.getfixturevalue("trained")
    assert cli("map", checkpoints / "a/model_0.npz", "-o", tmp_path / "warm.h5", *FLAGS).status == 0
    began = time.monotonic()
    assert cli(*arguments(whole)).status == 0
    duration = time.monotonic() - began
    expected = contents(whole)
    stopped = 0
    # The first comes at once, so that one is sure to land however the machine's speed varies.
    stops = (signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGKILL)
    for stop, share in zip(stops, [0, *rng.uniform(0.05, 0.7, 3)]):
        process = launch(broken)
        with suppress(subprocess.TimeoutExpired):
            process.wait(share * duration)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=60)[1] or stop == signal.SIGKILL
        stopped += process.returncode != 0
        for path in broken.rglob("*.h5"):
            assert datasets(path) == expected[str(path.relative_to(broken))]
    flags = ["--force"] if command == "map" and (broken / "m.h5").exists() else []
    assert cli(*arguments(broken), *flags).status == 0
    assert stopped and contents(broken) == expected


@pytest.mark.parametrize("fault", [KeyboardInterrupt, RuntimeError])
def test_finished_epochs_are_not_computed_again(fault, checkpoints, tmp_path, cli, monkeypatch):
    arguments = ["map", checkpoints / "a", "-o", tmp_path / "m.h5", *FLAGS]
    mapped = []
    partition = mapping.partition

    def counting(policy, *rest):
        mapped.append(policy.info.epoch)
        if len(mapped) == 6:
            raise fault
        return partition(policy, *rest)

    monkeypatch.setattr(mapping, "partition", counting)
    if fault is RuntimeError:  # stands for a kill, after which only snapshots are left
        monkeypatch.setattr(resumable_file, "SNAPSHOT_SECONDS", 0)
        monkeypatch.setattr(resumable_file, "SNAPSHOT_SHARE", 1e9)
    with suppress(RuntimeError):
        cli(*arguments)
    assert not (tmp_path / "m.h5").exists()
    assert cli(*arguments).status == 0
    assert mapped == [*range(6), *range(5, 40)] and [path.name for path in tmp_path.iterdir()] == ["m.h5"]


@pytest.mark.parametrize("room", [100, 30_000, 900_000])
def test_a_write_that_fails_part_way_keeps_the_old_file(room, checkpoints, tmp_path):
    fr.save_maps(tmp_path / "m.h5", fr.map_regions(random_policy([4]), SQUARE, 8))
    before = (tmp_path / "m.h5").read_bytes()
    process = start(
        ["map", checkpoints / "a", "-o", tmp_path / "m.h5", "--force", *FLAGS],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    errors = process.communicate()[1]
    assert (
        process.returncode == 1
        and f"Error: {tmp_path}/m.h5: can't write it" in errors
        and "Traceback" not in errors
    )
    assert (tmp_path / "m.h5").read_bytes() == before and not list(tmp_path.glob(".*.tmp"))


def test_two_writers_leave_one_whole_file(checkpoints, tmp_path, cli):
    def arguments(run, name):
        return ["map", checkpoints / run, "-o", tmp_path / name, "--force", *FLAGS]

    assert [cli(*arguments(run, f"{run}.h5")).status for run in "ab"] == [0, 0]
    rivals = [start(arguments(run, "both.h5")) for run in "ab"]
    assert 0 in [process.wait() for process in rivals]
    assert datasets(tmp_path / "both.h5") in (datasets(tmp_path / "a.h5"), datasets(tmp_path / "b.h5"))


def test_ctrl_c_in_a_finaliser_is_not_lost():
    code = """
import contextlib, signal, time
from fastregions.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
with contextlib.suppress(SystemExit):
    main(["--version"])
class Unlucky:
    def __del__(self):
        raise KeyboardInterrupt
try:
    Unlucky()
    for _ in range(3000):
        time.sleep(0.01)
except KeyboardInterrupt:
    print("stopped")
"""
    assert run_python(code).endswith("stopped\n")


MAPPING = """
import numpy as np, fastregions as fr
rng = np.random.default_rng(0)
layers = [(rng.normal(size=s), rng.normal(size=s[0])) for s in [(60, 2), (60, 60), (1, 60)]]
policy = fr.Policy.from_layers(layers)
def work(method):
    m = fr.map_regions(policy, fr.Window((-1, 1), (-1, 1)), 1500, method, threads=2)
    return m.n_regions, int(m.labels.sum())
"""


def test_mapping_from_threads_after_fork_and_beside_torch():
    code = """
import multiprocessing, torch
from concurrent.futures import ThreadPoolExecutor
torch.ones(300, 300) @ torch.ones(300, 300)
methods = ["exact", "sample"] * 2
with ThreadPoolExecutor(4) as threads:
    together = list(threads.map(work, methods))
with multiprocessing.get_context("fork").Pool(2) as workers:
    print(workers.map(work, methods) == together == [work(method) for method in methods])
"""
    assert run_python(MAPPING + code) == "True\n"


def test_mapping_with_no_writable_cache(tmp_path):
    """Files stand where the cache folders would go, which stops even root."""
    shutil.copytree(
        Path(fr.__file__).parent, tmp_path / "fastregions", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in list(tmp_path.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    environment = os.environ | dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home")
    )
    code = MAPPING + f"print(work('exact'))\nassert {str(tmp_path)!r} in fr.__file__"
    here = {}
    exec(MAPPING, here)
    assert run_python(code, cwd=tmp_path, env=environment) == f"{here['work']('exact')}\n"
    assert not list(tmp_path.rglob("*.nbi"))
