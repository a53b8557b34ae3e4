"""Search a window for the equilibria of any loop.

A cell of a grid may hold one if the moves at its points surround zero. Such cells are split again and again.
"""

from collections.abc import Iterator

import numpy as np

from ..support.arrays import Array
from .equilibrium import (
    NO_POLES,
    RING,
    Equilibrium,
    connected,
    linear_verdict,
    of_a_set,
    poles_of,
    surround_zero,
)
from .flow import Flow

_FIRST_SIDE, _SPLIT, _FINEST_SIDE, _MOST_CELLS = 64, 4, 1 << 24, 1000
_STILL, _SAME = 1e-6, 1e-5  # a move that counts as none, beside the usual ones; and a distance
_TURN = 8.0  # radians that a move may turn across the window, beyond what the probes show
_MOST_POINTS, _FEWEST_IN_A_SET, _NEWTON_STEPS = 200, 8, 40
_NUDGE, _SLOPE_ERROR = 1e-6, 1e-8
# Each cell is tried at points that reach into its neighbours, so that nothing hides on a line of the grid.
_PROBES = np.stack(np.meshgrid(*[[-0.27, 0.49, 1.24]] * 2), axis=-1).reshape(-1, 2)
_NEIGHBOURS = [(across, up) for across in range(-2, 3) for up in range(-2, 3)]


def _grid(side: int) -> Array:
    return np.stack(np.meshgrid(np.arange(side), np.arange(side)), axis=-1).reshape(-1, 2)


def search(flow: Flow) -> list[Equilibrium]:
    found: list[Equilibrium] = []
    for points, size in _clusters(flow, _grid(_FIRST_SIDE), _FIRST_SIDE):
        for each in _described(flow, points[:: -(-len(points) // _MOST_POINTS)], size):
            # Both ends of an angle's range are one state.
            is_new = all(abs((each.state - other.state) / flow.spans).max() > _SAME for other in found)
            if is_new and not np.any(flow.step(each.state[None]).terminated or False):
                found.append(each)
    return found


def _clusters(flow: Flow, cells: Array, side: int) -> Iterator[tuple[Array, float]]:
    """The centres of each group of cells that is too small, or too long, to split further; and their size."""
    probes = np.clip((cells[:, None] + _PROBES) / side, 0, 1)
    is_on_edge = ((cells == 0) | (cells == side - 1)).any(axis=1)
    moves = flow.moves(probes.reshape(-1, 2)).reshape(probes.shape) / flow.usual_move
    nearest = np.linalg.norm(moves, axis=2).min(axis=1)
    # A move may touch zero without passing it, or pass it only beyond the window.
    is_near_zero = (is_on_edge | (nearest <= 4 / side)) & (
        nearest <= np.linalg.norm(np.ptp(moves, axis=1), axis=1) / 2
    )
    cells = cells[(surround_zero(moves, _TURN / side) | is_near_zero) & np.isfinite(moves).all(axis=(1, 2))]
    numbers = {cell: index for index, cell in enumerate(map(tuple, cells.tolist()))}
    listed = list(numbers)

    def neighbours(index: int) -> list[int]:
        near = ((listed[index][0] + across, listed[index][1] + up) for across, up in _NEIGHBOURS)
        return [numbers[cell] for cell in near if cell in numbers]

    for group in connected(len(cells), neighbours):
        if side >= _FINEST_SIDE or len(group) > _MOST_CELLS:
            yield (cells[group] + 0.5) / side, 1 / side
        else:
            finer = (cells[group][:, None] * _SPLIT + _grid(_SPLIT)).reshape(-1, 2)
            yield from _clusters(flow, finer, side * _SPLIT)


def _slopes(flow: Flow, points: Array, nudge: float) -> Array:
    """(n, 2, 2): the derivative of the move, from one side."""
    here = flow.moves(points)
    return np.stack([(flow.moves(points + each) - here) / nudge for each in nudge * np.eye(2)], axis=2)


def _misfit(flow: Flow, point: Array, slopes: Array, distance: float) -> float:
    """How far the moves on a ring around a point are from linear, as a share of its radius."""
    changes = flow.moves(point + distance * RING) - flow.moves(point)
    return float(abs(changes / distance - RING @ slopes.T).max())


def _polished(flow: Flow, points: Array, reach: float) -> Array:
    """The distinct points at which Newton's method, with steps shortened until they help, comes to rest."""
    usual, (low, high) = flow.usual_move, np.clip([points - reach, points + reach], 0, 1)
    moves, trust = np.nan_to_num(flow.moves(points) / usual, nan=1e100), np.ones((len(points), 1))
    for _ in range(_NEWTON_STEPS):
        if not ((abs(moves).max(axis=1) > 1e-13) & (trust[:, 0] > 1e-4)).any():
            break
        slopes = np.nan_to_num(_slopes(flow, points, 1e-8) / usual[:, None])
        trial = np.clip(
            points - trust * (np.linalg.pinv(slopes, rtol=1e-7) @ moves[..., None])[..., 0], low, high
        )
        trial_moves = flow.moves(trial) / usual
        helps = np.linalg.norm(trial_moves, axis=1, keepdims=True) < np.linalg.norm(
            moves, axis=1, keepdims=True
        )
        points, moves = np.where(helps, trial, points), np.where(helps, trial_moves, moves)
        trust = np.where(helps, np.minimum(2 * trust, 1.0), trust / 4)
    states, sizes = flow.states(points), abs(moves).max(axis=1)
    is_still = (sizes <= _STILL) & (
        abs((flow.step(states).states - states) / flow.spans).max(axis=1) <= _STILL * usual.max()
    )
    points = points[is_still][np.argsort(sizes[is_still])]
    is_repeated = np.tril(abs(points[:, None] - points).max(axis=2) <= _SAME, -1).any(axis=1)
    return np.asarray(points[~is_repeated])


def _described(flow: Flow, points: Array, size: float) -> list[Equilibrium]:
    still = _polished(flow, points, 50 * size + np.ptp(points, axis=0).max())
    if not len(still):
        return _sliding(flow, points, size) if flow.policy.head.discrete else []
    if len(still) < _FEWEST_IN_A_SET:
        return [_at(flow, point[None]) for point in still]
    still = np.unique(still, axis=0)
    slopes = _slopes(flow, still, _NUDGE)
    is_area = bool(np.median(abs(slopes).max(axis=(1, 2))) < _STILL)
    return [of_a_set(list(flow.states(still)[:, None]), list(np.eye(2) + slopes), _NUDGE, False, is_area)]


def _at(flow: Flow, point: Array) -> Equilibrium:
    slopes = np.nan_to_num(_slopes(flow, point, _NUDGE) + _slopes(flow, point, -_NUDGE))[0] / 2
    near, far = (_misfit(flow, point, slopes, _NUDGE * each) for each in (1, 8))
    # What a Jacobian leaves out shrinks with the distance, unless the point is on a kink, where it
    # proves nothing.
    if near <= _SLOPE_ERROR or near < far / 4:
        verdict = linear_verdict(np.eye(2) + slopes, _SLOPE_ERROR + near**2)
        return Equilibrium(flow.states(point)[0], poles_of(np.eye(2) + slopes), *verdict, False)
    sides = map(poles_of, np.eye(2) + np.nan_to_num(_slopes(flow, point + 10 * _NUDGE * RING, _NUDGE / 100)))
    return Equilibrium(
        flow.states(point)[0], max(sides, key=lambda poles: abs(poles[0])), None, "undecided", False
    )


def _sliding(flow: Flow, points: Array, size: float) -> list[Equilibrium]:
    is_long = np.ptp(points, axis=0).max() > 100 * _SAME
    tried = points if is_long else points[[len(points) // 2]]
    sliding = tried[[flow.slides_at(point, 8 * size, 1e-4 + 8 * _TURN * size) for point in tried]]
    if not len(sliding):
        return []
    states = flow.states(sliding)
    return [
        Equilibrium(
            states[len(states) // 2], NO_POLES, None, "sliding", False, tuple(states[:, None]) * bool(is_long)
        )
    ]
