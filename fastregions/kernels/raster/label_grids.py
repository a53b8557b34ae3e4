"""Label grids as runs, and how to paint them."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ...support.arrays import Array, bands
from ...support.threads import map_in_order
from .row_runs import Runs, count_pixels, paint_bytes
from .scan_conversion import Shapes, find_rows, order_spans, scan

PIXELS_WORTH_A_THREAD = 1 << 21


class Grid(Protocol):
    """A label grid that yields its rows on demand, so that it need never be whole in memory."""

    width: int
    height: int

    def runs(self, first_row: int, last_row: int) -> Runs: ...


class PolygonGrid:
    """The label grid of a set of polygons that tile the square, computed band by band."""

    def __init__(self, vertices: Array, offsets: Array, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._shapes = Shapes(vertices, offsets, np.empty((len(offsets) - 1, 2), np.int32), width, height)
        self._spans_before = np.zeros(height + 1, np.int64)
        find_rows(self._shapes, self._spans_before)

    def runs(self, first_row: int, last_row: int) -> Runs:
        offsets = self._spans_before[first_row : last_row + 1] - self._spans_before[first_row]
        runs = Runs(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int32), self.width)
        sides = np.empty((last_row - first_row, 3), np.int64)
        scan(self._shapes, first_row, runs, sides)
        order_spans(runs, sides, np.empty(self.width, np.int32), np.zeros(self.width // 64 + 1, np.int64))
        return runs._replace(starts=runs.starts[: offsets[-1]], labels=runs.labels[: offsets[-1]])


def join_runs(bands: Sequence[Runs]) -> Runs:
    if len(bands) == 1:
        return bands[0]
    return Runs(
        np.r_[0, np.cumsum(np.concatenate([np.diff(band.offsets) for band in bands]))],
        np.concatenate([band.starts for band in bands]),
        np.concatenate([band.labels for band in bands]),
        bands[0].width,
    )


def paint(runs: Runs, out: Array, first_column: int = 0) -> None:
    """Fill the contiguous 2-D array `out`, of any unsigned type, from `first_column` of the runs on."""
    paint_bytes(runs, out.view(np.uint8), out.itemsize, first_column)


def paint_grid(grid: Grid, label_type: np.dtype[Any], threads: int, counts: Array | None = None) -> Array:
    """The whole grid in memory. Adds each region's pixels to `counts`, if given."""
    labels = np.empty((grid.height, grid.width), label_type)

    def paint_band(band: tuple[int, int]) -> Runs:
        runs = grid.runs(*band)
        paint(runs, labels[band[0] : band[1]])
        return runs

    threads = threads if labels.size > PIXELS_WORTH_A_THREAD else 1
    rows = 64 * min(8, -(-grid.height // (64 * threads)))
    for runs in map_in_order(paint_band, bands(grid.height, rows), threads):
        if counts is not None:
            count_pixels(runs, counts)
    return labels
