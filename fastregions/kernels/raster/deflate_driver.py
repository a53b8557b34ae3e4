"""Deflate a label grid tile by tile, on threads, a band of rows at a time."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from isal import isal_zlib

from ...support.arrays import CHUNK, Array, Band, bands
from ...support.threads import map_in_order
from .huffman import fit_code
from .label_grids import PIXELS_WORTH_A_THREAD, Grid, paint
from .row_runs import Runs, count_pixels
from .run_deflater import N_SYMBOLS, RECENT, Code, Tile, deflate_across


class TileDeflater(threading.local):
    """Each thread gets its own buffers."""

    def __init__(self, width: int, height: int, item: int) -> None:
        runs, recent = np.empty((width * height + 1, 3), np.int64), np.empty(RECENT, np.int64)
        worst = 2 * width * height * item + 1024  # every byte a literal with the longest code
        out = np.empty(2 * worst, np.uint8)
        self._tile = Tile(width, height, item, runs, recent, np.zeros(N_SYMBOLS, np.int64), out)

    @property
    def symbol_counts(self) -> Array:
        return self._tile.counts

    def deflate(self, runs: Runs, code: Code) -> list[bytes]:
        """The zlib stream of each tile of a band. Where one overhangs the grid, the last label goes on."""
        tile = self._tile
        streams: list[bytes] = []
        ends = np.zeros(1 - (-runs.width // tile.width), np.int64)
        while (column := len(streams) * tile.width) < runs.width:
            count = deflate_across(runs, column, tile, code, ends)
            streams += [tile.out[start:end].tobytes() for start, end in pairwise(ends[: count + 1].tolist())]
        return streams


def deflate_grid(grid: Grid, dtype: np.dtype[Any], threads: int, counts: Array) -> Iterator[Band]:
    """Adds each region's pixels to `counts` on the way."""

    large = grid.width * grid.height > PIXELS_WORTH_A_THREAD
    deflate = _run_deflater(grid, dtype) if large else partial(_paint_and_deflate, grid, dtype)

    def deflate_band(rows: tuple[int, int]) -> tuple[Runs, Band]:
        runs = grid.runs(*rows)
        return runs, (rows[0], deflate(runs))

    for runs, band in map_in_order(deflate_band, bands(grid.height, CHUNK), threads if large else 1):
        count_pixels(runs, counts)
        yield band


def _paint_and_deflate(grid: Grid, dtype: np.dtype[Any], runs: Runs) -> list[bytes]:
    """For a small grid this is quicker than fitting a code."""

    tile = np.zeros((min(CHUNK, grid.height), min(CHUNK, grid.width)), dtype)
    chunks = []
    for column in range(0, grid.width, CHUNK):
        paint(runs, tile, column)
        chunks.append(isal_zlib.compress(tile.data, 1))
    return chunks


def _run_deflater(grid: Grid, dtype: np.dtype[Any]) -> Callable[[Runs], list[bytes]]:
    """Deflate from runs, with a code fitted to a trial on the middle band."""

    deflater = TileDeflater(min(CHUNK, grid.width), min(CHUNK, grid.height), dtype.itemsize)
    middle = grid.height // 2 // CHUNK * CHUNK
    deflater.deflate(grid.runs(middle, min(middle + CHUNK, grid.height)), fit_code(deflater.symbol_counts))
    counts = deflater.symbol_counts.copy()
    counts[:256] = counts[:256].mean()  # other bands spell out other labels
    return partial(deflater.deflate, code=fit_code(counts))
