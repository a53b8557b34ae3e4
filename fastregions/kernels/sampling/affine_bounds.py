"""Bound a network over a tile: each unit lies within a proven error of a plane.

With s and t running from -1 to 1 across the tile, a unit is `centre + across * s + up * t ± error`.
Those four numbers are the four rows of `steps.py`. docs/kernels.md derives the bounds.
"""

import math
from typing import NamedTuple

from ...support.arrays import Array
from ..bit_order import byte_shift
from ..jit import helper
from ..simd import (
    LANES,
    Vector,
    above,
    larger,
    load,
    lowest_bit,
    magnitude,
    smaller,
    splat,
    store,
    total,
    where_above,
)
from .stepped_network import (
    FIRST_SLOT,
    GAIN,
    HINGES,
    KINK,
    LIMIT,
    MONOTONE,
    N_HINGES,
    N_SLOTS,
    NO_NORM,
    NORM,
    PER_HINGE,
    REAL,
    SECOND,
    SHIFT,
    SIDE,
    THIRD,
    WIDTH,
    Rows,
    SteppedNetwork,
    activate_rows,
    last_open_step,
    mean_of,
    sum_step,
    unit_block,
    word_of,
)

# Of each value's size, added to its error. It covers the rounding of this pass and of a pixel's.
SLACK = 2.0**-48
MOST_LINES = 62  # so that a word holds a bit for each
CENTRE, ACROSS, UP, ERROR = range(4)
_CUBIC = 0.0642  # the most of |d (d² - 1)| / 6 on [-1, 1]


class Lines(NamedTuple):
    """A tile's open bits. Each is set where its plane is above its error, and clear below minus that."""

    planes: Array  # (MOST_LINES, 4)
    bits: Array  # 64 × the working word + the position in it


@helper
def _plane(values: Array, slot: int) -> tuple[Vector, Vector, Vector, Vector]:
    stride = values.shape[1]
    return (
        load(values, slot),
        load(values, slot + stride),
        load(values, slot + 2 * stride),
        load(values, slot + 3 * stride),
    )


@helper
def _store_plane(values: Array, slot: int, centre: Vector, across: Vector, up: Vector, error: Vector) -> None:
    stride = values.shape[1]
    store(values, slot, centre)
    store(values, slot + stride, across)
    store(values, slot + 2 * stride, up)
    store(values, slot + 3 * stride, error)


@helper
def _inner_point(network: SteppedNetwork, hinge: int, slot: int, centre: Vector, reach: Vector) -> Vector:
    """The kink if it lies within reach, else the centre."""
    kink = unit_block(network, HINGES + PER_HINGE * hinge + KINK, slot)
    return where_above(reach, magnitude(kink - centre), kink, centre)


@helper
def _activate(network: SteppedNetwork, step: int, values: Array, probes: Array) -> None:
    """Replace the activation by its chord, and add how far it can stray from that."""
    first, n_hinges, stride = network.steps[step, FIRST_SLOT], network.steps[step, N_HINGES], probes.shape[1]
    last, zero, half = first + network.steps[step, N_SLOTS], splat(0.0), splat(0.5)
    for slot in range(first, last, LANES):
        centre, across, up, error = _plane(values, slot)
        reach = magnitude(across) + magnitude(up) + error
        store(probes, slot, centre - reach)
        store(probes, slot + stride, centre + reach)
        for hinge in range(n_hinges):
            store(probes, slot + (2 + hinge) * stride, _inner_point(network, hinge, slot, centre, reach))
    activate_rows(network, step, probes, 2 + n_hinges)
    for slot in range(first, last, LANES):
        centre, across, up, error = _plane(values, slot)
        reach = magnitude(across) + magnitude(up) + error
        low, high = load(probes, slot), load(probes, slot + stride)
        middle, slope = half * (low + high), where_above(reach, zero, half * (high - low) / reach, zero)
        least = most = offset = zero
        for hinge in range(n_hinges):
            offset = _inner_point(network, hinge, slot, centre, reach) - centre
            gap = load(probes, slot + (2 + hinge) * stride) - middle - slope * offset
            least, most = smaller(gap, least), larger(gap, most)
        longest = reach + magnitude(offset)
        stray = unit_block(network, SECOND, slot) * longest * longest * splat(0.125)
        cubic = unit_block(network, THIRD, slot) * reach * reach * reach * splat(_CUBIC)
        kink = unit_block(network, HINGES + KINK, slot)
        stray = where_above(reach, magnitude(kink - centre), stray, smaller(cubic, stray))
        stray = where_above(unit_block(network, MONOTONE, slot), zero, smaller(high - low, stray), stray)
        # A centre or reach that isn't finite makes this NaN or infinite, whatever the activation made of it.
        size = magnitude(low) + magnitude(high) + magnitude(slope) * (magnitude(centre) + reach)
        error = magnitude(slope) * error + half * (most - least) + stray + splat(SLACK) * size
        _store_plane(values, slot, middle + half * (most + least), slope * across, slope * up, error)


@helper
def _inverse_spread(network: SteppedNetwork, step: int, values: Array) -> tuple[float, float, float, float]:
    """Centre the step's planes, and return the plane of what its norm multiplies them by."""
    first, width, stride = network.steps[step, FIRST_SLOT], network.steps[step, WIDTH], values.shape[1]
    mean_centre, mean_across = mean_of(network, step, values, 0), mean_of(network, step, values, stride)
    mean_up, mean_error = (
        mean_of(network, step, values, 2 * stride),
        mean_of(network, step, values, 3 * stride),
    )
    squares = by_across = by_up = quadratic = mixed = splat(0.0)
    for slot in range(first, first + network.steps[step, N_SLOTS], LANES):
        centre, across, up, error = _plane(values, slot)
        real = unit_block(network, REAL, slot)
        centre, across = (centre - splat(mean_centre)) * real, (across - splat(mean_across)) * real
        up = (up - splat(mean_up)) * real
        linear = magnitude(across) + magnitude(up)
        squares, by_across, by_up = (
            squares + centre * centre,
            by_across + centre * across,
            by_up + centre * up,
        )
        quadratic = quadratic + linear * linear + error * error
        mixed = mixed + (magnitude(centre) + linear) * error
        _store_plane(values, slot, centre, across, up, (error + splat(mean_error)) * real)
    variance = (total(squares) + 0.5 * total(quadratic)) / width + network.epsilons[step]
    across, up = 2 * total(by_across) / width, 2 * total(by_up) / width
    error = (0.5 * total(quadratic) + 2 * total(mixed)) / width + SLACK * variance
    reach = abs(across) + abs(up) + error
    if not variance > reach:
        return 0.0, 0.0, 0.0, math.inf
    value = 1 / math.sqrt(variance)
    slope = -0.5 * value / variance
    above_tangent = abs(1 / math.sqrt(variance - reach) - value + slope * reach)  # it is convex
    return value + 0.5 * above_tangent, slope * across, slope * up, 0.5 * above_tangent - slope * error


@helper
def _normalize(network: SteppedNetwork, step: int, values: Array) -> None:
    factor, by_across, by_up, doubt = _inverse_spread(network, step, values)
    first, factor_reach = network.steps[step, FIRST_SLOT], splat(abs(by_across) + abs(by_up) + doubt)
    for slot in range(first, first + network.steps[step, N_SLOTS], LANES):
        centre, across, up, error = _plane(values, slot)
        gain, shift = unit_block(network, GAIN, slot), unit_block(network, SHIFT, slot)
        reach = magnitude(across) + magnitude(up) + error
        error = error * splat(factor) + magnitude(centre) * splat(doubt) + reach * factor_reach
        _store_plane(
            values,
            slot,
            gain * centre * splat(factor) + shift,
            gain * (across * splat(factor) + centre * splat(by_across)),
            gain * (up * splat(factor) + centre * splat(by_up)),
            magnitude(gain) * error + splat(SLACK) * magnitude(shift),
        )


@helper
def _decide(
    network: SteppedNetwork, step: int, values: Array, bits: Array, lines: Lines, n_lines: int
) -> int:
    """Close what bits of a step the planes prove, and add the others to `lines`. Returns their count."""
    for hinge in range(network.steps[step, N_HINGES]):
        for block in range(network.steps[step, N_SLOTS] // LANES):
            word, shift = word_of(network, step, hinge, block), byte_shift(block)
            was_open = (bits[0, word] >> shift) & 255
            if not was_open:
                continue
            slot, row = network.steps[step, FIRST_SLOT] + block * LANES, HINGES + PER_HINGE * hinge
            centre, across, up, error = _plane(values, slot)
            side, reach = unit_block(network, row + SIDE, slot), magnitude(across) + magnitude(up) + error
            beyond = side * (centre - unit_block(network, row + LIMIT, slot))
            is_finite = above(splat(math.inf), magnitude(centre) + reach)
            is_set = was_open & is_finite & above(beyond, reach)
            still_open = was_open & ~is_set & (above(beyond + reach, splat(0.0)) | ~is_finite)
            bits[0, word] ^= (was_open ^ still_open) << shift
            bits[1, word] |= is_set << shift
            while still_open:
                lane = lowest_bit(still_open)
                still_open &= still_open - 1
                if n_lines < MOST_LINES:
                    sign, at = network.units[row + SIDE, slot + lane], network.units[row + LIMIT, slot + lane]
                    lines.bits[n_lines] = 64 * word + shift + lane
                    lines.planes[n_lines, CENTRE] = sign * (values[CENTRE, slot + lane] - at)
                    lines.planes[n_lines, ACROSS] = sign * values[ACROSS, slot + lane]
                    lines.planes[n_lines, UP] = sign * values[UP, slot + lane]
                    lines.planes[n_lines, ERROR] = (
                        values[ERROR, slot + lane] if is_finite >> lane & 1 else math.inf
                    )
                n_lines += 1
    return n_lines


@helper
def enclose(network: SteppedNetwork, rows: Rows, probes: Array, bits: Array, lines: Lines) -> int:
    """`bits` has a row of the open ones and a row of those known to be set. Returns how many stay open."""
    last, n_lines = last_open_step(network, bits[0]), 0
    for step in range(last + 1):
        sum_step(network, rows, step, step == last, bits[0], True)
        if network.steps[step, NORM] != NO_NORM:
            _normalize(network, step, rows.values)
        n_lines = _decide(network, step, rows.values, bits, lines, n_lines)
        if network.steps[step, N_HINGES] and step < last:
            _activate(network, step, rows.values, probes)
    return n_lines
