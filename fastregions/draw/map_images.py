"""A map as an array of pixels, at any size and for any part of its window. Row 0 has the lowest y."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import mapping
from ..errors import SettingsError
from ..regions.outlines import regions_in_view
from ..regions.region_map import RegionMap
from ..space.window import Range, Window, pixel_centres, ranges_text
from ..support.arrays import CHUNK, Array, bands, grid_points
from ..support.polygons import Polygons, subset

_COLUMNS_AT_ONCE = 16 * CHUNK
_POINTS_AT_ONCE = 65536
_LAWS_AT_ONCE = 512  # few enough to stay in the processor's cache
_GRID_TOLERANCE = 0.15  # A grid this near to an image's size serves in its place.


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


def polygons_in_view(polygons: Polygons, window: Window, view: Window) -> tuple[Array, Polygons]:
    """Of a window's polygons, the numbers of those that may reach into the view, and those polygons."""
    if view == window:
        return np.arange(len(polygons)), polygons
    regions = regions_in_view(polygons, view)
    return regions, subset(polygons, regions)


def grid_serves(region_map: RegionMap, view: Window, width: int, height: int) -> bool:
    """Whether the map's own grid shows this view at about this size. Reading it spares loading Numba."""
    if region_map.labels is None or view != region_map.window:
        return False
    return np.allclose(region_map.labels.shape, (height, width), rtol=_GRID_TOLERANCE)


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


def outputs_by_passes(region_map: RegionMap, view: Window, width: int, height: int) -> Array:
    """The network's (height, width, outputs) at the pixel centres of the view."""
    x, y = pixel_centres(view.x, width), pixel_centres(view.y, height)
    return field_image(lambda points: region_map.policy.output(region_map.window.states(points)), x, y)


def outputs_by_laws(region_map: RegionMap, view: Window, width: int, height: int, from_grid: bool) -> Array:
    """The same for an exact map, from the regions' affine laws.

    That costs a pass through the network for each region and output, rather than one for each pixel.
    With `from_grid`, each pixel has the outputs at the nearest centre of the map's own, finer grid.
    """
    x, y = pixel_centres(view.x, width), pixel_centres(view.y, height)
    if from_grid:
        grid = np.asarray(region_map.labels)
        rows, columns = _stored_indices(y, view.y, grid.shape[0]), _stored_indices(x, view.x, grid.shape[1])
        labels, x, y = grid[np.ix_(rows, columns)], region_map.x[columns], region_map.y[rows]
    else:
        labels = label_image(region_map, view, width, height)
    is_shown = np.bincount(labels.ravel()) > 0
    regions, places = np.flatnonzero(is_shown), np.cumsum(is_shown) - 1
    origin, basis = view.plane()
    n_outputs = region_map.policy.network.n_outputs
    planes = np.empty((3, len(regions), n_outputs))  # to multiply x, y and 1
    for start, stop in bands(len(regions), _LAWS_AT_ONCE):
        gains, offsets = region_map.affine_law(regions[start:stop])
        planes[:, start:stop] = gains @ basis[0], gains @ basis[1], gains @ origin + offsets
    outputs = np.empty((height, width, n_outputs))
    for start, stop in bands(height, 1 + _POINTS_AT_ONCE // (width * n_outputs)):
        x_slopes, y_slopes, intercepts = planes.take(places.take(labels[start:stop]), axis=1)
        outputs[start:stop] = x_slopes * x[:, None] + y_slopes * y[start:stop, None, None] + intercepts
    return outputs
