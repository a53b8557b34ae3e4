"""A cell's polytope: cut it by a plane, and copy it to and from a record."""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..boxes.polytope_stack import OFFSET, Polytopes, TooManyVertices, clip_into
from ..jit import helper, subroutine
from ..simd import LANES, Vector, load, magnitude, splat, store, total
from .cell_record import CORNERS, N_FACETS, N_VERTICES, padded

# The depths of `Polytopes` hold a cell, the half that is being bounded, and four parts of that half.
WHOLE, HALF, TRIMMED, N_DEPTHS = 0, 1, 2, 6
_CLEARANCE = 2.0**-49  # A cut stays this far from every vertex, as a share of the size of the plane's terms.


class Shape(NamedTuple):
    """Where a polytope is kept. An empty one has no vertices."""

    depth: int
    n_vertices: int
    n_facets: int


@subroutine
def part_below(cells: Polytopes, shape: Shape, plane: Array, new_depth: int) -> Shape:
    """The part of a polytope where `plane` is 0 or less. It is written at `new_depth`, unless it is all.

    The plane is moved outward until no vertex is within rounding error of it. So no side is in doubt, and
    nothing is lost between the two parts of a cut.
    """
    corners, heights = cells.corners[shape.depth], cells.heights[shape.depth]
    coefficients = load(plane, 0)
    clearance = _CLEARANCE * total(magnitude(coefficients))
    nearest = math.inf
    for vertex in range(shape.n_vertices):
        heights[vertex] = -plane[OFFSET] - total(coefficients * load(corners, vertex * LANES))
        nearest = min(nearest, abs(heights[vertex]))
    while nearest < clearance:
        nearest = math.inf
        for vertex in range(shape.n_vertices):
            heights[vertex] += 2 * clearance
            nearest = min(nearest, abs(heights[vertex]))

    n_kept = 0
    for vertex in range(shape.n_vertices):
        cells.sides[shape.depth, vertex] = heights[vertex] >= 0
        n_kept += int(heights[vertex] >= 0)
    if n_kept == 0 or n_kept == shape.n_vertices:
        return Shape(shape.depth, n_kept, shape.n_facets)
    n_axes = cells.links.shape[3]
    n_vertices = clip_into(cells, n_axes, shape.depth, shape.n_vertices, 1, new_depth, shape.n_facets)
    return Shape(new_depth, n_vertices, shape.n_facets + 1)


@helper
def centre_of(cells: Polytopes, shape: Shape) -> Vector:
    """The mean of the vertices."""
    summed = splat(0.0)
    for vertex in range(shape.n_vertices):
        summed = summed + load(cells.corners[shape.depth], vertex * LANES)
    return summed / splat(float(shape.n_vertices))


@helper
def stored_size(cells: Polytopes, shape: Shape) -> int:
    return shape.n_vertices * LANES + padded(shape.n_vertices * 2 * cells.links.shape[3])


@subroutine
def write_shape(cells: Polytopes, shape: Shape, record: Array, start: int) -> None:
    record[CORNERS], record[N_VERTICES], record[N_FACETS] = start, shape.n_vertices, shape.n_facets
    for vertex in range(shape.n_vertices):
        store(record, start + vertex * LANES, load(cells.corners[shape.depth], vertex * LANES))
    links = cells.links[shape.depth].flat
    start += shape.n_vertices * LANES
    for index in range(shape.n_vertices * 2 * cells.links.shape[3]):
        record[np.uint64(start + index)] = links[index]


@subroutine
def read_shape(cells: Polytopes, record: Array) -> Shape:
    """Copy a record's polytope to the depth WHOLE."""
    start, n_vertices = int(record[CORNERS]), int(record[N_VERTICES])
    if n_vertices > cells.heights.shape[1]:
        raise TooManyVertices
    for vertex in range(n_vertices):
        store(cells.corners[WHOLE], vertex * LANES, load(record, start + vertex * LANES))
    links = cells.links[WHOLE].flat
    start += n_vertices * LANES
    for index in range(n_vertices * 2 * cells.links.shape[3]):
        links[index] = np.int32(record[np.uint64(start + index)])
    return Shape(WHOLE, n_vertices, int(record[N_FACETS]))
