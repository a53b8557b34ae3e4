"""Label the pixels of one tile, once `network_bounds.py` has bounded the network over it.

Each bit that is still open has a *boundary*: its Taylor model decides the bit everywhere but in a thin
*band*. The pixels inside a band get a forward pass. Then the tile is read row by row, and the pattern changes
by one bit at each boundary. Sets of pixels in a row are held as words, with a bit for each column.
"""

import math
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array
from ..jit import helper, subroutine
from ..pattern_table import PatternTable, intern_hashed, row_hash, word_hash
from ..raster.row_runs import Runs
from ..simd import LANES, above, load, lowest_bit, shift_right, splat
from .forward_pass import forward
from .network_bounds import SET, Boundaries
from .stepped_network import ONE, ROWS, Rows, SteppedNetwork, U, V, new_rows
from .surface_program import run_at_pixel
from .taylor_models import CENTRE, ERROR, SS, SSS, SST, ST, STT, TT, TTT, S, T

TILE_SIDE = 64  # of the largest tile, so that a word has a bit for each of its columns
_ALL_COLUMNS = -1
_COLUMNS = np.arange(TILE_SIDE + LANES, dtype=float)  # with room to load a vector at any of them
_ROW_START, _CURRENT, _IN_BAND = range(3)  # the rows of `LabelBuffers.patterns`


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


class Bands(NamedTuple):
    """The pixels of a tile that need a forward pass, and the means to give them one."""

    columns: Array  # for each row, the columns that lie in a band
    doubts: Array  # (TILE_SIDE, working words): for each row, the bits whose bands have a pixel in it
    found: Array  # (TILE_SIDE, TILE_SIDE, working words): what each pixel's pass found for those bits
    queue: Array  # (ROWS, 2): the row and column of each pixel that waits for a pass
    wanted: Array  # the doubts of those pixels' rows
    pixels: Rows
    words: Array  # (ROWS, working words)
    results: Array  # a number for each instruction of the surface's program


class LabelBuffers(NamedTuple):
    bands: Bands
    is_set: Array  # (TILE_SIDE, n_bits): for each row and boundary, the columns where its bit is surely set
    n_flips: Array  # for each column of a row, how many bits change there; all zero between rows
    flips: Array  # (n_bits, TILE_SIDE): those bits
    patterns: Array  # (3, working words)


def new_label_buffers(network: SteppedNetwork, n_instructions: int) -> LabelBuffers:
    n_words = len(network.word_bits)
    bands = Bands(
        columns=np.zeros(TILE_SIDE, np.int64),
        doubts=np.zeros((TILE_SIDE, n_words), np.int64),
        found=np.empty((TILE_SIDE, TILE_SIDE, n_words), np.int64),
        queue=np.zeros((ROWS, 2), np.int64),
        wanted=np.zeros(n_words, np.int64),
        pixels=new_rows(network, ROWS),
        words=np.zeros((ROWS, n_words), np.int64),
        results=np.zeros(n_instructions),
    )
    return LabelBuffers(
        bands,
        is_set=np.empty((TILE_SIDE, network.n_bits | 1), np.int64),
        n_flips=np.zeros(TILE_SIDE, np.uint32),
        flips=np.empty((network.n_bits, TILE_SIDE), np.uint32),
        patterns=np.zeros((3, n_words), np.int64),
    )


@helper
def pixel_steps(tile: Tile) -> tuple[float, float]:
    """A pixel's size in the models' s and t, which are -1 at the tile's first pixel and 1 at its last."""
    return 2 / max(tile.width - 1, 1), 2 / max(tile.height - 1, 1)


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
def _draw_boundary(buffers: LabelBuffers, tile: Tile, boundaries: Boundaries, index: int) -> None:
    """Note in each row where this boundary's bit is set, and where its band lies.

    The model's linear part decides most columns at a stroke. The whole cubic is evaluated only at the rest.
    """
    model = boundaries.models[index]
    error = model[ERROR]
    s_step, t_step = pixel_steps(tile)
    margin = error
    for part in range(SS, ERROR):
        margin += abs(model[part])
    inverse_step = 1 / (model[S] * s_step)
    is_level = not 0 < abs(inverse_step) < 1e290
    word, bit = boundaries.bits[index] >> 6, 1 << (boundaries.bits[index] & 63)
    for row in range(tile.height):
        t = row * t_step - 1
        start = model[CENTRE] - model[S] + model[T] * t
        is_set, in_doubt = 0, _columns_of(tile)
        if error < math.inf:
            if not is_level:
                is_set = _columns_above(start, inverse_step, margin) & in_doubt
                in_doubt &= _columns_above(start, inverse_step, -margin) & ~is_set
            unseen = in_doubt
            while unseen:
                first = lowest_bit(unseen)
                unseen &= ~(0xFF << first)
                s = load(_COLUMNS, first) * splat(s_step) - splat(1.0)
                value = splat(model[SSS]) * s + splat(model[SS] + model[SST] * t)
                value = value * s + splat(model[S] + t * (model[ST] + t * model[STT]))
                value = value * s + splat(model[CENTRE] + t * (model[T] + t * (model[TT] + t * model[TTT])))
                is_set |= (above(value, splat(error)) << first) & in_doubt
                in_doubt &= ~is_set & ~((above(value, splat(-error)) ^ 0xFF) << first)
        buffers.is_set[row, index] = is_set
        if in_doubt:
            buffers.bands.columns[row] |= in_doubt
            buffers.bands.doubts[row, word] |= bit


@subroutine
def _pass_queue(network: SteppedNetwork, bands: Bands, n_queued: int) -> None:
    for word in range(len(bands.wanted)):
        bands.wanted[word] = 0
        for pixel in range(n_queued):
            bands.wanted[word] |= bands.doubts[bands.queue[pixel, 0], word]
    forward(network, bands.pixels, bands.wanted, bands.words)
    for pixel in range(n_queued):
        found = bands.found[bands.queue[pixel, 0], bands.queue[pixel, 1]]
        for word in range(len(found)):
            found[word] = bands.words[pixel, word]


@helper
def _pass_bands(network: SteppedNetwork, bands: Bands, tile: Tile) -> None:
    """Give each pixel in a band a forward pass, `ROWS` at a time."""
    n_queued = 0
    for row in range(tile.height):
        columns = bands.columns[row]
        while columns:
            column = lowest_bit(columns)
            columns &= columns - 1
            bands.queue[n_queued, 0], bands.queue[n_queued, 1] = row, column
            inputs = bands.pixels.values[n_queued]
            inputs[U] = (tile.u_halves + 2 * column) * 0.5 * tile.u_step
            inputs[V] = (tile.v_halves + 2 * row) * 0.5 * tile.v_step
            inputs[ONE] = 1.0
            run_at_pixel(network.program, bands.results, inputs)
            n_queued += 1
            if n_queued == ROWS:
                _pass_queue(network, bands, n_queued)
                n_queued = 0
    if n_queued:
        _pass_queue(network, bands, n_queued)


@helper
def _list_flips(buffers: LabelBuffers, tile: Tile, boundaries: Boundaries, n_open: int, row: int) -> int:
    """Fill `flips` for a row, and return the columns that have any. Column 0 follows the pixel above it."""
    is_set, n_flips, flips = buffers.is_set, buffers.n_flips, buffers.flips
    columns = 0
    for index in range(n_open):
        before = is_set[row - 1, index] & 1 if row else 0
        changes = (is_set[row, index] ^ (is_set[row, index] << 1 | before)) & _columns_of(tile)
        columns |= changes
        while changes:
            column = lowest_bit(changes)
            changes &= changes - 1
            flips[n_flips[column], column] = boundaries.bits[index]
            n_flips[column] += 1
    return columns


@helper
def _flip(buffers: LabelBuffers, column: int) -> int:
    """Apply a column's flips to the current pattern, and return the change to its hash."""
    patterns = buffers.patterns
    change = 0
    for flip in range(buffers.n_flips[column]):
        bit = buffers.flips[flip, column]
        word = bit >> 6
        old = patterns[_CURRENT, word]
        new = patterns[_CURRENT, word] = old ^ (1 << (bit & 63))
        change ^= word_hash(old, word) ^ word_hash(new, word)
    buffers.n_flips[column] = 0
    return change


@helper
def _copy_row(patterns: Array, source: int, target: int) -> None:
    for word in range(patterns.shape[1]):
        patterns[target, word] = patterns[source, word]


@helper
def _fill_in_band(buffers: LabelBuffers, row: int, column: int) -> None:
    """Make the pattern of a pixel in a band, from the current pattern and the pixel's forward pass."""
    for word in range(buffers.patterns.shape[1]):
        doubts = buffers.bands.doubts[row, word]
        found = buffers.bands.found[row, column, word]
        buffers.patterns[_IN_BAND, word] = buffers.patterns[_CURRENT, word] & ~doubts | found & doubts


@helper
def _write_runs(
    buffers: LabelBuffers, table: PatternTable, runs: Runs, tile: Tile, boundaries: Boundaries, n_open: int
) -> bool:
    """Add the tile's runs to their rows. It ends a row even if they don't fit, to leave `n_flips` zero."""
    room = len(runs.starts) // (len(runs.offsets) - 1)
    patterns = buffers.patterns
    start_hash = row_hash(patterns, _ROW_START)
    start_label = -1  # until that pattern is looked up
    for row in range(tile.height):
        in_band = buffers.bands.columns[row]
        flipped = _list_flips(buffers, tile, boundaries, n_open, row)
        if flipped & 1:
            start_hash ^= _flip(buffers, 0)
            start_label = -1
            _copy_row(patterns, _CURRENT, _ROW_START)
        current_hash, label = start_hash, start_label
        first = (tile.row + row) * room
        count = runs.offsets[tile.row + row + 1]
        previous = runs.labels[first + count - 1] if count else -1
        # The label may change where a bit flips, and in a band or just after one.
        starts = (1 | flipped | in_band | in_band << 1) & _columns_of(tile)
        fits = True
        while starts:
            column = lowest_bit(starts)
            starts &= starts - 1
            if column or in_band & 1 or start_label < 0:
                current_hash ^= _flip(buffers, column)
                which, mixed = _CURRENT, current_hash
                if (in_band >> column) & 1:
                    _fill_in_band(buffers, row, column)
                    which, mixed = _IN_BAND, row_hash(patterns, _IN_BAND)
                label = intern_hashed(table, patterns, which, mixed)
                if column == 0 and which == _CURRENT:
                    start_label = label
            fits = fits and label >= 0 and count < room
            if fits and label != previous:
                runs.starts[first + count] = tile.column + column
                runs.labels[first + count] = label
                count += 1
                previous = label
        if flipped >> 1:
            _copy_row(patterns, _ROW_START, _CURRENT)
        runs.offsets[tile.row + row + 1] = count
        if not fits:
            return False
    return True


@helper
def label_tile(
    network: SteppedNetwork,
    buffers: LabelBuffers,
    table: PatternTable,
    runs: Runs,
    tile: Tile,
    bits: Array,
    boundaries: Boundaries,
    n_open: int,
) -> bool:
    """Add a tile's runs to `runs`. Returns False if that or `table` is too small.

    Until `close_gaps` is called, each row has an equal share of `runs`, and `offsets[row + 1]` is its count.
    """
    bands = buffers.bands
    for row in range(tile.height):
        if bands.columns[row]:
            bands.columns[row] = 0
            for word in range(bits.shape[1]):
                bands.doubts[row, word] = 0
    for index in range(n_open):
        _draw_boundary(buffers, tile, boundaries, index)
    _pass_bands(network, bands, tile)
    for word in range(bits.shape[1]):
        buffers.patterns[_ROW_START, word] = buffers.patterns[_CURRENT, word] = bits[SET, word]
    return _write_runs(buffers, table, runs, tile, boundaries, n_open)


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
