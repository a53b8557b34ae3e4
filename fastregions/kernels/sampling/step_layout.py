"""Lay any network out as the tile kernel reads it, on a plane or a surface of its inputs."""

from typing import Any, NamedTuple

import numpy as np

from ...errors import PolicyError
from ...policy.network import Network, Step
from ...policy.policy import Policy
from ...space.expressions import Expression
from ...space.surface import Surface
from ...support.arrays import Array
from ..bit_order import packbits_slot
from ..buffers import aligned, aligned_zeros, pattern_words
from ..simd import LANES
from ..stack_layout import OVERFLOW, blocks_of
from ..vector_activations import CODES
from . import stepped_network, tile_sampler
from .affine_bounds import MOST_LINES, Lines
from .surface_program import OPERATIONS

_UNIT_ROWS = stepped_network.HINGES + stepped_network.PER_HINGE * stepped_network.MOST_HINGES


class Inputs(NamedTuple):
    """The normalised inputs: a plane, as in `layout.py`, plus a program's results at `computed`."""

    plane: Array
    computed: tuple[int, ...] = ()
    program: Array = np.zeros((0, 4), np.int64)
    constants: Array = np.zeros(0)


def surface_inputs(policy: Policy, surface: Surface) -> Inputs:
    scaling, size = policy.normalizer, policy.state_dim
    mean, std = (scaling.mean, scaling.std) if scaling else (np.zeros(size), np.ones(size))
    instructions = [[0, 0, 0, -1], [0, 0, 0, -1]]  # u and v
    constants = [0.0, 0.0]

    def emit(operation: str, *operands: int, constant: float = 0.0) -> int:
        first, second = [*operands, *operands, 0, 0][:2]
        instructions.append([OPERATIONS.index(operation), first, second, -1])
        constants.append(constant)
        return len(instructions) - 1

    def apply(operation: str, operand: int, constant: float) -> int:
        return emit(operation, operand, emit("number", constant=constant))

    variables = {
        name: apply("add", apply("multiply", place, (high - low) / 2), (low + high) / 2)
        for place, (name, (low, high)) in enumerate({"x": surface.x, "y": surface.y}.items())
    }

    def compile_part(part: Expression, *operands: int) -> int:
        return variables.get(part.operation) or emit(part.operation, *operands, constant=part.number)

    for slot, (index, expression) in enumerate(surface.expressions.items()):
        centred = apply("subtract", expression.fold(compile_part), mean[index])
        instructions[apply("multiply", centred, 1 / std[index])][3] = packbits_slot(slot)
    plane = np.zeros((3, size + 1))
    plane[2] = *(surface.held - mean) / std, 1.0
    plane[2, list(surface.expressions)] = 0.0
    return Inputs(plane, tuple(surface.expressions), np.array(instructions, np.int64), np.array(constants))


def _in_slots(values: Any, width: int) -> Array:
    """Values per unit, along the last axis, padded to whole blocks and put in the order of slots."""
    padded = np.zeros((*np.shape(values)[:-1], blocks_of(width) * LANES))
    padded[..., packbits_slot(np.arange(width))] = values
    return padded


def _unit_rows(step: Step, own_map: Array, residues: Array) -> Array:
    rows = np.zeros((_UNIT_ROWS, step.width))
    rows[[stepped_network.DU, stepped_network.DV, stepped_network.CONSTANT]], rows[stepped_network.REAL] = (
        own_map,
        1.0,
    )
    if step.norm:
        rows[stepped_network.GAIN], rows[stepped_network.SHIFT] = step.norm.gain, step.norm.shift
    if activation := step.activation:
        bends = activation.kind.bends(*activation.arguments)
        rows[stepped_network.SECOND], rows[stepped_network.THIRD], rows[stepped_network.MONOTONE] = (
            bends.second,
            bends.third,
            bends.monotone,
        )
        for index, argument in enumerate(activation.arguments):
            rows[stepped_network.PARAMETERS + index] = argument
        for index, hinge in enumerate(activation.hinges):
            own = rows[stepped_network.HINGES + stepped_network.PER_HINGE * index :]
            own[stepped_network.SIDE], own[stepped_network.KINK] = (
                hinge.side,
                hinge.at if bends.kinked else np.inf,
            )
            own[stepped_network.LIMIT] = hinge.at + hinge.side * residues.reshape(-1, step.width)[index]
    table = _in_slots(rows, step.width)
    table[stepped_network.PARAMETERS, table[stepped_network.REAL] == 0] = (
        1.0  # padding must stay finite, and softplus divides
    )
    return table


class _Terms:
    """The table of terms, and their weights."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, int, int]] = []
        self.weights, self.n_weights = [np.zeros(0)], 0

    def add(self, first_slot: int, weight: Array | None) -> None:
        if weight is None:
            self.rows.append((first_slot, 0, -1))
            return
        by_source = _in_slots(_in_slots(weight, weight.shape[1]).T, len(weight))
        self.rows.append((first_slot, len(by_source), self.n_weights))
        self.weights.append(by_source.reshape(len(by_source), -1, LANES).swapaxes(0, 1).ravel())
        self.n_weights += by_source.size


@np.errstate(over="ignore", invalid="ignore")
def stepped(network: Network, inputs: Inputs, residues: Array) -> stepped_network.SteppedNetwork:
    """A bit is set only beyond its entry of `residues`."""
    first_slots: dict[int, int] = {}  # the input has none unless it is clipped: it is the plane itself
    plane, terms, n_slots = inputs.plane, _Terms(), blocks_of(len(inputs.computed)) * LANES
    rows, units, word_bits = [], [np.zeros((_UNIT_ROWS, n_slots))], list[int]()
    for number, step in network.hidden_order:
        own_map, own_slots = np.outer(plane[:, -1], step.bias), blocks_of(step.width) * LANES
        first_term = len(terms.rows)
        for source, weight in step.terms:
            if source in first_slots:
                terms.add(first_slots[source], weight)
                continue
            own_map += plane[:, :-1] if weight is None else plane[:, :-1] @ weight.T
            if inputs.computed:
                terms.add(0, (np.eye(step.width) if weight is None else weight)[:, inputs.computed])
        if not np.isfinite(own_map).all():
            raise PolicyError(OVERFLOW)
        norm = (
            stepped_network.NO_NORM
            if not step.norm
            else stepped_network.LAYER_NORM
            if step.norm.centred
            else stepped_network.RMS_NORM
        )
        code, n_hinges = CODES[step.activation.name] if step.activation else -1, step.n_bits // step.width
        rows.append(
            (
                n_slots,
                own_slots,
                step.width,
                first_term,
                len(terms.rows),
                norm,
                code,
                n_hinges,
                len(word_bits),
            )
        )
        for hinge in range(n_hinges):
            first_bit = network.bit_ranges[number].start + hinge * step.width
            word_bits.extend(range(first_bit, first_bit + own_slots, 64))
        units.append(_unit_rows(step, own_map, residues[network.bit_ranges.get(number, slice(0))]))
        first_slots[number], n_slots = n_slots, n_slots + own_slots
    return stepped_network.SteppedNetwork(
        np.array(rows, np.int64).reshape(-1, 9),
        np.array(terms.rows, np.int64).reshape(-1, 3),
        np.array([step.norm.epsilon if step.norm else 0.0 for _, step in network.hidden_order], np.float64),
        np.ascontiguousarray(np.hstack(units)),
        aligned(terms.n_weights, np.concatenate(terms.weights)),
        np.array(word_bits, np.int64),
        network.n_bits,
        inputs.program,
        inputs.constants,
    )


def tile_scratch(network: stepped_network.SteppedNetwork) -> tile_sampler.Scratch:
    side, levels, n_words = tile_sampler.SIDE, tile_sampler.LEVELS, len(network.word_bits)
    stride = network.units.shape[1] | LANES  # an odd count of cache lines
    values, probes = aligned_zeros(2 * stepped_network.ROWS * stride).reshape(2, stepped_network.ROWS, stride)
    bits = np.zeros((levels + 2, 2, n_words), np.int64)
    for step in network.steps:  # above the largest tile, every bit is open
        real = np.zeros(-(-step[stepped_network.WIDTH] // 64) * 64, bool)
        real[: step[stepped_network.WIDTH]] = True
        words = np.tile(np.packbits(real).view(">i8"), step[stepped_network.N_HINGES])
        bits[-1, 0, step[stepped_network.FIRST_WORD] :][: len(words)] = words
    return tile_sampler.Scratch(
        rows=stepped_network.Rows(
            values, np.zeros((stepped_network.ROWS, 3)), np.zeros((stepped_network.ROWS, n_words), np.int64)
        ),
        probes=probes,
        surface=np.zeros((len(network.program), 4)),
        lines=Lines(np.zeros((MOST_LINES, 4)), np.zeros(MOST_LINES, np.int64)),
        waiting=np.zeros((4 * levels, 3), np.int64),
        bits=bits,
        row_facts=np.zeros((side, 3), np.int64),
        flips=np.zeros((side, side), np.int64),
        labels=np.zeros((side, side), np.int64),
        queue=np.zeros((stepped_network.ROWS, 2), np.int64),
        memo=np.zeros((1 << tile_sampler.MEMO_BITS, 3), np.int64),
        words=np.zeros(n_words, np.int64),
        pattern=np.zeros((1, pattern_words(network.n_bits)), np.int64),
        state=np.zeros(2, np.int64),
    )
