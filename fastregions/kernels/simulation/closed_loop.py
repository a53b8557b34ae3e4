"""Follow a policy's deterministic action for many steps, under the law of a built-in environment."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...episodes.physics import CALLED_BY_LAWS, LawResult
from ...support.arrays import Array
from ..jit import helper, kernel, shared_with_python
from ..simd import LANES
from .lane_network import LaneNetwork, forward

for _function in CALLED_BY_LAWS:
    shared_with_python(_function)


class ActionRule(NamedTuple):
    """How outputs become one action. A choice is the option with the greatest output.

    For a continuous action, the output is clipped, then goes through tanh if it is squashed, and last is
    scaled and offset.
    """

    n_options: int = 0  # 0 if the action is continuous
    lowest: float = -math.inf
    highest: float = math.inf
    is_squashed: bool = False
    scale: float = 1.0
    offset: float = 0.0


@helper
def _action(rule: ActionRule, outputs: Array, lane: int) -> float:
    if rule.n_options:
        best = 0
        for option in range(1, rule.n_options):
            if outputs[option, lane] > outputs[best, lane]:
                best = option
        return float(best)
    clipped = min(max(outputs[0, lane], rule.lowest), rule.highest)
    return rule.offset + rule.scale * (math.tanh(clipped) if rule.is_squashed else float(clipped))


@cache
def _kernel_for(law: Callable[[Any, Any], LawResult]) -> Callable[..., None]:
    """Each law has a kernel of its own, so that nobody waits for another environment's to compile."""
    shared_with_python(law)

    def follow(network: LaneNetwork, rule: ActionRule, path: Array, rewards: Array, ends: Array) -> None:
        for step in range(len(rewards)):
            states = path[step]
            for column in range(states.shape[1]):
                lane = column % LANES
                if lane == 0:
                    forward(network, states, column)
                action = _action(rule, network.outputs, lane)
                values, rewards[step, column], ends[step, column] = law(states[:, column], action)
                for axis in range(len(values)):
                    path[step + 1, axis, column] = values[axis]

    follow.__qualname__ = f"follow_{law.__name__}"  # Numba's cache then keeps each law's in its own file.
    return kernel(follow)


def roll_out(
    law: Callable[[Any, Any], LawResult], network: LaneNetwork, rule: ActionRule, starts: Array, steps: int
) -> tuple[Array, Array, Array]:
    """Take that many steps from (n, state_dim) `starts`, even past the end of an episode.

    Returns the (steps, state_dim, n) states after each step, and (steps, n) rewards and terminations.
    """
    count, state_dim = starts.shape
    path = np.empty((1 + steps, state_dim, count))
    path[0] = starts.T
    rewards, terminated = np.empty((steps, count)), np.empty((steps, count), bool)
    _kernel_for(law)(network, rule, path, rewards, terminated)
    return path[1:], rewards, terminated
