"""Label grids that give their rows as runs, and how to paint them as pixels."""

import math
from typing import Any, Protocol

import numpy as np

from ...support.arrays import Array, bands
from ...support.threads import map_in_order
from .row_runs import Runs, count_pixels, paint_bytes
from .scan_conversion import find_row_ranges, list_spans, sort_spans

PIXELS_WORTH_A_THREAD = 1 << 21
_BAND_STEP, _MOST_BAND_ROWS = 64, 512  # a sampled grid gives its rows in multiples of the first


class LabelGrid(Protocol):
    """A label grid that gives its rows on demand, so that it need never be whole in memory."""

    width: int
    height: int

    def runs(self, first_row: int, last_row: int) -> Runs: ...


class PolygonGrid:
    """The label grid of polygons that tile the square [-1, 1]². They may reach beyond it."""

    def __init__(self, vertices: Array, offsets: Array, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._vertices, self._offsets = vertices, offsets
        self._row_ranges = np.empty((len(offsets) - 1, 2), np.int32)
        self._spans_before = np.zeros(height + 1, np.int64)
        find_row_ranges(vertices, offsets, self._row_ranges, self._spans_before)

    def runs(self, first_row: int, last_row: int) -> Runs:
        offsets = self._spans_before[first_row : last_row + 1] - self._spans_before[first_row]
        runs = Runs(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int32), self.width)
        row_ends = offsets[:-1].copy()
        span = np.empty((last_row - first_row, 2), np.int64)
        list_spans(
            self._vertices, self._offsets, self._row_ranges, self.height, first_row, runs, row_ends, span
        )
        sort_spans(runs, row_ends, np.empty(self.width, np.int32), np.zeros(self.width // 64 + 1, np.int64))
        n_runs = runs.offsets[-1]
        return Runs(runs.offsets, runs.starts[:n_runs], runs.labels[:n_runs], self.width)


def paint(runs: Runs, out: Array, first_column: int = 0) -> None:
    """Fill the contiguous 2-D array `out`, of any unsigned type, from `first_column` of the runs on."""
    paint_bytes(runs, out.view(np.uint8), out.itemsize, first_column)


def paint_grid(
    grid: LabelGrid, label_type: np.dtype[Any], threads: int, counts: Array | None = None
) -> Array:
    """The whole grid as a (height, width) array. Adds each region's pixels to `counts`, if that is given."""
    labels = np.empty((grid.height, grid.width), label_type)

    def paint_band(rows: tuple[int, int]) -> Runs:
        runs = grid.runs(*rows)
        paint(runs, labels[slice(*rows)])
        return runs

    threads = threads if labels.size > PIXELS_WORTH_A_THREAD else 1
    band_rows = min(_MOST_BAND_ROWS, _BAND_STEP * math.ceil(grid.height / (_BAND_STEP * threads)))
    for runs in map_in_order(paint_band, bands(grid.height, band_rows), threads):
        if counts is not None:
            count_pixels(runs, counts)
    return labels
