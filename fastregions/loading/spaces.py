"""Gym's observation and action spaces, read from live objects or from pickles without importing Gym."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..errors import PolicyError
from ..support.arrays import Array, real_array
from ..support.file_faults import damaged
from .containers.pickles import PickledObject, resolve_array

_UNBOUNDED = 1e30  # Gym writes the largest float32 for "no bound".


class GymSpace(NamedTuple):
    kind: str  # the name of its class, such as "Box"
    bounds: tuple[Array, Array] | None = None  # a Box's low and high, flattened
    counts: tuple[int, ...] = ()  # the number of options in each discrete choice
    is_image: bool = False
    parts: Mapping[str, "GymSpace"] = {}  # a Dict's spaces, in order

    @property
    def size(self) -> int:
        """The number of values in a Box."""
        return len(self.bounds[0]) if self.bounds else 0

    def boxes(self) -> dict[str, "GymSpace"]:
        """Returns the Boxes that are flattened and joined to make a state. Any other space is refused."""
        boxes = dict(self.parts) if self.kind == "Dict" and self.parts else {"": self}
        for key, box in boxes.items():
            if box.kind != "Box":
                where = f" under {key!r}" if key else ""
                raise PolicyError(
                    f"its observations{where} are {box.kind}. Only a Box, or a Dict of them, has regions."
                )
        return boxes

    def state_bounds(self) -> tuple[Array, Array] | None:
        """Returns the low and high of the joined state, if they are known."""
        bounds = [box.bounds for box in self.boxes().values() if box.bounds]
        if not bounds:
            return None
        lows, highs = zip(*bounds)
        return np.concatenate(lows), np.concatenate(highs)


def fields_of(value: Any) -> Mapping[Any, Any]:
    """Returns the attributes of a live or pickled object, or the items of a dict."""
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def without_false_bounds(values: Array) -> Array:
    """Turn the huge numbers that stand for "no bound" into infinities."""
    return np.where(abs(values) > _UNBOUNDED, np.copysign(np.inf, values), values)


def discrete_space(kind: str, counts: Any) -> GymSpace:
    counts = real_array(resolve_array(counts), "the number of actions").ravel()
    if not len(counts) or not ((counts >= 1) & (counts < 2**31)).all():
        raise damaged(f"{counts} isn't a number of actions")
    return GymSpace(kind, counts=tuple(map(int, counts)))


def box_space(low: Any, high: Any) -> GymSpace:
    low, high = resolve_array(low), resolve_array(high)
    if not (isinstance(low, np.ndarray) and isinstance(high, np.ndarray) and low.shape == high.shape):
        raise damaged("a Box has no bounds")
    is_image = low.dtype == np.uint8 and low.ndim == 3 and not low.any() and bool((high == 255).all())
    return GymSpace("Box", (_as_typed(low), _as_typed(high)), is_image=is_image)


def _as_typed(bound: Array) -> Array:
    """Widen a bound by way of text, so that the float32 nearest to 0.6 becomes 0.6."""
    return without_false_bounds(real_array(bound.ravel().astype(str), "a bound", finite=False))


def read_space(space: Any, nested: bool = False) -> GymSpace:
    """Read a live or pickled space. A Dict inside another is not opened."""
    kind = (
        space.pickled_class.rpartition(".")[2] if isinstance(space, PickledObject) else type(space).__name__
    )
    fields = fields_of(space)
    if kind == "Box":
        return box_space(fields.get("low"), fields.get("high"))
    if kind == "Dict" and not nested:
        parts = fields_of(fields.get("spaces")).items()
        return GymSpace(kind, parts={str(key): read_space(part, nested=True) for key, part in parts})
    if kind in ("Discrete", "MultiDiscrete", "MultiBinary"):
        return discrete_space(kind, fields.get("nvec", fields.get("n")))
    return GymSpace(kind)
