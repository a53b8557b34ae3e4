"""Cut pieces by a policy's head, so that its choice or its saturation is the same all over each."""

from typing import NamedTuple

import numpy as np

from ..kernels.exact.cases import Cases
from ..kernels.exact.piece_driver import cases_of, divided
from ..kernels.exact.piece_values import hold_at_limits
from ..kernels.exact.polygon_stack import Pieces
from ..policy.head import Head, saturation_limits
from ..support.arrays import Array


class Decided(NamedTuple):
    pieces: Pieces  # their values are still the output
    parents: Array
    # (pieces, components): each choice; or -1, 0 or 1 for an action at its low limit, free, or at
    # its high one
    cases: Array


class HeadCutter:
    def __init__(self, head: Head, n_outputs: int) -> None:
        self._head, units = head, np.eye(n_outputs + 1)
        self._limits = np.empty((2, n_outputs))
        self._limits[0], self._limits[1] = saturation_limits(head)
        if head.kind == "binary":
            self._components = [cases_of([-row[None], row[None]], [[False], [True]]) for row in units[:-1]]
        elif head.discrete:
            groups = np.split(units[:-1], np.cumsum(head.groups or [0])[:-1])
            self._components = [_greatest_of(group) for group in groups]
        else:
            self._components = [
                _between(row, units[-1], *limits) for row, limits in zip(units, self._limits.T)
            ]
        self._is_needed = head.discrete or bool(np.isfinite(self._limits).any())

    def cut(self, pieces: Pieces) -> Decided:
        parents, cases = (
            np.arange(len(pieces.areas)),
            np.zeros((len(pieces.areas), len(self._components)), np.int64),
        )
        for index, component in enumerate(self._components if self._is_needed else ()):
            pieces, origins, own = divided(pieces, component)
            parents, cases = parents.take(origins), cases.take(origins, axis=0)
            cases[:, index] = own if self._head.discrete else _SIDES.take(own)
        return Decided(pieces, parents, cases)

    def clipped(self, decided: Decided) -> Array:
        """The values of a continuous output, with each limit in place of an output that is clipped to it."""
        head, values = self._head, decided.pieces.values
        if head.kind != "clip" and (head.mean_clip is None or head.mean_clip > self._limits[1, 0]):
            return values
        values = values.copy()
        hold_at_limits(values, decided.cases, self._limits)
        return values


_SIDES = np.array([0, -1, 1])


def _greatest_of(options: Array) -> Cases:
    """As in argmax, a tie goes to the first."""
    others = [np.delete(np.arange(len(options)), option) for option in range(len(options))]
    conditions = [options[option] - options[rest] for option, rest in enumerate(others)]
    return cases_of(conditions, [(rest < option).tolist() for option, rest in enumerate(others)])


def _between(value: Array, one: Array, low: float, high: float) -> Cases:
    """In the order of `_SIDES`."""
    above_low = value - low * one if np.isfinite(low) else one
    below_high = high * one - value if np.isfinite(high) else one
    conditions = [np.array([above_low, below_high]), -above_low[None], np.array([above_low, -below_high])]
    return cases_of(conditions, [[True, True], [False], [True, False]])
