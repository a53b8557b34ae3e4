"""Drivers for polygons that carry affine values: cut them by a network, and divide them among cases."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...errors import LimitError
from ...mapping.planes import window_plane
from ...mapping.precision import require_cuttable
from ...policy.lowering import TOLERANCE
from ...policy.policy import Policy
from ...regions.polygons import Polygons, subset
from ...space.window import Window
from ...support.arrays import Array
from ..raster.scan_conversion import stretch
from ..stack_layout import stacked_with_output
from . import square_driver
from .cases import Cases, divide
from .polygon_stack import SQUARE, Pieces
from .square_cutter import DONE, OUTPUT_FULL, cut_each

_NO_REMEDY = "Only its sampled map can be trusted."


class Divided(NamedTuple):
    pieces: Pieces
    parents: Array
    cases: Array


def in_window(cells: Pieces | square_driver.Cells, window: Window) -> Polygons:
    vertices = np.empty((len(cells.vertices), 2))
    stretch(np.ascontiguousarray(cells.vertices[:, :2]), np.array([window.x, window.y]), vertices)
    return Polygons(vertices, cells.offsets, cells.areas * (window.area / 4))


def square_of(plane: Array) -> Pieces:
    """The whole square, with the values that `plane` (3, count) gives in terms of (u, v, 1)."""
    values = np.vstack([plane, TOLERANCE * abs(plane).sum(axis=0)])
    return Pieces(SQUARE.copy(), np.array([0, 4]), np.array([4.0]), values[None])


def take(pieces: Pieces, rows: Array) -> Pieces:
    outlines = subset(Polygons(*pieces[:3]), rows)
    return Pieces(outlines.vertices, outlines.offsets, outlines.areas, pieces.values[rows])


def part(pieces: Pieces, start: int, stop: int) -> Pieces:
    ends = pieces.offsets[start : stop + 1]
    return Pieces(
        pieces.vertices[ends[0] : ends[-1]],
        ends - ends[0],
        pieces.areas[start:stop],
        pieces.values[start:stop],
    )


def join(parts: Sequence[Pieces]) -> Pieces:
    if len(parts) == 1:
        return parts[0]
    offsets = np.r_[0, np.cumsum(np.concatenate([np.diff(each.offsets) for each in parts]))]
    vertices, _, areas, values = map(np.concatenate, zip(*parts))
    return Pieces(vertices, offsets, areas, values)


def output_pieces(policy: Policy, window: Window, threads: int, max_regions: int) -> tuple[Pieces, Array]:
    """A window's regions with the network's output as their values, and their patterns."""
    plane = window_plane(policy, window)
    stack, divisors = stacked_with_output(policy.network, plane)
    require_cuttable(policy.network, stack, plane, _NO_REMEDY)
    cells = square_driver.cut_square(stack, threads, max_regions, n_values=len(divisors))
    return Pieces(*cells[1:4], _unscaled(cells.values, divisors)), cells.patterns


def _unscaled(values: Array, divisors: Array) -> Array:
    return np.asarray(values.reshape(len(values), -1) * np.tile(divisors, 4)).reshape(values.shape)


class Refiner(threading.local):
    """Cuts pieces by a policy's network. Each thread gets buffers of its own."""

    def __init__(self, policy: Policy, max_pieces: int) -> None:
        self._network, self._divisors = stacked_with_output(policy.network, None)
        self._stack, self._most = (
            square_driver.new_stack(self._network, square_driver.FRAMES, square_driver.VERTICES),
            max_pieces,
        )
        scaling, size = policy.normalizer, policy.state_dim
        self._scaling = np.array([scaling.mean, scaling.std] if scaling else [[0.0] * size, [1.0] * size])

    def cut(self, pieces: Pieces) -> tuple[Pieces, Array]:
        """The pieces' first values are its raw inputs.

        Returns parts whose values are its output, and their parents.
        """
        parts, parents, done, room = (
            list[Pieces](),
            [],
            0,
            2 * len(pieces.areas) + square_driver.REGIONS_PER_TASK,
        )
        while done < len(pieces.areas) or not parts:
            out = square_driver.new_output(self._network, room, len(self._stack.values), len(self._divisors))
            origins = np.empty(room, np.int64)
            status, count, done = cut_each(
                self._network, self._stack, out, pieces, self._scaling, origins, done
            )
            offsets = np.concatenate([[0], out.ends[:count]])
            values = _unscaled(out.values[:count], self._divisors) if count else out.values[:0]
            parts.append(Pieces(out.vertices[: offsets[-1]], offsets, out.areas[:count], values))
            parents.append(origins[:count])
            if status == OUTPUT_FULL and room > self._most:
                raise too_many_pieces(self._most)
            if status == OUTPUT_FULL:
                room *= 4
            elif status != DONE:
                self._stack = square_driver.grown_stack(self._network, self._stack, status)
        return join(parts), np.concatenate(parents)


def too_many_pieces(limit: int, how_many: str = "more than") -> LimitError:
    return LimitError(
        f"too many pieces: there would be {how_many} the limit of {limit:,}. "
        f"Use fewer steps or a smaller window, "
        "or raise it with --max-pieces (max_pieces= in Python)."
    )


def cases_of(conditions: Sequence[Array], is_strict: Sequence[Sequence[bool]] | None = None) -> Cases:
    """Each case has a row of weights for each of its conditions, with the constant last."""
    weights = np.concatenate(conditions).astype(float)
    strict = np.zeros(len(weights), bool) if is_strict is None else np.concatenate(is_strict).astype(bool)
    return Cases(weights, strict, np.cumsum([0, *map(len, conditions)]))


def divided(pieces: Pieces, cases: Cases) -> Divided:
    """What meets no case is dropped."""
    sizes = pieces.offsets[1:] - pieces.offsets[:-1]
    most = int(sizes.max(initial=0)) + 2 * len(cases.weights) + 2
    room, scratch = len(sizes) + len(sizes) // 2 + 16, (np.empty((3, most, 4)), np.empty(most))
    while True:
        vertices, values = np.empty((5 * room + most, 4)), np.empty((room, *pieces.values.shape[1:]))
        out, origins = (
            Pieces(vertices, np.empty(room + 1, np.int64), np.empty(room), values),
            np.empty((2, room), np.int64),
        )
        if (count := divide(cases, pieces, out, origins, *scratch)) >= 0:
            kept = Pieces(
                vertices[: out.offsets[count]], out.offsets[: count + 1], out.areas[:count], values[:count]
            )
            return Divided(kept, origins[0, :count], origins[1, :count])
        room *= 3
