"""An open-addressing hash table, with linear probing, that numbers distinct patterns as they first appear.

It compares whole rows, so two patterns with the same hash are never merged.
"""

from typing import NamedTuple

import numpy as np

from ..support.arrays import Array
from ..support.limits import require_memory
from .bit_order import pack, pattern_words
from .jit import helper, kernel
from .simd import shift_right

HASH_MULTIPLIER = 0x2545F4914F6CDD1D
_MOST_GROWTH = 16
HASH_MASK = -1  # Tests set this to 0, which makes every row collide.


class PatternTable(NamedTuple):
    buckets: Array  # each a row number, or -1; a power of two long, and at most half full
    rows: Array  # (capacity, words)
    size: Array  # one element: the number of rows in use
    key: Array  # (1, words): room to build the row that is looked up next
    hash_mask: int


def new_table(capacity: int, n_words: int) -> PatternTable:
    return PatternTable(
        buckets=np.full(2 << (capacity - 1).bit_length(), -1, np.int32),
        rows=np.empty((capacity, n_words), np.int64),
        size=np.zeros(1, np.int64),
        key=np.zeros((1, n_words), np.int64),
        hash_mask=HASH_MASK,
    )


def larger_table(table: PatternTable, factor: int = 4) -> PatternTable:
    """An empty table to try again with, after `table` has filled up."""
    return new_table(factor * len(table.rows), table.rows.shape[1])


def used_rows(table: PatternTable) -> Array:
    return table.rows[: table.size[0]]


@helper
def clear(table: PatternTable) -> None:
    for bucket in range(len(table.buckets)):
        table.buckets[bucket] = -1
    table.size[0] = 0


@helper
def word_hash(word: int, position: int) -> int:
    """A row's hash is the XOR of these, so a change to one word updates it in a few operations."""
    mixed = (word ^ shift_right(word, 32) ^ position * HASH_MULTIPLIER) * HASH_MULTIPLIER
    return int(mixed ^ shift_right(mixed, 29))


@helper
def row_hash(keys: Array, index: int) -> int:
    mixed = 0
    for word in range(keys.shape[1]):
        mixed ^= word_hash(keys[index, word], word)
    return mixed


@helper
def intern(table: PatternTable, keys: Array, index: int) -> int:
    """Return the number of the row `keys[index]`, which is added if it is new, or -1 if the table is full."""
    return intern_hashed(table, keys, index, row_hash(keys, index))


@helper
def intern_hashed(table: PatternTable, keys: Array, index: int, mixed: int) -> int:
    """`intern` a row whose `row_hash` is known."""
    n_words = keys.shape[1]
    bucket = shift_right(mixed * HASH_MULTIPLIER, 32) & table.hash_mask
    while True:
        bucket &= len(table.buckets) - 1
        row = table.buckets[bucket]
        if row < 0:
            break
        difference = 0
        for word in range(n_words):
            difference |= table.rows[row, word] ^ keys[index, word]
        if difference == 0:
            return int(row)
        bucket += 1
    row = table.size[0]
    if row == len(table.rows):
        return -1
    for word in range(n_words):
        table.rows[row, word] = keys[index, word]
    table.buckets[bucket] = row
    table.size[0] += 1
    return int(row)


@helper
def intern_pattern(table: PatternTable, word_bits: Array, words: Array) -> int:
    """`intern` the pattern that working `words` hold. It stays in `table.key` afterwards."""
    pack(word_bits, words, table.key, 0)
    return intern(table, table.key, 0)


@kernel
def intern_all(table: PatternTable, keys: Array, numbers: Array) -> None:
    for index in range(len(keys)):
        numbers[index] = intern(table, keys, index)


class MergedPatterns:
    """One numbering for the patterns that several tasks found, each in a table of its own.

    If they outgrow the memory, the error calls them `name` and suggests `remedy`.
    """

    def __init__(self, n_bits: int, name: str, remedy: str) -> None:
        self._table = new_table(1, pattern_words(n_bits))
        self._name = name
        self._remedy = remedy

    @property
    def rows(self) -> Array:
        return used_rows(self._table)

    def add(self, patterns: Array, share_done: float = 1.0) -> Array:
        """Return the number of each row of `patterns`.

        `share_done` is how much of the work has been added, with these. The table then grows less often.
        """
        known = self.rows
        if (needed := len(known) + len(patterns)) > len(self._table.rows):
            expected = min(int(needed / share_done), _MOST_GROWTH * needed)
            self._table = new_table(len(known) + expected, patterns.shape[1])
            intern_all(self._table, known, np.empty(len(known), np.int32))
        numbers = np.empty(len(patterns), np.int32)
        intern_all(self._table, patterns, numbers)
        require_memory(4 * self.rows.nbytes, self._name, self._remedy)
        return numbers
