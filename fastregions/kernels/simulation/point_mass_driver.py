"""The driver that lays an actor out for the compiled point-mass loop, and runs it."""

from collections.abc import Sequence

import numpy as np

from ...policy.activations import Activation
from ...support.arrays import Array
from .lane_network import lane_network
from .point_mass_loop import PointMassActor, PointMassSteps, play


def simulate(
    layers: Sequence[tuple[Array, Array]],
    activation: Activation,
    scaling: Array,
    log_std_range: Array,
    squashed: bool,
    starts: Array,
    noise: Array,
) -> PointMassSteps:
    """Take a step for each row of `noise` (steps, masses).

    `lane_network` and `PointMassActor` explain the other arguments.
    """
    actor = PointMassActor(lane_network(layers, activation, scaling), log_std_range, squashed)
    states, next_states = np.empty((2, *noise.shape, 2))
    draws, pushes, rewards = np.empty((3, *noise.shape))
    out = PointMassSteps(states, draws, pushes, rewards, next_states, truncated=np.empty(noise.shape, bool))
    play(actor, starts[0].T.copy(), starts, noise, out)
    return out
