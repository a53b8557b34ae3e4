"""TorchScript files: a module's attributes as a pickle, and its forward pass as source."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from ...errors import PolicyError
from ...support.file_faults import damaged
from ..containers.pickles import LateArray, Record, plain
from ..containers.tensor_files import open_zip, read_member, read_torch_member, torch_folder
from ..load_options import LoadOptions, Reader
from ..refusals import CANT_MAP
from .input_shapes import follow_with_any_width
from .outputs import SAMPLED, choose_output, graph_reader
from .script_interpreter import Interpreter, Tensor, definitions
from .symbolic import Value, state_of

_MOST_ATTRIBUTES, _DEEPEST = 100_000, 32


def open_script(data: bytes, options: LoadOptions) -> Reader:
    archive = open_zip(data, options.max_bytes)
    module, constants = (
        read_torch_member(archive, name, options.max_bytes) for name in ("data", "constants")
    )
    if not isinstance(module, Record):
        raise damaged("it holds no module")
    network = options.network
    if network and isinstance(submodule := module.get(network), Record) and not network.isdecimal():
        module, network = submodule, None
    attributes = list(islice(_attributes([module, constants], 0), _MOST_ATTRIBUTES))
    for each in attributes:
        if isinstance(each, Record) and ".torch.nn.modules.rnn." in each.pickled_class:
            raise PolicyError(f"it uses recurrence ({each.pickled_class.rpartition('.')[2]}), {CANT_MAP}")
    find = definitions(lambda name: read_member(archive, torch_folder(archive) + name))
    names: list[str] = []
    sampled = set()

    def follow(*shape: int) -> list[Value]:
        interpreter = Interpreter(find, constants)
        outputs = dict(_outputs(interpreter.forward(module, state_of([1, *shape]))))
        names[:] = outputs
        sampled.add(interpreter.has_sampled)
        return list(outputs.values())

    if options.input_shape:
        outputs = follow(*options.input_shape)
    else:
        shapes = [np.shape(plain(each)) for each in attributes if isinstance(each, LateArray)]
        by_rank = sorted(shapes, key=lambda shape: len(shape) != 2)
        outputs = follow_with_any_width(follow, (size for shape in by_rank for size in shape[::-1]))
    place, doubt = choose_output(outputs, names, network)
    return graph_reader(outputs[place], "TorchScript", doubt, SAMPLED * any(sampled))


def _attributes(value: Any, depth: int) -> Iterator[Any]:
    yield value
    if isinstance(value, dict | list | tuple) and depth < _DEEPEST:
        for part in value.values() if isinstance(value, dict) else value:
            yield from _attributes(part, depth + 1)


def _outputs(result: Any) -> Iterator[tuple[str, Value]]:
    """Each with its key, or its number."""
    parts = (
        result.items()
        if isinstance(result, dict)
        else enumerate(result if isinstance(result, list | tuple) else [result])
    )
    return ((str(name), part.value) for name, part in parts if isinstance(part, Tensor))
