"""The driver that holds a thread's buffers for cutting a box, and runs the walks of `tree_walks.py`."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...errors import PolicyError
from ...policy.lowering import TOLERANCE
from ...support.arrays import Array
from ..bit_order import packbits_slot, pattern_bytes, pattern_words
from ..buffers import aligned
from ..simd import LANES
from ..stack_layout import OVERFLOW
from ..stacked_network import BLOCK, CONSTANT, StackedNetwork
from ..task_tree import Subtree, remaining_subtrees
from . import tree_walks
from .box_cutter import N_VERTICES, BoxStack, StackTooShallow
from .polytope_stack import FACETS, OFFSET, TooManyVertices, stack_with_cube
from .tree_walks import FINISHED, RegionListing

# The stack's first sizes, which grow on demand. VERTICES is a multiple of the cube's number of vertices.
DEPTHS = 48
VERTICES = 4
Result = TypeVar("Result")


class BoxResult(NamedTuple):
    """What one task found, and the subtrees that it left for other tasks."""

    n_regions: int
    rest: list[Subtree]
    listing: RegionListing | None = None


class BoxCell(NamedTuple):
    """One region's polytope, in the cube's coordinates."""

    corners: Array  # Some may coincide.
    planes: Array  # (facets, axes + 1): inside the region, `planes @ (*point, 1)` is 0 or more


class BoxWorker(threading.local):
    """Cuts the cube by a network from `stacked_on_inputs`. Each thread that uses it gets its own buffers.

    `plane` (axes + 1, inputs + 1) gives the network's inputs in terms of the cube's coordinates and 1.
    """

    def __init__(self, network: StackedNetwork, plane: Array) -> None:
        self.network = network
        self.n_axes = len(plane) - 1
        self._base_maps = _base_maps(network, plane)
        self._stack = self._new_stack(DEPTHS, VERTICES * 2**self.n_axes)

    def count(self, subtree: Subtree, most: int) -> BoxResult:
        """Count a subtree's regions, stopping after about `most`."""
        count, depth = self._run(tree_walks.count_subtree, subtree.root_depth, most, path=subtree.path)
        return BoxResult(count, self._rest(subtree, depth))

    def enumerate(self, subtree: Subtree, most: int, volumes: bool = False, n_values: int = 0) -> BoxResult:
        """List up to `most` of a subtree's regions, with the values of the last layer's first `n_values`."""
        out = RegionListing(
            patterns=np.empty((most, pattern_words(self.network.n_bits)), np.int64),
            points=np.empty((most, LANES)),
            volumes=np.empty(most if volumes else 0),
            values=np.empty((most, self.n_axes + 2, n_values)),
        )
        count, depth = self._run(tree_walks.list_subtree, subtree.root_depth, out, path=subtree.path)
        listing = RegionListing(
            patterns=pattern_bytes(out.patterns[:count], self.network.n_bits),
            points=out.points[:count, : self.n_axes].copy(),
            volumes=out.volumes[:count].copy(),
            values=out.values[:count],
        )
        return BoxResult(count, self._rest(subtree, depth), listing)

    def descend(self, seed: int, count: int) -> Array:
        """Return an unbiased estimate of the number of regions from each of `count` random descents."""
        estimates = np.empty(count)
        self._run(tree_walks.descend_at_random, seed, estimates)
        return estimates

    def cell(self, pattern: Array) -> BoxCell:
        """Return the polytope of the region that has this packed pattern."""
        depth = self._run(tree_walks.follow_pattern, np.unpackbits(pattern))
        cells = self._stack.cells
        n_vertices = self._stack.frames[depth, N_VERTICES]
        corners = cells.corners[depth, :n_vertices, : self.n_axes].copy()
        facets_of_corners = cells.links[depth, :n_vertices, FACETS]

        # Where many planes meet, some touch the region only along an edge. Those are left out.
        facets = []
        for facet in np.unique(facets_of_corners):
            on_facet = corners[(facets_of_corners == facet).any(axis=1)]
            if np.linalg.matrix_rank(on_facet - on_facet[0], 1e-13) >= self.n_axes - 1:
                facets.append(facet)
        inward_signs = np.r_[np.ones(2 * self.n_axes), 2 * self._stack.path[:depth] - 1]
        planes = cells.planes[facets][:, [*range(self.n_axes), OFFSET]]
        return BoxCell(corners, planes * inward_signs[facets, None])

    def _run(self, walk: Callable[..., Result], *arguments: Any, path: bytes = b"") -> Result:
        """Run a walk from the cell at `path`, with a larger stack each time that it runs out of room."""
        axes = (0,) * self.n_axes
        while True:
            self._stack.path.fill(0)
            self._stack.path[: len(path)] = list(path)
            depths, most_vertices = self._stack.cells.heights.shape
            try:
                return walk(axes, self.network, self._stack, *arguments)
            except StackTooShallow:
                self._stack = self._new_stack(2 * depths, most_vertices)
            except TooManyVertices:
                self._stack = self._new_stack(depths, 2 * most_vertices)

    def _rest(self, subtree: Subtree, depth: int) -> list[Subtree]:
        """What a walk left undone, if it paused before the cell at `depth`."""
        if depth == FINISHED:
            return []
        return remaining_subtrees(bytes(self._stack.path[:depth].tolist()), subtree.root_depth)

    def _new_stack(self, depths: int, most_vertices: int) -> BoxStack:
        n_blocks = self.network.widest
        n_slots = n_blocks * LANES
        stack = BoxStack(
            cells=stack_with_cube(self.n_axes, depths, most_vertices),
            path=np.zeros(len(self.network.leaks) + 1, np.int64),
            frames=np.zeros((depths, 3), np.int64),
            undecided=np.zeros((depths, n_blocks), np.int64),
            maps=aligned(2 * len(self._base_maps) + depths * n_slots * (self.n_axes + 2), self._base_maps),
            words=np.zeros(len(self.network.word_bits), np.int64),
            slots=np.empty(n_slots + 1, np.int64),
            terms=np.empty((n_slots + 1) * (self.n_axes + 2)),
        )
        stack.frames[0, N_VERTICES] = 2**self.n_axes
        return stack


def _base_maps(network: StackedNetwork, plane: Array) -> Array:
    """The network's base maps with a row for each axis, and with `plane` as the map of its inputs."""
    n_axes = len(plane) - 1
    inputs = plane[:, :-1]
    if not abs(inputs).max() < 1e120:
        raise PolicyError(OVERFLOW)
    constants_and_tolerances = network.base.reshape(-1, BLOCK)[:, CONSTANT:].reshape(-1, 2, LANES)
    maps = np.zeros((len(constants_and_tolerances), n_axes + 2, LANES))
    maps[:, n_axes:] = constants_and_tolerances
    # The inputs follow one empty block of units with bits.
    blocks, lanes = divmod(packbits_slot(LANES + np.arange(inputs.shape[1])), LANES)
    maps[blocks, :, lanes] = np.vstack([inputs, (TOLERANCE * abs(inputs).sum(axis=0)) ** 2]).T
    return maps.ravel()
