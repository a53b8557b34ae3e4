"""Rows of a label grid as runs of equal labels: what both methods produce, and how to paint them."""

from typing import NamedTuple

from ...support.arrays import Array
from ..jit import helper, kernel
from ..simd import store_words


class Runs(NamedTuple):
    offsets: Array  # (rows + 1,) int64
    starts: Array  # int32 first column of each run; a run lasts until the next, or the row's end
    labels: Array  # int32
    width: int


@helper
def run_at(runs: Runs, row: int, column: int) -> int:
    low, high = runs.offsets[row], runs.offsets[row + 1]
    while high - low > 1:
        middle = (low + high) >> 1
        if runs.starts[middle] <= column:
            low = middle
        else:
            high = middle
    return int(low)


@kernel
def paint_bytes(runs: Runs, out: Array, item: int, first_column: int) -> None:
    repeat = 0x0101010101010101 if item == 1 else 0x0001000100010001 if item == 2 else 0x0000000100000001
    row_bytes = out.shape[1]
    n_rows = min(out.shape[0], len(runs.offsets) - 1)
    for row in range(n_rows):
        run, last, at = run_at(runs, row, first_column), runs.offsets[row + 1] - 1, 0
        room = (n_rows - row) * row_bytes
        while at < row_bytes:
            end = row_bytes if run == last else min((runs.starts[run + 1] - first_column) * item, row_bytes)
            word = runs.labels[run] * repeat
            # A wide store may spill past the run: the runs after it paint over that.
            while at < end and at + 64 <= room:
                store_words(out, row * row_bytes + at, word)
                at += 64
            while at < end:
                out[row, at] = (word >> (8 * (at & 7))) & 255
                at += 1
            at, run = end, run + 1


@kernel
def count_pixels(runs: Runs, counts: Array) -> None:
    for row in range(len(runs.offsets) - 1):
        end = runs.width
        for run in range(runs.offsets[row + 1] - 1, runs.offsets[row] - 1, -1):
            counts[runs.labels[run]] += end - runs.starts[run]
            end = runs.starts[run]
