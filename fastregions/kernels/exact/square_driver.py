"""Run the walk of `square_cutter.py` on threads, and gather its regions in the order of their patterns."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array, as_keys
from ...support.polygons import Polygons, allocate_polygons, fields_of, subset
from ...support.threads import map_in_order
from ..bit_order import pattern_bytes, pattern_words
from ..stack_layout import zoomed
from ..stacked_network import StackedNetwork
from ..task_tree import WHOLE_TREE, Subtree, remaining_subtrees, results_after
from .cell_stack import DONE, OUTPUT_FULL, CellStack, enlarged_stack, new_stack
from .square_cutter import cut_subtree

REGIONS_PER_TASK = 2048
_BITS_WORTH_THREADS, _BATCHES_WORTH_THREADS = 200, 16
_N_PROBES, _REGIONS_PER_PROBE = 24, 25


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
    n_vertices = 5 * n_regions + len(stack.heights)  # regions average four, and the largest must fit
    patterns = np.empty((n_regions, pattern_words(network.n_bits)), np.int64)
    return allocate_polygons(n_regions, n_vertices, n_values), patterns


def _copy_of_first(out: Polygons, count: int) -> Polygons:
    n_vertices = out.offsets.item(count)
    outlines = out.vertices[:n_vertices].copy(), out.offsets[: count + 1].copy(), out.areas[:count].copy()
    if not out.values.shape[2]:
        return Polygons(*outlines)
    return Polygons(*outlines, out.normals[:n_vertices].copy(), out.values[:count].copy())


class _SubtreeCutter(threading.local):
    """Runs tasks. Each thread that uses it gets buffers of its own."""

    def __init__(self, network: StackedNetwork, n_values: int = 0) -> None:
        self._network = network
        self._n_values = n_values
        self._use_stack(new_stack(network))

    def _use_stack(self, stack: CellStack) -> None:
        self._stack = stack
        self._out, self._patterns = new_output(self._network, stack, REGIONS_PER_TASK, self._n_values)

    def run(self, subtree: Subtree, most_regions: int | None = None) -> RegionBatch:
        path, root_depth = subtree
        while True:
            self._stack.path[: len(path)] = np.frombuffer(path, np.uint8)
            patterns = self._patterns[:most_regions]
            status, count, depth = cut_subtree(
                self._network, self._stack, fields_of(self._out), patterns, len(path), root_depth
            )
            if status in (DONE, OUTPUT_FULL):
                break
            self._use_stack(enlarged_stack(self._network, self._stack, status))
        polygons = _copy_of_first(self._out, count)  # the next task writes over the buffers
        rest = [] if status == DONE else remaining_subtrees(self._stack.path[:depth].tobytes(), root_depth)
        return RegionBatch(path, polygons, pattern_bytes(patterns[:count], self._network.n_bits), rest)


def cut_in_batches(network: StackedNetwork, threads: int, n_values: int = 0) -> Iterator[RegionBatch]:
    """The regions of the square, in batches that come in any order.

    With `n_values`, the regions are pieces whose values are that many outputs of the network.
    """
    cutter = _SubtreeCutter(network, n_values)
    # A small network finishes in the first task and starts no thread. A large one starts them at once.
    share_at_once = threads > 1 and network.n_bits > _BITS_WORTH_THREADS
    first = cutter.run(WHOLE_TREE, most_regions=1 if share_at_once else None)
    return results_after(first, cutter.run, threads)


def gather(network: StackedNetwork, batches: list[RegionBatch], threads: int) -> tuple[Polygons, Array]:
    """The polygons and patterns of all batches, in the order of the patterns. It may empty `batches`."""
    batches.sort(key=lambda batch: batch.path)
    if len(batches) == 1:
        polygons, patterns = batches[0].polygons, batches[0].patterns
    else:
        polygons, patterns = _concatenate(batches, threads)
    if network.word_bits[0] == 0:
        return polygons, patterns
    # The bits of an input clip are cut first but come last in a pattern, so the walk's order isn't theirs.
    order = np.argsort(as_keys(patterns), kind="stable")
    return subset(polygons, order), patterns[order]


def _concatenate(batches: list[RegionBatch], threads: int) -> tuple[Polygons, Array]:
    """Unlike `join_polygons`, this copies on threads, and frees each batch once it is copied."""
    first_region = np.cumsum([0] + [len(batch.polygons) for batch in batches])
    first_corner = np.cumsum([0] + [len(batch.polygons.vertices) for batch in batches])
    whole = allocate_polygons(first_region[-1], first_corner[-1], batches[0].polygons.values.shape[2])
    patterns = np.empty((len(whole), batches[0].patterns.shape[1]), np.uint8)
    waiting = dict(enumerate(batches))
    batches.clear()

    def copy(numbers: Array) -> None:
        for number in numbers.tolist():
            batch = waiting.pop(number)
            regions = slice(first_region[number], first_region[number + 1])
            corners = slice(first_corner[number], first_corner[number + 1])
            patterns[regions] = batch.patterns
            whole.vertices[corners] = batch.polygons.vertices
            whole.offsets[regions] = batch.polygons.offsets[:-1] + corners.start
            whole.areas[regions] = batch.polygons.areas
            whole.normals[corners] = batch.polygons.normals
            whole.values[regions] = batch.polygons.values

    threads = threads if len(waiting) > _BATCHES_WORTH_THREADS else 1
    list(map_in_order(copy, np.array_split(np.arange(len(waiting)), threads), threads))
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
