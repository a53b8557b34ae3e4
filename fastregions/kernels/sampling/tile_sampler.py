"""The serial worker of `sample` for any network: it skips the inside of cells, by proven bounds.

A tile's planes decide most bits for all of it. Each other bit is decided by its plane too, except in a
thin band around a line, and only the pixels in bands get a forward pass. A tile with wide bands is split.
"""

import math
from typing import NamedTuple

from ...support.arrays import Array
from ..bit_order import pack
from ..jit import ZERO, helper, kernel
from ..raster.row_runs import Runs
from ..simd import lowest_bit, shift_right
from .affine_bounds import ACROSS, CENTRE, ERROR, MOST_LINES, SLACK, UP, Lines, enclose
from .pattern_table import Table, clear, intern
from .stepped_network import ROWS, Rows, SteppedNetwork, forward
from .surface_program import at_pixel, over_tile

LEVELS = 6
SIDE = 1 << LEVELS  # of the largest tile, so that a word has a bit for each of its columns
MEMO_BITS = 8
_WORTH_SPLITTING = 32.0  # pixels in bands: about what four tiles cost
_FEWEST_PIXELS, _HOPELESS = 16, 2.0
_MULTIPLIER = 0x2545F4914F6CDD1D
# Columns of Scratch.row_facts: the lines that are set at its start, then a bit for each column.
_FIRST_KEY, _CHANGES, _IN_BAND = range(3)


class Scratch(NamedTuple):
    rows: Rows
    probes: Array  # like rows.values
    surface: Array  # a plane for each instruction
    lines: Lines
    waiting: Array  # a stack of tiles: column, row and level
    bits: Array  # for each level and one above: the open bits, and those known to be set
    row_facts: Array  # (SIDE, 3)
    flips: Array  # (SIDE, SIDE): the lines that change at each pixel. All zero between tiles
    labels: Array  # (SIDE, SIDE), of the pixels in bands
    queue: Array  # (ROWS, 2): pixels that wait for a forward pass
    memo: Array  # (1 << MEMO_BITS, 3): a tile's number, which of its lines are set, and the label
    words: Array
    pattern: Array
    state: Array  # the number of the last tile; then whether a surface wasn't finite


class _Tile(NamedTuple):
    column: int
    row: int  # in the band
    width: int
    height: int
    u: float  # of its first pixel
    v: float
    u_step: float
    v_step: float


@helper
def _enclose_tile(network: SteppedNetwork, scratch: Scratch, tile: _Tile, bits: Array) -> int:
    half_u, half_v = 0.5 * (tile.width - 1) * tile.u_step, 0.5 * (tile.height - 1) * tile.v_step
    places = scratch.rows.places
    for axis, (centre, across, up) in enumerate(
        ((tile.u + half_u, half_u, 0.0), (tile.v + half_v, 0.0, half_v), (1.0, 0.0, 0.0))
    ):
        places[CENTRE, axis], places[ACROSS, axis], places[UP, axis] = centre, across, up
        places[ERROR, axis] = SLACK
    if len(network.program):
        for part in range(4):
            scratch.surface[0, part], scratch.surface[1, part] = places[part, 0], places[part, 1]
        over_tile(network.program, network.constants, scratch.surface, scratch.rows.values)
    return enclose(network, scratch.rows, scratch.probes, bits, scratch.lines)


@helper
def _band_share(lines: Lines, n_lines: int) -> float:
    """Roughly how many times over the bands cover the tile."""
    share = 0.0
    for line in range(min(n_lines, MOST_LINES)):
        error, tilt = (
            lines.planes[line, ERROR],
            max(abs(lines.planes[line, ACROSS]), abs(lines.planes[line, UP])),
        )
        share += error / tilt if error < 4 * tilt else 4.0
    return share


@helper
def _columns_above(start: float, inverse_step: float, level: float) -> int:
    """A bit for each column i at which `start + i * step` is above `level`."""
    crossing = min(max((level - start) * inverse_step, -1.0), float(SIDE))
    count = math.floor(crossing) + 1 if inverse_step > 0 else math.ceil(crossing)
    before = -1 if count >= SIDE else (1 << max(count, 0)) - 1
    return ~before if inverse_step > 0 else before


@helper
def _draw_line(scratch: Scratch, tile: _Tile, line: int) -> None:
    """Note in each row where this line's bit changes, and where its band lies."""
    plane, facts, everywhere = (
        scratch.lines.planes[line],
        scratch.row_facts,
        shift_right(-1, SIDE - tile.width),
    )
    error, start = plane[ERROR], plane[CENTRE] - plane[ACROSS] - plane[UP]
    inverse_step = 0.5 * (tile.width - 1) / plane[ACROSS]
    rise, is_level = 2 * plane[UP] / max(tile.height - 1, 1), not 0 < abs(inverse_step) < 1e290
    for row in range(tile.height):
        first = start + row * rise
        if not error < math.inf:
            is_set, may_be_set = 0, -1
        elif is_level:
            doubt = error + 2 * abs(plane[ACROSS])
            is_set, may_be_set = -1 if first > doubt else 0, -1 if first > -doubt else 0
        else:
            is_set = _columns_above(first, inverse_step, error)
            may_be_set = _columns_above(first, inverse_step, -error)
        facts[row, _FIRST_KEY] |= (is_set & 1) << line
        facts[row, _IN_BAND] |= (is_set ^ may_be_set) & everywhere
        change = (is_set ^ (is_set << 1)) & everywhere & ~1
        if change:
            facts[row, _CHANGES] |= change
            scratch.flips[row, lowest_bit(change)] |= 1 << line


@helper
def _label(network: SteppedNetwork, scratch: Scratch, table: Table) -> int:
    pack(network.word_bits, scratch.words, scratch.pattern, ZERO)
    return intern(table, scratch.pattern, ZERO)


@helper
def _evaluate_queue(
    network: SteppedNetwork, scratch: Scratch, table: Table, bits: Array, n_queued: int
) -> None:
    forward(network, scratch.rows, bits[0])
    for pixel in range(n_queued):
        for word in range(len(scratch.words)):
            scratch.words[word] = bits[1, word] | (bits[0, word] & scratch.rows.words[pixel, word])
        scratch.labels[scratch.queue[pixel, 0], scratch.queue[pixel, 1]] = _label(network, scratch, table)


@helper
def _evaluate_bands(
    network: SteppedNetwork, scratch: Scratch, table: Table, tile: _Tile, bits: Array, origin: tuple[int, int]
) -> None:
    """`origin` is the grid's centre in half pixels from the tile's first: no place depends on tiles."""
    places, n_queued, row = scratch.rows.places, 0, 0
    left = scratch.row_facts[0, _IN_BAND]
    while row < tile.height or n_queued:
        if n_queued == ROWS or row == tile.height:
            _evaluate_queue(network, scratch, table, bits, n_queued)
            n_queued = 0
        elif not left:
            row += 1
            left = scratch.row_facts[row, _IN_BAND] if row < tile.height else 0
        else:
            column = lowest_bit(left)
            left &= left - 1
            u, v = (2 * column - origin[0]) * 0.5 * tile.u_step, (2 * row - origin[1]) * 0.5 * tile.v_step
            scratch.queue[n_queued, 0], scratch.queue[n_queued, 1] = row, column
            places[n_queued, 0], places[n_queued, 1], places[n_queued, 2] = u, v, 1.0
            if len(network.program):
                scratch.surface[0, CENTRE], scratch.surface[1, CENTRE] = u, v
                if not at_pixel(
                    network.program, network.constants, scratch.surface, scratch.rows.values[n_queued]
                ):
                    scratch.state[1] = 1
            n_queued += 1


@helper
def _label_of_key(network: SteppedNetwork, scratch: Scratch, table: Table, bits: Array, key: int) -> int:
    """`key` tells which of the tile's lines are set."""
    memo = scratch.memo[shift_right(key * _MULTIPLIER, 64 - MEMO_BITS)]
    if memo[0] != scratch.state[0] or memo[1] != key:
        memo[0], memo[1] = scratch.state[0], key
        for word in range(len(scratch.words)):
            scratch.words[word] = bits[1, word]
        while key:
            bit = scratch.lines.bits[lowest_bit(key)]
            scratch.words[bit >> 6] |= 1 << (bit & 63)
            key &= key - 1
        memo[2] = _label(network, scratch, table)
    return int(memo[2])


@helper
def _write_runs(
    network: SteppedNetwork, scratch: Scratch, table: Table, runs: Runs, tile: _Tile, bits: Array
) -> bool:
    """Until the band is done, each row has an equal share of `runs`, and `offsets[row + 1]` is its count."""
    room, everywhere, fits = (
        len(runs.starts) // (len(runs.offsets) - 1),
        shift_right(-1, SIDE - tile.width),
        True,
    )
    scratch.state[0] += 1
    for row in range(tile.height):
        key, in_band = scratch.row_facts[row, _FIRST_KEY], scratch.row_facts[row, _IN_BAND]
        changes = (scratch.row_facts[row, _CHANGES] | in_band | in_band << 1 | 1) & everywhere
        first, count = (tile.row + row) * room, runs.offsets[tile.row + row + 1]
        previous = runs.labels[first + count - 1] if count else -1
        while changes:
            column = lowest_bit(changes)
            changes &= changes - 1
            key, scratch.flips[row, column] = key ^ scratch.flips[row, column], 0
            if in_band >> column & 1:
                label = scratch.labels[row, column]
            else:
                label = _label_of_key(network, scratch, table, bits, key)
            fits = fits and label >= 0 and count < room
            if fits and label != previous:
                runs.starts[first + count], runs.labels[first + count] = tile.column + column, label
                count, previous = count + 1, label
        runs.offsets[tile.row + row + 1] = count
    return fits


@helper
def _close_gaps(runs: Runs) -> None:
    room = len(runs.starts) // (len(runs.offsets) - 1)
    for row in range(len(runs.offsets) - 1):
        target, count = runs.offsets[row], runs.offsets[row + 1]
        for run in range(count):
            runs.starts[target + run] = runs.starts[row * room + run]
            runs.labels[target + run] = runs.labels[row * room + run]
        runs.offsets[row + 1] = target + count


@helper
def _is_worth_splitting(tile: _Tile, share: float, n_lines: int) -> bool:
    n_pixels = tile.width * tile.height
    if n_pixels <= _FEWEST_PIXELS or (n_pixels <= 4 * _FEWEST_PIXELS and share > _HOPELESS):
        return False
    return n_lines > MOST_LINES or share * n_pixels > _WORTH_SPLITTING


@kernel
def sample_rows(
    network: SteppedNetwork, scratch: Scratch, table: Table, runs: Runs, first_row: int, height: int
) -> bool:
    """Fill `runs`, of up to SIDE rows, with numbers from `table`. Returns False if either is too small."""
    clear(table)
    width, n_rows, waiting = runs.width, len(runs.offsets) - 1, scratch.waiting
    for row in range(n_rows + 1):
        runs.offsets[row] = 0
    n_waiting = next_column = 0
    while n_waiting or next_column < width:
        if n_waiting:
            n_waiting -= 1
            column, row, level = waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2]
        else:
            column, row, level, next_column = next_column, 0, LEVELS, next_column + SIDE
        origin = width - 1 - 2 * column, height - 1 - 2 * (first_row + row)
        n_columns, own_rows = min(1 << level, width - column), min(1 << level, n_rows - row)
        tile = _Tile(
            column, row, n_columns, own_rows, -origin[0] / width, -origin[1] / height, 2 / width, 2 / height
        )
        bits = scratch.bits[level]
        for word in range(bits.shape[1]):
            bits[0, word], bits[1, word] = scratch.bits[level + 1, 0, word], scratch.bits[level + 1, 1, word]
        n_lines = _enclose_tile(network, scratch, tile, bits)
        if _is_worth_splitting(tile, _band_share(scratch.lines, n_lines), n_lines):
            for quarter in range(3, -1, -1):  # so that each row is met from left to right
                right, down = (quarter & 1) << (level - 1), (quarter >> 1) << (level - 1)
                if right < tile.width and down < tile.height:
                    waiting[n_waiting, 0], waiting[n_waiting, 1] = column + right, row + down
                    waiting[n_waiting, 2], n_waiting = level - 1, n_waiting + 1
            continue
        for own_row in range(tile.height):
            scratch.row_facts[own_row, _FIRST_KEY] = scratch.row_facts[own_row, _CHANGES] = 0
            scratch.row_facts[own_row, _IN_BAND] = shift_right(-1, SIDE - tile.width) * (n_lines > MOST_LINES)
        for line in range(n_lines if n_lines <= MOST_LINES else 0):
            _draw_line(scratch, tile, line)
        _evaluate_bands(network, scratch, table, tile, bits, origin)
        if not _write_runs(network, scratch, table, runs, tile, bits):
            return False
    _close_gaps(runs)
    return True
