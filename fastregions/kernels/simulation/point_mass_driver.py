"""The driver that lays an actor out for the compiled point-mass loop, and runs it."""

import math
from collections.abc import Sequence

import numpy as np

from ...policy.activations import Activation
from ...support.arrays import Array
from ..simd import LANES
from ..vector_activations import CODES, MOST_PARAMETERS
from .point_mass_loop import MASSES_AT_ONCE, PointMassActor, PointMassSteps, play


def simulate(
    layers: Sequence[tuple[Array, Array]],
    activation: Activation,
    scaling: Array,
    log_std_range: Array,
    squashed: bool,
    starts: Array,
    noise: Array,
) -> PointMassSteps:
    """Take a step for each row of `noise` (steps, masses). `PointMassActor` explains the other arguments."""
    widths = np.array([2, *(len(bias) for _, bias in layers)])
    activation_parameters = np.zeros((MOST_PARAMETERS, LANES))
    for row, argument in zip(activation_parameters, activation.arguments):
        row.fill(argument)
    actor = PointMassActor(
        parameters=np.concatenate([np.column_stack([bias, weight]).ravel() for weight, bias in layers]),
        widths=widths,
        activation=CODES[activation.name],
        activation_parameters=activation_parameters,
        scaling=scaling,
        log_std_range=log_std_range,
        squashed=squashed,
        values=np.zeros((2, widths.max(), math.ceil(noise.shape[1] / MASSES_AT_ONCE) * MASSES_AT_ONCE)),
    )
    states, next_states = np.empty((2, *noise.shape, 2))
    draws, pushes, rewards = np.empty((3, *noise.shape))
    out = PointMassSteps(states, draws, pushes, rewards, next_states, truncated=np.empty(noise.shape, bool))
    play(actor, starts[0].copy(), starts, noise, out)
    return out
