"""The compiled worker that steps many point masses, and the policy that drives them, in one loop."""

import math
from typing import NamedTuple

from ...episodes.point_mass import EPISODE_STEPS, advance
from ...support.arrays import Array
from ..jit import helper, kernel
from ..simd import LANES
from .lane_network import LaneNetwork, forward

_advance = helper(advance)


class PointMassSteps(NamedTuple):
    """What happened at each step. Each array is (steps, masses, ...)."""

    states: Array
    draws: Array  # from the Gaussian, before squashing or clipping
    pushes: Array
    rewards: Array
    next_states: Array
    truncated: Array


class PointMassActor(NamedTuple):
    """A network whose two outputs are a Gaussian's mean and the log of its spread."""

    network: LaneNetwork
    log_std_range: Array
    squashed: bool  # whether a draw goes through tanh, or else is clipped to ±1


@helper
def _push(draw: float, squashed: bool) -> float:
    if math.isnan(draw):
        return 0.0
    return math.tanh(draw) if squashed else min(max(draw, -1.0), 1.0)


@kernel
def play(actor: PointMassActor, states: Array, starts: Array, noise: Array, out: PointMassSteps) -> None:
    """Step (2, masses) `states` once for each row of `noise`. Each episode takes the next of `starts`."""
    for step in range(len(noise)):
        episode, steps_into_episode = divmod(step + 1, EPISODE_STEPS)
        for mass in range(states.shape[1]):
            lane = mass % LANES
            if lane == 0:
                forward(actor.network, states, mass)
            outputs = actor.network.outputs
            log_std = min(max(outputs[1, lane], actor.log_std_range[0]), actor.log_std_range[1])
            draw = outputs[0, lane] + math.exp(log_std) * noise[step, mass]
            push = _push(draw, actor.squashed)
            x, v, reward = _advance(states[0, mass], states[1, mass], push)
            out.states[step, mass, 0], out.states[step, mass, 1] = states[0, mass], states[1, mass]
            out.draws[step, mass] = draw
            out.pushes[step, mass] = push
            out.rewards[step, mass] = reward
            out.next_states[step, mass, 0], out.next_states[step, mass, 1] = x, v
            out.truncated[step, mass] = steps_into_episode == 0
            if steps_into_episode == 0:
                x, v = starts[episode, mass, 0], starts[episode, mass, 1]
            states[0, mass], states[1, mass] = x, v
