"""The memory of one depth-first walk: the cells on its stack, and what is known of the network on each."""

from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..buffers import aligned
from ..simd import LANES
from ..stack_layout import widest
from ..stacked_network import BLOCK, StackedNetwork
from .convex_polygon import VERTEX

FIRST_CELLS, FIRST_VERTICES = 48, 32  # the room in a new stack
# Why a walk stopped. After the last two, its driver enlarges the stack and runs it again.
DONE, OUTPUT_FULL, STACK_FULL, POLYGON_FULL = range(4)
# `depth` is the number of splits that led to a cell, and `layer` is the one whose units are cutting it.
CELL = np.dtype([(name, np.int64) for name in ("layer", "depth", "n_vertices", "n_crossing")], align=True)


class CellStack(NamedTuple):
    """The top cell is being cut. Each one below it is a positive half that waits its turn.

    `maps` holds affine maps in the layout of `stacked_network.py`, in three parts:
    1. Each layer's *base* map, before the previous layer adds to it. The first layer's is complete already.
    2. Each later layer's *complete* map, on the top cell.
    3. For each cell, a *partial* map of its next layer: the base, plus the terms of the units decided so far.
    """

    cells: Array  # (cells,) of CELL
    polygons: Array  # (cells + 2, vertices) of VERTEX: each cell's outline, and room for a split
    crossing: Array  # (cells, slots): the slots of the units that cross each cell, in the units' order
    maps: Array
    words: Array  # the top cell's pattern so far, as the working words of `bit_order.py`
    path: Array  # the side taken at each split that led to the top cell
    heights: Array  # (vertices,) of the top cell, above the line that is cutting it
    slots: Array  # with `terms`, the queue of units that are to be added to the next layer's map
    terms: Array


def new_stack(network: StackedNetwork, n_cells: int = 0, n_vertices: int = 0) -> CellStack:
    """A stack with at least that much room."""
    n_cells = max(n_cells, FIRST_CELLS)
    n_vertices = max(n_vertices, FIRST_VERTICES)
    n_blocks = widest(network) + 1  # the queues are written one entry beyond their ends
    return CellStack(
        cells=np.empty(n_cells, CELL),
        polygons=np.empty((n_cells + 2, n_vertices), VERTEX),
        crossing=np.empty((n_cells, n_blocks * LANES), np.int64),
        maps=aligned(2 * len(network.base) + n_cells * n_blocks * BLOCK, network.base),
        words=np.zeros(len(network.word_bits), np.int64),
        path=np.zeros(len(network.leaks) + 1, np.uint8),  # no unit splits twice on one path
        heights=np.empty(n_vertices),
        slots=np.empty(n_blocks * LANES, np.int64),
        terms=np.empty(n_blocks * BLOCK),
    )


def enlarged_stack(network: StackedNetwork, stack: CellStack, status: int) -> CellStack:
    """A new stack with twice as much of what a walk ran out of."""
    if status == STACK_FULL:
        return new_stack(network, 2 * len(stack.cells), len(stack.heights))
    return new_stack(network, len(stack.cells), 2 * len(stack.heights))
