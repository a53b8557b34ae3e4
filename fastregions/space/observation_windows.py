"""Windows for a policy whose state is more than an observation, since it has memory or a history.

Users place a window by the values of an observation. These functions turn it into one on whole states.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import SettingsError
from ..policy.policy import Policy, layout_of
from ..policy.state_layout import StateLayout
from ..support.arrays import Array
from .window import Window, n_dimensions
from .window_request import WindowRequest

AT_THE_START = "at zero, as when an episode starts"
_log = logging.getLogger("fastregions")


def window_of_states(policy: Policy, window: Window) -> Window:
    """The window itself, unless it is one of observations. Then the memory is zero."""
    if n_dimensions(window) == policy.state_dim:
        return window
    layout = layout_of(policy)
    if not is_of_observations(layout, window):
        return window
    if layout.n_memory:
        _log.info("The window gives no memory, so that is held %s.", AT_THE_START)
    return widened_window(layout, window, np.zeros(layout.n_memory))


def is_of_observations(layout: StateLayout, window: Window) -> bool:
    return n_dimensions(window) in layout.widths[:-1] and not window.is_line


def middle_of(window: Window) -> Array:
    return np.asarray(window.states([[sum(window.x) / 2, sum(window.y) / 2]])[0])


def widened_window(layout: StateLayout, window: Window, memory: Array) -> Window:
    """A window of observations, as one of states. It moves in the newest frame, and holds the others."""
    width = n_dimensions(window)
    places = layout.newest if width == layout.observation_dim else np.arange(width)
    is_held = window.at is not None and window.basis is None and not window.is_fitted
    at = layout.widened(np.array(window.at) if is_held else middle_of(window), memory)
    if window.at is not None:
        at[places] = window.at

    def spread(directions: Sequence[Sequence[float]] | None) -> list[list[float]] | None:
        if directions is None:
            return None
        rows = np.zeros((2, layout.state_dim))
        rows[:, places] = directions
        return list(rows.tolist())

    axes, observe = window.axes, None
    if window.observe:
        observe = {axis: text for axis, text in zip(places.tolist(), window.observe) if text}
    elif window.basis is None:
        if max(axes) >= width:
            raise SettingsError(f"the window has {width} values, so choose its axes from 0 to {width - 1}.")
        axes = tuple(places[list(axes)].tolist())
    return Window(window.x, window.y, axes, at.tolist(), spread(window.basis), observe, spread(window.slopes))


def with_fresh_memory(layout: StateLayout, window: Window) -> Window:
    """The window with the memory held at zero, which is the only one that every policy meets."""
    if not layout.n_memory or window.at is None:
        return window
    is_observed = np.arange(layout.state_dim) < layout.n_observed
    slopes = np.where(is_observed, window.slopes or 0.0, 0.0)
    at = np.where(is_observed, window.at, 0.0)
    return replace(window, at=at.tolist(), slopes=slopes.tolist() if slopes.any() else None)


def _formulas(window: Window) -> dict[int, str]:
    if window.observe:
        return {axis: text for axis, text in enumerate(window.observe) if text}
    return dict(zip(window.axes, "xy"))


def in_all_frames(layout: StateLayout, window: Window) -> Window:
    """The window, with whatever it sets in the newest frame having the same value in the earlier ones."""
    if window.basis is not None:
        raise SettingsError("a tilted plane sets every frame already. Leave out --frames.")
    formulas = _formulas(window)
    moving = [axis for axis in formulas if axis in layout.newest]
    if not layout.history or not moving:
        return window
    copies = {copy: formulas[axis] for axis in moving for copy in layout.in_all_frames(axis)}
    return replace(window, axes=(0, 1), observe=copies | formulas, at=window.at or [0.0] * layout.state_dim)


def moves_in_all_frames(layout: StateLayout, window: Window) -> bool:
    if not layout.history or not window.observe:
        return False
    newest, *earlier = ([window.observe[axis] for axis in frame] for frame in layout.frames)
    return any(newest) and all(frame == newest for frame in earlier)


def own_formulas(layout: StateLayout, window: Window) -> dict[int, str]:
    """The formula of each state axis that the window sets, without the copies that `in_all_frames` adds."""
    copies = layout.frames[1:] if moves_in_all_frames(layout, window) else ()
    return {axis: text for axis, text in _formulas(window).items() if axis not in copies}


def request_on_states(layout: StateLayout, request: WindowRequest) -> WindowRequest:
    """With a history, a request's indices count within the observation. Returns one that has state axes."""
    if not layout.history:
        if request.frames:
            raise SettingsError("--frames is for an input that holds several observations. Give --history.")
        return request
    if request.frames == "each":
        return request
    axes, at, observe = request.axes, request.at, request.observe
    if isinstance(axes, tuple):
        axes = tuple(_state_axes(layout, index)[0] for index in axes)
    if isinstance(at, Mapping):
        at = {axis: value for index, value in at.items() for axis in _state_axes(layout, index)}
    if observe:
        observe = {_state_axes(layout, index)[0]: text for index, text in enumerate(observe) if text}
    return replace(request, axes=axes, at=at, observe=observe)


def _state_axes(layout: StateLayout, index: int) -> list[int]:
    """The axes of one value of the observation, newest first. The memory keeps its own numbers."""
    if index < layout.observation_dim:
        return list(layout.frames[:, index].tolist())
    if index < layout.n_observed:
        raise SettingsError(
            f"an observation has {layout.observation_dim} values, so there is no value {index}. "
            f"To count through all {layout.n_observed} inputs of the history, give --frames each."
        )
    return [index]


def request_along(layout: StateLayout, window: Window) -> WindowRequest:
    """The request for the axes or the surface of a window of states, with nothing else settled."""
    formulas, newest = own_formulas(layout, window), layout.newest.tolist()
    frames = "all" if moves_in_all_frames(layout, window) else None
    if layout.history and set(formulas) <= set(newest):
        formulas = {newest.index(axis): text for axis, text in formulas.items()}
    elif layout.history:
        formulas, frames = _formulas(window), "each"
    if window.observe and not (frames == "all" and sorted(formulas.values()) == ["x", "y"]):
        return WindowRequest(observe=formulas, frames=frames)
    return WindowRequest(axes=tuple(sorted(formulas, key=formulas.__getitem__)), frames=frames)
