"""Search a window numerically for the equilibria of any closed loop.

A cell of a grid may hold an equilibrium if the moves at its points surround zero. Such cells are subdivided
again and again, and Levenberg-Marquardt's method finishes the job. Points run from 0 to 1 across the window.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from ..support.arrays import Array, grid_points, thinned
from .equilibrium import NO_POLES, Equilibrium, equilibrium_set, least_stable, linear_verdict, poles_of
from .flow import Flow
from .plane_geometry import RING, connected_groups, surround_zero

_FIRST_SIDE = 64  # cells along each side of the first grid
_SPLIT = 4
_FINEST_SIDE = 1 << 24
_MOST_CELLS = 1000  # A larger cluster is a line or an area, and isn't split further.
_MOST_STARTS = 200  # for the root finder, in one cluster
_MOST_ITERATIONS = 12  # The starts are so near that a root takes about three.
_FEWEST_IN_A_SET = 8
_STILL = 1e-6  # A move counts as none below this share of the usual move.
_SAME = 1e-5  # Points this close are one equilibrium.
_TURN = 8.0  # radians that a move may turn across the window, beyond what the probes show
_NUDGE = 1e-6  # the step of a finite difference
_SLOPE_ERROR = 1e-8
# Each cell is probed at points that reach into its neighbours, so that nothing hides on a line of the grid.
_PROBES = grid_points([-0.27, 0.49, 1.24], [-0.27, 0.49, 1.24])


def search(flow: Flow) -> list[Equilibrium]:
    equilibria: list[Equilibrium] = []
    for points, cell_size in _clusters(flow, _cells(_FIRST_SIDE), _FIRST_SIDE):
        for candidate in _equilibria_in(flow, thinned(points, _MOST_STARTS), cell_size):
            # States are compared, not points, since both ends of an angle's range are one state.
            gaps = [abs((candidate.state - known.state) / flow.spans).max() for known in equilibria]
            terminated = flow.step(candidate.state[None]).terminated
            is_terminal = terminated is not None and terminated.any()
            if min(gaps, default=np.inf) > _SAME and not is_terminal:
                equilibria.append(candidate)
    return equilibria


def _cells(side: int) -> Array:
    return grid_points(np.arange(side), np.arange(side))


def _clusters(flow: Flow, cells: Array, side: int) -> Iterator[tuple[Array, float]]:
    """Refine the cells that may hold an equilibrium. Yields each final cluster's centres and cell size."""
    cells = cells[_may_hold_equilibrium(flow, cells, side)]
    neighbours = scipy.spatial.KDTree(cells).query_pairs(2, p=np.inf, output_type="ndarray")
    for group in connected_groups(len(cells), neighbours):
        if side >= _FINEST_SIDE or len(group) > _MOST_CELLS:
            yield (cells[group] + 0.5) / side, 1 / side
        else:
            finer = (cells[group][:, None] * _SPLIT + _cells(_SPLIT)).reshape(-1, 2)
            yield from _clusters(flow, finer, side * _SPLIT)


def _may_hold_equilibrium(flow: Flow, cells: Array, side: int) -> Array:
    probes = np.clip((cells[:, None] + _PROBES) / side, 0, 1)
    moves = flow.moves(probes.reshape(-1, 2)).reshape(probes.shape) / flow.usual_move
    smallest = np.linalg.norm(moves, axis=2).min(axis=1)
    spread = np.linalg.norm(np.ptp(moves, axis=1), axis=1)
    # A move may touch zero without passing it, or pass it only beyond the window.
    is_on_edge = ((cells == 0) | (cells == side - 1)).any(axis=1)
    is_near_zero = (is_on_edge | (smallest <= 4 / side)) & (smallest <= spread / 2)
    is_finite = np.isfinite(moves).all(axis=(1, 2))
    return np.asarray((surround_zero(moves, _TURN / side) | is_near_zero) & is_finite)


def _equilibria_in(flow: Flow, points: Array, cell_size: float) -> list[Equilibrium]:
    """What one cluster holds: isolated equilibria, one set of them, a sliding mode, or nothing."""
    still = _still_points(flow, points, reach=50 * cell_size + np.ptp(points, axis=0).max())
    if not len(still):
        return _sliding(flow, points, cell_size) if flow.policy.head.discrete else []
    if len(still) < _FEWEST_IN_A_SET:
        return [_isolated(flow, point[None]) for point in still]
    still = np.unique(still, axis=0)
    slopes = _slopes(flow, still, _NUDGE)
    is_area = bool(np.median(abs(slopes).max(axis=(1, 2))) < _STILL)
    parts = list(flow.states(still)[:, None])
    return [equilibrium_set(parts, list(np.eye(2) + slopes), _NUDGE, exact=False, is_area=is_area)]


def _still_points(flow: Flow, starts: Array, reach: float) -> Array:
    """The distinct roots of the move that lie within `reach` of these starts, the most precise first."""
    points = np.array([_root_near(flow, start, reach) for start in starts])
    states = flow.states(points)
    residuals = abs(flow.moves(points) / flow.usual_move).max(axis=1)
    # On a surface, the move along it can be zero while the state leaves it.
    changes = abs((flow.step(states).states - states) / flow.spans).max(axis=1)
    is_still = (residuals <= _STILL) & (changes <= _STILL * flow.usual_move.max())
    points = points[is_still][np.argsort(residuals[is_still])]
    is_repeated = np.tril(abs(points[:, None] - points).max(axis=2) <= _SAME, -1).any(axis=1)
    return np.asarray(points[~is_repeated])


def _root_near(flow: Flow, start: Array, reach: float) -> Array:
    low, high = np.clip([start - reach, start + reach], 0, 1)
    nudge = 1e-8

    def move_and_slopes(point: Array) -> tuple[Array, Array]:
        probes = np.clip(point, low, high) + nudge * np.array([[0, 0], [1, 0], [0, 1]])
        here, *nudged = np.nan_to_num(flow.moves(probes) / flow.usual_move, nan=1e100)
        return here, (np.array(nudged) - here).T / nudge

    options = {"xtol": 1e-13, "maxiter": _MOST_ITERATIONS}
    solution = scipy.optimize.root(move_and_slopes, start, jac=True, method="lm", options=options)  # type: ignore[call-overload]
    return np.asarray(np.clip(solution.x, low, high))


def _slopes(flow: Flow, points: Array, nudge: float) -> Array:
    """Returns (n, 2, 2): the Jacobian of the move, by one-sided differences."""
    here = flow.moves(points)
    return np.stack([(flow.moves(points + step) - here) / nudge for step in nudge * np.eye(2)], axis=2)


def _nonlinearity(flow: Flow, point: Array, slopes: Array, radius: float) -> float:
    """How far the moves on a ring around a point are from linear, as a share of its radius."""
    changes = flow.moves(point + radius * RING) - flow.moves(point)
    return float(abs(changes / radius - RING @ slopes.T).max())


def _isolated(flow: Flow, point: Array) -> Equilibrium:
    state = flow.states(point)[0]
    slopes = np.nan_to_num(_slopes(flow, point, _NUDGE) + _slopes(flow, point, -_NUDGE))[0] / 2
    near = _nonlinearity(flow, point, slopes, _NUDGE)
    far = _nonlinearity(flow, point, slopes, 8 * _NUDGE)
    # What the Jacobian leaves out shrinks with the radius, unless the point is on a kink.
    if near <= _SLOPE_ERROR or near < far / 4:
        stable, kind = linear_verdict(np.eye(2) + slopes, _SLOPE_ERROR + near**2)
        return Equilibrium(state, poles_of(np.eye(2) + slopes), stable, kind, exact=False)
    # On a kink, the Jacobians of its sides prove nothing.
    sides = np.eye(2) + np.nan_to_num(_slopes(flow, point + 10 * _NUDGE * RING, _NUDGE / 100))
    return Equilibrium(state, poles_of(least_stable(sides)), None, "undecided", exact=False)


def _sliding(flow: Flow, points: Array, cell_size: float) -> list[Equilibrium]:
    is_line = np.ptp(points, axis=0).max() > 100 * _SAME
    if not is_line:
        points = points[[len(points) // 2]]
    slides = [flow.slides_at(point, 8 * cell_size, 1e-4 + 8 * _TURN * cell_size) for point in points]
    if not any(slides):
        return []
    states = flow.states(points[slides])
    extent = tuple(states[:, None]) if is_line else ()
    return [Equilibrium(states[len(states) // 2], NO_POLES, None, "sliding", exact=False, extent=extent)]
