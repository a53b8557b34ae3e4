"""A plain stack of layers as the rollouts read it, and its forward pass for a state in each lane."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...policy.activations import Activation
from ...support.arrays import Array
from ..buffers import aligned_zeros
from ..jit import helper, subroutine
from ..simd import LANES, load, multiply_add, splat, store
from ..vector_activations import CODES, MOST_PARAMETERS, activate

_GROUP = 4  # units whose sums stay in registers, and share each load of an input


class LaneNetwork(NamedTuple):
    """It holds its own working space, so each thread needs its own."""

    parameters: Array  # for each group of units in turn, their biases, and then their weights on each input
    widths: Array  # of the input and of each layer
    activation: int
    activation_parameters: Array  # (parameters, LANES)
    scaling: Array  # (2, inputs): the means of the inputs, and then their standard deviations
    input_limit: float  # Normalised inputs are clipped to plus or minus this.
    values: Array  # (2, widest layer, LANES): layer k reads `values[k % 2]` and writes the other half
    outputs: Array  # the half of `values` that the last layer writes


def lane_network(
    layers: Sequence[tuple[Array, Array]],
    activation: Activation,
    scaling: Array,
    input_limit: float = math.inf,
) -> LaneNetwork:
    """`layers` are (weight, bias) pairs. All but the last have the `activation`."""
    widths = np.array([len(scaling[0]), *(len(bias) for _, bias in layers)])
    activation_parameters = np.zeros((MOST_PARAMETERS, LANES))
    for row, argument in zip(activation_parameters, activation.arguments):
        row.fill(argument)
    values = aligned_zeros(2 * _in_whole_groups(widths.max()) * LANES).reshape(2, -1, LANES)
    return LaneNetwork(
        parameters=np.concatenate([_grouped(weight, bias) for weight, bias in layers]),
        widths=widths,
        activation=CODES[activation.name],
        activation_parameters=activation_parameters,
        scaling=scaling,
        input_limit=input_limit,
        values=values,
        outputs=values[len(layers) % 2],
    )


def _in_whole_groups(width: int) -> int:
    return math.ceil(width / _GROUP) * _GROUP


def _grouped(weight: Array, bias: Array) -> Array:
    """A layer's part of `LaneNetwork.parameters`. Zeros fill its last group."""
    width, n_inputs = weight.shape
    units = np.zeros((_in_whole_groups(width), 1 + n_inputs))
    units[:width, 0] = bias
    units[:width, 1:] = weight
    return units.reshape(-1, _GROUP, 1 + n_inputs).mT.ravel()


@helper
def _sum_group(parameters: Array, inputs: Array, n_inputs: int, sums: Array) -> None:
    """Write the first rows of `sums`, for the group of units with which `parameters` begins."""
    a, b, c, d = splat(parameters[0]), splat(parameters[1]), splat(parameters[2]), splat(parameters[3])
    for source in range(n_inputs):
        value = load(inputs, source * LANES)
        at = _GROUP * (1 + source)
        a = multiply_add(splat(parameters[np.uint64(at)]), value, a)
        b = multiply_add(splat(parameters[np.uint64(at + 1)]), value, b)
        c = multiply_add(splat(parameters[np.uint64(at + 2)]), value, c)
        d = multiply_add(splat(parameters[np.uint64(at + 3)]), value, d)
    store(sums, 0, a)
    store(sums, LANES, b)
    store(sums, 2 * LANES, c)
    store(sums, 3 * LANES, d)


@subroutine
def forward(network: LaneNetwork, states: Array, first: int) -> None:
    """Fill `network.outputs`, with a lane for each column of (state_dim, n) `states` from `first` on."""
    for axis in range(len(states)):
        mean, std = network.scaling[0, axis], network.scaling[1, axis]
        for lane in range(min(LANES, states.shape[1] - first)):
            scaled = (states[axis, first + lane] - mean) / std
            network.values[0, axis, lane] = min(max(scaled, -network.input_limit), network.input_limit)
    n_layers = len(network.widths) - 1
    at = 0
    for layer in range(n_layers):
        inputs, sums = network.values[layer % 2], network.values[(layer + 1) % 2]
        n_inputs, width = network.widths[layer], network.widths[layer + 1]
        for unit in range(0, width, _GROUP):
            _sum_group(network.parameters[at:], inputs, n_inputs, sums[unit:])
            at += _GROUP * (1 + n_inputs)
        if layer + 1 < n_layers:
            for index in range(0, width * LANES, LANES):
                z = load(sums, index)
                store(sums, index, activate(network.activation_parameters, 0, LANES, network.activation, z))
