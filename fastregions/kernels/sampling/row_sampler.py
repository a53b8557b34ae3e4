"""The serial worker of `sample` for piecewise-linear networks.

Given the earlier layers' bits, a layer is affine. Those maps are cached by hashing the bits, so a
pixel costs a few operations per unit, and tells how far along the row its pattern lasts.
"""

import math
from typing import NamedTuple

from ...support.arrays import Array
from ..bit_order import byte_shift, pack
from ..jit import ZERO, helper, kernel
from ..raster.row_runs import Runs
from ..simd import above, larger, largest, load, lowest_bit, magnitude, multiply_add, splat, where_above
from ..stacked_network import (
    BLOCK,
    CONSTANT,
    DU,
    DV,
    FIRST_BLOCK,
    FIRST_WORD,
    N_CUT,
    TOLERANCE2,
    StackedNetwork,
    accumulate,
    pick_layer,
)
from .pattern_table import Table, clear, intern


class MapCache(NamedTuple):
    table: Table  # keyed by a layer's bits and the entry of the layer before
    maps: Array  # the base maps, then a map per entry
    key: Array
    words: Array
    pattern: Array
    slots: Array
    terms: Array


@helper
def _next_map(
    network: StackedNetwork, cache: MapCache, layer: int, entry: int, maps_at: int
) -> tuple[int, int]:
    """The cache entry and position of the map that follows `layer`, computed if it is new."""
    n_words = (network.layers[layer, N_CUT] + 7) >> 3
    cache.key[0, 0] = entry
    for word in range(cache.key.shape[1] - 1):
        cache.key[0, word + 1] = (
            cache.words[network.layers[layer, FIRST_WORD] + word] if word < n_words else 0
        )
    known = cache.table.size[0]
    entry = intern(cache.table, cache.key, ZERO)
    target = len(network.base) + entry * len(cache.terms)
    if entry == known:
        count = pick_layer(network, layer, cache.words, cache.maps, maps_at, cache.slots, cache.terms)
        base = network.layers[layer + 1, FIRST_BLOCK] * BLOCK
        accumulate(network, layer, cache.slots, cache.terms, count, cache.maps, base, target)
    return entry, target


@helper
def _locate(network: StackedNetwork, cache: MapCache, u: float, v: float) -> tuple[float, int]:
    """Write the pattern at (u, v) to `cache.words`.

    Returns how far it lasts along u, and the position of a unit whose boundary passes through the
    point, or -1.
    """
    if cache.table.size[0] + len(network.layers) > len(cache.table.rows):
        clear(cache.table)
    maps, us, vs, zero = cache.maps, splat(u), splat(v), splat(0.0)
    maps_at = word = ZERO
    entry, tied, approach = ZERO - 1, -1, zero
    for layer in range(len(network.layers)):
        for block in range(network.layers[layer, N_CUT]):
            at = maps_at + block * BLOCK
            du, tolerance2 = load(maps, at + DU), load(maps, at + TOLERANCE2)
            value = multiply_add(du, us, multiply_add(load(maps, at + DV), vs, load(maps, at + CONSTANT)))
            on = above(value * magnitude(value), tolerance2)
            word = (word if block & 7 else 0) | on << byte_shift(block)
            cache.words[network.layers[layer, FIRST_WORD] + (block >> 3)] = word
            approach = larger(where_above(value * value, tolerance2, (zero - du) / value, zero), approach)
            near = above(tolerance2, value * value)
            while near and tied < 0:
                unit = at + lowest_bit(near)
                near &= near - 1
                if maps[unit + DU] ** 2 + maps[unit + DV] ** 2 > maps[unit + TOLERANCE2]:
                    tied = unit
        if layer + 1 < len(network.layers):
            entry, maps_at = _next_map(network, cache, layer, entry, maps_at)
    return 1.0 / largest(approach), tied


@kernel
def sample_rows(
    network: StackedNetwork, cache: MapCache, table: Table, runs: Runs, first_row: int, height: int
) -> bool:
    """Fill `runs` with numbers from `table`. Returns False if either is too small."""
    clear(table)
    width, maps = runs.width, cache.maps
    count = 0
    for row in range(len(runs.offsets) - 1):
        column, previous = 0, -1
        while column < width:
            u, v = (2 * column + 1 - width) / width, (2 * (first_row + row) + 1 - height) / height
            reach = 0.0
            for _ in range(4):
                reach, tied = _locate(network, cache, u, v)
                if tied < 0:
                    break
                # On a boundary, the bits may name a line or a point, which is no region. Step off
                # it to the unit's off side, at a slant so as not to follow another boundary.
                du, dv, reach = maps[tied + DU], maps[tied + DV], 0.0
                slope = math.sqrt(du * du + dv * dv)
                step = (
                    min(256 * math.sqrt(maps[tied + TOLERANCE2]) / slope, 0.01 / max(width, height)) / slope
                )
                u, v = u - step * (du + dv / math.pi), v - step * (dv - du / math.pi)
            pack(network.word_bits, cache.words, cache.pattern, ZERO)
            label = intern(table, cache.pattern, ZERO)
            if label < 0 or count == len(runs.starts):
                return False
            if label != previous:
                runs.starts[count], runs.labels[count], previous = column, label, label
                count += 1
            # Stop a little short, so that a centre on the next boundary is evaluated itself.
            column = max(column + 1, math.ceil(min((u + reach + 1.0) * 0.5 * width - 0.501, float(width))))
        runs.offsets[row + 1] = count
    return True
