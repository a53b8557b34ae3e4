"""The four compiled ways to walk a box's cutting tree. Each moves by `visit`, and steers by `stack.path`.

Their `axes` is any tuple with an element for each axis. A tuple's length is part of its type, so Numba
compiles a kernel for each dimension, with its loops unrolled.

`count_subtree` and `list_subtree` start at the cell that `stack.path` names, which is padded with zeros, and
stay within its ancestor at `root_depth`. They pause after about `most` regions. They return the number of
regions, and the depth of the next cell in `stack.path`, which is FINISHED if there is none.
"""

from typing import NamedTuple

from ...support.arrays import Array
from ..bit_order import pack, packbits_slot
from ..jit import helper, kernel
from ..simd import LANES, load, shift_right, splat, store
from ..stacked_network import FIRST_WORD, StackedNetwork
from .box_cutter import N_VERTICES, BoxStack, Visit, block_range, current_map_at, unit_at, visit
from .polytope_stack import volume

FINISHED = -1
Axes = tuple[int, ...]


class RegionListing(NamedTuple):
    """A row for each region, in the cube's coordinates."""

    patterns: Array
    points: Array  # the mean of the region's vertices
    volumes: Array  # empty unless they are wanted
    values: Array  # (regions, axes + 2, outputs): each output's slopes, then its least and greatest values


@helper
def _backtrack(path: Array, depth: int, root_depth: int) -> int:
    """Turn `path` to the next cell in depth-first order, and return that cell's depth or FINISHED."""
    while depth > root_depth and path[depth - 1] == 1:
        path[depth - 1] = 0
        depth -= 1
    if depth <= root_depth:
        return FINISHED
    path[depth - 1] = 1
    return depth


@kernel
def count_subtree(
    axes: Axes, network: StackedNetwork, stack: BoxStack, root_depth: int, most: int
) -> tuple[int, int]:
    """Count regions. The two halves of a last cut are counted without being made."""
    count = depth = 0
    while depth != FINISHED and count < most:
        n_regions = visit(network, stack, len(axes), depth).n_regions
        if n_regions == 0:
            depth += 1
        else:
            count += n_regions
            depth = _backtrack(stack.path, depth, root_depth)
    return count, depth


@helper
def _write_region(
    network: StackedNetwork, stack: BoxStack, n_axes: int, depth: int, out: RegionListing, region: int
) -> None:
    pack(network.word_bits, stack.words, out.patterns, region)
    n_vertices = stack.frames[depth, N_VERTICES]
    summed = splat(0.0)
    for vertex in range(n_vertices):
        summed = summed + load(stack.cells.corners[depth], vertex * LANES)
    store(out.points, region * LANES, summed / splat(float(n_vertices)))
    if len(out.volumes):
        out.volumes[region] = volume(stack.cells, depth, n_vertices, 2 * n_axes + depth)

    maps_at = current_map_at(network, n_axes, len(network.layers) - 1)
    scratch = stack.cells.matrix
    for output in range(out.values.shape[2]):
        slot = packbits_slot(LANES + output)  # The outputs follow one empty block of units with bits.
        lane = slot % LANES
        at = unit_at(maps_at, slot, n_axes)
        for axis in range(n_axes):
            out.values[region, axis, output] = stack.maps[at + axis * LANES]
        low, high = block_range(stack, n_axes, depth, at - lane)
        store(scratch, 0, low)
        store(scratch, LANES, high)
        out.values[region, n_axes, output] = scratch[0, lane]
        out.values[region, n_axes + 1, output] = scratch[1, lane]


@kernel
def list_subtree(
    axes: Axes, network: StackedNetwork, stack: BoxStack, root_depth: int, out: RegionListing
) -> tuple[int, int]:
    """Write regions to `out`, and pause when it is full."""
    count = depth = 0
    while depth != FINISHED and count < len(out.points):
        if visit(network, stack, len(axes), depth).n_regions == 1:
            _write_region(network, stack, len(axes), depth, out, count)
            count += 1
            depth = _backtrack(stack.path, depth, root_depth)
        else:
            depth += 1
    return count, depth


@helper
def _chance_of_on(cell: Visit, n_layers: int, n_axes: int) -> float:
    """A guess at the share of a cell's regions that lie where its splitting unit is on.

    If many cuts remain, it favours the side that reaches farther from the plane. If few do, it is near 1/2.
    """
    layers_left = n_layers - cell.layer
    cuts = cell.n_crossing * layers_left + (layers_left - 1) * n_axes
    return float(1 / (1 + (cell.height_below / cell.height_above) ** (cuts / (cuts + 2 * n_axes))))


@helper
def _uniform(seed: int) -> tuple[int, float]:
    """The SplitMix64 generator. Returns the next seed, and a number in [0, 1)."""
    seed += -0x61C8864680B583EB
    mixed = (seed ^ shift_right(seed, 30)) * -0x40A7B892E31B1A47
    mixed = (mixed ^ shift_right(mixed, 27)) * -0x6B2FB644ECCEEE15
    return seed, shift_right(mixed ^ shift_right(mixed, 31), 11) * 2.0**-53


@kernel
def descend_at_random(axes: Axes, network: StackedNetwork, stack: BoxStack, seed: int, out: Array) -> None:
    """Fill `out` with Knuth's estimates: for each descent, the regions at its end over its probability.

    Any probabilities give an unbiased estimate. Favouring the side with more regions lessens its variance.
    """
    for descent in range(len(out)):
        depth = 0
        weight = 1.0
        while True:
            cell = visit(network, stack, len(axes), depth)
            if cell.n_regions > 0:
                break
            chance = _chance_of_on(cell, len(network.layers), len(axes))
            seed, draw = _uniform(seed)
            on = draw < chance
            weight /= chance if on else 1 - chance
            stack.path[depth] = on
            depth += 1
        out[descent] = weight * cell.n_regions


@kernel
def follow_pattern(axes: Axes, network: StackedNetwork, stack: BoxStack, bits: Array) -> int:
    """Go down to the region whose pattern is the unpacked `bits`, and return its depth in the stack."""
    depth = 0
    while True:
        cell = visit(network, stack, len(axes), depth)
        if cell.n_regions == 1:
            return depth
        first_bit = network.word_bits[network.layers[cell.layer, FIRST_WORD]]
        stack.path[depth] = bits[first_bit + packbits_slot(cell.slot)]
        depth += 1
