"""Take a piecewise-affine closed loop's step on whole polygons of states."""

from typing import NamedTuple

import numpy as np

from ..kernels.exact.piece_driver import Refiner
from ..kernels.exact.piece_values import carry_tolerances, move_affinely
from ..kernels.exact.polygon_stack import Pieces
from ..policy.lowering import TOLERANCE
from ..policy.policy import Policy
from ..support.arrays import Array
from .dynamics import Dynamics
from .head_cutter import HeadCutter


class Stepped(NamedTuple):
    pieces: Pieces  # their values are the next state
    parents: Array
    cases: Array  # of the policy's head


def is_piecewise_affine(policy: Policy) -> bool:
    return policy.piecewise_linear and policy.head.kind not in ("tanh", "beta") and policy.head.atoms is None


class _Function:
    """A policy, on pieces."""

    def __init__(self, policy: Policy, max_pieces: int) -> None:
        self.refiner, self.head = (
            Refiner(policy, max_pieces),
            HeadCutter(policy.head, policy.network.n_outputs),
        )
        self.is_discrete = policy.head.discrete

    def apply(self, pieces: Pieces) -> Stepped:
        """The values become its action, if that is continuous."""
        regions, parents = self.refiner.cut(pieces)
        decided = self.head.cut(regions)
        made = (
            decided.pieces if self.is_discrete else decided.pieces._replace(values=self.head.clipped(decided))
        )
        return Stepped(made, parents.take(decided.parents), decided.cases)


class Stepper:
    def __init__(self, policy: Policy, dynamics: Dynamics, max_pieces: int) -> None:
        self._policy, self._dynamics = _Function(policy, max_pieces), dynamics
        self._network = dynamics.network and _Function(dynamics.network, max_pieces)

    def step(self, pieces: Pieces) -> Stepped:
        """Their values are the state."""
        acted, parents, cases = self._policy.apply(pieces)
        actions = self.constant(cases) if self._policy.is_discrete else acted.values
        moved, origins = self.move(acted, pieces.values.take(parents, axis=0), actions)
        return (
            Stepped(moved, parents, cases)
            if origins is None
            else Stepped(moved, parents[origins], cases[origins])
        )

    def constant(self, choices: Array) -> Array:
        """Discrete actions as values."""
        assert self._dynamics.encode
        encoded = self._dynamics.encode(choices)
        return np.asarray(encoded[:, None] * [[0.0], [0.0], [1.0], [TOLERANCE]])

    def move(self, pieces: Pieces, states: Array, actions: Array) -> tuple[Pieces, Array | None]:
        """Pieces whose values are the next state; and their parents, if the dynamics cut them."""
        origins, matrix = None, self._dynamics.matrix
        if self._network:
            pieces, origins, _ = self._network.apply(pieces._replace(values=np.dstack([states, actions])))
            following, states = pieces.values, states[origins]
        else:
            assert matrix is not None
            following = np.empty(states.shape)
            move_affinely(matrix, states, actions, following)
        carry_tolerances(states, following)
        return pieces._replace(values=following), origins
