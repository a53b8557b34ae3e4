"""The driver of both samplers. It shares bands of rows among threads, and numbers all the patterns."""

import math
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from ...errors import OutputError, SettingsError
from ...support.arrays import Array, as_keys
from ...support.polygons import join_offsets
from ...support.progress import Progress, unwatched
from ...support.threads import map_in_order
from ..bit_order import pattern_words
from ..pattern_table import MergedPatterns, larger_table, new_table, used_rows
from ..raster.row_runs import Runs
from ..stacked_network import StackedNetwork
from .row_sampler import new_map_cache, sample_rows
from .stepped_network import SteppedNetwork
from .surface_program import InputNotFinite
from .tile_labels import TILE_SIDE
from .tile_sampler import new_quadtree, packed_patterns, sample_tiles

# The first sizes of a thread's buffers, which grow on demand.
PATTERNS = 2**13
RUNS = 2**16 + 2**10  # With a power of two, all the rows of a tile would compete for the same cache lines.
CACHE_BYTES = 32 * 2**20  # for each thread's memoised maps
SPOOL_BYTES = 64 * 2**20  # of runs that are kept in memory
_GATHERED_AT_ONCE = 2**13  # patterns


class _BandSampler(threading.local):
    """Samples bands of a grid's rows. Each thread that uses it gets its own buffers."""

    def __init__(self, network: StackedNetwork | SteppedNetwork, width: int, height: int) -> None:
        self._width, self._height = width, height
        self._starts, self._labels = np.empty((2, RUNS), np.int32)
        if isinstance(network, StackedNetwork):
            self._kernel = partial(sample_rows, network, new_map_cache(network, width, CACHE_BYTES))
            self._table = new_table(PATTERNS, pattern_words(network.n_bits))
            self._as_patterns: Callable[[Array], Array] = np.copy
        else:
            self._kernel = partial(sample_tiles, network, new_quadtree(network))
            self._table = new_table(PATTERNS, len(network.word_bits))
            self._as_patterns = partial(packed_patterns, network)

    def sample(self, rows: range) -> tuple[Runs, Array]:
        """Return a band's runs, and the patterns that their labels number."""
        offsets = np.zeros(len(rows) + 1, np.int64)
        try:
            while not self._kernel(
                self._table, Runs(offsets, self._starts, self._labels, self._width), rows.start, self._height
            ):
                if len(used_rows(self._table)) == len(self._table.rows):
                    self._table = larger_table(self._table)
                else:
                    self._starts, self._labels = np.empty((2, 4 * len(self._starts)), np.int32)
        except InputNotFinite:
            raise SettingsError(
                "an observation isn't finite at some pixels. Change its expression, or the window."
            ) from None
        n_runs = offsets[-1]
        runs = Runs(offsets, self._starts[:n_runs].copy(), self._labels[:n_runs].copy(), self._width)
        return runs, self._as_patterns(used_rows(self._table))


def _in_byte_order(rows: Array, n_bits: int, threads: int) -> tuple[Array, Array]:
    """Returns `pattern_bytes(rows)` sorted, and their order. It overwrites `rows`, which may be vast."""
    if sys.byteorder == "little":
        rows.byteswap(inplace=True)
    as_bytes = rows.view(np.uint8)
    order = np.argsort(as_keys(as_bytes), kind="stable")  # Neighbours are alike, which a merge sort exploits.
    patterns = np.empty((len(rows), (n_bits + 7) // 8), np.uint8)

    def gather(first: int) -> None:
        chunk = slice(first, first + _GATHERED_AT_ONCE)
        patterns[chunk] = as_bytes.take(order[chunk], axis=0)[:, : patterns.shape[1]]

    firsts = range(0, len(rows), _GATHERED_AT_ONCE)
    list(map_in_order(gather, firsts, min(threads, len(firsts))))
    return patterns, order


class SampledGrid:
    """A network's patterns at the centres of a grid's pixels. The kind of network chooses the sampler.

    Labels follow the order of all `patterns`, which is known only at the end. So the runs wait in a spool,
    which moves to a temporary file when it grows large, and `runs` renumbers them as it reads them back.
    """

    def __init__(
        self,
        network: StackedNetwork | SteppedNetwork,
        width: int,
        height: int,
        threads: int,
        progress: Progress = unwatched,
    ) -> None:
        self.width, self.height = width, height
        self._spool = tempfile.SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115 (see __del__)
        self._lock = threading.Lock()
        self._bands: list[tuple[int, Array]] = []  # each band's position in the spool, and its rows' offsets
        # A low grid is cut into thin bands, so that every thread has work.
        self._band_rows = TILE_SIDE if height >= 2 * TILE_SIDE * threads else 8
        bands = [range(row, min(row + self._band_rows, height)) for row in range(0, height, self._band_rows)]
        merged = MergedPatterns(network.n_bits, "the pattern table", "Use a lower resolution.")
        for runs, patterns in map_in_order(_BandSampler(network, width, height).sample, bands, threads):
            self._spool_band(runs, merged.add(patterns, (len(self._bands) + 1) / len(bands)))
            progress(len(self._bands) / len(bands))
        self.patterns, order = _in_byte_order(merged.rows, network.n_bits, threads)
        self._final_labels = np.empty(len(order), np.int32)
        self._final_labels[order] = np.arange(len(order))

    def _spool_band(self, runs: Runs, numbers: Array) -> None:
        self._bands.append((self._spool.tell(), runs.offsets))
        try:
            self._spool.write(runs.starts.data)
            self._spool.write(numbers.take(runs.labels).data)
        except OSError as error:
            raise OutputError(
                f"can't write to the temporary folder: {error.strerror}. Free some space, or set TMPDIR."
            ) from None

    def runs(self, first_row: int, last_row: int) -> Runs:
        """Return the rows from `first_row` to before `last_row`. Each is a multiple of 64, or the height."""
        bands = self._bands[first_row // self._band_rows : math.ceil(last_row / self._band_rows)]
        offsets = join_offsets([band_offsets for _, band_offsets in bands])
        starts, labels = np.empty((2, offsets[-1]), np.int32)
        first = 0
        for position, band_offsets in bands:
            band = slice(first, first + band_offsets[-1])
            with self._lock:
                self._spool.seek(position)
                self._spool.readinto(starts[band].data)
                self._spool.readinto(labels[band].data)
            labels[band] = self._final_labels.take(labels[band])
            first = band.stop
        return Runs(offsets, starts, labels, self.width)

    def __del__(self) -> None:
        self._spool.close()
