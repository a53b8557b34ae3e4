"""Lower a piecewise-linear network to a plain stack of leaky ReLU layers, which is what the kernels cut.

Each activation becomes a layer that has one unit for each of its hinges: hardtanh, for example, is z minus
two ReLUs. A value that a later step still needs, as with a skip connection, is copied through the layers in
between by *carried* units. Those have slope 1 everywhere, so they have no bit and cut nothing.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..support.arrays import Array
from .activations import Activation, Hinge
from .network import Network, Step

TOLERANCE = 2.0**-43  # A sum counts as zero if it is below this share of the size of its terms.


class Lowered(NamedTuple):
    """A layer of the stack. Its units with bits come first, and then the carried ones."""

    weight: Array  # on the units of the layer before, or on the inputs
    bias: Array
    leaks: Array  # for each unit with a bit, its slope where that bit is off
    first_bit: int  # where its bits start in a pattern


class _AffineValue(NamedTuple):
    """A value of the network, as an affine function of the units of the stack's latest layer."""

    blocks: list[tuple[int, Any]]  # For each run of units that it reads: the first, and a matrix or a factor.
    bias: Array


def lower(network: Network, with_output: bool = False) -> list[Lowered]:
    """With `with_output`, the stack ends in a layer of carried units that holds the network's output."""
    if not with_output and (plain := _as_plain_stack(network)):
        return plain
    order = network.order if with_output else network.hidden_order
    last_read = {term.source: place for place, (_, step) in enumerate(order) for term in step.terms}
    values = {0: _units(0, network.n_inputs)}
    width = network.n_inputs
    layers = []
    for place, (number, step) in enumerate(order):
        total = _total(step, values)
        if step.activation is None:
            values[number] = total
            continue

        # The new layer's first units are the hinges, and the step's value is their weighted sum.
        weight = _matrix(total, width)
        hinges = step.activation.hinges
        rows = [_hinge_rows(weight, total.bias, hinge) for hinge in hinges]
        blocks = [(index * step.width, hinge.weight) for index, hinge in enumerate(hinges)]
        if step.activation.kind.passes and last_read.get(number, 0) > place:
            blocks.append((step.n_bits, 1.0))
            rows.append((weight, total.bias))
        earlier_values = values
        values = {number: _AffineValue(blocks, 0 * step.bias)}

        # Its other units carry the earlier values that are still to be read.
        for source, value in earlier_values.items():
            if source != number and last_read.get(source, 0) > place:
                values[source] = _units(sum(len(bias) for _, bias in rows), len(value.bias))
                rows.append((_matrix(value, width), value.bias))

        weight, bias = rows[0] if len(rows) == 1 else map(np.concatenate, zip(*rows))
        leaks = np.concatenate([np.full(step.width, hinge.leak, float) for hinge in hinges])
        layers.append(Lowered(weight, bias, leaks, network.bit_ranges[number].start))
        width = len(bias)
    if with_output:
        output = values[len(network.steps)]
        layers.append(Lowered(_matrix(output, width), output.bias, np.zeros(0), 0))
    return layers


def _as_plain_stack(network: Network) -> list[Lowered] | None:
    """A shortcut for a stack of leaky ReLUs. Lowering one in full would add a tenth to a small map's time."""
    if network.layers is None or network.input_clip is not None:
        return None
    layers = []
    for number, activation in network.activations.items():
        weight, bias = network.layers[number - 1]
        if (leaks := _leaks_of_relu(activation, len(bias))) is None:
            return None
        layers.append(Lowered(weight, bias, leaks, network.bit_ranges[number].start))
    return layers


@lru_cache(maxsize=16)  # A run's checkpoints all have the same layers.
def _leaks_of_relu(activation: Activation, width: int) -> Array | None:
    """Each unit's leak, or None if the activation is no leaky ReLU."""
    hinge, *other_hinges = activation.hinges
    if other_hinges or not _is_at_zero(hinge) or hinge.weight != 1.0:
        return None
    return np.full(width, hinge.leak, float)


def _is_at_zero(hinge: Hinge) -> bool:
    """Whether its bit is set for z > 0, as ReLU's is."""
    return hinge.side == 1.0 and isinstance(hinge.at, float) and hinge.at == 0.0


def _units(first: int, count: int) -> _AffineValue:
    return _AffineValue([(first, 1.0)], np.zeros(count))


def _total(step: Step, values: dict[int, _AffineValue]) -> _AffineValue:
    blocks = []
    biases = [step.bias]
    for source, weight in step.terms:
        blocks += [(first, _product(weight, factor)) for first, factor in values[source].blocks]
        if values[source].bias.any():
            biases.append(_product(weight, values[source].bias))
    if len(biases) == 1:
        return _AffineValue(blocks, step.bias)
    return _AffineValue(blocks, _without_residue(sum(biases), sum(map(abs, biases))))


def _product(weight: Array | None, factor: Any) -> Any:
    if weight is None:
        return factor
    if isinstance(factor, float):
        return weight if factor == 1.0 else weight * factor
    return _without_residue(weight @ factor, abs(weight) @ abs(factor))


def _without_residue(total: Any, size: Any) -> Array:
    """The kernels take weights as exact, so what is left of a cancellation must not reach them."""
    return np.where(abs(total) > TOLERANCE * size, total, 0.0)


def _matrix(value: _AffineValue, width: int) -> Array:
    """Its blocks as one dense matrix, on a layer of `width` units."""
    shape = (len(value.bias), width)
    if len(value.blocks) == 1 and np.shape(value.blocks[0][1]) == shape:
        return np.asarray(value.blocks[0][1])
    total = np.zeros(shape)
    size = np.zeros(shape)
    for first, factor in value.blocks:
        block = factor * np.eye(len(value.bias)) if isinstance(factor, float) else factor
        total[:, first : first + block.shape[1]] += block
        size[:, first : first + block.shape[1]] += abs(block)
    return _without_residue(total, size)


def _hinge_rows(weight: Array, bias: Array, hinge: Hinge) -> tuple[Array, Array]:
    """The weights and biases of the units that are positive beyond this hinge."""
    if _is_at_zero(hinge):
        return weight, bias
    reached = np.isfinite(np.broadcast_to(hinge.at, bias.shape))  # A hinge at infinity is always off.
    return hinge.side * weight * reached[:, None], np.where(reached, hinge.side * (bias - hinge.at), 0.0)
