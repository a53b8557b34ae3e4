"""Numba's cache: a warm start compiles nothing, and no edit is missed."""

import os
import shutil
from pathlib import Path

from support import run_python

import fastregions as fr

EVERY_KERNEL = """
import gc, sys, numba, numpy as np, fastregions as fr
from fastregions.jobs.job import Job
from fastregions.jobs.map_options import MapOptions
from pathlib import Path
policy = fr.load_policy(sys.argv[1])
Job([Path(sys.argv[1])], Path(sys.argv[2]), MapOptions(resolution=1500), force=True).run()
fr.trajectory_measures(policy, [[0, 0], [1, 1]])
fr.map_regions(policy, resolution=50, method="sample")
fr.map_regions(fr.Policy.from_layers(policy.layers, "tanh"), policy.info.window, 50)
stats = [item.stats for item in gc.get_objects() if isinstance(item, numba.core.registry.CPUDispatcher)]
print(sum(len(kernel.cache_hits) for kernel in stats), sum(len(kernel.cache_misses) for kernel in stats))
"""
CHECKPOINT = Path(__file__).parent / "archive/checkpoint-v1.safetensors"


def test_a_warm_start_compiles_nothing(tmp_path):
    def hits_and_misses():
        return map(int, run_python(EVERY_KERNEL, CHECKPOINT, tmp_path / "m.h5").split())

    hits, misses = hits_and_misses()
    if misses:  # That start was a cold one.
        hits, misses = hits_and_misses()
    assert hits >= 12 and misses == 0


def test_editing_the_task_reaches_its_compiled_rollouts(tmp_path):
    shutil.copytree(
        Path(fr.__file__).parent, tmp_path / "fastregions", ignore=shutil.ignore_patterns("__pycache__")
    )
    code = "import sys, fastregions as fr; policy = fr.load_policy(sys.argv[1]);"
    code += "print(round(fr.rollout(policy, policy.info.env, 0).rewards[0], 1))"
    assert run_python(code, CHECKPOINT, cwd=tmp_path) == "-0.0\n"
    task = tmp_path / "fastregions/episodes/point_mass.py"
    task.write_text(task.read_text() + "GOAL = 50.0\n")
    assert run_python(code, CHECKPOINT, cwd=tmp_path) == "0.5\n"


def test_bounds_checking_covers_vector_loads():
    code = """
import numpy as np, pytest
from fastregions.kernels.jit import kernel
from fastregions.kernels.simd import largest, load
read = kernel(lambda values, at: largest(load(values, at)))
with pytest.raises(IndexError):
    read(np.arange(10.0), 3)
print(read(np.arange(10.0), 2))
"""
    assert run_python(code, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}) == "9.0\n"
