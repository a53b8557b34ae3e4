"""Affine forms: the symbolic values with which we follow one state through a network.

A tensor is a constant array, a `Traced` if it depends on the state, or an `Opaque` if we can't follow
it. A `Traced` is an affine function of some `Node`s, and a `Node` is either the state or the result of
something that isn't affine.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...errors import PolicyError
from ...policy.activations import Activation
from ...policy.network import Norm
from ...support.arrays import Array
from ..refusals import CANT_MAP, attention_refusal, is_attention, is_recurrent, require_small_matrix

Value = Any  # a Traced, an Opaque or a constant
LARGEST_VALUE = 8192  # entries in one tensor of a graph; following it takes memory for the square of this
_node_counter = itertools.count()


def identity_matrix(size: int) -> Array:
    """`np.eye`, for a size that comes from a file."""
    require_small_matrix(size, size)
    return np.eye(size)


class CannotFollowError(PolicyError):
    """An operation has no place in a network. Its result becomes an `Opaque`."""


def unsupported(operation: str) -> CannotFollowError:
    if is_attention(operation):
        return CannotFollowError(attention_refusal(operation))
    if is_recurrent(operation):
        operation = f"recurrence ({operation})"
    return CannotFollowError(f"it uses {operation}, {CANT_MAP}")


class Recipe(NamedTuple):
    """The elementwise operation or reduction that made a value. idioms.py reads these."""

    operation: str = ""
    operands: tuple[Value, ...] = ()


@dataclass(frozen=True, eq=False)
class Statistics:
    """What may be the mean and std of some of the state's inputs. state_statistics.py judges them."""

    inputs: Array
    mean: Array
    std: Array
    is_named: bool  # whether the graph itself calls them a mean and a variance


@dataclass(frozen=True, eq=False)
class Node:
    """One vector that the network holds. Its `kind` is one of these:

    input, memory                  The observation, and a tensor that is kept from one call to the next.
    sum, maximum, output           Its operand, unchanged. That of a maximum is the winners of its tournament.
    activation, exp, clip          Its operand after `activation`, or within `limits`.
    norm, softmax                  Its operand after `norm`.
    product                        The product of its `factors`. Its operand only shows that it reads them.
    log_softmax, argmax            These can only be parts of a head.
    """

    kind: str
    size: int
    operand: Any = None  # the Traced that it is applied to; None for the input and the memory
    activation: Activation | None = None
    norm: Norm | None = None
    limits: tuple[Array, Array] | None = None  # of a clip
    groups: tuple[int, ...] | None = None  # the number of options in each choice of a joint argmax
    factors: tuple["Node", "Node"] | None = None
    order: int = field(default_factory=lambda: next(_node_counter))


@dataclass(frozen=True, eq=False)
class Traced:
    """The tensor `constant + sum(weight @ source)`, in the shape of `constant`."""

    weights: dict[Node, Array | None]  # each is (size, the source's size), or None for the identity
    constant: Array
    dense: bool = False  # whether a matrix product made it, rather than elementwise scaling
    recipe: Recipe = field(default_factory=Recipe)
    statistics: frozenset[Statistics] = frozenset()  # by which the state was standardised on its way here

    @classmethod
    def of(cls, node: Node, shape: Sequence[int]) -> "Traced":
        return cls({node: None}, np.zeros(shape))

    @classmethod
    def input(cls, shape: Sequence[int]) -> "Traced":
        return cls.of(Node("input", math.prod(shape)), shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.constant.shape

    @property
    def size(self) -> int:
        return self.constant.size

    @property
    def bias(self) -> Array:
        return self.constant.ravel()

    @property
    def sources(self) -> list[Node]:
        """The nodes that it reads, in the order of evaluation."""
        return _in_order(self.weights)

    def matrix(self, source: Node) -> Array:
        if source not in self.weights:
            return np.zeros((self.size, source.size))
        weight = self.weights[source]
        return identity_matrix(self.size) if weight is None else weight

    def coefficients(self, source: Node) -> Array:
        """The derivative by each entry of `source`, as (the source's size, *shape)."""
        return np.ascontiguousarray(self.matrix(source).T).reshape(source.size, *self.shape)

    @property
    def terms(self) -> Array:
        """The constant and then all the coefficients, stacked along a new first axis."""
        return np.concatenate([self.constant[None], *map(self.coefficients, self.sources)])

    def with_terms(self, terms: Array, dense: bool) -> "Traced":
        """Another function of the same sources, from an array that is laid out as `terms` is."""
        ends = np.cumsum([source.size for source in self.sources])
        blocks = np.split(terms[1:].reshape(ends[-1], terms[0].size), ends[:-1])
        weights = {source: block.T for source, block in zip(self.sources, blocks)}
        return Traced({**weights}, np.asarray(terms[0]), dense, statistics=self.statistics)

    @property
    def scale(self) -> Array | None:
        """Each entry's factor, if it only scales and shifts the entries of one source."""
        source, *others = self.sources
        if others or source.size != self.size:
            return None
        if (weight := self.weights[source]) is None:
            return np.ones(self.size)
        diagonal = np.diagonal(weight)
        return diagonal if np.count_nonzero(weight) == np.count_nonzero(diagonal) else None

    @property
    def selection(self) -> tuple[Array, Array] | None:
        """For each entry, the place that it reads and its factor, if each reads one place of one source."""
        source, *others = self.sources
        matrix = self.matrix(source)
        if others or (np.count_nonzero(matrix, axis=1) != 1).any():
            return None
        rows, places = np.nonzero(matrix)
        return places, matrix[rows, places]

    @property
    def is_unchanged(self) -> bool:
        """Whether it equals its one source."""
        scale = self.scale
        return scale is not None and bool((scale == 1).all()) and not self.constant.any()

    @property
    def is_untouched(self) -> bool:
        """Whether nothing at all was applied to its one source, not even an identity matrix."""
        return len(self.weights) == 1 and self.weights[self.sources[0]] is None

    # These act on a vector's whole matrices. Unlike `linear` they never write out an identity, so
    # a plain stack of any width costs no more than its weights.

    def after_layer(self, matrix: Array, bias: Array | None = None) -> "Traced":
        """`matrix @ self + bias`"""
        weights = {node: matrix if old is None else matrix @ old for node, old in self.weights.items()}
        constant = np.zeros(len(matrix)) if bias is None else bias
        if self.constant.any():
            constant = constant + matrix @ self.constant
        return Traced({**weights}, constant, dense=True)

    def scaled(self, factor: Array, shift: Array | float = 0.0) -> "Traced":
        """`factor * self + shift`"""
        weights = {source: factor[:, None] * self.matrix(source) for source in self.weights}
        return Traced({**weights}, factor * self.bias + shift, self.dense)

    def plus(self, other: "Traced") -> "Traced":
        shared = self.weights.keys() & other.weights.keys()
        sums = {source: self.matrix(source) + other.matrix(source) for source in shared}
        weights = self.weights | other.weights | sums
        statistics = self.statistics | other.statistics
        return Traced(weights, self.bias + other.bias, self.dense or other.dense, statistics=statistics)

    def reshaped(self, shape: Sequence[int]) -> "Traced":
        return replace(self, constant=self.constant.reshape(shape))

    def picked(self, places: Array) -> "Traced":
        """The entries at these places of the flattened value, in the shape of `places`."""
        blocks = {source: self.matrix(source)[places.ravel()] for source in self.sources}
        read = [source for source, block in blocks.items() if block.any()] or self.sources[:1]
        weights: dict[Node, Array | None] = {source: blocks[source] for source in read}
        return Traced(weights, np.asarray(self.bias[places]), self.dense, statistics=self.statistics)

    def broadcast_to(self, shape: Sequence[int]) -> "Traced":
        places = np.broadcast_to(np.arange(self.size).reshape(self.shape), shape)
        return self.reshaped(shape) if places.size == self.size else self.picked(places)


@dataclass(frozen=True, eq=False)
class Opaque:
    """A tensor that we can't follow. It is an error only if the chosen output depends on it."""

    reason: str
    recipe: Recipe = field(default_factory=Recipe)

    @property
    def shape(self) -> NoReturn:
        raise CannotFollowError(self.reason)


# Zero-mean noise. Scaling it and adding it to a mean leaves that mean, and any other use is refused.
NOISE = Opaque("it samples its action in a way that can't be undone. Export it with deterministic=True.")


def _in_order(nodes: Iterable[Node]) -> list[Node]:
    """The input comes first, and then any memory, however late that was found."""
    return sorted(nodes, key=lambda node: (node.kind != "input", node.kind != "memory", node.order))


def nodes_behind(*outputs: Traced) -> list[Node]:
    """The nodes that some values depend on, from the input on, and then one that stands for each value."""
    waiting = [Node("output", output.size, output) for output in outputs]
    seen = set(waiting)
    while waiting:
        if (operand := waiting.pop().operand) is not None:
            waiting += operand.weights.keys() - seen
            seen.update(operand.weights)
    return _in_order(seen)


def symbols_in(arguments: Iterable[Any]) -> Iterator[Traced | Opaque]:
    """The arguments that aren't constants, including those inside lists."""
    for argument in arguments:
        if isinstance(argument, list | tuple):
            yield from symbols_in(argument)
        elif isinstance(argument, Traced | Opaque):
            yield argument


def is_constant(*arguments: Any) -> bool:
    return not any(symbols_in(arguments))


def is_choice(value: Value) -> bool:
    """Whether it is the result of an argmax. That keeps the shape of the logits, so it has no true form."""
    return isinstance(value, Traced) and any(source.kind == "argmax" for source in value.weights)


def is_affine(value: Value) -> bool:
    return isinstance(value, Traced) and not is_choice(value)


def recipe_of(value: Value) -> Recipe:
    return value.recipe if isinstance(value, Traced | Opaque) else Recipe()


def single_number(value: Value) -> float | None:
    is_number = value is not None and is_constant(value) and np.size(value) == 1
    return float(np.ravel(value)[0]) if is_number else None


def require_affine(*arguments: Any) -> None:
    """Raise CannotFollowError unless every argument is a constant or an affine form."""
    for symbol in symbols_in(arguments):
        if isinstance(symbol, Opaque):
            raise CannotFollowError(symbol.reason)
        if is_choice(symbol):
            raise unsupported("an operation after argmax")


def covers_all(axes: Any, operand: Traced) -> bool:
    """Whether a reduction along `axes` takes in every entry. None stands for all axes."""
    if axes is None or not operand.shape:
        return True
    reduced = {int(axis) % len(operand.shape) for axis in np.ravel(axes)}
    return all(size == 1 or axis in reduced for axis, size in enumerate(operand.shape))


def groups_along(axes: Any, shape: Sequence[int]) -> Array:
    """The places of the entries that a reduction along `axes` takes together, as one row for each result."""
    places = np.arange(math.prod(shape)).reshape(shape)
    if axes is None or not shape:
        return places.reshape(1, -1)
    reduced = [int(axis) for axis in np.ravel(axes)]
    in_rows = np.moveaxis(places, reduced, range(-len(reduced), 0))
    return in_rows.reshape(-1, math.prod(shape[axis] for axis in reduced))


def stacked(parts: Sequence[Traced]) -> Traced:
    """A vector of all their entries, end to end."""
    parts = [part for part in parts if part.size]
    ends = np.cumsum([part.size for part in parts])
    weights = {source: np.zeros((ends[-1], source.size)) for part in parts for source in part.weights}
    for part, end in zip(parts, ends):
        for source in part.weights:
            weights[source][end - part.size : end] = part.matrix(source)
    constant = np.concatenate([part.bias for part in parts])
    statistics = frozenset().union(*(part.statistics for part in parts))
    return Traced({**weights}, constant, any(part.dense for part in parts), statistics=statistics)


def new_node(kind: str, operand: Traced, **details: Any) -> Traced:
    """The result of applying something that isn't affine. `details` are fields of `Node`."""
    return Traced.of(Node(kind, operand.size, operand, **details), operand.shape)


def linear(function: Callable[..., Array], operands: Sequence[Value], dense: bool = False) -> Value:
    """Apply a NumPy function that is linear in all its operands together, such as a sum or a reshape.

    By linearity, it can be applied to the constants and then to each set of coefficients in turn.
    """
    require_affine(operands)
    traced = [operand for operand in operands if isinstance(operand, Traced)]
    if not traced:
        return np.asarray(function(*map(np.asarray, operands)))
    constants = [part.constant if isinstance(part, Traced) else np.asarray(part, float) for part in operands]
    constant = np.array(function(*constants), float, order="C")
    sources = _in_order({source for operand in traced for source in operand.weights})
    weights: dict[Node, Array | None] = {}
    for source in sources:
        coefficients = [_coefficients(operand, source) for operand in operands]
        block = np.array([function(*row) for row in zip(*coefficients)], float)
        # A branch that was joined to others and then sliced away is no part of this value.
        if dense or len(sources) == 1 or block.any() or not any(map(np.any, coefficients)):
            weights[source] = block.reshape(source.size, constant.size).T
    weights = weights or {sources[0]: np.zeros((constant.size, sources[0].size))}
    dense = dense or any(operand.dense for operand in traced)
    statistics = frozenset().union(*(operand.statistics for operand in traced))
    result = Traced(weights, constant, dense, statistics=statistics)
    # A residual sum becomes a node. Otherwise each block of a residual stream would read all before it.
    return new_node("sum", result) if _is_residual_sum(result, traced) else result


def _coefficients(operand: Value, source: Node) -> Any:
    if isinstance(operand, Traced) and source in operand.weights:
        return operand.coefficients(source)
    return [np.zeros(np.shape(operand))] * source.size


def _is_residual_sum(result: Traced, operands: list[Traced]) -> bool:
    return (
        all(len(operand.weights) < len(result.weights) for operand in operands)
        and sum(source.size for source in result.weights if source.kind != "maximum") > result.size
        and result.size <= max(operand.size for operand in operands)
    )
