"""Label the pixels of one tile, once `affine_bounds.py` has bounded the network over it.

Each bit that is still open has a *line*: its affine form decides the bit everywhere but in a thin *band*.
Outside all bands, a pixel's *key*, which has a bit for each line, gives its pattern. The pixels inside a band
get a forward pass. Sets of pixels in a row are held as words, with a bit for each column.
"""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..jit import helper
from ..pattern_table import HASH_MULTIPLIER, PatternTable, intern_pattern
from ..raster.row_runs import Runs
from ..simd import lowest_bit, shift_right
from .affine_bounds import ACROSS, CENTRE, ERROR, MOST_LINES, OPEN, SET, UP, BoundaryLines
from .stepped_network import ROWS, FourRows, SteppedNetwork, forward
from .surface_program import run_at_pixel

TILE_SIDE = 64  # of the largest tile, so that a word has a bit for each of its columns
MEMO_BITS = 8
_ALL_COLUMNS = -1
# For one row: the key of its first pixel, the columns at which the key changes, and those that lie in a band.
ROW_SUMMARY = np.dtype([("first_key", np.int64), ("changes", np.int64), ("in_band", np.int64)])
MEMO_ENTRY = np.dtype([("tile", np.int64), ("key", np.int64), ("label", np.int64)])


class Tile(NamedTuple):
    column: int
    row: int  # counted from the first row of `runs`
    width: int
    height: int
    # The centre of its first pixel, in half pixels from the grid's centre. These are whole numbers, so that a
    # pixel's (u, v) doesn't depend on which tile it is in.
    u_halves: int
    v_halves: int
    u_step: float  # the size of a pixel
    v_step: float


class LabelBuffers(NamedTuple):
    rows: FourRows
    probes: Array  # like `rows.values`, with two rows and one more for each hinge
    results: Array  # an affine form for each instruction of the surface's program
    lines: BoundaryLines
    summaries: Array  # a ROW_SUMMARY for each row
    flips: Array  # (TILE_SIDE, TILE_SIDE): the lines that change at each pixel; all zero between tiles
    labels: Array  # (TILE_SIDE, TILE_SIDE), for the pixels in bands
    queue: Array  # (ROWS, 2): the row and column of each pixel that waits for a forward pass
    memo: Array  # of MEMO_ENTRY: a direct-mapped cache of keys' labels
    tile_number: Array  # one element: it counts tiles, so that `memo` never needs clearing
    words: Array


@helper
def _columns_of(tile: Tile) -> int:
    return int(shift_right(_ALL_COLUMNS, TILE_SIDE - tile.width))


@helper
def _columns_above(start: float, inverse_step: float, level: float) -> int:
    """The columns i at which `start + i * step` is above `level`."""
    crossing = min(max((level - start) * inverse_step, -1.0), float(TILE_SIDE))
    n_before = math.floor(crossing) + 1 if inverse_step > 0 else math.ceil(crossing)
    before = _ALL_COLUMNS if n_before >= TILE_SIDE else (1 << max(n_before, 0)) - 1
    return ~before if inverse_step > 0 else before


@helper
def _draw_line(buffers: LabelBuffers, tile: Tile, line: int) -> None:
    """Note in each row where this line's bit changes, and where its band lies."""
    form = buffers.lines.forms[line]
    error = form[ERROR]
    at_first_pixel = form[CENTRE] - form[ACROSS] - form[UP]
    rise = 2 * form[UP] / max(tile.height - 1, 1)
    inverse_step = 0.5 * (tile.width - 1) / form[ACROSS]
    is_level = not 0 < abs(inverse_step) < 1e290
    for row in range(tile.height):
        start = at_first_pixel + row * rise
        if not error < math.inf:
            is_set = 0
            may_be_set = _ALL_COLUMNS
        elif is_level:
            doubt = error + 2 * abs(form[ACROSS])
            is_set = _ALL_COLUMNS if start > doubt else 0
            may_be_set = _ALL_COLUMNS if start > -doubt else 0
        else:
            is_set = _columns_above(start, inverse_step, error)
            may_be_set = _columns_above(start, inverse_step, -error)
        summary = buffers.summaries[row]
        summary.first_key |= (is_set & 1) << line
        summary.in_band |= (is_set ^ may_be_set) & _columns_of(tile)
        change = (is_set ^ (is_set << 1)) & _columns_of(tile) & ~1
        if change:
            summary.changes |= change
            buffers.flips[row, lowest_bit(change)] |= 1 << line


@helper
def _label_queue(
    network: SteppedNetwork, buffers: LabelBuffers, table: PatternTable, bits: Array, n_queued: int
) -> None:
    forward(network, buffers.rows, bits[OPEN])
    for pixel in range(n_queued):
        for word in range(len(buffers.words)):
            buffers.words[word] = bits[SET, word] | (bits[OPEN, word] & buffers.rows.words[pixel, word])
        label = intern_pattern(table, network.word_bits, buffers.words)
        buffers.labels[buffers.queue[pixel, 0], buffers.queue[pixel, 1]] = label


@helper
def _label_bands(
    network: SteppedNetwork, buffers: LabelBuffers, table: PatternTable, tile: Tile, bits: Array
) -> None:
    """Give each pixel in a band a forward pass, four at a time.

    It is one flat loop so that the forward pass, which is long, is inlined only once.
    """
    places = buffers.rows.places
    row = n_queued = 0
    columns_left = buffers.summaries[0].in_band
    while row < tile.height or n_queued:
        if n_queued == ROWS or row == tile.height:
            _label_queue(network, buffers, table, bits, n_queued)
            n_queued = 0
        elif not columns_left:
            row += 1
            columns_left = buffers.summaries[row].in_band if row < tile.height else 0
        else:
            column = lowest_bit(columns_left)
            columns_left &= columns_left - 1
            u = (tile.u_halves + 2 * column) * 0.5 * tile.u_step
            v = (tile.v_halves + 2 * row) * 0.5 * tile.v_step
            buffers.queue[n_queued, 0], buffers.queue[n_queued, 1] = row, column
            places[n_queued, 0], places[n_queued, 1], places[n_queued, 2] = u, v, 1.0
            if len(network.program):
                run_at_pixel(network.program, buffers.results, u, v, buffers.rows.values[n_queued])
            n_queued += 1


@helper
def _label_of_key(
    network: SteppedNetwork, buffers: LabelBuffers, table: PatternTable, bits: Array, key: int
) -> int:
    entry = buffers.memo[shift_right(key * HASH_MULTIPLIER, 64 - MEMO_BITS)]
    if entry.tile != buffers.tile_number[0] or entry.key != key:
        entry.tile = buffers.tile_number[0]
        entry.key = key
        for word in range(len(buffers.words)):
            buffers.words[word] = bits[SET, word]
        while key:
            bit = buffers.lines.bits[lowest_bit(key)]
            buffers.words[bit >> 6] |= 1 << (bit & 63)
            key &= key - 1
        entry.label = intern_pattern(table, network.word_bits, buffers.words)
    return int(entry.label)


@helper
def _write_runs(
    network: SteppedNetwork, buffers: LabelBuffers, table: PatternTable, runs: Runs, tile: Tile, bits: Array
) -> bool:
    """Add the tile's runs to their rows. Even if they don't fit, it goes on, to leave `flips` all zero."""
    room = len(runs.starts) // (len(runs.offsets) - 1)
    fits = True
    buffers.tile_number[0] += 1
    for row in range(tile.height):
        summary = buffers.summaries[row]
        key, in_band = summary.first_key, summary.in_band
        # A run may start at the first pixel, where the key changes, and in a band or just after one.
        starts = (1 | summary.changes | in_band | in_band << 1) & _columns_of(tile)
        first = (tile.row + row) * room
        count = runs.offsets[tile.row + row + 1]
        previous = runs.labels[first + count - 1] if count else -1
        while starts:
            column = lowest_bit(starts)
            starts &= starts - 1
            key ^= buffers.flips[row, column]
            buffers.flips[row, column] = 0
            if (in_band >> column) & 1:
                label = buffers.labels[row, column]
            else:
                label = _label_of_key(network, buffers, table, bits, key)
            fits = fits and label >= 0 and count < room
            if fits and label != previous:
                runs.starts[first + count] = tile.column + column
                runs.labels[first + count] = label
                count += 1
                previous = label
        runs.offsets[tile.row + row + 1] = count
    return fits


@helper
def label_tile(
    network: SteppedNetwork,
    buffers: LabelBuffers,
    table: PatternTable,
    runs: Runs,
    tile: Tile,
    bits: Array,
    n_lines: int,
) -> bool:
    """Add a tile's runs to `runs`. Returns False if that or `table` is too small.

    Until `close_gaps` is called, each row has an equal share of `runs`, and `offsets[row + 1]` is its count.
    """
    has_all_lines = n_lines <= MOST_LINES  # If not, every pixel gets a forward pass.
    for row in range(tile.height):
        summary = buffers.summaries[row]
        summary.first_key = summary.changes = 0
        summary.in_band = 0 if has_all_lines else _columns_of(tile)
    if has_all_lines:
        for line in range(n_lines):
            _draw_line(buffers, tile, line)
    _label_bands(network, buffers, table, tile, bits)
    return _write_runs(network, buffers, table, runs, tile, bits)


@helper
def close_gaps(runs: Runs) -> None:
    """Move each row's runs up against those of the row before, and turn the rows' counts into offsets."""
    room = len(runs.starts) // (len(runs.offsets) - 1)
    for row in range(len(runs.offsets) - 1):
        target = runs.offsets[row]
        count = runs.offsets[row + 1]
        for run in range(count):
            runs.starts[target + run] = runs.starts[row * room + run]
            runs.labels[target + run] = runs.labels[row * room + run]
        runs.offsets[row + 1] = target + count
