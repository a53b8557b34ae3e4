"""The compiled worker that steps many point masses, and the policy that drives them, in one loop."""

import math
from typing import NamedTuple

from ...episodes.point_mass import EPISODE_STEPS, advance
from ...support.arrays import Array
from ..jit import helper, kernel
from ..simd import LANES, load, multiply_add, splat, store
from ..vector_activations import NO_ACTIVATION, activate

MASSES_AT_ONCE = 2 * LANES  # Two vectors share each load of a weight.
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
    """A plain stack of layers, whose two outputs are a Gaussian's mean and the log of its spread."""

    parameters: Array  # for each unit in turn, its bias and then its weights
    widths: Array  # of the input and of each layer
    activation: int
    activation_parameters: Array  # (parameters, LANES)
    scaling: Array  # (2, 2): the means of the inputs, and then their standard deviations
    log_std_range: Array
    squashed: bool  # whether a draw goes through tanh, or else is clipped to ±1
    values: Array  # (2, widest layer, masses): layer k reads `values[k % 2]` and writes the other half


@helper
def _forward(actor: PointMassActor) -> None:
    _, widest, n_masses = actor.values.shape
    n_layers = len(actor.widths) - 1
    at = 0
    for layer in range(n_layers):
        inputs_at = (layer % 2) * widest * n_masses
        outputs_at = ((layer + 1) % 2) * widest * n_masses
        code = actor.activation if layer + 1 < n_layers else NO_ACTIVATION
        for unit in range(actor.widths[layer + 1]):
            for mass in range(0, n_masses, MASSES_AT_ONCE):
                first = second = splat(actor.parameters[at])
                for source in range(actor.widths[layer]):
                    weight = splat(actor.parameters[at + 1 + source])
                    source_at = inputs_at + source * n_masses + mass
                    first = multiply_add(weight, load(actor.values, source_at), first)
                    second = multiply_add(weight, load(actor.values, source_at + LANES), second)
                target = outputs_at + unit * n_masses + mass
                store(actor.values, target, activate(actor.activation_parameters, 0, LANES, code, first))
                store(
                    actor.values,
                    target + LANES,
                    activate(actor.activation_parameters, 0, LANES, code, second),
                )
            at += 1 + actor.widths[layer]


@helper
def _push(draw: float, squashed: bool) -> float:
    if math.isnan(draw):
        return 0.0
    return math.tanh(draw) if squashed else min(max(draw, -1.0), 1.0)


@kernel
def play(actor: PointMassActor, states: Array, starts: Array, noise: Array, out: PointMassSteps) -> None:
    """Step `states` once for each row of `noise`. After each episode they move to the next of `starts`."""
    inputs = actor.values[0]
    outputs = actor.values[(len(actor.widths) - 1) % 2]
    for step in range(len(noise)):
        for mass in range(len(states)):
            for axis in range(2):
                out.states[step, mass, axis] = states[mass, axis]
                inputs[axis, mass] = (states[mass, axis] - actor.scaling[0, axis]) / actor.scaling[1, axis]
        _forward(actor)
        episode, steps_into_episode = divmod(step + 1, EPISODE_STEPS)
        for mass in range(len(states)):
            log_std = min(max(outputs[1, mass], actor.log_std_range[0]), actor.log_std_range[1])
            draw = outputs[0, mass] + math.exp(log_std) * noise[step, mass]
            push = _push(draw, actor.squashed)
            x, v, reward = _advance(states[mass, 0], states[mass, 1], push)
            out.draws[step, mass] = draw
            out.pushes[step, mass] = push
            out.rewards[step, mass] = reward
            out.next_states[step, mass, 0], out.next_states[step, mass, 1] = x, v
            out.truncated[step, mass] = steps_into_episode == 0
            if steps_into_episode == 0:
                x, v = starts[episode, mass, 0], starts[episode, mass, 1]
            states[mass, 0], states[mass, 1] = x, v
