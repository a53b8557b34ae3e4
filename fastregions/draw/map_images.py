"""A map as pixels of any size, for any part of its window."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import mapping
from ..errors import SettingsError
from ..regions.region_map import RegionMap
from ..space.window import Range, Window, in_unit_square, pixel_centres
from ..support.arrays import CHUNK, Array
from ..support.threads import thread_count

_COLUMNS_AT_ONCE = 16 * CHUNK


def zoomed_view(window: Window, x: Range | None, y: Range | None) -> Window:
    view = replace(window, x=window.x if x is None else x, y=window.y if y is None else y)
    if any(
        part[0] < whole[0] or part[1] > whole[1] for part, whole in ((view.x, window.x), (view.y, window.y))
    ):
        raise SettingsError(
            f"the zoom reaches outside the map, which covers x {window.x[0]:g} .. {window.x[1]:g} and "
            f"y {window.y[0]:g} .. {window.y[1]:g}. Zoom inside that, or map a wider window."
        )
    return view


def label_image(region_map: RegionMap, view: Window, width: int, height: int) -> Array:
    """Labels at the pixel centres of `view`, y rising with the row. Polygons keep any zoom sharp."""
    if (polygons := region_map.polygons) is not None:
        grid = mapping.PolygonGrid(
            2 * in_unit_square(polygons.vertices, view) - 1, polygons.offsets, width, height
        )
        return mapping.paint_grid(grid, np.dtype(np.uint32), thread_count())
    labels, window = region_map.labels, region_map.window
    rows, columns = (
        np.minimum(
            (pixel_centres(part, count) - whole[0]) / (whole[1] - whole[0]) * stored, stored - 1
        ).astype(int)
        for part, whole, count, stored in zip(
            (view.y, view.x), (window.y, window.x), (height, width), labels.shape
        )
    )
    image = np.empty((height, width), labels.dtype)
    for down in np.split(np.arange(height), np.flatnonzero(np.diff(rows // CHUNK)) + 1):
        for across in np.split(np.arange(width), np.flatnonzero(np.diff(columns // _COLUMNS_AT_ONCE)) + 1):
            i, j = rows[down], columns[across]
            image[np.ix_(down, across)] = labels[i[0] : i[-1] + 1, j[0] : j[-1] + 1][
                np.ix_(i - i[0], j - j[0])
            ]
    return image


def field_image(function: Callable[[Array], Array], x: Array, y: Array) -> Array:
    """A function of a window's points, on the grid of `x` and `y`, as (len(y), len(x), ...)."""
    parts = []
    for rows in np.array_split(y, min(len(y), 1 + len(x) * len(y) // 65536)):
        values = function(np.stack(np.meshgrid(x, rows), axis=-1).reshape(-1, 2))
        parts.append(values.reshape(len(rows), len(x), *values.shape[1:]))
    return np.concatenate(parts)
