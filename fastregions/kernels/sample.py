"""The parallel driver of the sample method."""

import tempfile
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from ..arrays import Array, as_keys
from ..errors import OutputError
from ..limits import require_memory
from ..threads import map_in_order
from . import sample_linear, sample_smooth
from .network import ACTIVATION, BLOCK, LEAKY_RELU, Network, aligned, pattern_bytes, pattern_words, widest
from .runs import Runs, join_runs
from .simd import LANES
from .table import GrowingTable, new_table

# First sizes of a band's buffers, which grow on demand.
PATTERNS, RUNS = 1 << 13, 1 << 16
CACHE_BYTES, SPOOL_BYTES = 32 << 20, 64 << 20


class _Worker(threading.local):
    """One thread's buffers."""

    def __init__(self, network: Network, width: int, height: int) -> None:
        self.width, self.height = width, height
        self.table = new_table(PATTERNS, pattern_words(network))
        self.starts, self.labels = np.empty((2, RUNS), np.int32)
        blocks, n_words = widest(network), len(network.word_bits)
        pattern = np.zeros((1, pattern_words(network)), np.int64)
        if network.layers[:, ACTIVATION].max() <= LEAKY_RELU:
            n_layers, key_words = len(network.layers), 1 + -(-blocks // 8)
            entries = min(CACHE_BYTES // (8 * blocks * BLOCK), 4 * width * n_layers) + n_layers
            cache = sample_linear.MapCache(
                table=new_table(entries, key_words),
                maps=aligned(network.base, len(network.base) + entries * blocks * BLOCK),
                key=np.zeros((1, key_words), np.int64),
                words=np.zeros(n_words, np.int64),
                pattern=pattern,
                slots=np.empty(blocks * LANES, np.int64),
                terms=np.empty(blocks * BLOCK),
            )
            self.sample_rows = partial(sample_linear.sample_rows, network, cache)
        else:
            shape = (2, sample_smooth.PIXELS, (blocks | 1) * LANES)
            inputs, sums = aligned(np.zeros(shape).ravel()).reshape(shape)
            batch = sample_smooth.Batch(inputs, sums, np.zeros((shape[1], n_words), np.int64), pattern)
            self.sample_rows = partial(sample_smooth.sample_rows, network, batch)

    def run(self, rows: range) -> tuple[Runs, Array]:
        """A band's runs, and the patterns that their labels number."""
        offsets = np.zeros(len(rows) + 1, np.int64)
        while not self.sample_rows(
            self.table, Runs(offsets, self.starts, self.labels, self.width), rows.start, self.height
        ):
            capacity, n_words = self.table.rows.shape
            if self.table.size[0] == capacity:
                self.table = new_table(4 * capacity, n_words)
            else:
                self.starts, self.labels = np.empty((2, 4 * len(self.starts)), np.int32)
        runs = Runs(offsets, self.starts[: offsets[-1]].copy(), self.labels[: offsets[-1]].copy(), self.width)
        return runs, self.table.rows[: self.table.size[0]].copy()


class SampledGrid:
    """The pattern table and label grid of a network, sampled at pixel centres.

    Labels follow the order of all patterns, which is known only at the end, so the runs wait in a
    spool that moves to a temporary file when it grows.
    """

    def __init__(
        self,
        network: Network,
        width: int,
        height: int,
        threads: int,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        self.width, self.height = width, height
        self._spool = tempfile.SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115 (see __del__)
        self._lock = threading.Lock()
        self._bands: list[tuple[int, Array]] = []
        self._band_rows = 64 if height >= 128 * threads else 8
        worker, table = _Worker(network, width, height), GrowingTable(pattern_words(network))
        bands = [range(row, min(row + self._band_rows, height)) for row in range(0, height, self._band_rows)]
        for runs, patterns in map_in_order(worker.run, bands, threads):
            self._keep(runs, table.add(patterns))
            require_memory(4 * table.rows.nbytes, "the pattern table", "Use a lower resolution.")
            if progress:
                progress(len(self._bands) / len(bands))
        patterns = pattern_bytes(table.rows, network.n_bits)
        order = np.argsort(as_keys(patterns))
        self.patterns = patterns[order]
        self._rank = np.empty(len(order), np.int32)
        self._rank[order] = np.arange(len(order))

    def _keep(self, runs: Runs, numbers: Array) -> None:
        self._bands.append((self._spool.tell(), runs.offsets))
        try:
            self._spool.write(runs.starts.data)
            self._spool.write(numbers.take(runs.labels).data)
        except OSError as error:
            raise OutputError(
                f"can't write to the temporary folder: {error.strerror}. Free some space, or set TMPDIR."
            ) from None

    def runs(self, first_row: int, last_row: int) -> Runs:
        """Rows of the grid. Each bound must be a multiple of 64, or the grid's height."""
        bands = []
        for position, offsets in self._bands[first_row // self._band_rows : -(-last_row // self._band_rows)]:
            both = np.empty((2, offsets[-1]), np.int32)
            with self._lock:
                self._spool.seek(position)
                self._spool.readinto(both.data)
            bands.append(Runs(offsets, both[0], self._rank.take(both[1]), self.width))
        return join_runs(bands)

    def __del__(self) -> None:
        self._spool.close()
