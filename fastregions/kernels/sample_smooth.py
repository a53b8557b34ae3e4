"""The serial worker of `sample` for smooth activations: a full forward pass at every pixel."""

import math
from typing import NamedTuple

from ..activations import GELU_CUBIC, GELU_SCALE
from ..arrays import Array
from .jit import helper, kernel
from .network import (
    ACTIVATION,
    BLOCK,
    CONSTANT,
    DU,
    DV,
    ELU,
    FIRST_BLOCK,
    FIRST_WORD,
    GELU,
    GELU_TANH,
    N_BLOCKS,
    PITCH,
    SILU,
    TANH,
    WEIGHTS,
    Network,
    byte_shift,
    pack,
)
from .runs import Runs
from .simd import (
    LANES,
    Vector,
    above,
    larger,
    load,
    low_bits_as_exponent,
    multiply_add,
    smaller,
    splat,
    store,
    where_above,
)
from .table import Table, clear, intern

PIXELS = 16  # evaluated together, so that each block of weights is fetched once for all
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves a biased exponent in the low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, 0, -1))
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10  # ln 2 - _LN2_HIGH


class Batch(NamedTuple):
    inputs: Array  # (PIXELS, slots): the previous layer's values
    sums: Array  # the same shape: this layer's pre-activations
    words: Array  # (PIXELS, working words)
    pattern: Array


@helper
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """(p, q) such that exp(x) = p + p * q, with p a power of two."""
    x = smaller(larger(x, splat(-700.0)), splat(700.0))
    rounded = multiply_add(x, splat(1 / math.log(2)), splat(_ROUNDER))
    power = rounded - splat(_ROUNDER)
    rest = multiply_add(power, splat(-_LN2_LOW), multiply_add(power, splat(-_LN2_HIGH), x))
    series = splat(0.0)
    for coefficient in _TAYLOR:
        series = multiply_add(series, rest, splat(coefficient))
    return low_bits_as_exponent(rounded), series * rest


@helper
def _activate(kind: int, parameter: float, sums: Array, out: Array, start: int, stop: int) -> None:
    zero, one = splat(0.0), splat(1.0)
    if kind == GELU:
        row = start // sums.shape[1]
        for slot in range(stop - start):
            out[row, slot] = 0.5 * sums[row, slot] * math.erfc(-sums[row, slot] / math.sqrt(2.0))
    elif kind == TANH or kind == ELU:  # noqa: SIM109 (a tuple compiles slowly)
        for at in range(start, stop, LANES):
            z = load(sums, at)
            power, series = _exp_parts(z + z if kind == TANH else z)
            expm1 = multiply_add(power, series, power - one)
            if kind == TANH:
                store(out, at, expm1 / (expm1 + splat(2.0)))
            else:
                store(out, at, where_above(z, zero, z, splat(parameter) * expm1))
    elif kind == SILU or kind == GELU_TANH:  # noqa: SIM109
        for at in range(start, stop, LANES):
            z = load(sums, at)
            gate = (
                z if kind == SILU else splat(2 * GELU_SCALE) * multiply_add(z * z * z, splat(GELU_CUBIC), z)
            )
            power, series = _exp_parts(zero - gate)
            store(out, at, z / multiply_add(power, series, power + one))
    else:
        for at in range(start, stop, LANES):
            z = load(sums, at)
            store(out, at, where_above(z, zero, z, splat(parameter) * z))


@helper
def _add_inputs(network: Network, layer: int, batch: Batch, block: int) -> None:
    """Add the weighted values of the layer before to one block of sums, four pixels at a time."""
    inputs, sums, stride = batch.inputs, batch.sums, batch.sums.shape[1]
    column, pitch = network.layers[layer - 1, WEIGHTS] + block * LANES, network.layers[layer - 1, PITCH]
    for pixel in range(0, PIXELS, 4):
        at = pixel * stride + block * LANES
        a, b = load(sums, at), load(sums, at + stride)
        c, d = load(sums, at + 2 * stride), load(sums, at + 3 * stride)
        for slot in range(network.layers[layer - 1, N_BLOCKS] * LANES):
            weight = load(network.weights, column + slot * pitch)
            a = multiply_add(weight, splat(inputs[pixel, slot]), a)
            b = multiply_add(weight, splat(inputs[pixel + 1, slot]), b)
            c = multiply_add(weight, splat(inputs[pixel + 2, slot]), c)
            d = multiply_add(weight, splat(inputs[pixel + 3, slot]), d)
        store(sums, at, a)
        store(sums, at + stride, b)
        store(sums, at + 2 * stride, c)
        store(sums, at + 3 * stride, d)


@helper
def _forward(network: Network, batch: Batch, column: int, width: int, v: float) -> None:
    base, stride = network.base, batch.sums.shape[1]
    for layer in range(len(network.layers)):
        n_blocks = network.layers[layer, N_BLOCKS]
        for block in range(n_blocks):
            at = (network.layers[layer, FIRST_BLOCK] + block) * BLOCK
            du, rest = (
                load(base, at + DU),
                multiply_add(load(base, at + DV), splat(v), load(base, at + CONSTANT)),
            )
            for pixel in range(PIXELS):
                u = splat((2 * (column + pixel) + 1 - width) * (1.0 / width))
                store(batch.sums, pixel * stride + block * LANES, multiply_add(du, u, rest))
            if layer > 0:
                _add_inputs(network, layer, batch, block)
        for pixel in range(PIXELS):
            start, word = pixel * stride, 0
            for block in range(n_blocks):
                on = above(load(batch.sums, start + block * LANES), splat(0.0))
                word = (word if block & 7 else 0) | on << byte_shift(block)
                batch.words[pixel, network.layers[layer, FIRST_WORD] + (block >> 3)] = word
            if layer + 1 < len(network.layers):
                kind, parameter = network.layers[layer, ACTIVATION], network.slopes[layer]
                _activate(kind, parameter, batch.sums, batch.inputs, start, start + n_blocks * LANES)


@kernel
def sample_rows(
    network: Network, batch: Batch, table: Table, runs: Runs, first_row: int, height: int
) -> bool:
    """Fill `runs` with numbers from `table`. Returns False if either is too small."""
    clear(table)
    count = first = first_row - first_row
    for row in range(len(runs.offsets) - 1):
        previous = -1
        for column in range(0, runs.width, PIXELS):
            _forward(network, batch, column, runs.width, (2 * (first_row + row) + 1 - height) / height)
            for pixel in range(min(PIXELS, runs.width - column)):
                changed = 0 if pixel else 1
                for word in range(batch.words.shape[1]):
                    changed |= batch.words[pixel, word] ^ batch.words[pixel - 1, word]
                if not changed:
                    continue
                pack(network.word_bits, batch.words[pixel], batch.pattern, first)
                label = intern(table, batch.pattern, first)
                if label < 0 or count == len(runs.starts):
                    return False
                if label != previous:
                    runs.starts[count], runs.labels[count], previous = column + pixel, label, label
                    count += 1
        runs.offsets[row + 1] = count
    return True
