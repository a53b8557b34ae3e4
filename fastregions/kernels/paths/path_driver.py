"""The driver that cuts paths of states at the region boundaries."""

import threading

import numpy as np

from ...mapping.precision import PROBES, needs_survey, require_exactness
from ...policy.normalizer import normalized
from ...policy.policy import Policy
from ...policy.rounding import survey
from ...support.arrays import Array
from ...support.limits import require_memory
from ...support.progress import Progress, unwatched
from ...support.threads import map_in_order, thread_count
from ..buffers import GrowingTable, aligned, new_table, pattern_words
from ..simd import LANES
from ..stack_layout import stacked_on_inputs, widest
from ..stacked_network import BLOCK, StackedNetwork
from .segment_cutter import Scratch, walk

PATTERNS, SEGMENTS = 1024, 4096  # a table's first size, and the length of a task


class _Worker(threading.local):
    """One thread's buffers."""

    def __init__(self, network: StackedNetwork) -> None:
        blocks, n_words = widest(network), pattern_words(network.n_bits)
        self._network, self._table = network, new_table(PATTERNS, n_words)
        self._scratch = Scratch(
            maps=aligned(2 * len(network.base), network.base),
            words=np.zeros(len(network.word_bits), np.int64),
            pattern=np.zeros((1, n_words), np.int64),
            slots=np.empty(blocks * LANES, np.int64),
            terms=np.empty(blocks * BLOCK),
        )

    def run(self, segments: Array) -> tuple[int, Array]:
        """The changes of pattern, and the distinct patterns as they came, followed by the last again."""
        while (changes := walk(self._network, self._scratch, self._table, segments)) < 0:
            self._table = new_table(8 * len(self._table.rows), self._table.rows.shape[1])
        return changes, np.concatenate([self._table.rows[: self._table.size[0]], self._scratch.pattern])


class PathCutter:
    """For a piecewise-linear policy."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._network = policy, stacked_on_inputs(policy.network)
        self._worker = _Worker(self._network)

    def cut(self, states: Array, progress: Progress = unwatched) -> tuple[int, int]:
        """(changes of pattern, distinct patterns) along the path through two or more raw `states`."""
        points = normalized(self._policy.normalizer, states)
        if needs_survey(self._policy.network, self._network):
            places = np.random.default_rng(0).uniform(0, len(points) - 1, PROBES)
            before, share = places.astype(int), places[:, None] % 1
            probes = points[before] * (1 - share) + points[before + 1] * share
            require_exactness(
                survey(self._policy.network, probes), "Compare the states' own patterns instead."
            )
        starts = range(0, len(points) - 1, SEGMENTS)
        tasks = (self._segments(points[start : start + SEGMENTS + 1]) for start in starts)
        results = map_in_order(self._worker.run, tasks, thread_count() if len(starts) > 1 else 1)
        table, total, last = GrowingTable(pattern_words(self._network.n_bits)), 0, -1
        for done, (changes, patterns) in enumerate(results, 1):
            numbers = table.add(patterns)
            total, last = total + changes + int(last not in (-1, numbers[0])), numbers[-1]
            require_memory(4 * table.rows.nbytes, "the path's patterns", "Use a shorter path, or --quick.")
            progress(done / len(starts))
        return total, len(table.rows)

    def _segments(self, points: Array) -> Array:
        segments = np.stack([points[:-1], points[1:]], axis=1)
        if clip := self._policy.input_clip:  # as on a plane, what stays clipped is brought near its limit
            for side in (1.0, -1.0):
                stays = (side * segments > clip).all(axis=1, keepdims=True)
                segments = np.where(stays, 2 * side * clip, segments)
        return np.ascontiguousarray(segments)
