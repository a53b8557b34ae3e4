"""The Huffman code that all tiles of a grid share, and the block header that declares it (RFC 1951, 3.2)."""

import heapq
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array

# DEFLATE has two alphabets. Here the symbols of distances are numbered after those of the first, which are
# the 256 literal bytes, the end of the block, and the lengths of matches.
END_OF_BLOCK, FIRST_LENGTH, FIRST_DISTANCE, N_SYMBOLS = 256, 257, 286, 316
_LENGTH_ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)  # fixed by the RFC
_ZLIB_HEADER = 0x0178


class HuffmanCode(NamedTuple):
    words: Array  # each symbol's code word, reversed, since the stream is written low bit first
    lengths: Array  # of those words, in bits
    header: Array  # the bytes that start each stream
    header_bits: int


def _code_lengths(counts: list[int], longest: int) -> list[int]:
    """Huffman's algorithm. Every symbol gets a code, since a later tile may need it.

    Rare symbols are counted as ever more common, until no code is too long.
    """
    least_count = 1 + (sum(counts) >> longest)
    while True:
        lengths = [0] * len(counts)
        trees = sorted((max(count, least_count), [symbol]) for symbol, count in enumerate(counts))
        while len(trees) > 1:
            left_count, left = heapq.heappop(trees)
            right_count, right = heapq.heappop(trees)
            for symbol in left + right:
                lengths[symbol] += 1
            heapq.heappush(trees, (left_count + right_count, left + right))
        if max(lengths) <= longest:
            return lengths
        least_count *= 2


def _code_words(lengths: list[int]) -> list[int]:
    """The canonical Huffman code with these lengths, each word with its bits reversed."""
    words = [0] * len(lengths)
    word = previous_length = 0
    for length, symbol in sorted(zip(lengths, range(len(lengths)))):
        word <<= length - previous_length
        words[symbol] = int(f"{word:0{length}b}"[::-1], 2)
        word += 1
        previous_length = length
    return words


def fit_code(counts: Array) -> HuffmanCode:
    """The best code for symbols that occur `counts` times each."""
    literal_lengths = _code_lengths(counts[:FIRST_DISTANCE].tolist(), longest=15)
    distance_lengths = _code_lengths(counts[FIRST_DISTANCE:].tolist(), longest=15)
    lengths = literal_lengths + distance_lengths
    # The header lists those lengths in a small Huffman code of its own.
    small_lengths = _code_lengths([lengths.count(length) for length in range(len(_LENGTH_ORDER))], longest=7)
    small_words = _code_words(small_lengths)
    fields = [  # (value, bits), with the RFC's names
        (_ZLIB_HEADER, 16),
        (1, 1),  # BFINAL: this is the last block
        (2, 2),  # BTYPE: it has a code of its own
        (len(literal_lengths) - 257, 5),  # HLIT
        (len(distance_lengths) - 1, 5),  # HDIST
        (len(_LENGTH_ORDER) - 4, 4),  # HCLEN
        *((small_lengths[length], 3) for length in _LENGTH_ORDER),
        *((small_words[length], small_lengths[length]) for length in lengths),
    ]
    header = n_bits = 0
    for value, width in fields:
        header |= value << n_bits
        n_bits += width
    return HuffmanCode(
        np.array(_code_words(literal_lengths) + _code_words(distance_lengths), np.int64),
        np.array(lengths, np.int64),
        np.array(list(header.to_bytes(n_bits // 8 + 1, "little")), np.uint8),
        n_bits,
    )
