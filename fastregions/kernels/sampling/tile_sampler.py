"""The compiled worker that samples any network by a quadtree of tiles.

The network is bounded over a tile, which settles most bits for that tile and its quarters. If too many pixels
would still need a forward pass, the tile is split. Otherwise `tile_labels.py` labels it.
"""

from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..bit_order import all_set_words
from ..buffers import aligned_zeros
from ..jit import ZERO, helper, kernel
from ..pattern_table import PatternTable, clear
from ..raster.row_runs import Runs
from ..simd import LANES
from . import affine_bounds, tile_labels
from .affine_bounds import ACROSS, CENTRE, ERROR, MOST_LINES, OPEN, SET, UP, BoundaryLines
from .stepped_network import ROWS, FourRows, SteppedNetwork
from .surface_program import bound_over_tile
from .tile_labels import TILE_SIDE, LabelBuffers, Tile, close_gaps, label_tile

_TOP_LEVEL = TILE_SIDE.bit_length() - 1  # A tile of level k is 2 ** k pixels a side.
_WORTH_SPLITTING = 32.0  # Forward passes at this many pixels cost about as much as bounding four tiles.
_FEWEST_PIXELS = 16  # A tile this small is never split.
_HOPELESS = 2.0  # Nor is one of four times the size, if bands cover it this many times over.
_WAITING_TILE = np.dtype([("column", np.int64), ("row", np.int64), ("level", np.int64)])


class Quadtree(NamedTuple):
    waiting: Array  # a stack of _WAITING_TILE
    bits: Array  # (levels + 1, 2, working words): the OPEN and SET bits of the latest tile at each level
    buffers: LabelBuffers


def new_quadtree(network: SteppedNetwork) -> Quadtree:
    n_words = len(network.word_bits)
    bits = np.zeros((_TOP_LEVEL + 2, 2, n_words), np.int64)
    for step in network.steps:  # Above the top level, every bit is open.
        words = np.tile(all_set_words(int(step["width"])), step["n_hinges"])
        bits[-1, OPEN, step["first_word"] : step["first_word"] + len(words)] = words
    stride = network.units.shape[1] | LANES  # an odd number of cache lines
    n_probes = 2 + network.steps["n_hinges"].max(initial=0)
    values = aligned_zeros((ROWS + n_probes) * stride).reshape(-1, stride)
    buffers = LabelBuffers(
        rows=FourRows(values[:ROWS], np.zeros((ROWS, 3)), np.zeros((ROWS, n_words), np.int64)),
        probes=values[ROWS:],
        results=np.zeros((len(network.program), 4)),
        lines=BoundaryLines(np.zeros((MOST_LINES, 4)), np.zeros(MOST_LINES, np.int64)),
        summaries=np.zeros(TILE_SIDE, tile_labels.ROW_SUMMARY),
        flips=np.zeros((TILE_SIDE, TILE_SIDE), np.int64),
        labels=np.zeros((TILE_SIDE, TILE_SIDE), np.int64),
        queue=np.zeros((ROWS, 2), np.int64),
        memo=np.zeros(2**tile_labels.MEMO_BITS, tile_labels.MEMO_ENTRY),
        tile_number=np.zeros(1, np.int64),
        words=np.zeros(n_words, np.int64),
    )
    return Quadtree(np.zeros(4 * _TOP_LEVEL, _WAITING_TILE), bits, buffers)


@helper
def _bound_tile(network: SteppedNetwork, buffers: LabelBuffers, tile: Tile, bits: Array) -> int:
    """Settle the `bits` that are the same all over a tile, and return how many stay open."""
    half_u = 0.5 * (tile.width - 1) * tile.u_step
    half_v = 0.5 * (tile.height - 1) * tile.v_step
    form_of_u = (tile.u_halves * 0.5 * tile.u_step + half_u, half_u, 0.0)
    form_of_v = (tile.v_halves * 0.5 * tile.v_step + half_v, 0.0, half_v)
    places = buffers.rows.places
    for axis, form in enumerate((form_of_u, form_of_v, (1.0, 0.0, 0.0))):
        places[CENTRE, axis], places[ACROSS, axis], places[UP, axis] = form
        places[ERROR, axis] = affine_bounds.SLACK
    if len(network.program):
        bound_over_tile(network.program, buffers.results, places, buffers.rows.values)
    return affine_bounds.bound_network(network, buffers.rows, buffers.probes, bits, buffers.lines)


@helper
def _is_worth_splitting(tile: Tile, lines: BoundaryLines, n_lines: int) -> bool:
    cover = 0.0  # roughly how many times over the bands cover the tile
    for line in range(min(n_lines, MOST_LINES)):
        error = lines.forms[line, ERROR]
        tilt = max(abs(lines.forms[line, ACROSS]), abs(lines.forms[line, UP]))
        cover += error / tilt if error < 4 * tilt else 4.0
    n_pixels = tile.width * tile.height
    if n_pixels <= _FEWEST_PIXELS or (n_pixels <= 4 * _FEWEST_PIXELS and cover > _HOPELESS):
        return False
    return n_lines > MOST_LINES or cover * n_pixels > _WORTH_SPLITTING


@helper
def _push(waiting: Array, n_waiting: int, column: int, row: int, level: int) -> int:
    entry = waiting[n_waiting]
    entry.column, entry.row, entry.level = column, row, level
    return n_waiting + 1


@kernel
def sample_tiles(
    network: SteppedNetwork, tree: Quadtree, table: PatternTable, runs: Runs, first_row: int, height: int
) -> bool:
    """As `row_sampler.sample_rows`, for a band of up to TILE_SIDE rows."""
    clear(table)
    width, n_rows = runs.width, len(runs.offsets) - 1
    for row in range(n_rows + 1):
        runs.offsets[row] = 0
    for top_column in range(0, width, TILE_SIDE):
        n_waiting = _push(tree.waiting, ZERO, top_column, ZERO, ZERO + _TOP_LEVEL)
        while n_waiting:
            n_waiting -= 1
            entry = tree.waiting[n_waiting]
            column, row, level = entry.column, entry.row, entry.level
            side = 1 << level
            tile = Tile(
                column=column,
                row=row,
                width=min(side, width - column),
                height=min(side, n_rows - row),
                u_halves=2 * column + 1 - width,
                v_halves=2 * (first_row + row) + 1 - height,
                u_step=2 / width,
                v_step=2 / height,
            )
            bits = tree.bits[level]
            for word in range(bits.shape[1]):  # A tile starts with what its parent has settled.
                bits[OPEN, word] = tree.bits[level + 1, OPEN, word]
                bits[SET, word] = tree.bits[level + 1, SET, word]
            n_lines = _bound_tile(network, tree.buffers, tile, bits)
            if _is_worth_splitting(tile, tree.buffers.lines, n_lines):
                # The first quarter is pushed last, so that each row is met from left to right.
                half = side >> 1
                for right, down in ((half, half), (ZERO, half), (half, ZERO), (ZERO, ZERO)):
                    if right < tile.width and down < tile.height:
                        n_waiting = _push(tree.waiting, n_waiting, column + right, row + down, level - 1)
            elif not label_tile(network, tree.buffers, table, runs, tile, bits, n_lines):
                return False
    close_gaps(runs)
    return True
