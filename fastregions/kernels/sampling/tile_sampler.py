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
from .stepped_network import ONE, Rows, SteppedNetwork, U, V, last_open_step, new_rows, rows_of_slots
from .surface_program import bound_over_tile
from .taylor_models import CENTRE, ERROR, PARTS, SS, SSS, ST, TT, S, T
from .tile_labels import TILE_SIDE, LabelBuffers, Tile, close_gaps, label_tile, new_label_buffers, pixel_steps

_WORTH_SPLITTING = 112.0  # Forward passes at this many pixels cost about as much as bounding four tiles.
_FEWEST_PIXELS = 64  # A tile this small is never split.
_HOPELESS = 8.0  # Nor is one of four times the size, if bands cover it this many times over.
# On a fine grid, few boundaries cross a tile. So a strip of four tiles is bounded first, to settle most bits.
_FINE_GRID = 2048
_STRIP = 4 * TILE_SIDE
_WAITING_TILE = np.dtype([("column", np.int64), ("row", np.int64), ("side", np.int64)])
_MOST_WAITING = 4 * TILE_SIDE.bit_length()  # four for each size


class Quadtree(NamedTuple):
    waiting: Array  # a stack of _WAITING_TILE
    waiting_bits: Array  # for each of those, the `bits` that it starts with
    first_bits: Array  # the `bits` of the whole grid, which are all open
    bits: Array  # (2, words): the OPEN and SET bits of the latest tile
    models: Rows  # a row for each part
    results: Array  # a row for each part, with a block for each instruction of the surface's program
    probes: Array  # a block for each of NODES
    boundaries: Boundaries
    buffers: LabelBuffers


def new_quadtree(network: SteppedNetwork) -> Quadtree:
    bits = np.zeros((2, len(network.word_bits)), np.int64)
    for step in network.steps:
        words = np.tile(all_set_words(int(step["width"])), step["n_hinges"])
        bits[OPEN, step["first_word"] : step["first_word"] + len(words)] = words
    n_instructions = 0 if network.program is None else len(network.program)
    return Quadtree(
        waiting=np.zeros(_MOST_WAITING, _WAITING_TILE),
        waiting_bits=np.zeros((_MOST_WAITING, *bits.shape), np.int64),
        first_bits=bits,
        bits=np.zeros_like(bits),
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
def _bound_tile(network: SteppedNetwork, tree: Quadtree, tile: Tile) -> int:
    """Settle the bits that are the same all over a tile, and return how many stay open."""
    if last_open_step(network, tree.bits[OPEN]) < 0:
        return 0
    models = tree.models.values
    models[S, U] = 0.5 * (tile.width - 1) * tile.u_step
    models[T, V] = 0.5 * (tile.height - 1) * tile.v_step
    models[CENTRE, U] = tile.u_halves * 0.5 * tile.u_step + models[S, U]
    models[CENTRE, V] = tile.v_halves * 0.5 * tile.v_step + models[T, V]
    models[CENTRE, ONE] = 1.0
    models[ERROR, U] = models[ERROR, V] = models[ERROR, ONE] = network.slack
    bound_over_tile(network.program, tree.results, models, network.slack)
    return bound_network(network, tree.models, tree.probes, tree.bits, tree.boundaries)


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
def _part_of(band: Tile, column: int, row: int, side: int) -> Tile:
    return Tile(
        column=column,
        row=row,
        width=min(side, band.width - column),
        height=min(side, band.height - row),
        u_halves=band.u_halves + 2 * column,
        v_halves=band.v_halves + 2 * row,
        u_step=band.u_step,
        v_step=band.v_step,
    )


@helper
def _settle_in_part(tile: Tile, part: Tile, boundaries: Boundaries, n_open: int, bits: Array) -> None:
    """Settle the bits whose boundaries are open in `tile`, but miss this `part` of it.

    Each model's quadratic is expanded about the part's middle, and its cubic terms count as errors.
    """
    s_step, t_step = pixel_steps(tile)
    s = (part.column - tile.column + 0.5 * (part.width - 1)) * s_step - 1
    t = (part.row - tile.row + 0.5 * (part.height - 1)) * t_step - 1
    s_half, t_half = 0.5 * part.width * s_step, 0.5 * part.height * t_step
    for index in range(n_open):
        model = boundaries.models[index]
        ss, st, tt = model[SS], model[ST], model[TT]
        middle = model[CENTRE] + s * (model[S] + ss * s + st * t) + t * (model[T] + tt * t)
        reach = s_half * (abs(model[S] + 2 * ss * s + st * t) + abs(ss) * s_half + abs(st) * t_half)
        reach += t_half * (abs(model[T] + 2 * tt * t + st * s) + abs(tt) * t_half)
        for term in range(SSS, PARTS):
            reach += abs(model[term])
        if abs(middle) > reach:
            word, bit = boundaries.bits[index] >> 6, 1 << (boundaries.bits[index] & 63)
            bits[OPEN, word] ^= bit
            bits[SET, word] |= bit if middle > 0 else 0


@helper
def _copy_bits(source: Array, target: Array) -> None:
    for word in range(source.shape[1]):
        target[OPEN, word], target[SET, word] = source[OPEN, word], source[SET, word]


@helper
def _push(tree: Quadtree, n_waiting: int, column: int, row: int, side: int, bits: Array) -> None:
    entry = tree.waiting[n_waiting]
    entry.column, entry.row, entry.side = column, row, side
    _copy_bits(bits, tree.waiting_bits[n_waiting])


@helper
def _split(tree: Quadtree, n_waiting: int, band: Tile, tile: Tile, side: int, n_open: int) -> int:
    """Push a tile's parts of that `side`, and return how many tiles wait.

    The first part is pushed last, so that each row is met from left to right.
    """
    for down in range((tile.height - 1) & -side, -1, -side):
        for right in range((tile.width - 1) & -side, -1, -side):
            part = _part_of(band, tile.column + right, tile.row + down, side)
            _push(tree, n_waiting, part.column, part.row, side, tree.bits)
            _settle_in_part(tile, part, tree.boundaries, n_open, tree.waiting_bits[n_waiting])
            n_waiting += 1
    return n_waiting


@helper
def _walk_band(
    network: SteppedNetwork, tree: Quadtree, table: PatternTable, runs: Runs, first_row: int, height: int
) -> bool:
    clear(table)
    width, n_rows = runs.width, len(runs.offsets) - 1
    for row in range(n_rows + 1):
        runs.offsets[row] = 0
    band = Tile(0, 0, width, n_rows, 1 - width, 2 * first_row + 1 - height, 2 / width, 2 / height)
    top_side = _STRIP if width > _FINE_GRID else TILE_SIDE
    for top_column in range(0, width, top_side):
        _push(tree, 0, top_column, 0, top_side, tree.first_bits)
        n_waiting = 1
        while n_waiting:
            n_waiting -= 1
            entry = tree.waiting[n_waiting]
            tile = _part_of(band, entry.column, entry.row, entry.side)
            _copy_bits(tree.waiting_bits[n_waiting], tree.bits)
            n_open = _bound_tile(network, tree, tile)
            if entry.side > TILE_SIDE or _is_worth_splitting(tile, tree.boundaries, n_open):
                n_waiting = _split(tree, n_waiting, band, tile, min(entry.side >> 1, TILE_SIDE), n_open)
            elif not label_tile(network, tree.buffers, table, runs, tile, tree.bits, tree.boundaries, n_open):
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
