"""A hash table that numbers distinct patterns. It compares whole rows, so a collision merges nothing."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .jit import helper, kernel
from .simd import shift_right

HASH_MASK = -1  # tests clear it, to make every row collide
_MULTIPLIER = 0x2545F4914F6CDD1D


class Table(NamedTuple):
    buckets: Array  # a row number, or -1; a power of two long, and at most half full
    rows: Array
    size: Array  # one element: the rows in use
    hash_mask: int


def new_table(capacity: int, n_words: int) -> Table:
    buckets = np.full(2 << (capacity - 1).bit_length(), -1, np.int32)
    return Table(buckets, np.empty((capacity, n_words), np.int64), np.zeros(1, np.int64), HASH_MASK)


@helper
def clear(table: Table) -> None:
    for bucket in range(len(table.buckets)):
        table.buckets[bucket] = -1
    table.size[0] = 0


@helper
def intern(table: Table, keys: Array, key: int) -> int:
    """The number of row `key` of `keys`, which is added if new; -1 if the table is full."""
    n_words, mixed = keys.shape[1], 0
    for word in range(n_words):
        mixed = (mixed ^ keys[key, word]) * _MULTIPLIER
        mixed ^= shift_right(mixed, 32)
    bucket = shift_right(mixed * _MULTIPLIER, 32) & table.hash_mask
    while True:
        bucket &= len(table.buckets) - 1
        row = table.buckets[bucket]
        if row < 0:
            break
        difference = 0
        for word in range(n_words):
            difference |= table.rows[row, word] ^ keys[key, word]
        if difference == 0:
            return int(row)
        bucket += 1
    row = table.size[0]
    if row == len(table.rows):
        return -1
    for word in range(n_words):
        table.rows[row, word] = keys[key, word]
    table.buckets[bucket], table.size[0] = row, row + 1
    return int(row)


@kernel
def _intern_all(table: Table, keys: Array, numbers: Array) -> None:
    for key in range(len(keys)):
        numbers[key] = intern(table, keys, key)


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
            _intern_all(self._table, known, np.empty(len(known), np.int32))
        numbers = np.empty(len(keys), np.int32)
        _intern_all(self._table, keys, numbers)
        return numbers
