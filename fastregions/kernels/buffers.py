"""Buffers for the kernels' vector loads, which are quickest when they don't straddle a cache line."""

import numpy as np

from ..support.arrays import Array
from .jit import kernel

_CACHE_LINE = 64  # bytes


@kernel
def _address_of(array: Array) -> int:
    """Compiled, because NumPy's own `ctypes` would take a twentieth of a small map's time."""
    return array.ctypes.data


def aligned(length: int, start_with: Array | None = None) -> Array:
    """A float64 buffer that starts on a cache line. It holds `start_with`, if given, and then garbage."""
    raw = np.empty(length + _CACHE_LINE // 8)
    start = (-_address_of(raw) % _CACHE_LINE) // 8
    buffer = raw[start : start + length]
    if start_with is not None:
        buffer[: len(start_with)] = start_with
    return buffer


def aligned_zeros(length: int) -> Array:
    buffer = aligned(length)
    buffer.fill(0.0)
    return buffer
