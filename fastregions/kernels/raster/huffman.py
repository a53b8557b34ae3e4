"""The Huffman code that all tiles of a grid share, and the block header that declares it (RFC 1951)."""

import heapq

import numpy as np

from ...support.arrays import Array
from .run_deflater import N_DISTANCES, N_LITERALS_AND_LENGTHS, Code

_LENGTH_ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
_ZLIB_HEADER = 0x0178


def _code_lengths(counts: list[int], limit: int) -> list[int]:
    """Every symbol gets a code, since a later tile may need it."""
    floor = 1 + (sum(counts) >> limit)
    while True:
        lengths = [0] * len(counts)
        trees = sorted((max(count, floor), [symbol]) for symbol, count in enumerate(counts))
        while len(trees) > 1:
            (first, left), (second, right) = heapq.heappop(trees), heapq.heappop(trees)
            for symbol in left + right:
                lengths[symbol] += 1
            heapq.heappush(trees, (first + second, left + right))
        if max(lengths) <= limit:
            return lengths
        floor *= 2


def _code_words(lengths: list[int]) -> list[int]:
    words, word, previous = [0] * len(lengths), 0, 0
    for length, symbol in sorted(zip(lengths, range(len(lengths)))):
        word <<= length - previous
        words[symbol] = int(f"{word:0{length}b}"[::-1], 2)
        word, previous = word + 1, length
    return words


def fit_code(counts: Array) -> Code:
    parts = [_code_lengths(part.tolist(), 15) for part in np.split(counts, [N_LITERALS_AND_LENGTHS])]
    lengths = parts[0] + parts[1]
    # The header lists those lengths in a small Huffman code of its own.
    small_lengths = _code_lengths([lengths.count(length) for length in range(len(_LENGTH_ORDER))], 7)
    small_words = _code_words(small_lengths)
    fields = [(_ZLIB_HEADER, 16), (1, 1), (2, 2)]  # the last block, with a dynamic code
    fields += [(N_LITERALS_AND_LENGTHS - 257, 5), (N_DISTANCES - 1, 5), (len(_LENGTH_ORDER) - 4, 4)]
    fields += [(small_lengths[length], 3) for length in _LENGTH_ORDER]
    fields += [(small_words[length], small_lengths[length]) for length in lengths]
    header = n_bits = 0
    for value, width in fields:
        header, n_bits = header | value << n_bits, n_bits + width
    return Code(
        np.array(_code_words(parts[0]) + _code_words(parts[1]), np.int64),
        np.array(lengths, np.int64),
        np.array(list(header.to_bytes(n_bits // 8 + 1, "little")), np.uint8),
        n_bits,
    )
