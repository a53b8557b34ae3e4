"""The memory of one depth-first walk: the cells on its stack, and what is known of the network on each."""

from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..bit_order import pattern_words
from ..buffers import aligned
from ..simd import LANES
from ..stacked_network import BLOCK, UNIT, StackedNetwork
from .convex_polygon import VERTEX

FIRST_CELLS, FIRST_VERTICES = 48, 32  # the room in a new stack
# Why a walk stopped. After the last two, its driver enlarges the stack and runs it again.
DONE, OUTPUT_FULL, STACK_FULL, POLYGON_FULL = range(4)
CELL = np.dtype(
    [
        ("layer", np.int64),  # the one whose units are cutting it
        ("depth", np.int64),  # the number of splits that led to it
        ("outline", np.uint32),  # its row of `polygons`
        ("n_vertices", np.int64),
        ("n_crossing", np.int64),
        ("sum_at", np.int64),  # where the partial map of its next layer starts in `maps`
    ],
    align=True,
)


class CellStack(NamedTuple):
    """The top cell is being cut. Each one below it is a positive half that waits its turn.

    `maps` holds affine maps in the layout of `stacked_network.py`, in two parts:
    1. Each layer's *base* map, before the previous layer adds to it. The first layer's is complete already.
    2. For each cell, room for a *partial* map of its next layer: the base, plus the terms of the units
       decided so far. A cell that has added no term shares the map that it began with.
    """

    cells: Array  # (cells,) of CELL
    polygons: Array  # (cells + 1, vertices) of VERTEX: the cells' outlines, and room for a split
    units: Array  # (cells + 1, slots) of UNIT: those that cross each cell, and the queue for the next layer
    maps: Array
    words: Array  # the top cell's pattern so far, as in `running_pattern.py`
    path: Array  # the side taken at each split that led to the top cell


def new_stack(network: StackedNetwork, n_cells: int = 0, n_vertices: int = 0) -> CellStack:
    """A stack with at least that much room."""
    n_cells = max(n_cells, FIRST_CELLS)
    n_vertices = max(n_vertices, FIRST_VERTICES)
    n_blocks = network.widest + 1  # the queues are written one entry beyond their ends
    return CellStack(
        cells=np.empty(n_cells, CELL),
        polygons=np.empty((n_cells + 1, n_vertices), VERTEX),
        units=np.empty((n_cells + 1, n_blocks * LANES), UNIT),
        maps=aligned(len(network.base) + n_cells * n_blocks * BLOCK, network.base),
        words=np.empty(pattern_words(network.n_bits), np.int64),
        path=np.empty(len(network.leaks) + 1, np.uint8),  # no unit splits twice on one path
    )


def enlarged_stack(network: StackedNetwork, stack: CellStack, status: int) -> CellStack:
    """A new stack with twice as much of what a walk ran out of."""
    if status == STACK_FULL:
        return new_stack(network, 2 * len(stack.cells), stack.polygons.shape[1])
    return new_stack(network, len(stack.cells), 2 * stack.polygons.shape[1])
