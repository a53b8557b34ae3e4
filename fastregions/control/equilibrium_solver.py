"""Every equilibrium of a piecewise-affine loop in a window, solved for piece by piece.

Positions are in the square [-1, 1]² that the window is scaled to.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..kernels.exact.piece_driver import square_of, take
from ..kernels.exact.polygon_stack import Pieces
from ..regions.polygons import Polygons, next_corners, owners
from ..support.arrays import Array
from .equilibrium import (
    NO_POLES,
    Equilibrium,
    connected,
    distances_to,
    linear_verdict,
    of_a_set,
    poles_of,
)
from .flow import Flow
from .loop_step import Stepped, Stepper

_NEAR, _ROUNDING = 1e-9, 1e-12  # a distance, and an error of a piece's map
_ACROSS = 1e-7  # a step to the other side of a boundary
_RADII, _MOST_STEPS, _MOST_LOCAL_PIECES = (1e-4, 1e-6), 2000, 5000
_SHRUNK = 0.99


class _Zeros(NamedTuple):
    """Where one piece stays still."""

    corners: Array  # one for a point, two for a segment, or a polygon's
    jacobian: Array


class Solver:
    def __init__(self, stepper: Stepper, flow: Flow, plane: Array) -> None:
        self._stepper, self._flow, self._plane = stepper, flow, plane
        self._inverse = np.linalg.inv(plane[:2])

    def _states(self, points: Array) -> Array:
        return np.asarray(points @ self._plane[:2] + self._plane[2])

    def _maps(self, pieces: Pieces) -> Array:
        """(pieces, 3, 2): the next position in terms of (u, v, 1)."""
        return np.asarray((pieces.values[:, :3] - [[0, 0], [0, 0], self._plane[2]]) @ self._inverse)

    def _moves(self, pieces: Pieces) -> Array:
        """How far each corner moves in a step."""
        corners, maps = pieces.vertices[:, :2], self._maps(pieces)[owners(Polygons(*pieces[:3]))]
        return np.asarray(np.einsum("vi,vij->vj", corners, maps[:, :2]) + maps[:, 2] - corners)

    def equilibria(self) -> list[Equilibrium]:
        stepped = self._stepper.step(square_of(self._plane))
        zeros = list(filter(self._is_reached, self._zeros(stepped.pieces)))
        found = [
            self._described([zeros[each] for each in group])
            for group in _touching([z.corners for z in zeros])
        ]
        if self._flow.policy.head.discrete:
            still = [each.corners for each in zeros]
            shapes = [
                shape
                for shape in self._sliding(stepped)
                if all(distances_to(other, shape.mean(axis=0)[None])[0] > 10 * _ACROSS for other in still)
            ]
            for group in _touching(shapes):
                extent = tuple(self._states(shapes[each]) for each in group if len(shapes[each]) > 1)
                state = self._states(shapes[group[0]].mean(axis=0))
                found.append(Equilibrium(state, NO_POLES, None, "sliding", True, extent))
        return found

    def _is_reached(self, zeros: _Zeros) -> bool:
        """On a decision boundary, the tie may go to an action that moves on."""
        middle = (zeros.corners.mean(axis=0, keepdims=True) + 1) / 2
        return not self._flow.policy.head.discrete or bool(abs(self._flow.moves(middle)).max() <= _ACROSS)

    def _zeros(self, pieces: Pieces) -> Iterator[_Zeros]:
        moves, maps, first = self._moves(pieces), self._maps(pieces), pieces.offsets[:-1]
        errors = _ROUNDING * np.maximum(abs(maps).max(axis=1), 1 + abs(self._plane[2] @ self._inverse))
        reach = errors + _NEAR * abs(maps[:, :2] - np.eye(2)).max(axis=1)
        may_stop = (np.minimum.reduceat(moves, first) <= reach) & (
            np.maximum.reduceat(moves, first) >= -reach
        )
        for piece in np.flatnonzero(may_stop.all(axis=1)).tolist():
            corners = pieces.vertices[pieces.offsets[piece] : pieces.offsets[piece + 1], :2]
            slopes, offset = (maps[piece, :2] - np.eye(2)) / errors[piece], maps[piece, 2] / errors[piece]
            if len(still := _still_part(corners, slopes, offset)):
                yield _Zeros(still, maps[piece, :2].T)

    def _described(self, group: list[_Zeros]) -> Equilibrium:
        sets = [each for each in group if len(each.corners) > 1]
        if sets:
            parts, is_area = (
                [self._states(each.corners) for each in sets],
                any(len(each.corners) > 2 for each in sets),
            )
            return of_a_set(parts, [each.jacobian for each in sets], _ROUNDING, True, is_area)
        point = group[0].corners[0]
        local = next(filter(None, (self._around(point, radius) for radius in _RADII)), None)
        jacobians = [each.jacobian for each in group] if local is None else [*self._maps(local[1])[:, :2].mT]
        worst = max(jacobians, key=lambda each: abs(poles_of(each)[0]))
        stable, kind = None, "undecided"  # as it stays if the loop jumps here
        if local and np.allclose(jacobians, worst, rtol=_ROUNDING, atol=_ROUNDING):
            stable, kind = linear_verdict(worst, _ROUNDING)
        elif local and self._repels(local[1]):
            stable, kind = False, "unstable"
        elif local and self._contracts(point, local[0]):
            stable, kind = True, "stable"
        return Equilibrium(self._states(point), poles_of(worst), stable, kind, True)

    def _small_square(self, point: Array, radius: float) -> Pieces:
        return square_of(np.vstack([radius * self._plane[:2], self._states(point)]))

    def _around(self, point: Array, radius: float) -> tuple[float, Pieces] | None:
        """A step on a small square, if all its pieces keep the point still.

        Their maps are scaled to the whole.
        """
        pieces = self._stepper.step(self._small_square(point, radius)).pieces
        if not self._all_fix(point, radius, pieces):
            return None
        return radius, pieces._replace(values=pieces.values / [[radius], [radius], [1], [1]])

    def _all_fix(self, point: Array, radius: float, pieces: Pieces) -> bool:
        return bool(abs(self._maps(pieces)[:, 2] - point).max() <= 1e-5 * radius)

    def _repels(self, local: Pieces) -> bool:
        """Whether a ray from it stays in one piece, and is stretched."""
        for piece, jacobian in enumerate(self._maps(local)[:, :2].mT):
            corners = local.vertices[local.offsets[piece] : local.offsets[piece + 1], :2]
            for pole, direction in zip((found := np.linalg.eig(jacobian)).eigenvalues, found.eigenvectors.T):
                if pole.imag == 0 and pole.real > 1 + _ROUNDING**0.5:
                    rays = np.outer([0.5, -0.5], direction.real)
                    if distances_to(corners, rays).min() < _NEAR:
                        return True
        return False

    def _contracts(self, point: Array, radius: float) -> bool:
        """Near the point the loop scales with the distance, so it is stable if each part of a square around
        it lands well inside that square after some number of steps.
        """
        radius /= 16  # room for the states to overshoot
        pieces = self._small_square(point, radius)
        for _ in range(_MOST_STEPS):
            pieces = self._stepper.step(pieces).pieces
            if len(pieces.areas) > _MOST_LOCAL_PIECES or not self._all_fix(point, radius, pieces):
                return False
            distances = abs(self._moves(pieces) + pieces.vertices[:, :2] - point).max(axis=1) / radius
            farthest = np.maximum.reduceat(distances, pieces.offsets[:-1])
            if not _SHRUNK < farthest.max() < 1e6:
                return bool(farthest.max() <= _SHRUNK)
            pieces = take(pieces, np.flatnonzero(farthest > _SHRUNK))
        return False

    def _sliding(self, stepped: Stepped) -> Iterator[Array]:
        """Points and segments of decision boundaries at which the actions on their sides cancel out."""
        pieces, choices = stepped.pieces, stepped.cases
        identity = square_of(self._plane).values
        for choice in np.unique(choices, axis=0) if self._flow.dynamics.network else ():
            # Cut until the motion under every action is affine on each piece.
            count = len(pieces.areas)
            actions = self._stepper.constant(np.tile(choice, (count, 1)))
            pieces, parents = self._stepper.move(pieces, np.repeat(identity, count, axis=0), actions)
            choices = choices[parents]
        outlines = Polygons(*pieces[:3])
        starts, own = pieces.vertices[:, :2], choices[owners(outlines)]
        sides = starts[next_corners(outlines)] - starts
        outward = sides @ [[0, -1], [1, 0]] / np.maximum(np.linalg.norm(sides, axis=1), 1e-300)[:, None]
        other = self._flow.actions((starts + sides / 2 + _ACROSS * outward + 1) / 2).reshape(own.shape)
        for edge in np.flatnonzero((own != other).any(axis=1)).tolist():
            ends = np.array([starts[edge], starts[edge] + sides[edge]])
            here, there = (
                self._flow.under((ends + 1) / 2, np.tile(each[edge], (2, 1))) for each in (own, other)
            )
            for shape in (*_parallel(ends, here, there, outward[edge]), ends[:1]):
                if self._flow.slides_at((shape.mean(axis=0) + 1) / 2, _ACROSS / 2, _ACROSS):
                    yield shape


def _still_part(corners: Array, slopes: Array, offset: Array) -> Array:
    """The corners of the part of a polygon where `point @ slopes + offset` is zero, to within 1."""
    along, sizes, onto = np.linalg.svd(slopes)
    if sizes[1] > 1:
        point = np.linalg.solve(slopes.T, -offset)[None]
        return point if distances_to(corners, point)[0] <= _NEAR else point[:0]
    if sizes[0] <= 1:
        return corners if abs(offset).max() <= 1 else corners[:0]
    if abs(offset @ onto[1]) > 1:
        return corners[:0]
    heights = corners @ along[:, 0] + offset @ onto[0] / sizes[0]
    following, later = np.roll(corners, -1, axis=0), np.roll(heights, -1)
    crosses = (heights * later < 0) & (np.minimum(abs(heights), abs(later)) > _NEAR)
    shares = heights[crosses] / (heights - later)[crosses]
    points = np.r_[
        corners[abs(heights) <= _NEAR], corners[crosses] + shares[:, None] * (following - corners)[crosses]
    ]
    if not len(points):
        return corners[:0]
    ends = points[np.argsort(points @ along[:, 1])[[0, -1]]]
    return np.asarray(ends if np.linalg.norm(ends[1] - ends[0]) > 10 * _NEAR else ends[:1])


def _parallel(ends: Array, here: Array, there: Array, outward: Array) -> Iterator[Array]:
    """Where on an edge two motions, given at its ends, are parallel. A span ends where one turns."""
    (u, v), (other_u, other_v) = (
        [np.array([each[1] - each[0], each[0]]) for each in moves.T] for moves in (here, there)
    )
    cross = np.convolve(u, other_v) - np.convolve(v, other_u)
    size = np.convolve(abs(u), abs(other_v)).max() + np.convolve(abs(v), abs(other_u)).max()
    cross[abs(cross) <= _NEAR * size] = 0.0
    pressing = np.array([here @ outward, -there @ outward])  # at both ends
    if cross.any():
        shares = [
            root.real for root in np.roots(cross) if root.imag == 0 and -_NEAR <= root.real <= 1 + _NEAR
        ]
        spans = [[share] for share in shares]
    else:
        turns = [float(first / (first - last)) for first, last in pressing if first * last < 0]
        spans = [list(span) for span in pairwise(sorted([0.0, 1.0, *turns]))]
    return (ends[0] + np.outer(span, ends[1] - ends[0]) for span in spans)


def _touching(shapes: list[Array]) -> list[list[int]]:
    if not shapes:
        return []
    corners, owner = np.concatenate(shapes), np.repeat(np.arange(len(shapes)), list(map(len, shapes)))
    links: list[set[int]] = [set() for _ in shapes]
    for index, shape in enumerate(shapes):
        is_close = ((corners > shape.min(axis=0) - _ACROSS) & (corners < shape.max(axis=0) + _ACROSS)).all(
            axis=1
        )
        for other in owner[is_close][distances_to(shape, corners[is_close]) <= _ACROSS].tolist():
            links[index].add(other)
            links[other].add(index)
    return connected(len(shapes), lambda index: sorted(links[index]))
