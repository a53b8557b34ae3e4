"""A colour for each region, which depends on its pattern alone, so that it stays the same across epochs."""

import numpy as np

from ..support.arrays import Array, bands

_DARKEST = 88  # light enough for a black trajectory to stand out


def pattern_colors(patterns: Array) -> Array:
    """(n, 3) uint8 colours, from each pattern's FNV-1a hash, mixed again with MurmurHash3's multipliers."""
    hashes = np.full(len(patterns), 0x811C9DC5, np.uint32)
    for start, stop in bands(len(patterns), 8192):  # few enough rows to stay in the processor's cache
        part = hashes[start:stop]
        for column in patterns[start:stop].T:
            part ^= column
            part *= np.uint32(0x01000193)
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        hashes = (hashes ^ (hashes >> 15)) * np.uint32(multiplier)
    channels = np.column_stack([hashes >> 24, hashes >> 16, hashes >> 8]) & 255
    return np.asarray(_DARKEST + channels * 5 // 8, np.uint8)
