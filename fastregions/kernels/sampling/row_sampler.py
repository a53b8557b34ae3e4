"""The compiled worker that samples a piecewise-linear network along rows.

Given the earlier layers' bits, a layer is affine. Those maps are memoised in a hash table, so a pixel costs
a few operations for each unit. They also tell how far along the row its pattern lasts, and the pixels in
between are skipped.
"""

import math
from typing import NamedTuple

from .. import stacked_network as stacked
from ..bit_order import byte_shift
from ..jit import helper, kernel
from ..pattern_table import PatternTable, clear, intern, intern_pattern, new_table
from ..raster.row_runs import Runs
from ..simd import above, larger, largest, load, lowest_bit, magnitude, multiply_add, splat, where_above
from ..stack_layout import pass_buffers
from ..stacked_network import BLOCK, CONSTANT, DU, DV, FIRST_WORD, N_CUT, TOLERANCE2, StackedNetwork

_MOST_TRIES = 4  # at getting a pixel's centre off the boundaries


class MapCache(NamedTuple):
    table: PatternTable  # A key is the entry of the layer before, followed by this layer's working words.
    buffers: (
        stacked.PassBuffers
    )  # After the base maps, its `maps` has room for the widest layer's for each entry.


def new_map_cache(network: StackedNetwork, width: int, n_bytes: int) -> MapCache:
    """A cache of about `n_bytes`, or less if four rows of `width` pixels can't fill that."""
    n_blocks, n_layers = network.widest, len(network.layers)
    entries = min(n_bytes // (8 * n_blocks * BLOCK), 4 * width * n_layers) + n_layers
    table = new_table(entries, 1 + (n_blocks + 7) // 8)
    return MapCache(table, pass_buffers(network, entries * n_blocks * BLOCK))


@helper
def _next_map(
    network: StackedNetwork, cache: MapCache, layer: int, entry: int, maps_at: int
) -> tuple[int, int]:
    """Return the cache entry and the position of the map that follows `layer`, computing it if it is new."""
    maps, words, queue = cache.buffers
    key = cache.table.key
    n_words = (network.layers[layer, N_CUT] + 7) >> 3
    key[0, 0] = entry
    for word in range(key.shape[1] - 1):
        key[0, word + 1] = words[network.layers[layer, FIRST_WORD] + word] if word < n_words else 0
    n_known = cache.table.size[0]
    entry = intern(cache.table, key, 0)
    target = len(network.base) + entry * network.widest * BLOCK
    if entry == n_known:
        count = stacked.enqueue_layer(network, layer, words, maps, maps_at, queue)
        base_at = network.layers[layer + 1, stacked.FIRST_BLOCK] * BLOCK
        stacked.accumulate(network, layer, queue, count, maps, base_at, target)
    return entry, target


@helper
def _pattern_at(network: StackedNetwork, cache: MapCache, u: float, v: float) -> tuple[float, int]:
    """Write the pattern at (u, v) to the cache's working words.

    Returns how far it lasts along u, and where the map lies of a unit whose boundary passes through the
    point, or -1 if there is none.
    """
    if cache.table.size[0] + len(network.layers) > len(cache.table.rows):
        clear(cache.table)
    maps = cache.buffers.maps
    zero = splat(0.0)
    maps_at = word = 0
    entry = tied_at = -1
    nearness = zero  # 1 / the distance to the nearest boundary ahead
    for layer in range(len(network.layers)):
        for block in range(network.layers[layer, N_CUT]):
            at = maps_at + block * BLOCK
            du, dv = load(maps, at + DU), load(maps, at + DV)
            value = multiply_add(du, splat(u), multiply_add(dv, splat(v), load(maps, at + CONSTANT)))
            tolerance2 = load(maps, at + TOLERANCE2)
            on = above(value * magnitude(value), tolerance2)
            word = (word if block & 7 else 0) | on << byte_shift(block)
            cache.buffers.words[network.layers[layer, FIRST_WORD] + (block >> 3)] = word
            nearness = larger(where_above(value * value, tolerance2, (zero - du) / value, zero), nearness)
            near_zero = above(tolerance2, value * value)
            while near_zero and tied_at < 0:
                unit_at = at + lowest_bit(near_zero)
                near_zero &= near_zero - 1
                # A unit that is zero everywhere has no boundary.
                if maps[unit_at + DU] ** 2 + maps[unit_at + DV] ** 2 > maps[unit_at + TOLERANCE2]:
                    tied_at = unit_at
        if layer + 1 < len(network.layers):
            entry, maps_at = _next_map(network, cache, layer, entry, maps_at)
    return 1.0 / largest(nearness), tied_at


@helper
def _sample_pixel(network: StackedNetwork, cache: MapCache, u: float, v: float, longest_step: float) -> float:
    """Write the pattern of the pixel whose centre is (u, v), and return the u at which it ends.

    On a boundary, the bits may name a line or a point, which is no region. So the point steps off to the
    unit's off side, at a slant so as not to follow another boundary.
    """
    maps = cache.buffers.maps
    for _ in range(_MOST_TRIES):
        reach, tied_at = _pattern_at(network, cache, u, v)
        if tied_at < 0:
            return u + reach
        du, dv = maps[tied_at + DU], maps[tied_at + DV]
        slope = math.sqrt(du * du + dv * dv)
        step = min(256 * math.sqrt(maps[tied_at + TOLERANCE2]) / slope, longest_step) / slope
        u -= step * (du + dv / math.pi)
        v -= step * (dv - du / math.pi)
    return u


@kernel
def sample_rows(
    network: StackedNetwork, cache: MapCache, table: PatternTable, runs: Runs, first_row: int, height: int
) -> bool:
    """Fill `runs` with numbers from `table`, for a band of a grid. Returns False if either is too small."""
    clear(table)
    width = runs.width
    longest_step = 0.01 / max(width, height)
    n_runs = 0
    for row in range(len(runs.offsets) - 1):
        v = (2 * (first_row + row) + 1 - height) / height
        column = 0
        previous = -1
        while column < width:
            until = _sample_pixel(network, cache, (2 * column + 1 - width) / width, v, longest_step)
            label = intern_pattern(table, network.word_bits, cache.buffers.words)
            if label < 0 or n_runs == len(runs.starts):
                return False
            if label != previous:
                runs.starts[n_runs] = column
                runs.labels[n_runs] = label
                n_runs += 1
                previous = label
            # Stop a little short, so that a centre on the next boundary is evaluated itself.
            column = max(column + 1, math.ceil(min((until + 1.0) * 0.5 * width - 0.501, float(width))))
        runs.offsets[row + 1] = n_runs
    return True
