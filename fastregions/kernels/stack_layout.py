"""Lay a network out as the kernels for piecewise-linear ones read it, on a plane of its inputs.

A plane is a (3, inputs + 1) array: each normalised input, and then 1, in terms of (u, v, 1).
"""

from collections.abc import Sequence

import numpy as np

from ..errors import PolicyError
from ..policy.lowering import Lowered, lower
from ..policy.network import Network
from ..support.arrays import Array
from .buffers import aligned, aligned_zeros
from .simd import LANES
from .stacked_network import BLOCK, N_BLOCKS, StackedNetwork, place_layer

OVERFLOW = "the network overflows float64 on this window. Check its weights and the window."


def blocks_of(units: int) -> int:
    return -(-units // LANES)


def _pitch(blocks: int) -> int:
    return (blocks | 1) * LANES  # an odd count of cache lines avoids set conflicts


def _carrying(count: int) -> Lowered:
    """A layer with no bits. A size of one half has exponent 0, so its units are left unscaled."""
    return Lowered(np.zeros((count, 0)), np.full(count, 0.5), np.zeros(0), 0)


def stacked(network: Network, plane: Array) -> StackedNetwork:
    return _stacked(lower(network) or [_carrying(0)], network.n_bits, plane)[0]


def stacked_on_inputs(network: Network) -> StackedNetwork:
    """The whole network, behind a first layer that stands for its inputs."""
    return _stacked([_carrying(network.n_inputs), *lower(network)], network.n_bits, np.eye(3, 1, -2))[0]


def stacked_with_output(network: Network, plane: Array | None) -> tuple[StackedNetwork, Array]:
    """On a plane, or else on its inputs. Also returns what each output was divided by."""
    layers = lower(network, with_output=True)
    if plane is None:
        layers, plane = [_carrying(network.n_inputs), *layers], np.eye(3, 1, -2)
    return _stacked(layers, network.n_bits, plane)


def _stacked(layers: Sequence[Lowered], n_bits: int, plane: Array) -> tuple[StackedNetwork, Array]:
    cut = [max(1, blocks_of(len(layer.leaks))) for layer in layers]
    blocks = [own + blocks_of(len(layer.bias) - len(layer.leaks)) for own, layer in zip(cut, layers)]
    rows, n_blocks, n_weights = [], 0, 0
    word_bits: list[int] = []
    for layer, own_cut, own, following in zip(layers, cut, blocks, [*blocks[1:], 0]):
        pitch = following and _pitch(following)
        rows.append((n_blocks, own, own_cut, len(word_bits), n_weights, pitch, False))
        word_bits.extend(range(layer.first_bit, layer.first_bit + LANES * own_cut, 64))
        n_blocks, n_weights = n_blocks + own, n_weights + own * LANES * pitch
    numbers, end = aligned_zeros(n_weights + n_blocks * (BLOCK + LANES)), n_weights + n_blocks * BLOCK
    leaks, weights, base = numbers[end:], numbers[:n_weights], numbers[n_weights:end]
    network = StackedNetwork(
        np.array(rows, np.int64), leaks, weights, base, np.array(word_bits, np.int64), n_bits, np.ones(1)
    )
    scales, common = np.empty((len(layers), 3, max(blocks) * LANES)), np.zeros(len(layers), np.int64)
    for index, (weight, bias, own_leaks, _) in enumerate(layers):
        if not place_layer(network, index, _plain(weight), _plain(bias), own_leaks, plane, scales, common):
            raise PolicyError(OVERFLOW)
    return network, np.ldexp(scales[-1, 1, : len(layers[-1].bias)], min(max(common[-1], -2000), 1000))


def _plain(values: Array) -> Array:
    """Numba would compile a kernel again for each other kind of array."""
    usual = values.dtype == np.float64 and values.flags.carray
    return values if usual else np.array(values, np.float64, order="C")


def widest(network: StackedNetwork) -> int:
    """The number of blocks in the widest layer."""
    return int(max(network.layers[:, N_BLOCKS].tolist()))


def zoomed(network: StackedNetwork, u: float, v: float, half_side: float) -> StackedNetwork:
    """The same network on the small square around (u, v)."""
    base = aligned(len(network.base), network.base)
    maps = base.reshape(-1, 4, LANES)
    maps[:, 2] += u * maps[:, 0] + v * maps[:, 1]
    maps[:, :2] *= half_side
    return network._replace(base=base)
