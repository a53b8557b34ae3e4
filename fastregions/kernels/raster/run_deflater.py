"""Compress a tile of labels with DEFLATE (RFC 1951) straight from its runs, without painting it.

DEFLATE writes literal bytes, and LZ77 *matches* that repeat earlier ones. A general compressor must search
half a megabyte for those. Runs say where they are: within a run, one label back; and across a boundary, at
the same boundary in the row before.
"""

from typing import Any, NamedTuple

import numpy as np

from ...support.arrays import Array
from ..jit import helper, kernel
from ..simd import highest_bit, store_word
from .huffman import END_OF_BLOCK, FIRST_DISTANCE, FIRST_LENGTH, HuffmanCode
from .row_runs import Runs, run_at

# A run within a tile's stream of bytes. `earlier` is the last run before it that may have its label, or -1.
BYTE_RUN = np.dtype([("start", np.int64), ("label", np.int64), ("earlier", np.int64)], align=True)
N_RECENT = 4096
_SHORTEST_MATCH, _LONGEST_MATCH, _FARTHEST_MATCH = 3, 258, 32768
_LONGEST_MATCH_SYMBOL = FIRST_DISTANCE - 1
_ADLER_MODULUS = 65521


class TileBuffers(NamedTuple):
    width: int
    height: int
    label_bytes: int  # 1, 2 or 4
    runs: Array  # of BYTE_RUN; a label of -1 marks the end
    recent: Array  # (N_RECENT,): a hash table of the latest run with each label
    counts: Array  # how often each symbol has been written, over all calls
    out: Array


@helper
def _list_runs(runs: Runs, first_column: int, tile: TileBuffers) -> None:
    """Fill `tile.runs`. The tile's rows follow one another, so a run may go on from one row to the next."""
    for slot in range(N_RECENT):
        tile.recent[slot] = -1
    count = 0
    previous_label = -1
    for row in range(len(runs.offsets) - 1):
        for run in range(run_at(runs, row, first_column), runs.offsets[row + 1]):
            column = max(runs.starts[run] - first_column, 0)
            if column >= tile.width:
                break
            label = runs.labels[run]
            if label != previous_label:
                entry = tile.runs[count]
                entry.start = (row * tile.width + column) * tile.label_bytes
                entry.label = previous_label = label
                entry.earlier = tile.recent[label % N_RECENT]
                tile.recent[label % N_RECENT] = count
                count += 1
    end = tile.runs[count]
    end.start = tile.width * tile.height * tile.label_bytes
    end.label = end.earlier = -1


@helper
def _match_length(runs: Array, at: int, run: int, source: int, distance: int) -> int:
    """How many bytes from `at`, in `run`, repeat those `distance` earlier, if those lie in run `source`."""
    if source < 0 or distance > _FARTHEST_MATCH:
        return 0
    if not runs[source].start <= at - distance < runs[source + 1].start:
        return 0
    end = at
    while runs[run].label == runs[source].label and end - at < _LONGEST_MATCH:
        run, source = run + 1, source + 1
        end = min(runs[run].start, runs[source].start + distance)
        if runs[run].start != runs[source].start + distance:
            break
    return min(end - at, _LONGEST_MATCH)


@helper
def _best_match(tile: TileBuffers, at: int, run: int) -> tuple[int, int]:
    """The (length, distance) of the best of three candidates for the bytes from `at`, which is in `run`."""
    runs = tile.runs
    # First, the rest of the run repeats the label before.
    distance = tile.label_bytes
    length = min(runs[run + 1].start - at, _LONGEST_MATCH) if at - runs[run].start >= distance else 0
    # Then line up the start of the next run with its label's last appearance, and then the start of this one.
    for ahead in range(1, -1, -1):
        earlier = runs[run + ahead].earlier
        if length < _LONGEST_MATCH and earlier >= 0:
            other_distance = runs[run + ahead].start - runs[earlier].start
            other_length = _match_length(runs, at, run, earlier - ahead, other_distance)
            if other_length > length:
                length, distance = other_length, other_distance
    return length, distance


@helper
def _put(
    tile: TileBuffers, code: HuffmanCode, cursor: tuple[int, int], symbol: int, extra: int, n_extra: int
) -> tuple[int, int]:
    """Write a symbol and its extra bits. Returns the new cursor: (bits written, the unfinished last byte)."""
    n_bits, pending = cursor
    tile.counts[symbol] += 1
    pending |= (code.words[symbol] | (extra << code.lengths[symbol])) << (n_bits & 7)
    store_word(tile.out, n_bits >> 3, pending)
    n_after = n_bits + code.lengths[symbol] + n_extra
    n_finished_bytes = (n_after >> 3) - (n_bits >> 3)
    return n_after, pending >> (8 * n_finished_bytes)


@helper
def _symbol_and_extra(value: int, precision: int) -> tuple[int, int, int]:
    """Code a length or distance, counted from the least. Returns (symbol, extra bits, how many of those).

    As in a float, the symbol holds an exponent and `precision` leading bits. The other bits follow it.
    """
    n_extra = max(highest_bit(value | 1) - precision, 0)
    return (n_extra << precision) + (value >> n_extra), value & ((1 << n_extra) - 1), n_extra


@helper
def _adler32(tile: TileBuffers) -> int:
    """The Adler-32 checksum of the tile's bytes. Each run's share of its two sums has a closed form."""
    size = tile.label_bytes
    low, high = 1, 0
    run = 0
    while tile.runs[run].label >= 0:
        n_labels = (tile.runs[run + 1].start - tile.runs[run].start) >> (size >> 1)  # a quick `// size`
        label_low = label_high = 0
        for byte in range(size):
            label_low += (tile.runs[run].label >> (8 * byte)) & 255
            label_high += label_low
        n_pairs = (n_labels * (n_labels - 1)) >> 1
        high += n_labels * (size * low + label_high) + size * label_low * n_pairs
        low += n_labels * label_low
        run += 1
    return ((high % _ADLER_MODULUS) << 16) | (low % _ADLER_MODULUS)


@helper
def _deflate_tile(tile: TileBuffers, code: HuffmanCode, start: int) -> int:
    """Write the zlib stream of `tile.runs` at `tile.out[start]`. Returns where it ends."""
    runs, label_bytes = tile.runs, tile.label_bytes
    for byte in range(len(code.header)):
        tile.out[start + byte] = code.header[byte]
    last_byte: Any = np.int64(code.header[code.header_bits >> 3])
    cursor = (8 * start + code.header_bits, last_byte)
    at = run = 0
    while runs[run].label >= 0:
        # The inside of a long run is most of a fine grid, so it skips the search.
        while at - runs[run].start >= label_bytes and runs[run + 1].start - at > _LONGEST_MATCH:
            cursor = _put(tile, code, cursor, _LONGEST_MATCH_SYMBOL, 0, 0)
            cursor = _put(tile, code, cursor, FIRST_DISTANCE + label_bytes - 1, 0, 0)
            at += _LONGEST_MATCH
        length, distance = _best_match(tile, at, run)
        if length < _SHORTEST_MATCH:
            literal = (runs[run].label >> (8 * (at & (label_bytes - 1)))) & 255
            cursor = _put(tile, code, cursor, literal, 0, 0)
            at += 1
        else:
            symbol, extra, n_extra = _symbol_and_extra(length - _SHORTEST_MATCH, 2)
            if length == _LONGEST_MATCH:  # it has a symbol of its own
                symbol = _LONGEST_MATCH_SYMBOL - FIRST_LENGTH
                extra = n_extra = 0
            cursor = _put(tile, code, cursor, FIRST_LENGTH + symbol, extra, n_extra)
            symbol, extra, n_extra = _symbol_and_extra(distance - 1, 1)
            cursor = _put(tile, code, cursor, FIRST_DISTANCE + symbol, extra, n_extra)
            at += length
        while runs[run].label >= 0 and runs[run + 1].start <= at:
            run += 1
    n_bits, _ = _put(tile, code, cursor, END_OF_BLOCK, 0, 0)
    end = (n_bits + 7) >> 3
    checksum = _adler32(tile)
    for byte in range(4):  # big-endian
        tile.out[end + byte] = (checksum >> (8 * (3 - byte))) & 255
    return end + 4


@kernel
def deflate_tiles(runs: Runs, first_column: int, tile: TileBuffers, code: HuffmanCode, offsets: Array) -> int:
    """Compress a band's tiles from `first_column` on, until `tile.out` is half full. Returns their number.

    `offsets` gets the streams' bounds. With a call for each tile, threads would queue for the GIL.
    """
    count = 0
    for column in range(first_column, runs.width, tile.width):
        if 2 * offsets[count] > len(tile.out):
            break
        _list_runs(runs, column, tile)
        offsets[count + 1] = _deflate_tile(tile, code, offsets[count])
        count += 1
    return count
