"""The symbolic state that a graph is run on, and its shape where the graph doesn't declare one."""

import math
from collections.abc import Callable, Iterable, Sequence

from ...errors import PolicyError
from ...support.file_faults import parsing
from . import operations as ops
from .symbolic import LARGEST_VALUE, Traced, Value

_MOST_TRIED = 64
_WIDEST_SCANNED = 512


def symbolic_state(shape: Sequence[int]) -> Traced:
    if min(shape, default=0) < 1 or math.prod(shape) > LARGEST_VALUE:
        raise PolicyError(
            f"its input has the shape {tuple(shape)}, and at most {LARGEST_VALUE:,} values can be followed. "
            "Map the dense layers behind any convolution, as a network of their own."
        )
    return Traced.input(shape)


def joined_inputs(shapes: Sequence[Sequence[int]]) -> list[Traced]:
    """Several inputs, as the consecutive parts of one state."""
    if len(shapes) == 1:
        return [symbolic_state(shapes[0])]
    sizes = [max(0, math.prod(shape)) for shape in shapes]
    with parsing():
        parts = ops.split(symbolic_state([sum(sizes)]), sizes)
        return [ops.reshape(part, shape) for part, shape in zip(parts, shapes)]


def scan_widths(accepts: Callable[[int], bool]) -> list[int]:
    """Widths that fit where no weight shows one, as when the state is first convolved, split or pooled."""
    smallest = next(filter(accepts, range(1, _WIDEST_SCANNED + 1)), None)
    return list(filter(accepts, range(smallest, 2 * smallest + 1))) if smallest else []


def refuse_several(widths: list[int], option: str) -> None:
    if len(widths) > 1:
        sizes = ", ".join(map(str, sorted(widths)[:4])) + (", ..." if len(widths) > 4 else "")
        raise PolicyError(f"it accepts states of several sizes ({sizes}). Give the right one with {option}.")


def follow_with_any_width(follow: Callable[[int], list[Value]], likely: Iterable[int]) -> list[Value]:
    """Try each width of state that the weights suggest, and return the outputs for the one that fits."""
    results = {}
    failures = []

    def accepts(width: int) -> bool:
        try:
            results[width] = follow(width)
        except PolicyError as error:
            failures.append(error)
            return False
        return any(isinstance(output, Traced) for output in results[width])

    widths = [width for width in dict.fromkeys(likely) if 0 < width <= LARGEST_VALUE][:_MOST_TRIED]
    fitting = list(filter(accepts, widths))
    if widths and not results and all(isinstance(error.__cause__, ValueError) for error in failures):
        # NumPy objected to the shapes each time, so the right width may be another.
        fitting = scan_widths(accepts)
    if len(fitting) > 1 and 1 in fitting:  # One value is broadcast to any width.
        fitting.remove(1)
    refuse_several(fitting, "--input-shape")
    if not results:
        cause = failures[0] if failures else "it has no weights."
        raise PolicyError(f"{cause} If no weight shows the shape of a state, give it with --input-shape.")
    return results[fitting[0]] if fitting else next(iter(results.values()))
