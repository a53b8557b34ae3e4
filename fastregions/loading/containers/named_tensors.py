"""The tensors inside nested dicts and lists, by their dotted names."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...errors import PolicyError
from ...support.arrays import Array, real_array
from .pickles import LazyArray, PickledObject, resolve_array

_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # DataParallel's and torch.compile's
_OPTIMIZER = re.compile(r"optim|scheduler|(?<![a-z])opt(?![a-z])|exp_avg", re.IGNORECASE)
_SETTINGS = ("argparse", "omegaconf", "gym", "cloudpickle", "ray.cloudpickle", "dill", "numpy.random")
_MOST_ENTRIES, _DEEPEST = 200_000, 12


class NamedTensor(NamedTuple):
    container: str  # the state dict that holds it, as a prefix of its name
    values: Array
    key: str = ""  # in that state dict, with any wrapper's prefix


def named_tensors(content: Any) -> dict[str, NamedTensor]:
    """All but those of optimisers and saved settings."""
    found = islice(_walk(content, "", "", "", 0), _MOST_ENTRIES)
    return {name: tensor for name, tensor in found if tensor}


def entry_at(content: Any, *keys: Any) -> Any:
    """What lies under these keys of nested dicts, or None."""
    for key in keys:
        content = content.get(key) if isinstance(content, Mapping) else None
    return resolve_array(content)


def _walk(
    value: Any, name: str, container: str, key: str, depth: int
) -> Iterator[tuple[str, NamedTensor | None]]:
    """Entries that aren't arrays come as None, so that they count towards the limit."""
    if isinstance(value, list | tuple) and value and all(isinstance(item, float) for item in value):
        value = np.array(value)
    if isinstance(value, LazyArray) and value.objects:
        value = value.objects
    elif hasattr(value, "__array__") and not isinstance(value, np.ndarray | np.generic | type):
        value = real_array(value, name, finite=False)  # a live tensor of torch's or JAX's
    if isinstance(value, LazyArray | np.ndarray):
        array = resolve_array(value)
        is_numeric = array is not None and array.dtype.kind in "fiub"
        yield name, NamedTensor(container, array, key) if is_numeric else None
        return
    yield name, None
    prefix = f"{name}." if name else ""
    for inner, item in _entries(value) if depth < _DEEPEST else ():
        if isinstance(inner, str | int) and not _OPTIMIZER.search(str(inner)):
            yield from _walk(item, prefix + _WRAPPERS.sub("", str(inner)), prefix, str(inner), depth + 1)


def _entries(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, PickledObject):
        _refuse_whole_model(value)
        if value.pickled_class.startswith(_SETTINGS):
            return ()
        if not value:  # built from its arguments, as a FrozenDict or a named tuple is
            is_one_dict = len(value.arguments) == 1 and isinstance(value.arguments[0], dict)
            value = value.arguments[0] if is_one_dict else value.arguments
    if isinstance(value, Mapping):
        return value.items()
    return enumerate(value) if isinstance(value, list | tuple) else ()


def _refuse_whole_model(record: PickledObject) -> None:
    """A loss or an activation among saved settings has no weights, and is no model."""
    if any(isinstance(part := record.get(name), dict) and part for name in ("_parameters", "_modules")):
        raise PolicyError(
            f"it is a whole pickled model ({record.pickled_class}), whose forward pass is code that isn't in "
            "the file. Save the weights alone with torch.save(model.state_dict(), path), "
            "or pass the live module to fastregions.load_policy."
        )
