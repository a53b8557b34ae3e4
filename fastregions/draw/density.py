"""How many regions lie in each part of a window. It is worked out from runs of equal labels, not pixels."""

import numpy as np

from ..regions.outlines import centres_and_elongations
from ..regions.region_map import RegionMap
from ..space.window import Window, in_unit_square
from ..support.arrays import Array
from ..support.polygons import subset
from .map_images import label_runs

_BINS = 32  # along each side of the window
_PIXELS_PER_BIN = 32  # along each side of a bin
_SIDE = _BINS * _PIXELS_PER_BIN


def density_grid(region_map: RegionMap) -> Array:
    """Regions per unit area, in coarse bins. A region is shared among the bins by its area in each."""
    window = region_map.window
    starts, labels = label_runs(region_map, _SIDE, _SIDE)
    pixel_counts = np.bincount(labels, np.diff(starts, append=_SIDE**2), region_map.n_regions)
    counts = _sums_in_bins(starts, 1 / pixel_counts[labels])
    if region_map.polygons is not None and not pixel_counts.all():
        # A region too small to own a pixel counts at its centre.
        unseen = subset(region_map.polygons, np.flatnonzero(pixel_counts == 0))
        centres, _ = centres_and_elongations(unseen, window)
        np.add.at(counts, bins_of(centres, window), 1)
    if window.is_line:  # Each region runs through every row.
        counts[:] = counts.mean(axis=0)
    return np.asarray(counts * _BINS**2 / window.area)


def bins_of(points: Array, window: Window) -> tuple[Array, Array]:
    """The row and the column of the bin that holds each of (n, 2) points of the window."""
    columns, rows = (in_unit_square(points, window) * _BINS).clip(0, _BINS - 1).astype(int).T
    return rows, columns


def _sums_in_bins(starts: Array, values: Array) -> Array:
    """Add up the pixels in each bin of an image that is given as runs. A *strip* is one row of one bin."""
    n_strips = _SIDE * _BINS
    # Each strip first takes the value of its first pixel throughout.
    next_strips = (starts + _PIXELS_PER_BIN - 1) // _PIXELS_PER_BIN
    first_runs = np.bincount(next_strips, minlength=n_strips)[:n_strips].cumsum() - 1
    sums = values[first_runs] * _PIXELS_PER_BIN
    # Then each run that starts inside a strip changes the value of the pixels that are left in it.
    n_pixels_left = next_strips * _PIXELS_PER_BIN - starts
    changes = np.diff(values) * n_pixels_left[1:]
    sums += np.bincount(next_strips[1:] - 1, changes, n_strips)
    return np.asarray(sums.reshape(_BINS, _PIXELS_PER_BIN, _BINS).sum(axis=1))
