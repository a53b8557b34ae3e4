"""Many point masses and the policy that drives them, stepped together in one compiled loop."""

import math
from typing import NamedTuple

from ...episodes.point_mass import EPISODE_STEPS, advance
from ...support.arrays import Array
from ..jit import helper, kernel
from ..simd import LANES, load, multiply_add, splat, store
from ..vector_activations import activate

_advance = helper(advance)


class Played(NamedTuple):
    """Each array is (steps, masses, ...)."""

    states: Array
    draws: Array  # from the Gaussian, before squashing or clipping
    pushes: Array
    rewards: Array
    next_states: Array
    truncated: Array


class Actor(NamedTuple):
    parameters: Array  # for each unit, its bias and then its weights; the outputs are the mean and log-std
    sizes: Array
    activation: int
    activation_parameters: Array
    scaling: Array  # (2, 2): the inputs' means, then their stds
    log_std_range: Array
    squashed: bool
    values: Array  # (2, widest layer, masses): scratch for two layers


@helper
def _forward(actor: Actor) -> None:
    """Masses are the vector's lanes. Layer l reads `values[l % 2]` and writes the other half."""
    _, widest, lanes = actor.values.shape
    at, one, other = 0, splat(actor.activation_parameters[0]), splat(actor.activation_parameters[1])
    for layer in range(len(actor.sizes) - 1):
        inputs, outputs = (layer & 1) * widest * lanes, (1 - (layer & 1)) * widest * lanes
        code = actor.activation if layer + 2 < len(actor.sizes) else -1
        for unit in range(actor.sizes[layer + 1]):
            for lane in range(0, lanes, 2 * LANES):
                first = second = splat(actor.parameters[at])
                for source in range(actor.sizes[layer]):
                    weight, row = splat(actor.parameters[at + 1 + source]), inputs + source * lanes + lane
                    first = multiply_add(weight, load(actor.values, row), first)
                    second = multiply_add(weight, load(actor.values, row + LANES), second)
                store(actor.values, outputs + unit * lanes + lane, activate(code, first, one, other))
                store(actor.values, outputs + unit * lanes + lane + LANES, activate(code, second, one, other))
            at += 1 + actor.sizes[layer]


@kernel
def play(actor: Actor, states: Array, starts: Array, noise: Array, out: Played) -> None:
    values, last = actor.values, (len(actor.sizes) - 1) & 1
    for step in range(len(noise)):
        for mass in range(len(states)):
            for axis in range(2):
                out.states[step, mass, axis] = states[mass, axis]
                values[0, axis, mass] = (states[mass, axis] - actor.scaling[0, axis]) / actor.scaling[1, axis]
        _forward(actor)
        for mass in range(len(states)):
            log_std = min(max(values[last, 1, mass], actor.log_std_range[0]), actor.log_std_range[1])
            draw = values[last, 0, mass] + math.exp(log_std) * noise[step, mass]
            push = (
                0.0 if math.isnan(draw) else math.tanh(draw) if actor.squashed else min(max(draw, -1.0), 1.0)
            )
            x, v, out.rewards[step, mass] = _advance(states[mass, 0], states[mass, 1], push)
            out.draws[step, mass], out.pushes[step, mass] = draw, push
            out.next_states[step, mass, 0], out.next_states[step, mass, 1] = x, v
            episode, clock = divmod(step + 1, EPISODE_STEPS)
            out.truncated[step, mass] = clock == 0
            if clock == 0:
                x, v = starts[episode, mass, 0], starts[episode, mass, 1]
            states[mass, 0], states[mass, 1] = x, v
