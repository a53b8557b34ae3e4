"""Arrays for the kernels, which allocate nothing themselves."""

import numpy as np

from ..support.arrays import Array
from .sampling.pattern_table import Table, intern_all
from .simd import LANES

HASH_MASK = -1  # tests clear it, to make every row collide


def aligned(length: int, start_with: Array | None = None) -> Array:
    """A float64 buffer on a cache-line boundary."""
    raw = np.empty(length + LANES)
    start = -raw.ctypes.data % 64 // 8
    buffer = raw[start : start + length]
    if start_with is not None:
        buffer[: len(start_with)] = start_with
    return buffer


def aligned_zeros(length: int) -> Array:
    buffer = aligned(length)
    buffer.fill(0.0)
    return buffer


def pattern_words(n_bits: int) -> int:
    return max(1, -(-n_bits // 64))


def pattern_bytes(packed: Array, n_bits: int) -> Array:
    """Rows written by `pack`, as np.packbits would have them."""
    return np.ascontiguousarray(packed.astype(">i8").view(np.uint8)[:, : -(-n_bits // 8)])


def new_table(capacity: int, n_words: int) -> Table:
    buckets = np.full(2 << (capacity - 1).bit_length(), -1, np.int32)
    return Table(buckets, np.empty((capacity, n_words), np.int64), np.zeros(1, np.int64), HASH_MASK)


class GrowingTable:
    def __init__(self, n_words: int) -> None:
        self._table = new_table(1, n_words)

    @property
    def rows(self) -> Array:
        return self._table.rows[: self._table.size[0]]

    def add(self, keys: Array) -> Array:
        """The number of each row of `keys`."""
        known = self.rows
        if len(known) + len(keys) > len(self._table.rows):
            self._table = new_table(2 * len(known) + len(keys), keys.shape[1])
            intern_all(self._table, known, np.empty(len(known), np.int32))
        numbers = np.empty(len(keys), np.int32)
        intern_all(self._table, keys, numbers)
        return numbers
