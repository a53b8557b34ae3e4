"""Rows of a label grid as runs of equal labels. Both mapping methods produce these."""

from typing import NamedTuple

from ...support.arrays import Array
from ..jit import helper, kernel
from ..simd import store_words


class Runs(NamedTuple):
    """A run lasts until the next one in its row starts, or the row ends."""

    offsets: Array  # (rows + 1,) int64: where each row's runs start
    starts: Array  # int32: each run's first column
    labels: Array  # int32
    width: int


@helper
def run_at(runs: Runs, row: int, column: int) -> int:
    """The run that holds a pixel, by binary search."""
    low, high = runs.offsets[row], runs.offsets[row + 1]
    while high - low > 1:
        middle = (low + high) >> 1
        if runs.starts[middle] <= column:
            low = middle
        else:
            high = middle
    return int(low)


@kernel
def paint_bytes(runs: Runs, out: Array, label_bytes: int, first_column: int) -> None:
    """Fill `out` from `first_column` of the runs on. It is given as bytes, so one kernel serves all types."""
    repeater = 0  # a label times this is a 64-bit word full of copies of it
    for byte in range(0, 8, label_bytes):
        repeater |= 1 << (8 * byte)
    row_bytes = out.shape[1]
    n_rows = min(out.shape[0], len(runs.offsets) - 1)
    for row in range(n_rows):
        run = run_at(runs, row, first_column)
        last_run = runs.offsets[row + 1] - 1
        room = (n_rows - row) * row_bytes
        at = 0
        while at < row_bytes:
            end = row_bytes
            if run != last_run:
                end = min((runs.starts[run + 1] - first_column) * label_bytes, row_bytes)
            word = runs.labels[run] * repeater
            # A store of 64 bytes may spill past the run. The runs after it paint over that.
            while at < end and at + 64 <= room:
                store_words(out, row * row_bytes + at, word)
                at += 64
            while at < end:
                out[row, at] = (word >> (8 * (at & 7))) & 255
                at += 1
            at = end
            run += 1


@kernel
def count_pixels(runs: Runs, counts: Array) -> None:
    """Add the length of each run to its label's count."""
    for row in range(len(runs.offsets) - 1):
        end = runs.width
        for run in range(runs.offsets[row + 1] - 1, runs.offsets[row] - 1, -1):
            counts[runs.labels[run]] += end - runs.starts[run]
            end = runs.starts[run]
