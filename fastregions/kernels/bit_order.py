"""The one place that knows the order of a pattern's bits.

A finished pattern is in the order of `np.packbits`: the first unit is the highest bit of the first byte.
While a kernel works on a pattern, it holds it as 64-bit *working words*. Each layer starts a word of its
own, and each block of eight units has one byte of it.
"""

from typing import TypeVar

import numpy as np

from ..support.arrays import Array
from .jit import helper, shared_with_python
from .simd import highest_bit, shift_right

Index = TypeVar("Index", int, Array)


@shared_with_python
def packbits_slot(index: Index) -> Index:
    """Where to keep unit `index` in a block of eight, so that its bit comes out in `np.packbits`' order.

    A vector comparison gives its first lane the lowest bit, and `np.packbits` gives the first unit the
    highest. So each block is stored backwards. The same call turns a slot back into its unit. It takes a
    number or an array, in kernels and in Python.
    """
    return index ^ 7


@helper
def lane_of_first_unit(block_bits: int) -> int:
    """The lane of the lowest-numbered unit whose bit is set in a block's byte."""
    return int(highest_bit(block_bits))


@helper
def byte_shift(block: int) -> int:
    """How far a block's byte is shifted within its working word, which is word `block // 8` of its layer."""
    return 56 - 8 * (block & 7)


@helper
def read_bit(words: Array, first_word: int, slot: int) -> int:
    """The bit of a slot, in the layer whose working words start at `first_word`."""
    return int(words[first_word + (slot >> 6)] >> (byte_shift(slot >> 3) + (slot & 7))) & 1


@helper
def write_bit(words: Array, first_word: int, slot: int, bit: int) -> None:
    """Set the bit that `read_bit` reads to 0 or 1."""
    word = first_word + (slot >> 6)
    shift = byte_shift(slot >> 3) + (slot & 7)
    words[word] = words[word] & ~(1 << shift) | bit << shift


@helper
def pack(word_bits: Array, words: Array, out: Array, row: int) -> None:
    """Write working `words` to `out[row]`, with no gaps between layers.

    `word_bits` gives the position in the pattern of each working word's first bit.
    """
    n_words = out.shape[1]
    for word in range(n_words):
        out[row, word] = 0
    for word in range(len(word_bits)):
        target = word_bits[word] >> 6
        shift = word_bits[word] & 63
        if target < n_words:
            out[row, target] |= shift_right(words[word], shift)
        if shift > 0 and target + 1 < n_words:
            out[row, target + 1] |= words[word] << (64 - shift)


def pattern_words(n_bits: int) -> int:
    """The length of a row that `pack` writes."""
    return max(1, (n_bits + 63) // 64)


def pattern_bytes(packed: Array, n_bits: int) -> Array:
    """Turn rows that `pack` wrote into the bytes that `np.packbits` would give."""
    return np.ascontiguousarray(packed.astype(">i8").view(np.uint8)[:, : (n_bits + 7) // 8])


def all_set_words(n_units: int) -> Array:
    """The working words of a layer in which every unit's bit is set."""
    return np.packbits(np.arange(64 * pattern_words(n_units)) < n_units).view(">i8")
