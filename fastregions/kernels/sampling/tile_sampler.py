"""The compiled worker that samples any network by a quadtree of tiles.

The network is bounded over a tile, which settles most bits for that tile and its quarters. If too many pixels
would still need a forward pass, the tile is split. Otherwise `tile_labels.py` labels it.
"""

from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..bit_order import all_set_words, pack, pattern_words
from ..jit import helper, kernel, subroutine
from ..pattern_table import PatternTable, clear
from ..raster.row_runs import Runs
from ..references import by_reference
from ..simd import LANES
from .curve_fits import NODES
from .network_bounds import OPEN, SET, Boundaries, bound_network
from .stepped_network import ONE, Rows, SteppedNetwork, U, V, new_rows, rows_of_slots
from .surface_program import bound_over_tile
from .taylor_models import CENTRE, ERROR, PARTS, S, T
from .tile_labels import TILE_SIDE, LabelBuffers, Tile, close_gaps, label_tile, new_label_buffers

_TOP_LEVEL = TILE_SIDE.bit_length() - 1  # A tile of level k is 2 ** k pixels a side.
_WORTH_SPLITTING = 112.0  # Forward passes at this many pixels cost about as much as bounding four tiles.
_FEWEST_PIXELS = 64  # A tile this small is never split.
_HOPELESS = 8.0  # Nor is one of four times the size, if bands cover it this many times over.
# On a fine grid, few boundaries cross a tile. So a strip of four tiles is bounded first, to settle most bits.
_FINE_GRID = 2048
_STRIP = 4 * TILE_SIDE
_WAITING_TILE = np.dtype([("column", np.int64), ("row", np.int64), ("level", np.int64)])


class Quadtree(NamedTuple):
    waiting: Array  # a stack of _WAITING_TILE
    bits: Array  # (levels + 2, 2, words): the OPEN and SET bits of each level's latest tile, strip and grid
    models: Rows  # a row for each part
    results: Array  # a row for each part, with a block for each instruction of the surface's program
    probes: Array  # a block for each of NODES
    boundaries: Boundaries
    buffers: LabelBuffers


def new_quadtree(network: SteppedNetwork) -> Quadtree:
    bits = np.zeros((_TOP_LEVEL + 3, 2, len(network.word_bits)), np.int64)
    for step in network.steps:  # At first, every bit is open.
        words = np.tile(all_set_words(int(step["width"])), step["n_hinges"])
        bits[-2:, OPEN, step["first_word"] : step["first_word"] + len(words)] = words
    n_instructions = 0 if network.program is None else len(network.program)
    return Quadtree(
        waiting=np.zeros(4 * _TOP_LEVEL, _WAITING_TILE),
        bits=bits,
        models=new_rows(network, PARTS),
        results=rows_of_slots(PARTS, n_instructions * LANES),
        probes=rows_of_slots(len(NODES), LANES),
        boundaries=Boundaries(np.empty((network.n_bits, PARTS)), np.empty(network.n_bits, np.int64)),
        buffers=new_label_buffers(network, n_instructions),
    )


@kernel
def _pack_rows(word_bits: Array, words: Array, patterns: Array) -> None:
    for row in range(len(words)):
        pack(word_bits, words[row], patterns, row)


def packed_patterns(network: SteppedNetwork, words: Array) -> Array:
    """The tile sampler's table holds working words. This returns its rows as `pack` writes them."""
    patterns = np.empty((len(words), pattern_words(network.n_bits)), np.int64)
    _pack_rows(network.word_bits, words, patterns)
    return patterns


@subroutine
def _bound_tile(network: SteppedNetwork, tree: Quadtree, tile: Tile, level: int) -> int:
    """Settle the bits that are the same all over a tile, and return how many stay open."""
    bits = tree.bits[level]
    for word in range(bits.shape[1]):  # A tile starts with what its parent has settled.
        bits[OPEN, word] = tree.bits[level + 1, OPEN, word]
        bits[SET, word] = tree.bits[level + 1, SET, word]
    models = tree.models.values
    models[S, U] = 0.5 * (tile.width - 1) * tile.u_step
    models[T, V] = 0.5 * (tile.height - 1) * tile.v_step
    models[CENTRE, U] = tile.u_halves * 0.5 * tile.u_step + models[S, U]
    models[CENTRE, V] = tile.v_halves * 0.5 * tile.v_step + models[T, V]
    models[CENTRE, ONE] = 1.0
    models[ERROR, U] = models[ERROR, V] = models[ERROR, ONE] = network.slack
    bound_over_tile(network.program, tree.results, models, network.slack)
    return bound_network(network, tree.models, tree.probes, bits, tree.boundaries)


@helper
def _is_worth_splitting(tile: Tile, boundaries: Boundaries, n_open: int) -> bool:
    cover = 0.0  # roughly how many times over the bands cover the tile
    for index in range(n_open):
        model = boundaries.models[index]
        tilt = max(abs(model[S]), abs(model[T]))
        cover += model[ERROR] / tilt if model[ERROR] < 4 * tilt else 4.0
    n_pixels = tile.width * tile.height
    if n_pixels <= _FEWEST_PIXELS or (n_pixels <= 4 * _FEWEST_PIXELS and cover > _HOPELESS):
        return False
    return cover * n_pixels > _WORTH_SPLITTING


@helper
def _part_of(band: Tile, column: int, row: int, width: int, height: int) -> Tile:
    return Tile(
        column=column,
        row=row,
        width=min(width, band.width - column),
        height=min(height, band.height - row),
        u_halves=band.u_halves + 2 * column,
        v_halves=band.v_halves + 2 * row,
        u_step=band.u_step,
        v_step=band.v_step,
    )


@helper
def _push(waiting: Array, n_waiting: int, column: int, row: int, level: int) -> int:
    entry = waiting[n_waiting]
    entry.column, entry.row, entry.level = column, row, level
    return n_waiting + 1


@helper
def _walk_band(
    network: SteppedNetwork, tree: Quadtree, table: PatternTable, runs: Runs, first_row: int, height: int
) -> bool:
    clear(table)
    width, n_rows = runs.width, len(runs.offsets) - 1
    for row in range(n_rows + 1):
        runs.offsets[row] = 0
    band = Tile(0, 0, width, n_rows, 1 - width, 2 * first_row + 1 - height, 2 / width, 2 / height)
    for top_column in range(0, width, TILE_SIDE):
        if width > _FINE_GRID and top_column % _STRIP == 0:
            _bound_tile(network, tree, _part_of(band, top_column, 0, _STRIP, n_rows), _TOP_LEVEL + 1)
        n_waiting = _push(tree.waiting, 0, top_column, 0, _TOP_LEVEL)
        while n_waiting:
            n_waiting -= 1
            entry = tree.waiting[n_waiting]
            column, row, level = entry.column, entry.row, entry.level
            side = 1 << level
            tile = _part_of(band, column, row, side, side)
            n_open = _bound_tile(network, tree, tile, level)
            bits = tree.bits[level]
            if _is_worth_splitting(tile, tree.boundaries, n_open):
                # The first quarter is pushed last, so that each row is met from left to right.
                half = side >> 1
                for right, down in ((half, half), (0, half), (half, 0), (0, 0)):
                    if right < tile.width and down < tile.height:
                        n_waiting = _push(tree.waiting, n_waiting, column + right, row + down, level - 1)
            elif not label_tile(network, tree.buffers, table, runs, tile, bits, tree.boundaries, n_open):
                return False
    close_gaps(runs)
    return True


@kernel
def sample_tiles(
    network: SteppedNetwork, tree: Quadtree, table: PatternTable, runs: Runs, first_row: int, height: int
) -> bool:
    """As `row_sampler.sample_rows`, for a band of up to TILE_SIDE rows."""
    return _walk_band(
        by_reference(network), by_reference(tree), by_reference(table), by_reference(runs), first_row, height
    )
