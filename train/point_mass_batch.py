"""Many point masses and the policy that drives them, stepped together in one compiled loop."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..kernels.jit import helper, kernel
from ..kernels.simd import LANES, larger, load, multiply_add, splat, store
from ..policy import Policy
from .point_mass import EPISODE_STEPS, GOAL, TIME_STEP, TOP_SPEED


class Played(NamedTuple):
    """Each array is (steps, masses, ...)."""

    states: Array
    draws: Array  # from the Gaussian, before squashing or clipping
    pushes: Array
    rewards: Array
    next_states: Array
    truncated: Array


class _Actor(NamedTuple):
    parameters: Array  # for each unit, its bias and then its weights; the outputs are the mean and log-std
    sizes: Array
    scaling: Array  # (2, 2): the inputs' means, then their stds
    log_std_range: Array
    squashed: bool
    values: Array  # (2, widest layer, masses): scratch for two layers


def can_play(policy: Policy) -> bool:
    head = policy.head
    bounds = head.low is not None and (head.low == -1).all() and np.all(head.high == 1)
    plain = head.kind in ("clip", "tanh") and head.mean_clip is None and head.log_std is not None
    return bool(policy.activation == "relu" and not policy.input_clip and plain and bounds)


def play(policy: Policy, starts: Array, noise: Array) -> Played:
    """Take a step for each row of `noise` (steps, masses). Episode e of each mass begins at `starts[e]`."""
    head, (weight, bias), shape = policy.head, policy.layers[-1], noise.shape
    std_weight = np.zeros_like(weight) if head.std_weight is None else head.std_weight
    layers = [*policy.layers[:-1], (np.vstack([weight, std_weight]), np.r_[bias, head.log_std])]
    sizes = np.array([2, *policy.hidden, 2])
    scaling = policy.normalizer
    actor = _Actor(
        np.concatenate([np.column_stack([bias, weight]).ravel() for weight, bias in layers]),
        sizes,
        np.array([scaling.mean, scaling.std] if scaling else [[0.0, 0.0], [1.0, 1.0]]),
        np.array([-700.0, 700.0]) if head.log_std_range is None else head.log_std_range,
        head.kind == "tanh",
        np.zeros((2, sizes.max(), -(-shape[1] // (2 * LANES)) * 2 * LANES)),
    )
    pairs, singles = np.empty((2, *shape, 2)), np.empty((3, *shape))
    played = Played(pairs[0], singles[0], singles[1], singles[2], pairs[1], np.empty(shape, bool))
    _play(actor, starts[0].copy(), starts, noise, played)
    return played


@helper
def _forward(actor: _Actor) -> None:
    """Masses are the vector's lanes. Layer l reads `values[l % 2]` and writes the other half."""
    _, widest, lanes = actor.values.shape
    at = 0
    for layer in range(len(actor.sizes) - 1):
        inputs, outputs = (layer & 1) * widest * lanes, (1 - (layer & 1)) * widest * lanes
        floor = splat(0.0 if layer + 2 < len(actor.sizes) else -math.inf)
        for unit in range(actor.sizes[layer + 1]):
            for lane in range(0, lanes, 2 * LANES):
                first = second = splat(actor.parameters[at])
                for source in range(actor.sizes[layer]):
                    weight, row = splat(actor.parameters[at + 1 + source]), inputs + source * lanes + lane
                    first = multiply_add(weight, load(actor.values, row), first)
                    second = multiply_add(weight, load(actor.values, row + LANES), second)
                store(actor.values, outputs + unit * lanes + lane, larger(first, floor))
                store(actor.values, outputs + unit * lanes + lane + LANES, larger(second, floor))
            at += 1 + actor.sizes[layer]


@kernel
def _play(actor: _Actor, states: Array, starts: Array, noise: Array, out: Played) -> None:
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
            x = states[mass, 0] + (states[mass, 1] * TIME_STEP + push * TIME_STEP**2 / 2)
            v = min(max(states[mass, 1] + push * TIME_STEP, -TOP_SPEED), TOP_SPEED)
            penalty = 0.01 if abs(abs(v) - TOP_SPEED) < 0.001 else 0.0
            out.draws[step, mass], out.pushes[step, mass] = draw, push
            out.rewards[step, mass] = 1 - 0.01 * abs(x - GOAL) - 0.001 * abs(push) - penalty
            out.next_states[step, mass, 0], out.next_states[step, mass, 1] = x, v
            episode, clock = divmod(step + 1, EPISODE_STEPS)
            out.truncated[step, mass] = clock == 0
            if clock == 0:
                x, v = starts[episode, mass, 0], starts[episode, mass, 1]
            states[mass, 0], states[mass, 1] = x, v
