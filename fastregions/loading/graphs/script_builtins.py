"""What TorchScript does with plain Python values: numbers, lists and shapes. It names these as operators."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .symbolic import LARGEST_VALUE, Opaque, Traced

_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "floordiv")},
    "div": operator.truediv,
    "remainder": operator.mod,
    "sqrt": np.sqrt,
}
_ON_ANYTHING: dict[str, Callable[..., Any]] = {
    "__not__": operator.not_,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__contains__": operator.contains,
    "is_scripting": lambda: True,
    "dim": lambda value: len(np.shape(value)),
    "size": lambda value, axis=None: list(np.shape(value)) if axis is None else np.shape(value)[axis],
    "len": lambda value: np.shape(value)[0],
    "numel": lambda value: math.prod(np.shape(value)),
    # Messages, types and devices can't affect the result.
    **dict.fromkeys(("format", "warn", "dtype", "device"), lambda *_, **__: None),
}
ON_LISTS: dict[str, Callable[..., Any]] = {
    "len": len,
    "list": list,
    "append": list.append,
    "slice": lambda items, start=None, end=None, step=1: items[start:end:step],
}


def find_builtin(name: str, args: list[Any]) -> Callable[..., Any] | None:
    """The function for a call with these arguments, or None if the call is a tensor operator."""
    if name in _ON_ANYTHING:
        return _ON_ANYTHING[name]
    parts = [part for argument in args for part in (argument if isinstance(argument, list) else [argument])]
    if any(isinstance(part, Traced | Opaque | np.ndarray) for part in parts):
        return None
    if name in _ARITHMETIC:
        return lambda *numbers: _calculate(name, numbers)
    return _COMPARISONS.get(name)


def _calculate(name: str, args: tuple[Any, ...]) -> Any:
    """Numbers stay small and lists stay short, so that a file can't fill the memory."""
    if name == "add" and all(isinstance(items, list) and len(items) < LARGEST_VALUE for items in args):
        return args[0] + args[1]
    if all(isinstance(number, int | float) and abs(number) < 2**63 for number in args):
        return _ARITHMETIC[name](*args)
    return _ARITHMETIC[name](*map(float, args))
