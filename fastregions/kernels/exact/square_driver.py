"""The parallel driver of the exact method."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...errors import LimitError
from ...regions.polygons import Polygons, subset
from ...support.arrays import Array, as_keys
from ...support.limits import require_memory
from ...support.progress import Progress, unwatched
from ...support.threads import map_in_order
from ..buffers import aligned, pattern_bytes, pattern_words
from ..simd import LANES
from ..stack_layout import widest, zoomed
from ..stacked_network import BLOCK, StackedNetwork
from ..task_tree import ROOT, Task, results_after
from .square_cutter import DEPTH, DONE, OUTPUT_FULL, POLYGON_FULL, STACK_FULL, Output, Stack, cut

# First sizes. The stack and polygons grow on demand; a full output hands the rest back as new tasks.
FRAMES, VERTICES, REGIONS_PER_TASK = 48, 32, 2048
_ESTIMATE_AFTER, _PROBES, _REGIONS_PER_PROBE = 100_000, 24, 25
_BITS_WORTH_THREADS, _BITS_TO_ESTIMATE_AT_ONCE = 200, 2000
_REMEDY = "Use --method sample or a smaller window"


class Cells(NamedTuple):
    """Regions of the square [-1, 1]², in pattern order."""

    patterns: Array
    vertices: Array
    offsets: Array
    areas: Array
    values: Array  # as in `Pieces`, of any outputs that were asked for; `vertices` then has four columns


class _Piece(NamedTuple):
    path: bytes
    patterns: Array
    vertices: Array
    ends: Array
    areas: Array
    values: Array
    rest: list[Task]


def new_stack(network: StackedNetwork, frames: int, vertices: int) -> Stack:
    blocks = widest(network) + 1
    return Stack(
        frames=np.zeros((frames, 4), np.int64),
        polygons=np.empty((frames + 2, vertices, 4)),
        crossing=np.empty((frames, blocks * LANES), np.int64),
        maps=aligned(2 * len(network.base) + frames * blocks * BLOCK, network.base),
        words=np.zeros(len(network.word_bits), np.int64),
        path=np.zeros(len(network.base) // 4 + 1, np.uint8),
        values=np.empty(vertices),
        slots=np.empty(blocks * LANES, np.int64),
        terms=np.empty(blocks * BLOCK),
    )


def grown_stack(network: StackedNetwork, stack: Stack, status: int) -> Stack:
    frames, vertices = len(stack.frames), len(stack.values)
    return new_stack(
        network, frames * (1 + (status == STACK_FULL)), vertices * (1 + (status == POLYGON_FULL))
    )


def new_output(network: StackedNetwork, regions: int, most_vertices: int, n_values: int) -> Output:
    return Output(
        patterns=np.empty((regions, pattern_words(network.n_bits)), np.int64),
        ends=np.empty(regions, np.int64),
        areas=np.empty(regions),
        vertices=np.empty((5 * regions + most_vertices, 4 if n_values else 2)),
        values=np.empty((regions, 4, n_values)),
    )


class _Worker:
    """One thread's buffers."""

    def __init__(self, network: StackedNetwork, n_values: int = 0) -> None:
        self.network, self.stack = network, new_stack(network, FRAMES, VERTICES)
        self.out = new_output(network, REGIONS_PER_TASK, VERTICES, n_values)

    def run(self, task: Task, most_regions: int | None = None) -> _Piece:
        while True:
            stack, out = self.stack, self.out
            if most_regions:
                out = out._replace(ends=out.ends[:most_regions])
            stack.path[: len(task.path)] = np.frombuffer(task.path, np.uint8)
            status, count, top = cut(self.network, stack, out, len(task.path), task.floor)
            if status in (DONE, OUTPUT_FULL):
                break
            self.stack = grown_stack(self.network, stack, status)
            self.out = new_output(self.network, REGIONS_PER_TASK, len(self.stack.values), out.values.shape[2])
        return _Piece(
            task.path,
            pattern_bytes(out.patterns[:count], self.network.n_bits),
            out.vertices[: out.ends[count - 1]].copy(),
            out.ends[:count].copy(),
            out.areas[:count].copy(),
            out.values[:count].copy(),
            [] if status == DONE else self._rest(task, top),
        )

    def _rest(self, task: Task, top: int) -> list[Task]:
        """What a full output left undone: the largest waiting cell, and all before it."""
        depths = self.stack.frames[: top + 1, DEPTH].tolist()
        path = self.stack.path[: depths[-1]].tobytes()
        fork = next((depth for depth in depths[:-1] if depth > task.floor), None)
        if fork is None:
            return [Task(path, task.floor)]
        return [Task(path[: fork - 1] + b"\1", fork), Task(path, fork)]


class _WorkerPerThread(_Worker, threading.local):
    """Each thread that uses it gets buffers of its own."""


def _pieces(network: StackedNetwork, threads: int, n_values: int) -> Iterator[_Piece]:
    worker = _Worker(network, n_values)
    # A small network finishes in the first task and starts no thread. A large one starts them at once.
    piece = worker.run(ROOT, 1 if network.n_bits > _BITS_WORTH_THREADS and threads > 1 else None)
    if piece.rest and threads > 1:
        worker = _WorkerPerThread(network, n_values)
    return results_after(piece, worker.run, threads)


def cut_square(
    network: StackedNetwork, threads: int, max_regions: int, progress: Progress = unwatched, n_values: int = 0
) -> Cells:
    pieces, found, covered = [], 0, 0.0
    # In a very large network, even the first regions take long to find.
    estimate_after = _ESTIMATE_AFTER if network.n_bits < _BITS_TO_ESTIMATE_AT_ONCE else 2
    for piece in _pieces(network, threads, n_values):
        pieces.append(piece)
        before, found = found, found + len(piece.ends)
        if found > max_regions:
            raise _too_many(f"more than {max_regions:,} regions")
        if before < estimate_after <= found:
            _refuse_hopeless(network, max_regions, threads)
        if progress is not unwatched:
            covered += piece.areas.sum() / 4
            progress(covered)
    pieces.sort(key=lambda piece: piece.path)
    cells = _joined(pieces, threads)
    # Clip bits end the pattern but are cut first, which upsets the order if they vary.
    return _sorted(cells) if network.word_bits[0] > 0 else cells


def _too_many(how_many: str) -> LimitError:
    return LimitError(
        f"too many regions: the window holds {how_many}. "
        f"{_REMEDY}, or raise the limit with --max-regions (max_regions= in Python)."
    )


def _refuse_hopeless(network: StackedNetwork, max_regions: int, threads: int) -> None:
    """Spare the user a long wait for a certain refusal, by counting in a few small squares.

    A partition has about one region per vertex, and four corners meet at each. The lowest of three
    averages is taken, so the estimate errs low even where regions crowd in one spot.
    """
    half_side = min(0.1, (_REGIONS_PER_PROBE / max_regions) ** 0.5)  # that many, at the limit

    def count_vertices(centre: Array) -> float:
        corners = _Worker(zoomed(network, centre[0], centre[1], half_side)).run(ROOT).vertices
        return float((abs(corners).max(axis=1) < 1).sum() / 4)

    centres = np.random.default_rng(0).uniform(half_side - 1, 1 - half_side, (_PROBES, 2))
    counts = list(map_in_order(count_vertices, centres, threads))
    estimate = np.reshape(counts, (3, -1)).mean(axis=1).min() / half_side**2
    if estimate > 1.25 * max_regions:
        raise _too_many(f"an estimated {estimate:,.0f} regions or more, against a limit of {max_regions:,}")
    require_memory(
        estimate * (network.n_bits / 8 + 160), f"too many regions: {estimate:,.0f} or more", f"{_REMEDY}."
    )


def _joined(pieces: list[_Piece], threads: int) -> Cells:
    if len(pieces) == 1:
        _, patterns, vertices, ends, areas, values, _ = pieces[0]
        return Cells(patterns, vertices, np.concatenate([[0], ends]), areas, values)
    rows = np.cumsum([0] + [len(piece.ends) for piece in pieces])
    corners = np.cumsum([0] + [len(piece.vertices) for piece in pieces])
    cells = Cells(
        np.empty((rows[-1], pieces[0].patterns.shape[1]), np.uint8),
        np.empty((corners[-1], pieces[0].vertices.shape[1])),
        np.zeros(rows[-1] + 1, np.int64),
        np.empty(rows[-1]),
        np.empty((rows[-1], *pieces[0].values.shape[1:])),
    )
    waiting = dict(enumerate(pieces))
    pieces.clear()  # so that each piece is freed once it is copied

    def copy(indices: Array) -> None:
        for index in indices.tolist():
            piece, first, last = waiting.pop(index), rows[index], rows[index + 1]
            cells.patterns[first:last], cells.areas[first:last] = piece.patterns, piece.areas
            cells.values[first:last] = piece.values
            cells.offsets[first + 1 : last + 1] = piece.ends + corners[index]
            cells.vertices[corners[index] : corners[index + 1]] = piece.vertices

    threads = threads if len(waiting) > 16 else 1
    list(map_in_order(copy, np.array_split(np.arange(len(waiting)), threads), threads))
    return cells


def _sorted(cells: Cells) -> Cells:
    order = np.argsort(as_keys(cells.patterns), kind="stable")
    outlines = subset(Polygons(cells.vertices, cells.offsets, cells.areas), order)
    return Cells(
        cells.patterns[order], outlines.vertices, outlines.offsets, outlines.areas, cells.values[order]
    )
