"""A hash table that numbers distinct patterns. It compares whole rows, so a collision merges nothing."""

from typing import NamedTuple

from ...support.arrays import Array
from ..jit import helper, kernel
from ..simd import shift_right

_MULTIPLIER = 0x2545F4914F6CDD1D


class Table(NamedTuple):
    buckets: Array  # a row number, or -1; a power of two long, and at most half full
    rows: Array
    size: Array  # one element: the rows in use
    hash_mask: int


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
def intern_all(table: Table, keys: Array, numbers: Array) -> None:
    for key in range(len(keys)):
        numbers[key] = intern(table, keys, key)
