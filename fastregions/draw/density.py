"""How many regions lie in each part of a window. It is worked out from runs of equal labels, not pixels."""

import numpy as np

from ..regions.outlines import centres_and_elongations
from ..regions.region_map import RegionMap
from ..space.window import in_unit_square
from ..support.arrays import Array
from ..support.polygons import subset
from .map_images import label_runs

DENSITY_BINS = 32  # along each side of the window
_PIXELS_PER_BIN = 32  # along each side of a bin
_SIDE = DENSITY_BINS * _PIXELS_PER_BIN


def density_grid(region_map: RegionMap) -> Array:
    """Regions per unit area, in coarse bins. A region is shared among the bins by its area in each."""
    window = region_map.window
    starts, labels = label_runs(region_map, _SIDE, _SIDE)
    pixel_counts = np.bincount(labels, np.diff(starts, append=_SIDE**2), region_map.n_regions)
    counts = _sums_in_bins(starts, 1 / pixel_counts[labels])
    if region_map.polygons is not None and not pixel_counts.all():
        # A region too small to own a pixel counts at its centre.
        unseen = subset(region_map.polygons, np.flatnonzero(pixel_counts == 0))
        x, y = in_unit_square(centres_and_elongations(unseen, window)[0], window).T
        counts += np.histogram2d(y, x, DENSITY_BINS, [[0, 1], [0, 1]])[0]
    if window.is_line:  # Each region runs through every row.
        counts[:] = counts.mean(axis=0)
    return np.asarray(counts * DENSITY_BINS**2 / window.area)


def _sums_in_bins(starts: Array, values: Array) -> Array:
    """Add up the pixels in each bin of an image that is given as runs. A *strip* is one row of one bin."""
    n_strips = _SIDE * DENSITY_BINS
    # Each strip first takes the value of its first pixel throughout.
    next_strips = (starts + _PIXELS_PER_BIN - 1) // _PIXELS_PER_BIN
    sums = np.repeat(values * _PIXELS_PER_BIN, np.diff(next_strips, append=n_strips))
    # Then each run that starts inside a strip changes the value of the pixels that are left in it.
    n_pixels_left = next_strips * _PIXELS_PER_BIN - starts
    changes = np.diff(values) * n_pixels_left[1:]
    sums += np.bincount(next_strips[1:] - 1, changes, n_strips)
    return np.asarray(sums.reshape(DENSITY_BINS, _PIXELS_PER_BIN, DENSITY_BINS).sum(axis=1))
