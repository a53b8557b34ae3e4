"""Lay any network out as a `SteppedNetwork`, on a plane or a curved surface of its inputs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import PolicyError
from ...policy.activations import Activation
from ...policy.network import Network, Step, Term
from ...support.arrays import Array
from ..bit_order import packbits_slot
from ..buffers import aligned
from ..simd import LANES
from ..stack_layout import OVERFLOW, blocks_of
from ..vector_activations import CODES, NO_ACTIVATION
from . import norm_steps
from . import stepped_network as layout
from .norm_rewrites import triangular_twin, with_centred_weights
from .plane_folding import FoldedValue, folded_step
from .stepped_network import SteppedNetwork

_TWIN = -1  # in place of a value's number
_LEAST_SLACK = 2.0**-48  # for the rounding of one operation on a Taylor model
_SLACK_PER_TERM = 2.0**-52  # for one addition, made once for the model and once for a pixel


class GridInputs(NamedTuple):
    """The normalised inputs at each (u, v): a plane, as in `stack_layout.py`, plus a program's results."""

    plane: Array
    computed: tuple[int, ...] = ()  # the inputs that the program gives
    program: Array | None = None  # of `surface_program.INSTRUCTION`


@np.errstate(all="ignore")
def stepped(network: Network, inputs: GridInputs, residues: Array) -> SteppedNetwork:
    """Lay out the steps that patterns depend on. A bit is set only beyond its entry of `residues`."""
    order = [(number, with_centred_weights(step)) for number, step in _with_slots_for_the_input(network)]
    twin = triangular_twin(order[-1][1]) if order else None
    if twin:
        order.insert(-1, (_TWIN, twin))
    most_hinges = max((step.n_bits // step.width for _, step in order), default=0)
    n_rows = layout.HINGES + layout.ROWS_PER_HINGE * most_hinges
    records = np.zeros(len(order), layout.STEP)
    sums = _SumTable(inputs, records)
    unit_tables = [np.zeros((n_rows, sums.n_slots))]
    word_bits: list[int] = []
    has_zeros = False
    for index, (number, step) in enumerate(order):
        record = records[index]
        sums.add_step(index, number, step)
        _describe(record, step)
        has_zeros = has_zeros or bool(step.activation and step.activation.piecewise_linear)
        record["lists_nonzero"] = has_zeros
        record["first_word"] = len(word_bits)
        bits = network.bit_ranges[number] if step.activation else slice(0, 0)
        for first_bit in range(bits.start, bits.stop, step.width):
            word_bits.extend(range(first_bit, first_bit + record["n_slots"], 64))
        unit_tables.append(_unit_table(step, n_rows, residues[bits]))
    if twin:
        records["first_reader"][-2] = len(records) - 1
        records["follows_twin"][-1] = True
    return SteppedNetwork(
        steps=records,
        spans=np.concatenate(sums.spans),
        span_offsets=np.r_[0, np.cumsum(np.concatenate(sums.span_counts))],
        links=np.array(sums.links, layout.LINK),
        units=np.ascontiguousarray(np.hstack(unit_tables)),
        weights=aligned(sums.n_weights, np.concatenate(sums.weights)),
        word_bits=np.array(word_bits, np.int64),
        n_bits=network.n_bits,
        slack=_LEAST_SLACK + _SLACK_PER_TERM * sums.longest,
        norms=_norm_table([step for _, step in order], records, sums.n_slots),
        program=inputs.program,
    )


def _with_slots_for_the_input(network: Network) -> list[tuple[int, Step]]:
    """The input has no slots of its own unless it is clipped. A product needs them, so a step copies it."""
    order = network.hidden_order
    if network.input_clip is None and any(0 in pair for _, step in order for pair in step.products):
        return [(0, Step((Term(0, None),), np.zeros(network.n_inputs))), *order]
    return order


def _describe(record: Any, step: Step) -> None:
    record["width"] = step.width
    record["n_hinges"] = step.n_bits // step.width
    record["activation"] = NO_ACTIVATION
    if step.norm:
        record["norm"] = norm_steps.NORM_CODES.index(step.norm.name)
        record["epsilon"] = step.norm.epsilon
    if step.activation:
        record["activation"] = CODES[step.activation.name]
        record["is_smooth"] = not step.activation.piecewise_linear
        record["is_periodic"] = step.activation.kind.periodic


class _SumTable:
    """Gives each step its slots, and gathers what it adds up: spans of weights, and links."""

    def __init__(self, inputs: GridInputs, records: Array) -> None:
        self._records = records
        records["first_reader"] = len(records)
        input_slots = np.full(inputs.plane.shape[1] - 1, -1)
        input_slots[list(inputs.computed)] = layout.FIRST_COMPUTED + np.arange(len(inputs.computed))
        # These three are keyed by a value's number.
        self._values = {0: FoldedValue(inputs.plane[:, :-1], input_slots >= 0)}
        self._unit_slots = {0: input_slots}
        self._makers: dict[int, Any] = {}  # the record of the step that computes it

        self.n_slots = blocks_of(layout.FIRST_COMPUTED + len(inputs.computed)) * LANES
        self.links: list[tuple[int, int]] = []
        self.spans = [np.zeros(0, layout.SPAN)]
        self.span_counts = [np.zeros(self.n_slots // LANES, np.int64)]  # for each block
        self.weights = [np.zeros(0)]
        self.n_weights = 0
        self.longest = 0  # the most numbers that any sum adds

    def add_step(self, index: int, number: int, step: Step) -> None:
        record = self._records[index]
        record["first_slot"], record["n_slots"] = self.n_slots, blocks_of(step.width) * LANES
        record["first_link"] = len(self.links)
        terms = [self._with_weight(term, step.width) for term in step.terms]
        plane, value = folded_step(replace(step, terms=tuple(terms)), self._values)
        if not np.isfinite(plane).all():
            raise PolicyError(OVERFLOW)
        slots, weights = [np.array([layout.U, layout.V, layout.ONE])], [plane]
        for source, weight in terms:
            live = np.flatnonzero(self._values[source].is_live)
            if not len(live):
                continue
            first_slot = self._read(source, index)
            if weight is None:
                self.links.append((first_slot, layout.NO_FACTOR))
                continue
            live = live[np.argsort(self._unit_slots[source][live])]
            slots.append(self._unit_slots[source][live])
            weights.append(weight.T[live])
        self.links += [(self._read(left, index), self._read(right, index)) for left, right in step.products]
        record["end_link"] = len(self.links)
        self._add_spans(np.concatenate(slots), np.concatenate(weights))
        n_added = sum(map(len, slots)) + len(step.terms) + len(step.products)
        self.longest = max(self.longest, n_added, step.width if step.norm else 0)

        self._values[number] = value
        self._unit_slots[number] = self.n_slots + packbits_slot(np.arange(step.width))
        self._makers[number] = record
        self.n_slots += int(record["n_slots"])

    def _with_weight(self, term: Term, width: int) -> Term:
        """A link can't read a surface's computed inputs, since they aren't in the order of units."""
        if term.weight is None and term.source not in self._makers and self._values[0].is_live.any():
            return Term(0, np.eye(width))
        return term

    def _read(self, source: int, reader: int) -> int:
        """Note that a step reads a value's slots, and return the first of them."""
        if (maker := self._makers.get(source)) is None:
            return layout.FIRST_COMPUTED
        maker["first_reader"] = min(maker["first_reader"], reader)
        return int(maker["first_slot"])

    def _add_spans(self, slots: Array, weights: Array) -> None:
        """`weights` has a row for each of `slots`. A block skips the slots for which it has only zeros."""
        by_block = _in_slots(weights).reshape(len(slots), -1, LANES).swapaxes(0, 1)
        is_read = np.asarray(by_block.any(axis=2))
        starts_span = is_read.copy()
        starts_span[:, 1:] &= ~is_read[:, :-1] | (np.diff(slots) != 1)
        firsts = np.flatnonzero(starts_span[is_read])  # among the vectors of weights that are kept
        kept = by_block[is_read]

        spans = np.zeros(len(firsts), layout.SPAN)
        spans["first_slot"] = slots[np.nonzero(starts_span)[1]]
        spans["n_slots"] = np.diff(firsts, append=len(kept))
        spans["weights_at"] = self.n_weights + LANES * firsts
        self.spans.append(spans)
        self.span_counts.append(starts_span.sum(axis=1))
        self.weights.append(kept.ravel())
        self.n_weights += kept.size


def _in_slots(values: Array) -> Array:
    """Put the columns of `values`, one for each unit, in their slots. Zeros fill the last block."""
    n_rows, width = values.shape
    padded = np.zeros((n_rows, blocks_of(width) * LANES))
    padded[:, :width] = values
    return padded.take(packbits_slot(np.arange(padded.shape[1])), axis=1)


def _norm_table(steps: list[Step], records: Array, n_slots: int) -> Array | None:
    if not any(step.norm for step in steps):
        return None
    table = np.zeros((3, n_slots))
    for step, record in zip(steps, records):
        columns = np.zeros((3, step.width))
        columns[norm_steps.IS_UNIT] = 1.0
        if step.norm:
            columns[norm_steps.GAIN], columns[norm_steps.SHIFT] = step.norm.gain, step.norm.shift
        table[:, record["first_slot"] : record["first_slot"] + record["n_slots"]] = _in_slots(columns)
    return table


def _unit_table(step: Step, n_rows: int, residues: Array) -> Array:
    """A step's columns of `SteppedNetwork.units`."""
    table = np.zeros((n_rows, step.width))
    if step.activation:
        _add_activation(table, step.activation, residues.reshape(-1, step.width))
    return _in_slots(table)


def _add_activation(table: Array, activation: Activation, residues: Array) -> None:
    table[layout.MONOTONE] = activation.is_monotone(table.shape[1])
    for index, argument in enumerate(activation.arguments):
        table[layout.PARAMETERS + index] = argument
    if bends := activation.kind.bends:
        for index, jump in enumerate(bends.jumps(*activation.arguments)):
            table[layout.JUMPS + index] = abs(jump)
    table[layout.FIRST_SLOPE] = activation.kind.passes
    for index, (hinge, residue) in enumerate(zip(activation.hinges, residues)):
        table[layout.FIRST_SLOPE] += hinge.weight * hinge.side * (hinge.leak if hinge.side > 0 else 1.0)
        first_row = layout.HINGES + layout.ROWS_PER_HINGE * index
        table[first_row + layout.SIDE] = hinge.side
        table[first_row + layout.LIMIT] = hinge.at + hinge.side * residue
        table[first_row + layout.KINK] = hinge.at
        table[first_row + layout.SLOPE_JUMP] = hinge.weight * (1.0 - hinge.leak)
