"""Where a loop that stays on its window may have equilibria. Points run from 0 to 1 across the window.

A polygon may hold one if the moves at its corners surround zero. That is asked of the cells of a grid, which
are subdivided again and again, and of the pieces of the policy's law, which may be far thinner than any cell.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from ..errors import LimitError, PolicyError
from ..space.window import in_unit_square
from ..support.arrays import Array, grid_points, thinned
from .equilibrium import Equilibrium, sliding_equilibrium
from .flow import Flow
from .law import has_exact_law, law_on
from .legs import bulk_moves
from .plane_geometry import connected_groups, surround_zero
from .rest_equations import SHORTEST_SET, is_reportable
from .sliding_modes import slides_at

_FIRST_SIDE, _SIMULATOR_FIRST_SIDE = 64, 16  # cells along each side of the first grid
_SPLIT = 4
_FINEST_SIDE = 1 << 12  # The root finder takes over from here.
_FINEST_SLIDING_SIDE = 1 << 24  # A sliding equilibrium is no root, so the cells alone must locate it.
_MOST_CELLS = 1000  # A larger cluster is a line or an area, and isn't split further.
_MOST_CENTRES = 200  # that are kept of one cluster
_MOST_REGIONS, _MOST_PIECES = 200_000, 500  # that are cut, and that are searched from
_TURN = 8.0  # radians that a move may turn across the window, beyond what the probes show
# Each cell is probed at points that reach into its neighbours, so that nothing hides on a line of the grid.
_PROBES = grid_points([-0.27, 0.49, 1.24], [-0.27, 0.49, 1.24])


class Cluster(NamedTuple):
    """Neighbouring cells that may hold an equilibrium."""

    centres: Array
    cell_size: float


def piece_seeds(flow: Flow) -> Array:
    """The middle and the stillest corner of each of the law's pieces whose corners' moves straddle zero."""
    nothing = np.zeros((0, 2))
    if not has_exact_law(flow.policy, flow.window):
        return nothing
    try:
        pieces = law_on(flow.policy, flow.window, None, _MOST_REGIONS).polygons
    except (LimitError, PolicyError):  # The law can't be cut, but the grid still serves.
        return nothing
    corners = in_unit_square(pieces.vertices, flow.window)
    # About four pieces share each corner.
    _, firsts, numbers = np.unique(np.round(corners, 12) @ [1, 1j], return_index=True, return_inverse=True)
    moves = (flow.moves(corners[firsts]) / flow.usual_move)[numbers]
    lowest = np.minimum.reduceat(moves, pieces.offsets[:-1])
    highest = np.maximum.reduceat(moves, pieces.offsets[:-1])
    slack = 0.1 * (highest - lowest) + 4 * flow.relative_noise  # The dynamics may curve within a piece.
    seeds = []
    for piece in np.flatnonzero(((lowest <= slack) & (highest >= -slack)).all(axis=1)):
        own = slice(pieces.offsets[piece], pieces.offsets[piece + 1])
        seeds.append([corners[own].mean(axis=0), corners[own][abs(moves[own]).max(axis=1).argmin()]])
    return thinned(np.array(seeds), _MOST_PIECES).reshape(-1, 2) if seeds else nothing


def grid_clusters(flow: Flow) -> list[Cluster]:
    finest_side = _FINEST_SLIDING_SIDE if flow.policy.head.discrete else _FINEST_SIDE
    # Across a smaller cell, the moves would differ by no more than their rounding.
    finest_side = min(finest_side, int(0.1 / flow.relative_noise))
    side = _SIMULATOR_FIRST_SIDE if flow.dynamics.simulator else _FIRST_SIDE
    return list(_clusters(flow, _cells(side), side, finest_side))


def _cells(side: int) -> Array:
    return grid_points(np.arange(side), np.arange(side))


def _clusters(flow: Flow, cells: Array, side: int, finest_side: int) -> Iterator[Cluster]:
    cells = cells[_may_hold_equilibrium(flow, cells, side)]
    neighbours = scipy.spatial.KDTree(cells).query_pairs(2, p=np.inf, output_type="ndarray")
    to_split = []
    for group in connected_groups(len(cells), neighbours):
        if side >= finest_side or len(group) > _MOST_CELLS:
            yield Cluster((thinned(cells[group], _MOST_CENTRES) + 0.5) / side, 1 / side)
        else:
            to_split.append(cells[group])
    if to_split:
        finer = (np.vstack(to_split)[:, None] * _SPLIT + _cells(_SPLIT)).reshape(-1, 2)
        yield from _clusters(flow, finer, side * _SPLIT, finest_side)


@np.errstate(all="ignore")
def _may_hold_equilibrium(flow: Flow, cells: Array, side: int) -> Array:
    # NumPy is slow along a short axis, so these two are (2, probes, cells).
    probes = np.clip((cells.T.copy()[:, None] + _PROBES.T[..., None]) / side, 0, 1)
    moves = bulk_moves(flow, probes.reshape(2, -1).T).T.reshape(probes.shape) / flow.usual_move[:, None, None]
    smallest = np.linalg.norm(moves, axis=0).min(axis=0)
    spread = np.linalg.norm(np.ptp(moves, axis=1), axis=0)
    # A move may touch zero without passing it, or pass it only beyond the window.
    is_on_edge = ((cells == 0) | (cells == side - 1)).any(axis=1)
    may_hold = (is_on_edge | (smallest <= 4 / side)) & (smallest <= spread / 2)
    # Moves can only surround zero if they differ by more than the smallest of them.
    is_doubtful = ~may_hold & (smallest <= spread)
    may_hold[is_doubtful] = surround_zero(moves.T[is_doubtful], _TURN / side)
    return np.asarray(may_hold & np.isfinite(moves).all(axis=(0, 1)))


def sliding_in(flow: Flow, clusters: list[Cluster], roots: Array) -> list[Equilibrium]:
    """The sliding equilibria among the clusters' cells, apart from those beside an ordinary one."""
    found = []
    for points, cell_size in clusters:
        is_line = np.ptp(points, axis=0).max() > max(SHORTEST_SET, 30 * cell_size)
        tried = points if is_line else points[[len(points) // 2]]
        if len(roots):
            gaps = scipy.spatial.distance.cdist(tried, roots).min(axis=1)
            tried = tried[gaps > max(10 * cell_size, 0 if is_line else SHORTEST_SET)]
        sliding = tried[slides_at(flow, tried, 8 * cell_size, 1e-4 + 8 * _TURN * cell_size)]
        if not len(sliding):
            continue
        states = flow.states(sliding)
        states = states[is_reportable(flow, states, flow.actions(sliding))]
        if len(states):
            extent = states[:, None] if is_line else ()
            middle = np.linalg.norm((states - states.mean(axis=0)) / flow.spans, axis=1).argmin()
            found.append(sliding_equilibrium(states[middle], extent, n_poles=2, exact=False))
    return found
