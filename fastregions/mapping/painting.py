"""The label grid of a map's polygons, at any size and for any view. It loads none of the mapping kernels."""

import numpy as np

from ..kernels.raster.label_grids import PolygonGrid, paint_grid
from ..space.window import Window, in_unit_square
from ..support.arrays import Array
from ..support.polygons import Polygons
from ..support.threads import thread_count


def paint_polygons(polygons: Polygons, view: Window, width: int, height: int) -> Array:
    """The number of the polygon at each pixel centre of a view, as (height, width) uint32."""
    return paint_grid(_grid_of(polygons, view, width, height), np.dtype(np.uint32), thread_count())


def polygon_runs(polygons: Polygons, view: Window, width: int, height: int) -> tuple[Array, Array]:
    """The same grid as runs: the first pixel of each, counting on from row to row, and its polygon."""
    runs = _grid_of(polygons, view, width, height).runs(0, height)
    return runs.starts + np.repeat(np.arange(height) * width, np.diff(runs.offsets)), runs.labels


def _grid_of(polygons: Polygons, view: Window, width: int, height: int) -> PolygonGrid:
    return PolygonGrid(2 * in_unit_square(polygons.vertices, view) - 1, polygons.offsets, width, height)
