"""Gym's spaces, from live objects or from the records that stand for pickled ones."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..errors import PolicyError
from ..support.arrays import Array, real_array
from ..support.file_faults import damaged
from .containers.pickles import PickledObject, resolve_array

_UNBOUNDED = 1e30  # gym writes the largest float32 for "no bound"


class Space(NamedTuple):
    kind: str
    bounds: tuple[Array, Array] | None = None  # of a Box, flattened
    counts: tuple[int, ...] = ()  # of a discrete space's options
    is_image: bool = False
    parts: Mapping[str, "Space"] = {}  # of a Dict, in order

    @property
    def boxes(self) -> dict[str, "Space"]:
        """What is flattened and joined to make a state."""
        boxes = dict(self.parts) if self.kind == "Dict" and self.parts else {"": self}
        for key, box in boxes.items():
            if box.kind != "Box":
                raise PolicyError(
                    f"its observations{f' under {key!r}' * bool(key)} are {box.kind}. "
                    "Only a Box, or a Dict of them, has regions."
                )
        return boxes

    @property
    def state_bounds(self) -> tuple[Array, Array] | None:
        bounds = [box.bounds for box in self.boxes.values() if box.bounds]
        low, high = ([each[side] for each in bounds] for side in (0, 1))
        return (np.concatenate(low), np.concatenate(high)) if bounds else None

    @property
    def size(self) -> int:
        return len(self.bounds[0]) if self.bounds else 0


def fields_of(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def without_false_bounds(values: Array) -> Array:
    return np.where(abs(values) > _UNBOUNDED, np.copysign(np.inf, values), values)


def checked_counts(values: Any) -> tuple[int, ...]:
    counts = real_array(resolve_array(values), "the number of actions").ravel()
    if not len(counts) or not ((counts >= 1) & (counts < 2**31)).all():
        raise damaged(f"{counts} isn't a number of actions")
    return tuple(map(int, counts))


def box_of(low: Any, high: Any) -> Space:
    low, high = resolve_array(low), resolve_array(high)
    if not (isinstance(low, np.ndarray) and isinstance(high, np.ndarray) and low.shape == high.shape):
        raise damaged("a Box has no bounds")
    is_image = low.dtype == np.uint8 and low.ndim == 3 and not low.any() and bool((high == 255).all())
    # By way of text, the float32 nearest to 0.6 is 0.6.
    low, high = (
        without_false_bounds(real_array(side.ravel().astype(str), "a bound", finite=False))
        for side in (low, high)
    )
    return Space("Box", (low, high), is_image=is_image)


def read_space(space: Any, nested: bool = False) -> Space:
    kind = (
        space.pickled_class.rpartition(".")[2] if isinstance(space, PickledObject) else type(space).__name__
    )
    fields = fields_of(space)
    if kind == "Box":
        return box_of(fields.get("low"), fields.get("high"))
    if kind == "Dict" and not nested:
        parts = fields_of(fields.get("spaces")).items()
        return Space(kind, parts={str(key): read_space(part, nested=True) for key, part in parts})
    if kind in ("Discrete", "MultiDiscrete", "MultiBinary"):
        return Space(kind, counts=checked_counts(fields.get("nvec", fields.get("n"))))
    return Space(kind)
