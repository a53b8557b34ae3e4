"""Build a network from the parts that were found among bare weights.

As for a graph, we run the parts on a symbolic state, and graphs/assembly.py makes the steps.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...errors import PolicyError
from ...policy.activations import Activation
from ...policy.network import Network, Norm
from ...support.arrays import real_array
from ..graphs.assembly import assemble_network, norm_then_scale
from ..graphs.memory.carried_memory import memory_input
from ..graphs.symbolic import Node, Traced, identity_matrix, new_node
from ..option_values import Skip
from ..refusals import OTHER_WAYS
from .parts import (
    Activate,
    Branches,
    Dense,
    Dueling,
    JoinState,
    Part,
    Parts,
    Recurrent,
    Residual,
    Scale,
    dense_parts,
    input_width,
)


def build_network(
    parts: Parts, activations: Sequence[Activation | None], skips: Sequence[Skip] = ()
) -> Network:
    """`activations` has an entry for each `Activate`, in the order of evaluation."""
    if not dense_parts(parts):
        raise PolicyError("its network has no dense layer. Choose another with --network.")
    runner = _PartRunner(input_width(parts), activations)
    output = runner.run_with_skips(parts, skips)
    return assemble_network(output, memory=runner.memory)


class _PartRunner:
    def __init__(self, n_inputs: int, activations: Sequence[Activation | None]) -> None:
        self._state = Traced.input([n_inputs])
        self._activations = iter(activations)
        self._shared: set[Node] = set()  # the nodes that more than one part reads
        self._n_layers = 0
        self.memory: list[tuple[Node, Traced]] = []  # each part of it, with its next value

    def run_with_skips(self, parts: Parts, skips: Sequence[Skip]) -> Traced:
        """Layer k is the k-th dense part and all up to the next. Layer 0 is the input."""
        layers: list[Parts] = [[]]
        for part in parts:
            if isinstance(part, Dense | Branches):
                layers.append([])
            layers[-1].append(part)
        if any(skip.target >= len(layers) for skip in skips):
            raise PolicyError(f"it has {len(layers) - 1} layers, so --skips can't end at a later one.")
        value = self._state
        results: list[Traced] = []
        for number, layer in enumerate(layers):
            middle = next((at for at, part in enumerate(layer) if isinstance(part, Activate)), len(layer))
            for is_after, half in ((False, layer[:middle]), (True, layer[middle:])):
                value = self._run(half, value)
                for skip in skips:
                    if skip.target == number and skip.after == is_after:
                        value = _add(value, results[skip.source])
            if any(skip.source == number for skip in skips):
                value = self._share(value)
            results.append(value)
        return value

    def _share(self, value: Traced) -> Traced:
        """A sum that is read twice becomes a node, or each residual block would read all those before it."""
        if len(value.sources) > 1:
            value = new_node("sum", value)
        self._shared.update(value.sources)
        return value

    def _run(self, parts: Parts, value: Traced) -> Traced:
        for part in parts:
            value = self._apply(part, value)
        return value

    def _apply(self, part: Part, value: Traced) -> Traced:
        match part:
            case Dense():
                return self._dense(part, value)
            case Recurrent():
                return self._recurrent(part, value)
            case Scale():
                return self._scale(part, value)
            case Norm():
                return new_node("norm", value, norm=part)
            case Activate():
                activation = next(self._activations)
                return new_node("activation", value, activation=activation) if activation else value
            case JoinState():
                return _joined([value, self._state])
            case Branches():
                value = self._share(value)
                return _joined([self._run(branch, value) for branch in part.branches])
            case Residual():
                value = self._share(value)
                return _add(value, self._run(part.parts, value))
            case Dueling():
                value = self._share(value)
                return _q_values(self._run(part.advantage, value), self._run(part.value, value))

    def _dense(self, layer: Dense, value: Traced) -> Traced:
        self._n_layers += 1
        name = f"layer {self._n_layers}'s"
        weight = real_array(layer.weight, f"{name} weight", 2)
        bias = np.zeros(len(weight)) if layer.bias is None else real_array(layer.bias, f"{name} bias")
        if weight.shape != (*bias.shape, value.size):
            raise PolicyError(
                f"{name} shapes don't match: '{layer.name}' gets {value.size} input(s), with weights "
                f"{weight.shape} and bias {bias.shape}. If weights are (in, out), give --weights in-out."
            )
        return value.after_layer(weight, bias)

    def _recurrent(self, part: Recurrent, value: Traced) -> Traced:
        layers = []
        for cell in part.cells:
            if cell.input_weight.shape[1] != value.size or cell.kind != part.cells[0].kind:
                raise PolicyError(
                    f"its recurrent layer '{part.name}' doesn't fit the {value.size} value(s) that it gets. "
                    f"{OTHER_WAYS}"
                )
            before = [memory_input([size]) for size in cell.memory_sizes.values()]
            after = cell.step(value, before)
            layers.append([(symbol.sources[0], following) for symbol, following in zip(before, after)])
            value = after[0]
        self.memory += [pair for same_name in zip(*layers) for pair in same_name]
        self._shared.update(value.sources)
        return value

    def _scale(self, scale: Scale, value: Traced) -> Traced:
        factor, shift = (real_array(numbers, "a norm's statistics").ravel() for numbers in scale)
        if not {len(factor), len(shift)} <= {1, value.size}:
            raise PolicyError(f"the shapes don't match: a norm of {len(factor)} gets {value.size} values.")
        source = value.sources[0]
        if not source.norm or not value.is_untouched or source in self._shared:
            return value.scaled(factor, shift)
        if source.norm.gain.shape != value.shape:
            raise PolicyError("the shapes of its norms don't match. Save the checkpoint again.")
        return new_node("norm", source.operand, norm=norm_then_scale(source.norm, factor, shift))


def _joined(values: list[Traced]) -> Traced:
    ends = np.cumsum([value.size for value in values])
    places = np.hsplit(identity_matrix(int(ends[-1])), ends[:-1])
    return reduce(Traced.plus, (value.after_layer(place) for value, place in zip(values, places)))


def _add(value: Traced, other: Traced) -> Traced:
    if value.size != other.size:
        raise PolicyError(f"a skip can't add {other.size} values to {value.size}. Check --skips.")
    return value.plus(other)


def _q_values(advantage: Traced, value: Traced) -> Traced:
    """`V + A - mean(A)`, for each atom of V."""
    if not value.size or advantage.size % value.size:
        raise PolicyError("its value and advantage streams don't fit together. Choose with --network.")
    n_actions = advantage.size // value.size
    identity = identity_matrix(advantage.size)
    repeat = np.tile(np.eye(value.size), (n_actions, 1))
    centre = identity - repeat @ repeat.T / n_actions
    return advantage.after_layer(centre).plus(value.after_layer(repeat))
