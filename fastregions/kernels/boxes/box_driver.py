"""One thread's buffers for cutting a box, and the tasks that it runs."""

import threading
from typing import NamedTuple

import numpy as np

from ...errors import PolicyError
from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ..bit_order import packbits_slot
from ..buffers import aligned, aligned_zeros, pattern_bytes, pattern_words
from ..simd import LANES
from ..stack_layout import OVERFLOW, widest
from ..stacked_network import StackedNetwork
from ..task_tree import Task
from . import box_cutter as kernel
from .polytope_stack import FACETS, MOST_AXES, NEIGHBOURS, OFFSET, SLACK, Polytopes

DEPTHS, VERTICES = 48, 4  # first sizes, which grow on demand; the second in multiples of a cube's
_NO_BITS = np.zeros(0, np.int64)


class Found(NamedTuple):
    n_regions: int
    rest: list[Task]
    listing: kernel.Listing | None = None  # with patterns as bytes


class Cell(NamedTuple):
    """In the cube's coordinates."""

    corners: Array  # some may coincide
    planes: Array  # (facets, d + 1): inside, `planes @ (*point, 1)` is 0 or more


def _base_maps(network: StackedNetwork, plane: Array) -> Array:
    """Each layer's own part, from the stack's; and the first layer, which is the inputs."""
    size, inputs = len(plane) - 1, plane[:, :-1]
    maps = np.zeros((len(network.base) // (4 * LANES), size + 2, LANES))
    maps[:, size:] = network.base.reshape(-1, 4, LANES)[:, 2:]
    slots = packbits_slot(LANES + np.arange(inputs.shape[1]))
    maps[slots >> 3, :, slots & 7] = np.vstack([inputs, (TOLERANCE * abs(inputs).sum(axis=0)) ** 2]).T
    if not abs(inputs).max() < 1e120:
        raise PolicyError(OVERFLOW)
    return maps.ravel()


def _cube(size: int, depths: int, vertices: int) -> Polytopes:
    """Facet 2 k is where axis k is -1, and the next where it is 1."""
    n_facets, room = 2 * size + depths, 4 << (vertices * size).bit_length()
    cells = Polytopes(
        corners=aligned_zeros(depths * vertices * LANES).reshape(depths, vertices, LANES),
        links=np.empty((depths, vertices, 2, size), np.int32),
        heights=np.empty((depths, vertices)),
        sides=np.empty((depths, vertices), np.int8),
        planes=np.zeros((n_facets, LANES)),
        hashes=np.random.default_rng(0).integers(1, 2**63, n_facets),
        numbers=np.empty(vertices, np.int32),
        edges=np.empty(vertices * size + 1, np.int32),
        ridges=np.zeros((max(room, 32), 3), np.int64),
        stamp=np.zeros(1, np.int64),
        matrix=np.zeros((MOST_AXES + 1, LANES)),
        faces=np.empty((MOST_AXES + 1, vertices + 3), np.int32),
        seen=np.empty((MOST_AXES + 1, n_facets), np.int8),
    )
    numbers, axes = np.arange(2**size)[:, None], np.arange(size)
    ends = numbers >> axes & 1
    cells.corners[0, : 2**size, :size] = 2 * ends - 1
    cells.links[0, : 2**size, FACETS], cells.links[0, : 2**size, NEIGHBOURS] = (
        2 * axes + ends,
        numbers ^ 1 << axes,
    )
    cells.planes[2 * axes, axes], cells.planes[2 * axes + 1, axes] = 1.0, -1.0
    cells.planes[: 2 * size, OFFSET], cells.planes[: 2 * size, SLACK] = 1.0, 2.0**-50
    return cells


class BoxWorker(threading.local):
    """`network` has a first layer that stands for its inputs, which `plane` gives."""

    def __init__(self, network: StackedNetwork, plane: Array) -> None:
        self.network, self.size, self._base = network, len(plane) - 1, _base_maps(network, plane)
        self._allocate(DEPTHS, VERTICES << self.size)

    def _allocate(self, depths: int, vertices: int) -> None:
        blocks = widest(self.network)
        self._stack = kernel.BoxStack(
            cells=_cube(self.size, depths, vertices),
            frames=np.zeros((depths, 3), np.int64),
            crossing=np.zeros((depths, blocks), np.int64),
            maps=aligned(2 * len(self._base) + depths * blocks * (self.size + 2) * LANES, self._base),
            words=np.zeros(len(self.network.word_bits), np.int64),
            path=np.zeros(len(self.network.leaks) + 1, np.int64),
            slots=np.empty(blocks * LANES + 1, np.int64),
            terms=np.empty((blocks * LANES + 1) * (self.size + 2)),
        )
        self._stack.frames[0, kernel.N_VERTICES] = 2**self.size

    def _listing(self, regions: int = 0, volumes: int = 0, n_values: int = 0) -> kernel.Listing:
        patterns = np.empty((regions, pattern_words(self.network.n_bits)), np.int64)
        return kernel.Listing(
            patterns,
            np.empty((regions, LANES)),
            np.empty(volumes),
            np.empty((regions, self.size + 2, n_values)),
        )

    def _run(self, order: kernel.Order, out: kernel.Listing, path: bytes = b"") -> tuple[int, int, int]:
        while True:
            self._stack.path[: len(path)] = list(path)
            status, count, depth = kernel.cut_box((0,) * self.size, self.network, self._stack, out, order)
            if status in (kernel.DONE, kernel.PAUSED):
                return status, count, depth
            depths, vertices, _ = self._stack.cells.corners.shape
            self._allocate(
                depths * (1 + (status == kernel.STACK_FULL)), vertices * (1 + (status == kernel.CELL_FULL))
            )

    def _work(self, mode: int, task: Task, most: int, out: kernel.Listing) -> Found:
        """What is left is the largest waiting cell, and all before it."""
        status, count, depth = self._run(
            kernel.Order(mode, len(task.path), task.floor, most, 0, _NO_BITS), out, task.path
        )
        if status == kernel.DONE:
            return Found(count, [])
        path = bytes(self._stack.path[:depth].tolist())
        if not (fork := path.find(0, task.floor) + 1):
            return Found(count, [Task(path, depth)])
        return Found(count, [Task(path[: fork - 1] + b"\1", fork), Task(path, fork)])

    def count(self, task: Task, most: int) -> Found:
        return self._work(kernel.COUNT, task, most, self._listing())

    def enumerate(self, task: Task, most: int, volumes: bool = False, n_values: int = 0) -> Found:
        out = self._listing(most, most * volumes, n_values)
        count, rest, _ = self._work(kernel.LIST, task, most, out)
        patterns, points = (
            pattern_bytes(out.patterns[:count], self.network.n_bits),
            out.points[:count, : self.size],
        )
        return Found(
            count,
            rest,
            kernel.Listing(patterns, points.copy(), out.volumes[:count].copy(), out.values[:count]),
        )

    def descend(self, seed: int, count: int) -> Array:
        """An unbiased estimate of the number of regions from each of so many random descents."""
        out = self._listing(volumes=count)
        self._run(kernel.Order(kernel.DESCEND, 0, 0, count, seed, _NO_BITS), out)
        return out.volumes

    def cell(self, pattern: Array) -> Cell:
        bits = np.unpackbits(pattern).astype(np.int64)
        depth = self._run(kernel.Order(kernel.FOLLOW, 0, 0, 1, 0, bits), self._listing())[2]
        stack, size = self._stack, self.size
        count = stack.frames[depth, kernel.N_VERTICES]
        corners, facets = (
            stack.cells.corners[depth, :count, :size].copy(),
            stack.cells.links[depth, :count, FACETS],
        )
        signs = np.r_[np.ones(2 * size), 2 * stack.path[:depth] - 1]

        def is_true_facet(facet: int) -> bool:
            """Where many planes meet, some touch the cell only along an edge."""
            own = corners[(facets == facet).any(axis=1)]
            return bool(np.linalg.matrix_rank(own - own[0], 1e-13) >= size - 1)

        kept = list(filter(is_true_facet, np.unique(facets).tolist()))
        return Cell(corners, stack.cells.planes[kept][:, [*range(size), OFFSET]] * signs[kept, None])
