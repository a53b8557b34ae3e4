"""Whole Keras models, `.keras` or `.h5`: their config is followed layer by layer."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from ...errors import PolicyError
from ...support.arrays import Array
from ...support.file_faults import damaged, following, parsing
from ..containers.hdf5_weights import Hdf5, read_hdf5
from ..containers.tensor_files import open_zip, read_member
from ..load_options import LoadOptions, Reader
from .keras_layers import Config, Variables, apply_layer
from .outputs import choose_output, graph_reader
from .symbolic import Value, joined_states

_MODELS = ("Sequential", "Functional", "Model")
Place = tuple[tuple[str, str], ...]  # a layer's own name and its numbered class name, after its models'
Store = Callable[[Place], Variables]


class _Reference(NamedTuple):
    layer: str
    call: int
    output: int


def open_keras_archive(data: bytes, options: LoadOptions) -> Reader:
    archive = open_zip(data, options.max_bytes)
    arrays = read_hdf5(read_member(archive, "model.weights.h5"), options.max_bytes).arrays

    def variables(place: Place) -> Variables:
        groups = ("layers", "_layer_checkpoint_dependencies")
        prefixes = ("".join(f"{group}/{numbered}/" for _, numbered in place) + "vars/" for group in groups)
        prefix = next((each for each in prefixes if f"{each}0" in arrays), "")
        return [
            arrays[name] for name in takewhile(arrays.__contains__, (f"{prefix}{index}" for index in count()))
        ]

    return _open(read_member(archive, "config.json"), variables, options)


def open_keras_hdf5(file: Hdf5, options: LoadOptions) -> Reader:
    def variables(place: Place) -> Variables:
        group = f"model_weights/{place[0][0]}"
        names = file.texts.get(f"{group}/weight_names", [])
        own = [name for name in names if len(place) == 1 or name.split("/")[-2:-1] == [place[-1][0]]]
        if missing := [name for name in own if f"{group}/{name}" not in file.arrays]:
            raise damaged(f"it lacks {missing[0]}")
        return [file.arrays[f"{group}/{name}"] for name in own]

    return _open("".join(file.texts["model_config"]), variables, options)


def _open(text: str | bytes, variables: Store, options: LoadOptions) -> Reader:
    with parsing():
        model = json.loads(text)
    with following("model config"), np.errstate(all="ignore"):
        if model["class_name"] not in _MODELS:
            raise PolicyError(
                f"it is a subclassed model ({model['class_name']}), whose forward pass is code that isn't in "
                "the file. Save its weights with save_weights, and give --activation."
            )
        shapes = _input_shapes(model, options)
        outputs = _run(model, list(joined_states(shapes)), (), variables)
        names = [each.layer for each in _ends(model, "output_layers")] or [""]
        inputs = " then ".join(each.layer for each in _ends(model, "input_layers"))
    place, doubt = choose_output(outputs, names, options.network)
    joined = f"A state is its inputs end to end: {inputs}. Confirm this with --check FILE." * (
        len(shapes) > 1
    )
    return graph_reader(outputs[place], "Keras model", doubt, joined)


def _layers(model: Config) -> list[Config]:
    return list(config if isinstance(config := model["config"], list) else config["layers"])


def _ends(model: Config, key: str) -> list[_Reference]:
    return [] if model["class_name"] == "Sequential" else list(_references(_parsed(model["config"][key])))


def _input_shapes(model: Config, options: LoadOptions) -> list[list[int]]:
    by_name = {layer["config"].get("name"): layer for layer in _layers(model)}
    shapes = []
    for layer in [by_name[each.layer] for each in _ends(model, "input_layers")] or _layers(model)[:1]:
        config = layer["config"]
        shape = config.get("batch_shape") or config.get("batch_input_shape")
        shape = shape or model.get("build_config", {}).get("input_shape") or [None, None]
        if None in shape[1:] and not options.input_shape:
            raise PolicyError("it doesn't record the shape of a state. Give it with --input-shape.")
        shapes.append([1, *map(int, options.input_shape if None in shape[1:] else shape[1:])])  # type: ignore[arg-type]
    return shapes


def _parsed(entry: Any) -> Any:
    """Arguments as either version of Keras saves them, with a _Reference for each tensor."""
    if isinstance(entry, list):
        if len(entry) in (3, 4) and isinstance(entry[0], str) and isinstance(entry[1], int):
            return np.array(entry[2], float) if entry[0] == "_CONSTANT_VALUE" else _Reference(*entry[:3])
        return [_parsed(part) for part in entry]
    if not isinstance(entry, dict):
        return entry
    kind, config = entry.get("class_name"), entry.get("config", {})
    if kind == "__keras_tensor__":
        return _Reference(*config["keras_history"])
    if kind in ("__tensor__", "__numpy__"):
        return np.array(config["value"], float)
    if kind == "__slice__":
        return slice(config["start"], config["stop"], config["step"])
    if kind in ("__tuple__", "__ellipsis__"):
        return _parsed(config["value"]) if kind == "__tuple__" else ...
    return {name: _parsed(part) for name, part in entry.items()}


def _references(entry: Any) -> Iterator[_Reference]:
    if isinstance(entry, _Reference):
        yield entry
    elif isinstance(entry, list | dict):
        for part in entry.values() if isinstance(entry, dict) else entry:
            yield from _references(part)


def _call(node: Any) -> list[Any]:
    """[args, kwargs]"""
    if isinstance(node, dict):
        return [_parsed(node["args"]), _parsed(node["kwargs"])]
    inputs = [node] if isinstance(node[0], str) else node
    tensors = [_parsed(each) for each in inputs]
    return [[tensors if len(tensors) > 1 else tensors[0]], _parsed(dict(*inputs[0][3:]))]


def _numbered_names(layers: list[Config]) -> Iterator[str]:
    """`dense`, `dense_1`, ...: what `.keras` files keep variables under, whatever the layers are called."""
    seen: Counter[str] = Counter()
    for layer in layers:
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", layer["class_name"]).lower()
        yield f"{name}_{seen[name]}" if seen[name] else name
        seen[name] += 1


def _run(model: Config, inputs: list[Value], place: Place, variables: Store) -> list[Value]:
    layers = _layers(model)
    numbered = dict(zip(map(id, layers), _numbered_names(layers)))

    def apply(layer: Config, args: list[Any], kwargs: dict[str, Any]) -> list[Value]:
        kind, own = layer["class_name"], (*place, (layer["config"].get("name"), numbered[id(layer)]))
        if kind in _MODELS:
            return _run(layer, args[0] if isinstance(args[0], list) else args, own, variables)
        if layer.get("registered_name") and not str(layer.get("module")).startswith(("keras", "tf_keras")):
            kind = f"{kind} (custom code)"
        floats: list[Array] = [values.astype(float) for values in variables(own)]
        return (
            args
            if kind == "InputLayer"
            else [apply_layer(kind, _parsed(layer["config"]), floats, args, kwargs)]
        )

    if model["class_name"] == "Sequential":
        for layer in layers:
            inputs = apply(layer, inputs, {})
        return inputs
    return _run_graph(model, inputs, apply)


def _run_graph(model: Config, inputs: list[Value], apply: Callable[..., list[Value]]) -> list[Value]:
    made = {
        (each.layer, 0): [value] for each, value in zip(_ends(model, "input_layers"), inputs, strict=True)
    }
    waiting = [
        (layer, index, _call(node))
        for layer in _layers(model)
        for index, node in enumerate(layer["inbound_nodes"])
    ]
    ends = _ends(model, "output_layers")
    # An inner model's calls are counted from 1 where building it counts as the first.
    from_zero = {each.layer for each in _references([ends, [call for *_, call in waiting]]) if each.call == 0}

    def filled(entry: Any) -> Any:
        if isinstance(entry, _Reference):
            return made[entry[:2]][entry.output]
        if isinstance(entry, dict):
            return {name: filled(part) for name, part in entry.items()}
        return [filled(part) for part in entry] if isinstance(entry, list) else entry

    while waiting:
        later = []
        for layer, index, call in waiting:
            if all(each[:2] in made for each in _references(call)):
                first = layer["class_name"] in _MODELS and layer["name"] not in from_zero
                made[layer["name"], index + first] = apply(layer, *filled(call))
            else:
                later.append((layer, index, call))
        if len(later) == len(waiting):
            raise damaged("one of its layers reads a value that nothing makes")
        waiting = later
    return list(filled(ends))
