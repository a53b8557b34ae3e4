"""A map as an array of pixels, at any size and for any part of its window. Row 0 has the lowest y."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import mapping
from ..errors import SettingsError
from ..regions.region_map import RegionMap
from ..space.window import Range, Window, pixel_centres, ranges_text
from ..support.arrays import CHUNK, Array, bands, grid_points

_COLUMNS_AT_ONCE = 16 * CHUNK
_POINTS_AT_ONCE = 65536
_LAWS_AT_ONCE = 4096


def zoomed_view(window: Window, x: Range | None, y: Range | None) -> Window:
    """The part of the window within these ranges. None keeps an axis whole."""
    view = replace(window, x=window.x if x is None else x, y=window.y if y is None else y)
    if (
        view.x[0] < window.x[0]
        or view.x[1] > window.x[1]
        or view.y[0] < window.y[0]
        or view.y[1] > window.y[1]
    ):
        raise SettingsError(
            f"the zoom reaches outside the map, which covers {ranges_text(window, ' and ')}. "
            "Zoom inside that, or map a wider window."
        )
    return view


def label_image(region_map: RegionMap, view: Window, width: int, height: int) -> Array:
    """The region at each pixel centre of `view`. Polygons are painted afresh, so any zoom is sharp."""
    if region_map.polygons is not None:
        return mapping.paint_polygons(region_map.polygons, view, width, height)
    labels = region_map.labels
    rows = _stored_indices(pixel_centres(view.y, height), region_map.window.y, labels.shape[0])
    columns = _stored_indices(pixel_centres(view.x, width), region_map.window.x, labels.shape[1])
    # The stored grid may be in a file and larger than memory, so it is read a block at a time.
    return np.block(
        [
            [_read_block(labels, band, stripe) for stripe in split_by_chunk(columns, _COLUMNS_AT_ONCE)]
            for band in split_by_chunk(rows, CHUNK)
        ]
    )


def label_runs(region_map: RegionMap, width: int, height: int) -> tuple[Array, Array]:
    """The first pixel and the region of each run in an image of the map. Pixels count on from row to row."""
    if region_map.polygons is not None:
        return mapping.polygon_runs(region_map.polygons, region_map.window, width, height)
    labels = label_image(region_map, region_map.window, width, height).ravel()
    starts = np.r_[0, np.flatnonzero(labels[1:] != labels[:-1]) + 1]
    return starts, labels[starts]


def _stored_indices(coordinates: Array, bounds: Range, n_stored: int) -> Array:
    """Along one axis, the index of the stored pixel that holds each coordinate."""
    low, high = bounds
    return np.asarray(np.minimum((coordinates - low) / (high - low) * n_stored, n_stored - 1), int)


def _read_block(labels: Array, rows: Array, columns: Array) -> Array:
    block = labels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return np.asarray(block[np.ix_(rows - rows[0], columns - columns[0])])


def split_by_chunk(indices: Array, chunk_size: int) -> list[Array]:
    """Split sorted indices into runs that each lie within one chunk of a stored grid."""
    return np.split(indices, np.flatnonzero(np.diff(indices // chunk_size)) + 1)


def field_image(function: Callable[[Array], Array], x: Array, y: Array) -> Array:
    """Evaluate a function of (n, 2) points on the grid of `x` and `y`. Returns (len(y), len(x), ...)."""
    bands = []
    for band_y in np.array_split(y, min(len(y), 1 + len(x) * len(y) // _POINTS_AT_ONCE)):
        values = function(grid_points(x, band_y))
        bands.append(values.reshape(len(band_y), len(x), *values.shape[1:]))
    return np.concatenate(bands)


def image_by_laws(
    function: Callable[[Array], Array], region_map: RegionMap, view: Window, width: int, height: int
) -> Array:
    """Evaluate a function of the outputs at each pixel of an exact map, from the regions' affine laws.

    That costs a pass through the network for each region and output, rather than one for each pixel.
    """
    regions, labels = np.unique(label_image(region_map, view, width, height).ravel(), return_inverse=True)
    origin, basis = view.plane()
    planes = np.empty((len(regions), region_map.policy.network.n_outputs, 3))  # to multiply (x, y, 1)
    for start, stop in bands(len(regions), _LAWS_AT_ONCE):
        gains, offsets = region_map.affine_law(regions[start:stop])
        planes[start:stop] = np.dstack([gains @ basis.T, gains @ origin + offsets])
    points = grid_points(pixel_centres(view.x, width), pixel_centres(view.y, height))
    points = np.c_[points, np.ones(len(points))]
    values = [
        function(np.einsum("noi,ni->no", planes[labels[start:stop]], points[start:stop]))
        for start, stop in bands(len(points), _POINTS_AT_ONCE)
    ]
    return np.concatenate(values).reshape(height, width)
