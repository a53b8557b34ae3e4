"""The parallel driver of the sample method."""

import tempfile
import threading
from functools import partial

import numpy as np

from ...errors import OutputError, SettingsError
from ...support.arrays import Array, as_keys
from ...support.limits import require_memory
from ...support.progress import Progress, unwatched
from ...support.threads import map_in_order
from ..buffers import GrowingTable, aligned, new_table, pattern_bytes, pattern_words
from ..raster.label_grids import join_runs
from ..raster.row_runs import Runs
from ..simd import LANES
from ..stack_layout import widest
from ..stacked_network import BLOCK, StackedNetwork
from . import row_sampler, tile_sampler
from .step_layout import tile_scratch
from .stepped_network import SteppedNetwork

# First sizes of a band's buffers, which grow on demand.
PATTERNS, RUNS = 1 << 13, 1 << 16
CACHE_BYTES, SPOOL_BYTES = 32 << 20, 64 << 20
AnyNetwork = StackedNetwork | SteppedNetwork


def _map_cache(network: StackedNetwork, width: int) -> row_sampler.MapCache:
    blocks, n_layers = widest(network), len(network.layers)
    entries = min(CACHE_BYTES // (8 * blocks * BLOCK), 4 * width * n_layers) + n_layers
    key_words = 1 + -(-blocks // 8)
    return row_sampler.MapCache(
        table=new_table(entries, key_words),
        maps=aligned(len(network.base) + entries * blocks * BLOCK, network.base),
        key=np.zeros((1, key_words), np.int64),
        words=np.zeros(len(network.word_bits), np.int64),
        pattern=np.zeros((1, pattern_words(network.n_bits)), np.int64),
        slots=np.empty(blocks * LANES, np.int64),
        terms=np.empty(blocks * BLOCK),
    )


class _Worker(threading.local):
    """One thread's buffers."""

    def __init__(self, network: AnyNetwork, width: int, height: int) -> None:
        self.width, self.height = width, height
        self.table = new_table(PATTERNS, pattern_words(network.n_bits))
        self.starts, self.labels = np.empty((2, RUNS), np.int32)
        self.not_finite = np.zeros(1, np.int64)
        if isinstance(network, StackedNetwork):
            self.sample_rows = partial(row_sampler.sample_rows, network, _map_cache(network, width))
        else:
            scratch = tile_scratch(network)
            self.sample_rows = partial(tile_sampler.sample_rows, network, scratch)
            self.not_finite = scratch.state[1:]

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
        if self.not_finite[0]:
            raise SettingsError(
                "an observation isn't finite at some pixels. Change its expression, or the window."
            )
        runs = Runs(offsets, self.starts[: offsets[-1]].copy(), self.labels[: offsets[-1]].copy(), self.width)
        return runs, self.table.rows[: self.table.size[0]].copy()


class SampledGrid:
    """The pattern table and label grid of a network, sampled at pixel centres.

    Labels follow the order of all patterns, which is known only at the end, so the runs wait in a
    spool that moves to a temporary file when it grows.
    """

    def __init__(
        self,
        network: AnyNetwork,
        width: int,
        height: int,
        threads: int,
        progress: Progress = unwatched,
    ) -> None:
        self.width, self.height = width, height
        self._spool = tempfile.SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115 (see __del__)
        self._lock = threading.Lock()
        self._bands: list[tuple[int, Array]] = []
        self._band_rows = 64 if height >= 128 * threads else 8
        worker, table = _Worker(network, width, height), GrowingTable(pattern_words(network.n_bits))
        bands = [range(row, min(row + self._band_rows, height)) for row in range(0, height, self._band_rows)]
        for runs, patterns in map_in_order(worker.run, bands, threads):
            self._keep(runs, table.add(patterns))
            require_memory(4 * table.rows.nbytes, "the pattern table", "Use a lower resolution.")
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
