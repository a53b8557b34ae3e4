"""The pattern of the cell that is being cut, as the words that `bit_order.pack` would write.

A walk finds more regions than it enters layers, so it keeps the pattern without gaps all along. Then a
region's pattern only has to be copied.
"""

from typing import Any

import numpy as np
from numba import types

from ...support.arrays import Array
from ..jit import helper
from ..simd import operation, shift_right, store_word

SPARE_ROWS = 7  # `write_pattern` writes whole words, so it may pass the end of a row by this many bytes.


@helper
def set_bits(words: Array, position: int, bits: int, count: int) -> None:
    """Set `count` bits of the pattern, from `position` on, to the highest of `bits`. Its others must be 0."""
    word, shift = position >> 6, position & 63
    mask = -1 << (64 - count)
    here, after = np.uint64(word), np.uint64(word + 1)
    words[here] = words[here] & ~shift_right(mask, shift) | shift_right(bits, shift)
    if count > 1 and shift + count > 64:
        words[after] = words[after] & ~(mask << (64 - shift)) | bits << (64 - shift)


@operation(types.int64, types.int64)
def bytes_reversed(builder: Any, word: Any) -> Any:
    return builder.bswap(word)


@helper
def write_pattern(words: Array, patterns: Array, row: int) -> None:
    """Write the pattern to a row of `patterns`, as the bytes that `np.packbits` would give."""
    n_bytes = patterns.shape[1]
    for word in range((n_bytes + 7) >> 3):
        store_word(patterns, row * n_bytes + 8 * word, bytes_reversed(words[word]))
