"""The one container for many polygons, and the functions that slice, join and index it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from .arrays import Array, bands

# The rows of a polygon's `values`. Each value is `U_SLOPE * u + V_SLOPE * v + INTERCEPT` on the polygon,
# give or take its `ROUNDING`.
U_SLOPE, V_SLOPE, INTERCEPT, ROUNDING = range(4)
_NO_NORMALS = np.empty((0, 2))
_NO_VALUES = np.empty((0, 4, 0))

# Numba can't read a dataclass, so kernels take its fields as a tuple, in the order of the class.
PolygonFields = tuple[Array, Array, Array, Array, Array]


@dataclass(frozen=True, eq=False)
class Polygons:
    """Convex polygons, such as a map's regions. `polygons[r]` is polygon r's (corners, 2), counter-clockwise.

    The polygons that you are given are in window units. Inside the library they also lie in the square
    [-1, 1]², with coordinates u and v. There, those that have `normals` and `values` are called *pieces*.

    Attributes:
        vertices: (V, 2) corners of all polygons.
        offsets: (n + 1,): polygon r has `vertices[offsets[r] : offsets[r + 1]]`.
        areas: (n,) areas.
        normals: Internal, and empty except in pieces: the (V, 2) normals needed to cut them again.
        values: Internal, and empty except in pieces: (n, 4, count) functions that are affine on each.
    """

    vertices: Array
    offsets: Array
    areas: Array
    normals: Array = field(default_factory=lambda: _NO_NORMALS, repr=False)
    values: Array = field(default_factory=lambda: _NO_VALUES, repr=False)

    def __len__(self) -> int:
        return len(self.areas)

    def __getitem__(self, region: int) -> Array:
        region = range(len(self))[region]  # checks the index, and counts a negative one from the end
        return self.vertices[self.offsets[region] : self.offsets[region + 1]]


def fields_of(polygons: Polygons) -> PolygonFields:
    return polygons.vertices, polygons.offsets, polygons.areas, polygons.normals, polygons.values


def with_values(pieces: Polygons, values: Array) -> Polygons:
    return Polygons(pieces.vertices, pieces.offsets, pieces.areas, pieces.normals, values)


def allocate_polygons(n_polygons: int, n_vertices: int, n_values: int) -> Polygons:
    """Room for polygons that are yet to be written. They are pieces unless `n_values` is 0."""
    vertices = np.empty((n_vertices, 2))
    offsets = np.empty(n_polygons + 1, np.int64)
    offsets[0] = 0
    normals = np.empty((n_vertices, 2)) if n_values else _NO_NORMALS
    values = np.empty((n_polygons, 4, n_values)) if n_values else _NO_VALUES
    return Polygons(vertices, offsets, np.empty(n_polygons), normals, values)


def sliced(polygons: Polygons, start: int, stop: int) -> Polygons:
    """Polygons `start` to `stop`. The result shares their memory."""
    offsets = polygons.offsets[start : stop + 1]
    corners = slice(offsets.item(0), offsets.item(-1))
    return Polygons(
        polygons.vertices[corners],
        offsets - corners.start if start else offsets,
        polygons.areas[start:stop],
        polygons.normals[corners],
        polygons.values[start:stop],
    )


def in_parts(polygons: Polygons, size: int = 4096) -> Iterator[Polygons]:
    """Slices of `size` polygons. The default keeps arithmetic on one within the processor's cache."""
    return (sliced(polygons, start, stop) for start, stop in bands(len(polygons), size))


def subset(polygons: Polygons, chosen: Array) -> Polygons:
    """A copy of the polygons whose numbers are `chosen`, in that order."""
    sizes = np.diff(polygons.offsets)[chosen]
    offsets = np.r_[0, np.cumsum(sizes)]
    corners = np.repeat(polygons.offsets[chosen] - offsets[:-1], sizes) + np.arange(offsets[-1])
    outlines = polygons.vertices.take(corners, axis=0), offsets, polygons.areas[chosen]
    if not polygons.values.shape[2]:
        return Polygons(*outlines)
    return Polygons(*outlines, polygons.normals.take(corners, axis=0), polygons.values.take(chosen, axis=0))


def join_offsets(parts: Sequence[Array]) -> Array:
    """The offsets of several ragged arrays that are put end to end."""
    sizes = np.concatenate([np.diff(offsets) for offsets in parts])
    return np.asarray(np.r_[0, np.cumsum(sizes)])


def join_polygons(parts: Sequence[Polygons]) -> Polygons:
    if len(parts) == 1:
        return parts[0]
    return Polygons(
        np.concatenate([part.vertices for part in parts]),
        join_offsets([part.offsets for part in parts]),
        np.concatenate([part.areas for part in parts]),
        np.concatenate([part.normals for part in parts]),
        np.concatenate([part.values for part in parts]),
    )


def next_corners(polygons: Polygons) -> Array:
    """For each corner, the index of the next one around its polygon."""
    following = np.arange(1, len(polygons.vertices) + 1)
    following[polygons.offsets[1:] - 1] = polygons.offsets[:-1]
    return following


def owners(polygons: Polygons) -> Array:
    """For each corner, the number of its polygon."""
    return np.repeat(np.arange(len(polygons)), np.diff(polygons.offsets))
