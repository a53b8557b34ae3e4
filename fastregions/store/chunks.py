"""Deflate a label grid chunk by chunk, on threads, a band of rows at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from isal import isal_zlib

from ..arrays import Array
from ..mapping import PIXELS_WORTH_A_THREAD, Grid, bands
from ..threads import map_in_order
from .hdf5 import CHUNK

if TYPE_CHECKING:
    from ..kernels.runs import Runs

Band = tuple[int, list[bytes]]  # the first row, and the chunks from left to right


def deflate_grid(grid: Grid, dtype: np.dtype[Any], threads: int, counts: Array) -> Iterator[Band]:
    """Adds each region's pixels to `counts` on the way."""
    from ..kernels.runs import count_pixels

    large = grid.width * grid.height > PIXELS_WORTH_A_THREAD
    deflate = _run_deflater(grid, dtype) if large else partial(_paint_and_deflate, grid, dtype)

    def deflate_band(rows: tuple[int, int]) -> tuple["Runs", Band]:
        runs = grid.runs(*rows)
        return runs, (rows[0], deflate(runs))

    for runs, band in map_in_order(deflate_band, bands(grid.height, CHUNK), threads if large else 1):
        count_pixels(runs, counts)
        yield band


def _paint_and_deflate(grid: Grid, dtype: np.dtype[Any], runs: "Runs") -> list[bytes]:
    """For a small grid this is quicker than fitting a code."""
    from ..kernels.runs import paint

    tile = np.zeros((min(CHUNK, grid.height), min(CHUNK, grid.width)), dtype)
    chunks = []
    for column in range(0, grid.width, CHUNK):
        paint(runs, tile, column)
        chunks.append(isal_zlib.compress(tile.data, 1))
    return chunks


def _run_deflater(grid: Grid, dtype: np.dtype[Any]) -> Callable[["Runs"], list[bytes]]:
    """Deflate from runs, with a code fitted to a trial on the middle band."""
    from ..kernels.deflate import TileDeflater
    from ..kernels.huffman import fit_code

    deflater = TileDeflater(min(CHUNK, grid.width), min(CHUNK, grid.height), dtype.itemsize)
    middle = grid.height // 2 // CHUNK * CHUNK
    deflater.deflate(grid.runs(middle, min(middle + CHUNK, grid.height)), fit_code(deflater.symbol_counts))
    counts = deflater.symbol_counts.copy()
    counts[:256] = counts[:256].mean()  # other bands spell out other labels
    return partial(deflater.deflate, code=fit_code(counts))


def deflate_array(labels: Any, threads: int) -> Iterator[Band]:
    height, width = labels.shape

    def deflate_band(rows: tuple[int, int]) -> Band:
        tile, chunks = np.zeros((min(CHUNK, height), min(CHUNK, width)), labels.dtype), []
        for column in range(0, width, CHUNK):
            part = labels[rows[0] : rows[1], column : column + CHUNK]
            tile[: part.shape[0], : part.shape[1]] = part
            chunks.append(isal_zlib.compress(tile.data, 1))
        return rows[0], chunks

    return map_in_order(deflate_band, bands(height, CHUNK), threads)
