"""Compress a label grid tile by tile, on threads, a band of rows at a time."""

import math
import threading
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from isal import isal_zlib

from ...support.arrays import CHUNK, Array, Band, bands
from ...support.threads import map_in_order
from .huffman import END_OF_BLOCK, N_SYMBOLS, HuffmanCode, fit_code
from .label_grids import PIXELS_WORTH_A_THREAD, LabelGrid, paint
from .row_runs import Runs, count_pixels
from .run_deflater import BYTE_RUN, N_RECENT, TileBuffers, deflate_tiles


class TileDeflater(threading.local):
    """Compresses tiles of one size. Each thread that uses it gets buffers of its own."""

    def __init__(self, width: int, height: int, label_bytes: int) -> None:
        longest_stream = 2 * width * height * label_bytes + 1024  # every byte a literal with the longest code
        self.symbol_counts = np.zeros(N_SYMBOLS, np.int64)
        self._tile = TileBuffers(
            width,
            height,
            label_bytes,
            runs=np.empty(width * height + 1, BYTE_RUN),
            recent=np.empty(N_RECENT, np.int64),
            counts=self.symbol_counts,
            out=np.empty(2 * longest_stream, np.uint8),
        )

    def deflate(self, runs: Runs, code: HuffmanCode) -> list[bytes]:
        """The zlib stream of each tile of a band. Where a tile overhangs the grid, the last label repeats."""
        tile = self._tile
        n_tiles = math.ceil(runs.width / tile.width)
        offsets = np.zeros(n_tiles + 1, np.int64)
        streams: list[bytes] = []
        while len(streams) < n_tiles:
            count = deflate_tiles(runs, len(streams) * tile.width, tile, code, offsets)
            for start, end in pairwise(offsets[: count + 1].tolist()):
                streams.append(tile.out[start:end].tobytes())
        return streams


def deflate_grid(grid: LabelGrid, label_type: np.dtype[Any], threads: int, counts: Array) -> Iterator[Band]:
    """Yield the grid's compressed tiles, a band at a time, and add each region's pixels to `counts`."""
    if grid.width * grid.height > PIXELS_WORTH_A_THREAD:
        deflate = _fitted_deflater(grid, label_type)
    else:
        deflate = partial(_paint_and_deflate, grid, label_type)
        threads = 1

    def deflate_band(rows: tuple[int, int]) -> tuple[Runs, Band]:
        runs = grid.runs(*rows)
        return runs, (rows[0], deflate(runs))

    for runs, band in map_in_order(deflate_band, bands(grid.height, CHUNK), threads):
        count_pixels(runs, counts)
        yield band


def _paint_and_deflate(grid: LabelGrid, label_type: np.dtype[Any], runs: Runs) -> list[bytes]:
    """For a small grid, a general compressor is quicker than fitting a code."""
    tile = np.zeros((min(CHUNK, grid.height), min(CHUNK, grid.width)), label_type)
    streams = []
    for column in range(0, grid.width, CHUNK):
        paint(runs, tile, column)
        streams.append(isal_zlib.compress(tile.data, 1))
    return streams


def _fitted_deflater(grid: LabelGrid, label_type: np.dtype[Any]) -> Callable[[Runs], list[bytes]]:
    """A function that compresses a band, with a code fitted to the symbols of a trial on the middle band."""
    deflater = TileDeflater(min(CHUNK, grid.width), min(CHUNK, grid.height), label_type.itemsize)
    middle = grid.height // 2 // CHUNK * CHUNK
    deflater.deflate(grid.runs(middle, min(middle + CHUNK, grid.height)), fit_code(deflater.symbol_counts))
    counts = deflater.symbol_counts.copy()
    counts[:END_OF_BLOCK] = counts[:END_OF_BLOCK].mean()  # other bands have other labels, so other literals
    return partial(deflater.deflate, code=fit_code(counts))
