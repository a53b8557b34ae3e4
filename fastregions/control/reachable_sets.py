"""The states that are in a convex target after a number of steps."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import LimitError, SettingsError
from ..kernels.exact.cases import Cases
from ..kernels.exact.piece_driver import cases_of, divided, join, part, take, too_many_pieces
from ..kernels.exact.polygon_stack import Pieces
from ..policy.head import saturation_limits
from ..policy.policy import Policy, action_width
from ..support.arrays import Array, bands, real_array
from ..support.limits import require_memory
from ..support.progress import Progress
from ..support.threads import map_in_order
from .dynamics import Dynamics
from .loop_step import Stepper

_AT_ONCE, _TASKS, _SHARED_FROM = 4096, 16, 512  # pieces
_SURVEYED = 256
_MOST_DIRECTIONS, _MARGIN = 6, 1e-9
_TIE = 100  # times the tolerance
_log = logging.getLogger("fastregions")


def convex_corners(corners: Any) -> Array:
    """Counter-clockwise. They may be given in any order."""
    points = real_array(corners, "the target's corners", error=SettingsError)
    if points.ndim != 2 or points.shape[1] != 2:
        raise SettingsError(f"the target must be (n, 2) corners of a convex polygon, not {points.shape}.")
    points = np.unique(points, axis=0)
    centred = (points - points.mean(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    order = np.argsort(np.arctan2(centred[:, 1], centred[:, 0]))
    sides = np.roll(centred[order], -1, axis=0) - centred[order]
    turns = sides[:, 0] * np.roll(sides[:, 1], -1) - sides[:, 1] * np.roll(sides[:, 0], -1)
    if len(points) < 3 or turns.min() < -1e-12 or turns.max() <= 1e-12:
        raise SettingsError(
            "the target must be convex, and have an area. Give the parts of any other one by one."
        )
    return np.asarray(points[order])


def _outward_normals(corners: Array) -> Array:
    return np.asarray((np.roll(corners, -1, axis=0) - corners) @ [[0, -1], [1, 0]])


def _action_range(policy: Policy, dynamics: Dynamics) -> Array | None:
    """(2, inputs): bounds on the action as the dynamics get it."""
    head, width = policy.head, action_width(policy)
    if head.discrete and dynamics.encode and dynamics.matrix is not None:
        counts = np.full(width, 2) if head.kind == "binary" else np.array(head.groups or [width])
        n_inputs = dynamics.matrix.shape[1] - 3
        return np.array([np.zeros(n_inputs), counts - 1 if n_inputs == len(counts) else np.ones(n_inputs)])
    bounds = np.array([np.broadcast_to(limit, width) for limit in saturation_limits(head)])
    return bounds if np.isfinite(bounds).all() else None


@np.errstate(all="ignore")
def hopeful_states(policy: Policy, dynamics: Dynamics, corners: Array, steps: int) -> list[Cases | None]:
    """For each number of steps that are left: a polygon that holds all states from
    which any actions could hit.
    """
    normals = _outward_normals(corners)
    hopeful: list[Cases | None] = [cases_of([np.column_stack([-normals, (normals * corners).sum(axis=1)])])]
    if dynamics.matrix is None or (bounds := _action_range(policy, dynamics)) is None:
        return hopeful + [None] * steps
    a, b, c = dynamics.matrix[:, :2], dynamics.matrix[:, 2:-1], dynamics.matrix[:, -1]
    power, drift, pushes = np.eye(2), np.zeros(2), np.zeros((2, 0))
    for _ in range(steps):
        drift = drift + power @ (b @ bounds.mean(axis=0) + c)
        pushes, power = np.hstack([pushes, power @ b * np.ptp(bounds, axis=0) / 2]), a @ power
        sides = pushes.T[:: -(-pushes.shape[1] // _MOST_DIRECTIONS)] @ [[0, -1], [1, 0]]
        directions = np.vstack([normals[:: -(-len(normals) // 8)], sides, -sides])
        reach = (directions @ (corners - drift).T).max(axis=1) + abs(directions @ pushes).sum(axis=1)
        slack = _MARGIN * (
            abs(directions) @ (abs(corners).max(axis=0) + abs(drift) + abs(pushes).sum(axis=1))
        )
        weights = np.column_stack([-directions @ power, reach + slack])
        hopeful.append(cases_of([weights]) if abs(weights).max() < 1e100 else None)
    return hopeful


def warn_of_ties(pieces: Pieces, corners: Array) -> None:
    """States that converge on the target's edge end up nearer to it than float64 can tell."""
    normals, values = _outward_normals(corners), pieces.values
    doubts = _TIE * values[:, 3] @ abs(normals).T
    small = np.flatnonzero(((abs(values[:, 0]) + abs(values[:, 1])) <= _TIE * values[:, 3]).any(axis=1))
    sizes = abs(values[small, :3] @ normals.T - np.outer([0, 0, 1], (normals * corners).sum(axis=1))).sum(
        axis=1
    )
    if share := pieces.areas[small[(sizes <= doubts[small]).any(axis=1)]].sum() / 4:
        _log.warning(
            "%.2g%% of the window ends within rounding of the target's edge, and is counted as inside. "
            "Move that edge off the equilibrium, or use fewer steps.",
            100 * share,
        )


class Reacher:
    def __init__(self, stepper: Stepper, hopeful: list[Cases | None], max_pieces: int) -> None:
        self._stepper, self._hopeful, self._most = stepper, hopeful, max_pieces

    def _pruned(self, pieces: Pieces, left: int) -> Pieces:
        cases = self._hopeful[left]
        return pieces if cases is None else divided(pieces, cases).pieces

    def _advanced(self, pieces: Pieces, left: int) -> Pieces:
        if not len(pieces.areas):
            return pieces
        following = self._stepper.step(pieces).pieces
        if not abs(following.values).max() < 1e100:
            raise LimitError("the loop diverges beyond float64 from some states. Use fewer steps.")
        return self._pruned(following, left - 1)

    def _finish(self, task: tuple[Pieces, int]) -> Pieces:
        """Depth first, so that only a few thousand pieces of each step are held."""
        waiting, finished, count = [task], [], 0
        while waiting:
            pieces, left = waiting.pop()
            if not left or not len(pieces.areas):
                finished.append(pieces)
                if (count := count + len(pieces.areas)) > self._most:
                    raise too_many_pieces(self._most)
            else:
                waiting += [(each, left - 1) for each in _in_parts(self._advanced(pieces, left), _AT_ONCE)][
                    ::-1
                ]
        return join(finished)

    def _refuse_hopeless(self, pieces: Pieces, left: int) -> None:
        """Follow a random few at each step, each of which stands for many."""
        rng, weight = np.random.default_rng(0), 1.0
        for remaining in range(left, 0, -1):
            if (count := len(pieces.areas)) > _SURVEYED:
                pieces, weight = (
                    take(pieces, rng.choice(count, _SURVEYED, replace=False)),
                    weight * count / _SURVEYED,
                )
            pieces = self._advanced(pieces, remaining)
            if (estimate := weight * len(pieces.areas)) > 1.25 * self._most:
                raise too_many_pieces(
                    self._most, f"about {estimate:,.0f} after {len(self._hopeful) - remaining} steps, over"
                )
        require_memory(400 * weight * len(pieces.areas), "the pieces", "Use fewer steps or a smaller window.")

    def reach(self, start: Pieces, threads: int, progress: Progress) -> Pieces:
        left = len(self._hopeful) - 1
        pieces = self._pruned(start, left)
        while left and len(pieces.areas) < _SHARED_FROM:
            pieces, left = self._advanced(pieces, left), left - 1
        if left:
            self._refuse_hopeless(pieces, left)
        tasks = [(each, left) for each in _in_parts(pieces, -(-len(pieces.areas) // _TASKS))]
        parts = []
        for done in map_in_order(self._finish, tasks, threads):
            parts.append(done)
            if sum(len(each.areas) for each in parts) > self._most:
                raise too_many_pieces(self._most)
            progress(len(parts) / len(tasks))
        return join(parts)


def _in_parts(pieces: Pieces, size: int) -> Iterator[Pieces]:
    return (part(pieces, *rows) for rows in bands(max(len(pieces.areas), 1), max(size, 1)))
