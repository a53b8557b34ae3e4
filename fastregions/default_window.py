"""Complete a window from what the policy knows about its states."""

from collections.abc import Sequence

import numpy as np

from .arrays import Array
from .errors import SettingsError
from .policy import Policy
from .window import Range, Window, range_around

_SPREADS = 3  # standard deviations on each side of a normaliser's mean


def default_window(
    policy: Policy,
    x: Range | None = None,
    y: Range | None = None,
    axes: tuple[int, int] | None = None,
    at: Sequence[float] | None = None,
    states: Array | None = None,
) -> tuple[Window, str]:
    """The window with the parts given, and a note of where the others came from.

    `states` are visited states, the last resort for ranges and for the slice's position.
    """
    saved = policy.info.window
    notes: dict[str, str] = {}
    axes = axes or (saved.axes if saved else (0, 1))
    Window((0, 1), (0, 1), axes, [0.0] * policy.state_dim).plane(policy.state_dim)
    ranges = []
    for name, given, axis in zip("xy", (x, y), axes):
        if given is None:
            found = _range_of(policy, axis, states)
            if found is None:
                raise SettingsError(
                    f"it gives no finite bounds for state axis {axis}, so there is no default window. "
                    "Give one with --x LO HI --y LO HI."
                )
            given = found[0]
            notes[found[1]] = f"{notes[found[1]]} and y" if found[1] in notes else name
        ranges.append(given)
    said = [f"{names} from {source}" for source, names in notes.items()]
    if at is None and policy.state_dim > 2:
        spans = [_range_of(policy, axis, states) for axis in range(policy.state_dim)]
        at = saved.at if saved else [sum(span[0]) / 2 if span else 0.0 for span in spans]
        sources = {
            f"the middle of {span[1]}" if span else "0" for axis, span in enumerate(spans) if axis not in axes
        }
        said.append(f"other axes held at {' or '.join(sorted(sources))}")
    window = Window(ranges[0], ranges[1], axes, at)
    window.plane(policy.state_dim)
    return window, "; ".join(said)


def _range_of(policy: Policy, axis: int, states: Array | None) -> tuple[Range, str] | None:
    info = policy.info
    if info.window and axis in info.window.axes:
        return (info.window.x, info.window.y)[info.window.axes.index(axis)], "the checkpoint's window"
    if info.state_low is not None and info.state_high is not None:
        low, high = float(info.state_low[axis]), float(info.state_high[axis])
        if np.isfinite([low, high]).all() and low < high:
            return (low, high), "the observation bounds"
    if policy.normalizer:
        mean, reach = float(policy.normalizer.mean[axis]), _SPREADS * float(policy.normalizer.std[axis])
        return (mean - reach, mean + reach), f"the normaliser's mean ± {_SPREADS} std"
    if states is not None:
        return range_around(states[:, axis]), "the visited states"
    return None


def describe_window(window: Window) -> str:
    text = f"x {window.x[0]:g} .. {window.x[1]:g}, y {window.y[0]:g} .. {window.y[1]:g}"
    at = ", ".join(f"{value:.4g}" for value in window.at or ())
    if window.basis is not None:
        return f"{text} on a tilted plane through ({at})"
    return f"{text} on axes {window.axes[0]} and {window.axes[1]}" + (f" at ({at})" if at else "")
