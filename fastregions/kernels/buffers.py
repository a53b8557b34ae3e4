"""Buffers for the kernels' vector loads, which are quickest when they don't straddle a cache line."""

import ctypes

import numpy as np

from ..support.arrays import Array

_CACHE_LINE = 64  # bytes


def aligned(length: int, start_with: Array | None = None) -> Array:
    """A float64 buffer that starts on a cache line. It holds `start_with`, if given, and then garbage."""
    raw = np.empty(length + _CACHE_LINE // 8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # `raw.ctypes` is much slower
    start = (-address % _CACHE_LINE) // 8
    buffer = raw[start : start + length]
    if start_with is not None:
        buffer[: len(start_with)] = start_with
    return buffer


def aligned_zeros(length: int) -> Array:
    buffer = aligned(length)
    buffer.fill(0.0)
    return buffer
