"""Run the walk of `square_cutter.py` on threads, and gather its regions in the order of their patterns."""

import math
import threading
from collections.abc import Iterable
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array, as_keys, bands
from ...support.polygons import Polygons, allocate_polygons, fields_of, sliced, subset
from ...support.threads import map_in_order, thread_count
from ..stack_layout import zoomed
from ..stacked_network import StackedNetwork
from ..task_tree import WHOLE_TREE, Subtree, remaining_subtrees, results_after
from .cell_stack import DONE, OUTPUT_FULL, CellStack, enlarged_stack, new_stack
from .running_pattern import SPARE_ROWS
from .square_cutter import cut_subtree

REGIONS_PER_TASK = 2048
# A walk's *quota* is how many regions it writes, for each split above it, before it hands back the rest. It
# goes by depth because each new task must replay those splits. A quota holds only while a thread is idle.
NO_QUOTA = np.array([1 << 32])
_QUOTA_PER_THREAD, _MOST_QUOTA = 8, 64  # Many threads with short tasks would queue for the GIL.
_BITS_WORTH_THREADS, _BITS_OF_A_SLOW_WALK = 200, 1000
_REGIONS_WORTH_COPYING_ON_THREADS = 40_000
_N_PROBES, _REGIONS_PER_PROBE = 24, 25
_Buffers = tuple[CellStack, Polygons, Array]  # a stack, and room for regions and their patterns


class RegionBatch(NamedTuple):
    """The regions that one task found, and the subtrees that it left for others."""

    path: bytes  # of the cell where it started; batches sort by it
    polygons: Polygons
    patterns: Array
    rest: list[Subtree]


def new_output(
    network: StackedNetwork, stack: CellStack, n_regions: int, n_values: int
) -> tuple[Polygons, Array]:
    """Room for a walk's regions and their patterns."""
    n_vertices = 5 * n_regions + stack.polygons.shape[1]  # regions average four, and the largest must fit
    patterns = np.empty((n_regions + SPARE_ROWS, (network.n_bits + 7) // 8), np.uint8)
    return allocate_polygons(n_regions, n_vertices, n_values), patterns


class _SubtreeCutter:
    """Runs tasks. Each thread that uses it gets buffers of its own."""

    def __init__(self, network: StackedNetwork, n_values: int = 0) -> None:
        self._network = network
        self._n_values = n_values
        self._buffers: dict[int, _Buffers] = {}  # by thread; a `threading.local` would slow a small map
        self._room = 0, 0  # the cells and vertices of the stack that was enlarged last

    def _new_buffers(self, stack: CellStack, is_first_task: bool) -> _Buffers:
        """The first task's are its own. Later ones are used again, and are larger if regions come quickly."""
        n_regions = REGIONS_PER_TASK
        if not is_first_task and self._network.n_bits < _BITS_OF_A_SLOW_WALK:
            n_regions *= 4
        buffers = stack, *new_output(self._network, stack, n_regions, self._n_values)
        if not is_first_task:
            self._buffers[threading.get_ident()] = buffers
        return buffers

    def run(self, subtree: Subtree, quota: Array = NO_QUOTA) -> RegionBatch:
        network = self._network
        path, root_depth = subtree
        buffers = self._buffers.get(threading.get_ident())
        stack, out, patterns = buffers or self._new_buffers(new_stack(network, *self._room), not path)
        while True:
            if path:
                stack.path[: len(path)] = np.frombuffer(path, np.uint8)
            status, count, depth = cut_subtree(
                network, stack, fields_of(out), patterns, quota, len(path), root_depth
            )
            if status in (DONE, OUTPUT_FULL):
                break
            stack, out, patterns = self._new_buffers(enlarged_stack(network, stack, status), not path)
            self._room = len(stack.cells), stack.polygons.shape[1]
        polygons, patterns = sliced(out, 0, count), patterns[:count]
        rest = [] if status == DONE else remaining_subtrees(stack.path[:depth].tobytes(), root_depth)
        if path:  # The next task writes over the buffers.
            polygons, patterns = Polygons(*[array.copy() for array in fields_of(polygons)]), patterns.copy()
        return RegionBatch(path, polygons, patterns, rest)


def cut_in_batches(network: StackedNetwork, threads: int | None, n_values: int = 0) -> Iterable[RegionBatch]:
    """The regions of the square, in batches that come in any order.

    With `n_values`, the regions are pieces whose values are that many outputs of the network.
    """
    cutter = _SubtreeCutter(network, n_values)
    # A small network finishes in the first task and starts no thread. A large one starts them at once.
    share_at_once = network.n_bits > _BITS_WORTH_THREADS and thread_count(threads) > 1
    first = cutter.run(WHOLE_TREE, np.array([0]) if share_at_once else NO_QUOTA)
    if not first.rest:
        return [first]
    n_threads = thread_count(threads)
    quota = NO_QUOTA.copy()  # All the walks watch this one number.

    def set_quota(is_any_idle: bool) -> None:
        quota[0] = min(_QUOTA_PER_THREAD * n_threads, _MOST_QUOTA) if is_any_idle else NO_QUOTA[0]

    return results_after(first, partial(cutter.run, quota=quota), n_threads, set_quota)


def gather(
    network: StackedNetwork, batches: list[RegionBatch], threads: int | None
) -> tuple[Polygons, Array]:
    """The polygons and patterns of all batches, in the order of the patterns. It may empty `batches`."""
    if len(batches) == 1:
        polygons, patterns = batches[0].polygons, batches[0].patterns
    else:
        batches.sort(key=lambda batch: batch.path)
        polygons, patterns = _concatenate(batches, thread_count(threads))
    if network.word_bits.item(0) == 0:
        return polygons, patterns
    # The bits of an input clip are cut first but come last in a pattern, so the walk's order isn't theirs.
    order = np.argsort(as_keys(patterns), kind="stable")
    return subset(polygons, order), patterns[order]


def _concatenate(batches: list[RegionBatch], threads: int) -> tuple[Polygons, Array]:
    """Unlike `join_polygons`, this copies on threads, and frees each batch once it is copied."""
    first_region = [0, *accumulate(len(batch.polygons) for batch in batches)]
    first_corner = [0, *accumulate(len(batch.polygons.vertices) for batch in batches)]
    whole = allocate_polygons(first_region[-1], first_corner[-1], batches[0].polygons.values.shape[2])
    patterns = np.empty((len(whole), batches[0].patterns.shape[1]), np.uint8)
    waiting = dict(enumerate(batches))
    batches.clear()

    def copy(share: tuple[int, int]) -> None:
        for number in range(*share):
            batch = waiting.pop(number)
            regions = slice(first_region[number], first_region[number + 1])
            corners = slice(first_corner[number], first_corner[number + 1])
            patterns[regions] = batch.patterns
            whole.vertices[corners] = batch.polygons.vertices
            whole.offsets[regions] = batch.polygons.offsets[:-1] + corners.start
            whole.areas[regions] = batch.polygons.areas
            whole.normals[corners] = batch.polygons.normals
            whole.values[regions] = batch.polygons.values

    threads = threads if len(whole) > _REGIONS_WORTH_COPYING_ON_THREADS else 1
    shares = bands(len(waiting), math.ceil(len(waiting) / threads))
    list(map_in_order(copy, shares, threads))
    whole.offsets[-1] = first_corner[-1]
    return whole, patterns


def low_estimate(network: StackedNetwork, expected: int, threads: int) -> float:
    """Estimate the square's regions from a few small random squares, sized to suit `expected` regions.

    A partition has about one region for each inner vertex, and four corners meet at each. The lowest of
    three averages is taken, so the estimate errs low even where regions crowd in one spot.
    """
    half_side = min(0.1, (_REGIONS_PER_PROBE / expected) ** 0.5)

    def count_inner_vertices(centre: Array) -> float:
        probe = _SubtreeCutter(zoomed(network, centre[0], centre[1], half_side))
        corners = probe.run(WHOLE_TREE).polygons.vertices
        return float((abs(corners).max(axis=1) < 1).sum() / 4)

    centres = np.random.default_rng(0).uniform(half_side - 1, 1 - half_side, (_N_PROBES, 2))
    counts = list(map_in_order(count_inner_vertices, centres, threads))
    return float(np.reshape(counts, (3, -1)).mean(axis=1).min() / half_side**2)
