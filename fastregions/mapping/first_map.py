"""Compile the kernels of a first map on two cores.

Numba compiles a kernel when it is first called, and a process can compile only one at a time. So while this
process compiles the largest kernel, a second one *rehearses* the others: it calls them on tiny inputs, which
leaves them in the cache. If a rehearsal fails or misses one, this process compiles it as usual.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

import numpy as np

from ..kernels.exact.piece_driver import on_rectangle, square_piece
from ..kernels.exact.square_cutter import cut_subtree
from ..kernels.exact.square_driver import cut_in_batches
from ..kernels.jit import is_missing_from_cache
from ..kernels.pattern_table import MergedPatterns, intern_all
from ..kernels.raster.label_grids import PolygonGrid, paint
from ..kernels.raster.row_runs import Runs, count_pixels
from ..kernels.stack_layout import blank_network, stacked
from ..policy.policy import Policy
from ..support.threads import thread_count

_LONGEST_WAIT_SECONDS = 20  # A rehearsal normally ends before this process's share of the work does.


def prepare_exact(threads: int | None) -> None:
    """Call this before an exact map. It takes no time once the kernels are in the cache."""
    if is_missing_from_cache(cut_subtree) and thread_count(threads) > 1:
        with in_second_process(rehearse_exact):
            list(cut_in_batches(blank_network(), threads=1))


def while_sampling(threads: int) -> AbstractContextManager[None]:
    """Sample a grid inside this. The sampler is the first kernel that it calls."""
    if is_missing_from_cache(intern_all) and threads > 1:
        return in_second_process(rehearse_sampled)
    return nullcontext()


def rehearse_exact() -> None:
    policy = Policy.from_layers([(np.eye(2), np.zeros(2)), (np.eye(2), np.zeros(2))])
    stacked(policy.network, np.eye(3))
    square = on_rectangle(square_piece(np.eye(3)), (-1.0, 1.0), (-1.0, 1.0))
    _rehearse_pixels(PolygonGrid(square.vertices, square.offsets, width=1, height=1).runs(0, 1))


def rehearse_sampled() -> None:
    MergedPatterns(n_bits=1, name="a rehearsal", remedy="").add(np.zeros((1, 1), np.int64))
    _rehearse_pixels(Runs(np.array([0, 1]), np.zeros(1, np.int32), np.zeros(1, np.int32), width=1))


def _rehearse_pixels(one_pixel: Runs) -> None:
    paint(one_pixel, np.empty((1, 1), np.uint8))
    count_pixels(one_pixel, np.zeros(1, np.int64))


@contextmanager
def in_second_process(function: Callable[[], None]) -> Iterator[None]:
    """Call a function in a new interpreter meanwhile. The block waits for it, and an exception stops it."""
    process = _start(f"import {function.__module__} as module; module.{function.__name__}()")
    if process is None:
        yield
        return
    try:
        yield
        with suppress(subprocess.TimeoutExpired):
            process.wait(_LONGEST_WAIT_SECONDS)
    finally:
        process.kill()
        process.wait()


def _start(code: str) -> subprocess.Popen[bytes] | None:
    """Start Python on the modules that this process would import, or return None if it can't be started."""
    if not sys.executable or hasattr(sys, "frozen"):  # A frozen program would start itself again.
        return None
    command = [sys.executable, "-P", "-c", code]  # Without -P, it would import from the current folder.
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    nowhere = subprocess.DEVNULL
    try:
        return subprocess.Popen(command, env=variables, stdin=nowhere, stdout=nowhere, stderr=nowhere)
    except OSError:
        return None
