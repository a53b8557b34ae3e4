"""Deflate (RFC 1951) a tile of labels straight from its runs, without painting it.

A general compressor must search half a megabyte for repeats. Runs say where they are: within a run,
one label back; across a boundary, the same boundary in the row before.
"""

from typing import NamedTuple

from ...support.arrays import Array
from ..jit import ZERO, helper, kernel
from ..simd import highest_bit, store_word
from .row_runs import Runs, run_at

END_OF_BLOCK, N_LITERALS_AND_LENGTHS, N_DISTANCES = 256, 286, 30
N_SYMBOLS = N_LITERALS_AND_LENGTHS + N_DISTANCES
_LONGEST, _FARTHEST, RECENT = 258, 32768, 4096
_ADLER_MODULUS = 65521


class Code(NamedTuple):
    words: Array  # bit-reversed, ready to be written low bit first
    lengths: Array
    header: Array
    header_bits: int


class Tile(NamedTuple):
    width: int
    height: int
    item: int  # bytes per label
    runs: Array  # rows of (first byte, label, the last earlier run with that label or -1)
    recent: Array  # the latest run, by the low bits of its label
    counts: Array  # of each symbol, over all calls
    out: Array


@helper
def _gather(runs: Runs, first_column: int, tile: Tile) -> None:
    """List the tile's runs as one stream of bytes, closed by an empty run."""
    for slot in range(RECENT):
        tile.recent[slot] = -1
    count, previous = 0, -1
    for row in range(len(runs.offsets) - 1):
        for run in range(run_at(runs, row, first_column), runs.offsets[row + 1]):
            column, label = max(runs.starts[run] - first_column, 0), runs.labels[run]
            if column >= tile.width:
                break
            if label != previous:
                tile.runs[count, 0], tile.runs[count, 1] = (row * tile.width + column) * tile.item, label
                tile.runs[count, 2], tile.recent[label % RECENT] = tile.recent[label % RECENT], count
                count, previous = count + 1, label
    tile.runs[count, 0], tile.runs[count, 1], tile.runs[count, 2] = (
        tile.width * tile.height * tile.item,
        -1,
        -1,
    )


@helper
def _match(runs: Array, at: int, run: int, source: int, distance: int) -> int:
    """How many bytes from `at`, in `run`, repeat those `distance` earlier, if those lie in run `source`."""
    if source < 0 or distance > _FARTHEST or not runs[source, 0] <= at - distance < runs[source + 1, 0]:
        return 0
    end = at
    while runs[run, 1] == runs[source, 1] and end - at < _LONGEST:
        run, source = run + 1, source + 1
        end = min(runs[run, 0], runs[source, 0] + distance)
        if runs[run, 0] != runs[source, 0] + distance:
            break
    return min(end - at, _LONGEST)


@helper
def _best_match(tile: Tile, at: int, run: int) -> tuple[int, int]:
    runs = tile.runs
    length = min(runs[run + 1, 0] - at, _LONGEST) if at - runs[run, 0] >= tile.item else 0
    distance = tile.item
    # Line up the next boundary with its last appearance, else this run's start.
    for ahead in range(1, -1, -1):
        earlier = runs[run + ahead, 2]
        if length < _LONGEST and earlier >= 0:
            apart = runs[run + ahead, 0] - runs[earlier, 0]
            found = _match(runs, at, run, earlier - ahead, apart)
            if found > length:
                length, distance = found, apart
    return length, distance


@helper
def _put(
    tile: Tile, code: Code, symbol: int, extra: int, n_extra: int, pending: int, n_bits: int
) -> tuple[int, int]:
    """Append a symbol and its extra bits. `n_bits` have been written; `pending` holds the last byte's."""
    tile.counts[symbol] += 1
    pending |= (code.words[symbol] | extra << code.lengths[symbol]) << (n_bits & 7)
    store_word(tile.out, n_bits >> 3, pending)
    after = n_bits + code.lengths[symbol] + n_extra
    return pending >> 8 * ((after >> 3) - (n_bits >> 3)), after


@helper
def _symbol_and_extra(value: int, steps: int) -> tuple[int, int, int]:
    """Deflate's ranges: 2**steps symbols to each doubling. Returns (symbol, extra bits, how many)."""
    n_extra = max(highest_bit(value | 1) - steps, 0)
    return (n_extra << steps) + (value >> n_extra), value & ((1 << n_extra) - 1), n_extra


@helper
def _adler32(tile: Tile) -> int:
    low, high, run = 1, 0, 0
    while tile.runs[run, 1] >= 0:
        repeats, total, weighted = (tile.runs[run + 1, 0] - tile.runs[run, 0]) >> (tile.item >> 1), 0, 0
        for byte in range(tile.item):
            total += (tile.runs[run, 1] >> 8 * byte) & 255
            weighted += total
        high += repeats * (tile.item * low + weighted) + tile.item * total * (repeats * (repeats - 1) >> 1)
        low, run = low + repeats * total, run + 1
    return (high % _ADLER_MODULUS) << 16 | low % _ADLER_MODULUS


@helper
def _deflate(runs: Runs, first_column: int, tile: Tile, code: Code, start: int) -> int:
    """Write a stream at `start`. Returns where it ends."""
    _gather(runs, first_column, tile)
    for byte in range(len(code.header)):
        tile.out[start + byte] = code.header[byte]
    n_bits = 8 * start + code.header_bits
    pending = code.header[code.header_bits >> 3] + 0
    at = run = ZERO
    while tile.runs[run, 1] >= 0:
        # The inside of a long run is most of a fine grid, so it skips the search.
        while at - tile.runs[run, 0] >= tile.item and tile.runs[run + 1, 0] - at > _LONGEST:
            pending, n_bits = _put(tile, code, ZERO + N_LITERALS_AND_LENGTHS - 1, ZERO, ZERO, pending, n_bits)
            pending, n_bits = _put(
                tile, code, N_LITERALS_AND_LENGTHS + tile.item - 1, ZERO, ZERO, pending, n_bits
            )
            at += _LONGEST
        length, distance = _best_match(tile, at, run)
        if length < 3:
            literal = (tile.runs[run, 1] >> 8 * (at & (tile.item - 1))) & 255
            pending, n_bits = _put(tile, code, literal, ZERO, ZERO, pending, n_bits)
            at += 1
        else:
            symbol, extra, n_extra = (
                (28, ZERO, ZERO) if length == _LONGEST else _symbol_and_extra(length - 3, ZERO + 2)
            )
            pending, n_bits = _put(tile, code, END_OF_BLOCK + 1 + symbol, extra, n_extra, pending, n_bits)
            symbol, extra, n_extra = _symbol_and_extra(distance - 1, ZERO + 1)
            pending, n_bits = _put(
                tile, code, N_LITERALS_AND_LENGTHS + symbol, extra, n_extra, pending, n_bits
            )
            at += length
        while tile.runs[run, 1] >= 0 and tile.runs[run + 1, 0] <= at:
            run += 1
    pending, n_bits = _put(tile, code, ZERO + END_OF_BLOCK, ZERO, ZERO, pending, n_bits)
    size, checksum = (n_bits + 7) >> 3, _adler32(tile)
    for byte in range(4):
        tile.out[size + byte] = (checksum >> 8 * (3 - byte)) & 255
    return size + 4


@kernel
def deflate_across(runs: Runs, first_column: int, tile: Tile, code: Code, ends: Array) -> int:
    """As many tiles as surely fit, in one call: a call per tile has threads queueing for the GIL."""
    count = 0
    for column in range(first_column, runs.width, tile.width):
        if 2 * ends[count] > len(tile.out):
            break
        ends[count + 1] = _deflate(runs, column, tile, code, ends[count])
        count += 1
    return count
