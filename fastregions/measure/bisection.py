"""Count the boundaries that a path crosses in a smooth network, by adaptive bisection.

Those boundaries are curved, so a segment can cross one twice. A segment is split until each unit is nearly
linear along it, and at most one unit changes sign.
"""

from typing import NamedTuple

import numpy as np

from ..errors import LimitError
from ..policy.normalizer import normalized
from ..policy.policy import Policy
from ..policy.rounding import kink_distances
from ..support.arrays import Array, as_keys, bands
from ..support.progress import Progress, unwatched

_SPLIT = 0.48  # off centre, so that a symmetric path isn't sampled on the boundary that halves it
_FEWEST_SEGMENTS = 64
_DEEPEST = 36
_MOST_PIECES_PER_SEGMENT = 1 << 12
_VALUES_AT_ONCE = 1 << 18


class _Segments(NamedTuple):
    ends: Array  # (n, 2, state_dim)
    distances: Array  # (n, 2, n_bits): how far each unit lies beyond its kink, at both ends
    depth: int  # how many times they have been split


class PathBisector:
    """Does the job of `PathCutter` for any network. It may miss two very close crossings of one boundary."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._batch = max(16, _VALUES_AT_ONCE // max(policy.n_bits, 1))

    def cut(self, states: Array, progress: Progress = unwatched) -> tuple[int, int]:
        """Returns the changes of pattern, and the distinct patterns, on a path through two or more states."""
        points = normalized(self._policy.normalizer, states)
        while len(points) <= _FEWEST_SEGMENTS:
            points = np.insert(points, range(1, len(points)), _between(points[:-1], points[1:]), axis=0)
        changes = 0
        patterns: set[bytes] = set()
        for start, stop in bands(len(points) - 1, self._batch):
            part = points[start : stop + 1]
            distances = self._distances(part, patterns)
            waiting = [_Segments(_pairs(part[:-1], part[1:]), _pairs(distances[:-1], distances[1:]), 0)]
            budget = _MOST_PIECES_PER_SEGMENT * len(part)
            while waiting:
                segments = waiting.pop()
                budget -= len(segments.ends)
                if budget < 0:
                    raise LimitError("its sign cells are too many or too fine to follow along a path.")
                settled_changes, unsettled = self._split(segments, patterns)
                changes += settled_changes
                waiting += unsettled
            progress(stop / (len(points) - 1))
        return changes, len(patterns)

    def _distances(self, points: Array, patterns: set[bytes]) -> Array:
        """How far each unit is beyond its kink at each point. The points' patterns join `patterns`."""
        distances = kink_distances(self._policy.network, points)
        patterns.update(as_keys(np.packbits(distances > 0, axis=1)).tolist())
        return distances

    def _split(self, segments: _Segments, patterns: set[bytes]) -> tuple[int, list[_Segments]]:
        """Split each segment in two. Returns the changes in the settled halves, and the other halves."""
        start, end = segments.ends.swapaxes(0, 1)
        at_start, at_end = segments.distances.swapaxes(0, 1)
        middle = _between(start, end)
        at_middle = self._distances(middle, patterns)
        with np.errstate(invalid="ignore"):  # a kink at infinity
            bends = np.tile(abs(at_middle - _between(at_start, at_end)), (2, 1))
        ends = np.concatenate([_pairs(start, middle), _pairs(middle, end)])
        distances = np.concatenate([_pairs(at_start, at_middle), _pairs(at_middle, at_end)])
        flips = (distances[:, 0] > 0) != (distances[:, 1] > 0)
        # Within a half, a unit strays from its chord by about a quarter of that bend, so this is cautious.
        slack = np.where(flips, abs(distances).max(axis=1), abs(distances).min(axis=1))
        is_open = ((flips.sum(axis=1) > 1) | (bends > slack).any(axis=1)) & (segments.depth < _DEEPEST)
        rows = np.flatnonzero(is_open)
        batches = (rows[first:last] for first, last in bands(len(rows), self._batch))
        unsettled = [_Segments(ends[batch], distances[batch], segments.depth + 1) for batch in batches]
        return int(flips[~is_open].any(axis=1).sum()), unsettled


def _between(first: Array, second: Array) -> Array:
    return np.asarray(first + _SPLIT * (second - first))


def _pairs(first: Array, second: Array) -> Array:
    return np.stack([first, second], axis=1)
