"""What TorchScript does with plain Python values: numbers, lists and shapes. It names these as operators."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..symbolic import LARGEST_VALUE, unsupported
from .script_tensors import ScriptTensor, unwrapped

Builtins = dict[str, Callable[..., Any]]


def _shape(tensor: ScriptTensor) -> tuple[int, ...]:
    return tuple(np.shape(unwrapped(tensor)))


def _require_short(length: int) -> None:
    """Lists stay short, so that a file can't fill the memory."""
    if length > 2 * LARGEST_VALUE:
        raise unsupported(f"a list of more than {2 * LARGEST_VALUE:,} items")


def _extend(items: list[Any], more: list[Any]) -> list[Any]:
    _require_short(len(items) + len(more))
    items += more
    return items


def _repeat(items: list[Any], count: int) -> list[Any]:
    _require_short(len(items) * count)
    return items * count


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    """Whole numbers stay small, for the same reason."""

    def calculate(*numbers: Any) -> Any:
        is_small = all(isinstance(number, int | float) and abs(number) < 2**63 for number in numbers)
        return function(*(numbers if is_small else map(float, numbers)))

    return calculate


ON_ANYTHING: Builtins = {
    "__not__": operator.not_,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__contains__": operator.contains,
    "is_scripting": lambda: True,
    "device": lambda source: source if isinstance(source, str) else "cpu",
    # Messages and gradients can't affect the result.
    **dict.fromkeys(("format", "warn", "is_grad_enabled", "set_grad_enabled"), lambda *_, **__: None),
}
ON_TENSORS: Builtins = {
    "dim": lambda tensor: len(_shape(tensor)),
    "size": lambda tensor, axis=None: list(_shape(tensor)) if axis is None else _shape(tensor)[axis],
    "len": lambda tensor: _shape(tensor)[0],
    "numel": lambda tensor: math.prod(_shape(tensor)),
    "dtype": lambda tensor: tensor.dtype,
}
ON_NUMBERS: Builtins = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{name: _on_numbers(getattr(operator, name)) for name in ("add", "sub", "mul", "neg", "floordiv")},
    "div": _on_numbers(operator.truediv),
    "remainder": _on_numbers(operator.mod),
    "pow": math.pow,
    "sqrt": math.sqrt,
    "max": max,
    "min": min,
}
ON_CONTAINERS: Builtins = {
    "append": list.append,
    "insert": lambda items, place, item: items.insert(place, item),
    "pop": lambda items, place=-1: items.pop(place),
    **dict.fromkeys(("extend", "add_"), _extend),
    "_set_item": operator.setitem,
    "len": len,
    "list": list,
    "add": lambda items, more: _extend(list(items), more),
    "mul": _repeat,
    "slice": lambda items, start=None, end=None, step=1: items[start:end:step],
    "items": lambda items: list(map(list, items.items())),
}


def find_builtin(name: str, args: list[Any]) -> Callable[..., Any] | None:
    """The function for a call with these arguments, or None if the call is a tensor operator."""
    first = args[0] if args else None
    if name in ON_ANYTHING:
        return ON_ANYTHING[name]
    if isinstance(first, ScriptTensor):
        return ON_TENSORS.get(name)
    if isinstance(first, list | dict) and name in ON_CONTAINERS:
        return ON_CONTAINERS[name]
    if name == "mul" and isinstance(args[-1], list):  # as in `3 * [x]`
        return lambda count, items: _repeat(items, count)
    parts = [part for argument in args for part in (argument if isinstance(argument, list) else [argument])]
    return None if any(isinstance(part, ScriptTensor) for part in parts) else ON_NUMBERS.get(name)
