"""The one place that knows the order of a pattern's bits.

A finished pattern is in the order of `np.packbits`: the first unit is the highest bit of the first byte.
While a kernel works on a pattern, it holds it as 64-bit words, and each layer starts a word of its own.
"""

from typing import TypeVar

from ..support.arrays import Array
from .jit import helper, shared_with_python
from .simd import shift_right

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
def byte_shift(block: int) -> int:
    """Where a block's bits lie in their working word."""
    return 56 - 8 * (block & 7)


@helper
def pack(word_bits: Array, words: Array, out: Array, row: int) -> None:
    """Close the gaps between layers: working words in, one row of pattern words out."""
    n_words = out.shape[1]
    for word in range(n_words):
        out[row, word] = 0
    for word in range(len(word_bits)):
        target, shift = word_bits[word] >> 6, word_bits[word] & 63
        if target < n_words:
            out[row, target] |= shift_right(words[word], shift)
        if shift > 0 and target + 1 < n_words:
            out[row, target + 1] |= words[word] << (64 - shift)
