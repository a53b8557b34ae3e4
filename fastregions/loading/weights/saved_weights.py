"""A file's weights, and which of them are accounted for."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import PolicyError
from ...policy.activations import Activation
from ...policy.assumption import Assumption
from ...policy.network import Norm
from ...policy.normalizer import Normalizer
from ...support.arrays import Array, real_array
from ..containers.named_tensors import NamedTensor
from ..load_options import LoadOptions
from ..normalizers import std_of
from .named_layers import DenseLayer, VectorLayer, dense_layers, layers_between, shown_order, stem_and_index
from .parts import Activate, Dense, Part, Parts, Scale

VALUE_NAMES = ("value", "critic")


class SavedWeights:
    """Whatever is taken is noted, so that a tensor that nothing explains can be refused.

    `doubts` has a sentence for each thing that was guessed, under the option that settles it.
    """

    def __init__(
        self, tensors: dict[str, NamedTensor], content: Any, path: Path | None, options: LoadOptions
    ):
        self.tensors, self.content, self.path, self.options = tensors, content, path, options
        self.taken: set[str] = set()
        self.doubts: dict[str, str] = {}
        self.usual_order: str | None = None
        self.epsilons = {"BatchNorm": 1e-5, "BatchRenorm": 1e-3, "LayerNorm": 1e-5, "gain": 1e-6}

    @cached_property
    def layers(self) -> dict[str, DenseLayer]:
        """The dense ones, turned to be (out, in)."""
        layers = dense_layers(self.tensors)
        order = self.options.weights or shown_order(layers) or self.usual_order
        if order is None and not all(layer.keys[0].endswith("weight") for layer in layers):
            self.doubts["weights"] = "Weights are (out, in). If they are (in, out), give --weights in-out."
        turned = (each._replace(weight=each.weight.T) if order == "in-out" else each for each in layers)
        return {layer.name: layer for layer in turned}

    @cached_property
    def vector_layers(self) -> dict[str, VectorLayer]:
        return {layer.name: layer for layer in layers_between(self.tensors)}

    @property
    def between(self) -> dict[str, VectorLayer]:  # TEMP-ALIAS
        return self.vector_layers

    def assume(self, assumption: Assumption) -> None:
        self.doubts[assumption.kind] = assumption.sentence

    @property
    def wants_value(self) -> bool:
        return self.options.network in VALUE_NAMES

    @property
    def wants_usual_network(self) -> bool:
        """Any other name is one of the generic chain's."""
        return self.options.network in (None, "actor", "policy", *VALUE_NAMES)

    def inside(self, prefix: str) -> "SavedWeights":
        """Those under a prefix, as if they were a file of their own."""
        tensors = {
            name.removeprefix(prefix): tensor._replace(container="")
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }
        return SavedWeights(tensors, self.content, self.path, replace(self.options, network=None))

    def has(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self.tensors)

    def find_all(self, pattern: str) -> Iterator[re.Match[str]]:
        return filter(None, map(re.compile(pattern).fullmatch, self.tensors))

    def find(self, pattern: str) -> re.Match[str] | None:
        """Of the names that match, the shortest: longer ones are copies, or other networks'."""
        return min(self.find_all(pattern), key=lambda found: len(found[0]), default=None)

    def take(self, name: str) -> Array:
        """A vector."""
        if name not in self.tensors:
            raise PolicyError(f"it lacks '{name}'. Save the checkpoint again.")
        self.taken.add(name)
        return real_array(self.tensors[name].values, name).ravel()

    def running_normalizer(self, prefix: str) -> Normalizer | None:
        """From `running_mean` and `running_var`, as rl_games and Sample Factory apply them."""
        if f"{prefix}running_mean" not in self.tensors:
            return None
        self.pass_over(re.escape(f"{prefix}count"))
        return Normalizer(
            self.take(f"{prefix}running_mean"), std_of(self.take(f"{prefix}running_var"), 1e-5), 5.0
        )

    def pass_over(self, pattern: str) -> None:
        """Tensors that are known to be no part of the wanted network."""
        self.taken.update(found[0] for found in self.find_all(pattern))

    def all_taken(self, prefix: str) -> bool:
        return all(name in self.taken for name in self.tensors if name.startswith(prefix))

    def dense(self, name: str) -> Dense:
        if name not in self.layers:
            raise PolicyError(f"it lacks the layer '{name}'. Choose another network with --network.")
        self.taken.update((layer := self.layers[name]).keys)
        return Dense(name, layer.weight, layer.bias)

    def numbered(self, stem: str) -> list[DenseLayer]:
        """The dense layers `stem.0`, `stem.1` and so on, in order."""
        found = (layer for layer in self.layers.values() if stem_and_index(layer)[0] == stem)
        return sorted(found, key=stem_and_index)

    def sequence(self, stem: str, activate_last: bool = False, own: str | None = None) -> Parts:
        """A Sequential's dense layers and norms, with an activation after each layer."""
        layers, parts = self.numbered(stem), []
        activate = Activate(Activation.parse(own) if own else None)
        norms = {
            at[1]: each for each in self.vector_layers.values() if (at := stem_and_index(each))[0] == stem
        }
        places = [stem_and_index(layer)[1] for layer in layers]
        if layers:
            parts += [self.part(norms[place]) for place in sorted(norms) if place < places[0]]
        for layer, place, following in zip(layers, places, [*places[1:], np.inf]):
            before = [self.part(norms[place + 1])] if place + 1 in norms else []
            after = [self.part(norms[each]) for each in sorted(norms) if place + 1 < each < following]
            is_learned = any(isinstance(part, Activate) for part in before + after)
            activated = (following < np.inf or activate_last) and not is_learned
            parts += [self.dense(layer.name), *before, *[activate] * activated, *after]
        return parts

    def part(self, layer: VectorLayer | str) -> Part:
        """What a layer between dense ones does."""
        if isinstance(layer, str):
            if layer not in self.vector_layers:
                raise PolicyError(f"it lacks the norm '{layer}'. Save the checkpoint again.")
            layer = self.vector_layers[layer]
        counts = ("num_batches_tracked", "steps")
        self.taken.update(layer.keys)
        own = {leaf: self.take(f"{layer.name}.{leaf}") for leaf in layer.vectors if leaf not in counts}
        if len({len(values) for values in own.values()}) > 1:
            raise PolicyError(f"the shapes of '{layer.name}' don't match. Save the checkpoint again.")
        gain = own.get("weight", own.get("scale", np.ones(layer.width)))
        shift, given = own.get("bias", np.zeros(len(gain))), self.options.norm_settings
        if layer.kind == "gain" and self._is_prelu(layer):
            return Activate(Activation.of("prelu", gain), learned=True)
        epsilon = self.epsilons[layer.kind] if given.epsilon is None else given.epsilon
        if layer.kind.startswith("Batch"):
            mean, variance = list(own.values())[:2]
            factor = gain / np.maximum(std_of(variance, epsilon), 1e-150)
            return Scale(factor, shift - factor * mean)
        return Norm(
            layer.kind == "LayerNorm" if given.centred is None else given.centred, epsilon, gain, shift
        )

    def _is_prelu(self, layer: VectorLayer) -> bool:
        """By its name, by its one slope, or because a Sequential has no other place for an activation."""
        if re.search(r"norm|rms|(?<![a-z])ln", layer.name.lower().rpartition(".")[2]):
            return False
        stem, index = stem_and_index(layer)
        neighbours = {stem_and_index(other)[1] for other in self.numbered(stem)}
        is_named = re.search(r"p_?re_?lu|(?<![a-z])act(ivation)?s?(?![a-z])", layer.name.lower())
        return bool(is_named) or layer.width == 1 or index + 1 in neighbours
