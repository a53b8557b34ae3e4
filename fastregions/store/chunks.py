"""Compress a finished label grid, from memory or from another file, into the chunks that HDF5 stores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from isal import isal_zlib

from ..support.arrays import CHUNK, Band, bands
from ..support.threads import map_in_order


def deflate_array(labels: Any, threads: int) -> Iterator[Band]:
    """Yield the deflated chunks of each band of rows in turn."""
    height, width = labels.shape

    def deflate_band(rows: tuple[int, int]) -> Band:
        first, stop = rows
        # HDF5 stores whole chunks even at the grid's edge, and ignores what lies beyond it.
        tile = np.zeros((min(CHUNK, height), min(CHUNK, width)), labels.dtype)
        chunks = []
        for column in range(0, width, CHUNK):
            part = labels[first:stop, column : column + CHUNK]
            tile[: part.shape[0], : part.shape[1]] = part
            chunks.append(isal_zlib.compress(tile.data, 1))
        return first, chunks

    return map_in_order(deflate_band, bands(height, CHUNK), threads)
