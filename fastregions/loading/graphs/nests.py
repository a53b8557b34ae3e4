"""Tensors inside tuples, lists and dicts, as an LSTM's (h, c) is. A *path* has the keys that lead to one."""

import copy
from collections import deque
from collections.abc import Callable
from typing import Any

from ...errors import PolicyError
from ..containers.pickles import PickledObject

Path = tuple[Any, ...]
MOST_ITEMS = 100_000
_DEEPEST = 8  # A container may hold itself.


def _items(nest: Any, path: Path) -> list[tuple[Any, Any]] | None:
    """A container's keys and values, or None for a leaf."""
    if len(path) > _DEEPEST or isinstance(nest, PickledObject):
        return None
    if isinstance(nest, dict):
        return list(nest.items())
    return list(enumerate(nest)) if isinstance(nest, list | tuple | deque) else None


def require_small(nest: Any) -> None:
    """A few lines of a file's code can put one list into another many times over."""
    waiting = [nest]
    n_items = 0
    while waiting:
        items = _items(waiting.pop(), ()) or []  # The empty path sets no limit on the depth.
        n_items += len(items)
        if n_items > MOST_ITEMS:
            raise PolicyError(f"its code makes lists of over {MOST_ITEMS:,} values. Keep them as tensors.")
        waiting += [inner for _, inner in items]


def leaves(nest: Any, path: Path = ()) -> dict[Path, Any]:
    if (items := _items(nest, path)) is None:
        return {path: nest}
    return {inner: leaf for key, part in items for inner, leaf in leaves(part, (*path, key)).items()}


def map_leaves(function: Callable[[Path, Any], Any], nest: Any, path: Path = ()) -> Any:
    """New containers of the same kinds, with `function(path, leaf)` in the place of each leaf."""
    if (items := _items(nest, path)) is None:
        return function(path, nest)
    parts = {key: map_leaves(function, part, (*path, key)) for key, part in items}
    if isinstance(nest, tuple):
        return getattr(nest, "_make", tuple)(parts.values())
    copied = copy.copy(nest)
    for key, part in parts.items():
        copied[key] = part
    return copied


def dotted(path: Path) -> str:
    return ".".join(map(str, path))
