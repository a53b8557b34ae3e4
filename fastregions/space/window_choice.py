"""The one place where windows are chosen: from what the user gave, then from what is known of the states."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..errors import SettingsError
from ..policy.policy import Policy
from ..support.arrays import Array
from .box import Box
from .importance import rank_axes, typical_state
from .window import Range, Window, range_around, require_fit
from .window_request import WindowRequest

_SPREADS = 3  # standard deviations on each side of a normaliser's mean


class Visits(NamedTuple):
    states: Array  # of all episodes
    path: Array  # of the one that figures draw


Visited = Callable[[], Visits | None]  # asked for only if they are needed


def choose_window(
    policy: Policy, request: WindowRequest, visited: Visited = lambda: None, phase_plane: Window | None = None
) -> tuple[Window, str]:
    """The window, and a note of where the parts that weren't given came from."""
    window, visited, notes = request.window, cache(visited), list[str]()
    if request.principal:
        window = Window.principal(_needed(visited, "--principal").states)
    if window is not None:
        return replace(window, x=request.x or window.x, y=request.y or window.y), ""
    request = _with_visits(policy, request, visited, notes)
    if phase_plane and (request.phase_plane or (request.observe and _extends(phase_plane, request.observe))):
        given = {name: value for name in ("x", "y", "at") if (value := getattr(request, name))}
        window = replace(phase_plane, **given)
        notes.append("the environment's phase plane")
    else:
        window = _around_a_state(policy, request, visited, notes)
    require_fit(window, policy.state_dim)
    return window, "; ".join(notes)


def _extends(window: Window, observed: tuple[str | None, ...]) -> bool:
    own = window.observe or ()
    return own[: len(observed)] == observed and not any(own[len(observed) :])


def _needed(visited: Visited, flag: str) -> Visits:
    if (visits := visited()) is None:
        raise SettingsError(f"{flag} needs episodes. Give --env ID or --trajectories FILE.")
    return visits


def _with_visits(policy: Policy, request: WindowRequest, visited: Visited, notes: list[str]) -> WindowRequest:
    """With numbers in place of `auto`, `visited` and a step."""
    axes, at = request.axes, request.at
    if axes == "auto":
        axes = tuple(sorted(list(rank_axes(policy, _needed(visited, "--axes auto").states))[:2]))
        notes.append("the axes that move the action most")
    if request.is_at_a_visit:
        at = visited_state(_needed(visited, f"--at {at}"), "visited" if at is None else at)
        notes.append(
            f"held at {f'step {request.at}' if isinstance(request.at, int) else 'a typical visited state'}"
        )
    return replace(request, axes=axes, at=at)


def visited_state(visits: Visits, at: int | str) -> Array:
    if isinstance(at, str):
        return typical_state(visits.states)
    if not -len(visits.path) <= at < len(visits.path):
        raise SettingsError(
            f"the episode has no step {at}. Give --at a step from 0 to {len(visits.path) - 1}."
        )
    return np.asarray(visits.path[at])


def _around_a_state(policy: Policy, request: WindowRequest, visited: Visited, notes: list[str]) -> Window:
    saved, at, observed = policy.info.window, request.at, request.observe
    if observed:
        axes: list[Any] = [observed.index(name) if name in observed else None for name in "xy"]
        varying = {axis for axis, text in enumerate(observed) if text}
        if len(observed) > policy.state_dim:
            raise SettingsError(
                f"states have {policy.state_dim} dimensions but --observe has {len(observed)}. "
                "Give one for each."
            )
    else:
        axes = list(request.axes or (saved.axes if saved else (0, 1)))
        varying = set(axes)
        require_fit(Window((0, 1), (0, 1), (axes[0], axes[1]), [0.0] * policy.state_dim), policy.state_dim)
    ranges = []
    filled: dict[str, list[str]] = {}
    for name, given, axis in zip("xy", (request.x, request.y), axes):
        if given is None:
            if axis is None or (found := _range_of(policy, axis, visited)) is None:
                cause = (
                    f"{name} is no value of the state"
                    if axis is None
                    else f"the policy gives no finite bounds for state axis {axis}"
                )
                raise SettingsError(
                    f"{cause}, so there is no default window. Give one with --x LO HI --y LO HI "
                    "(a Window in Python)."
                )
            given, source = found
            filled.setdefault(source, []).append(name)
        ranges.append(given)
    notes += [f"{' and '.join(names)} from {source}" for source, names in filled.items()]
    if at is None and policy.state_dim > len(varying):
        spans = [_range_of(policy, axis, visited) for axis in range(policy.state_dim)]
        at = saved.at if saved else [sum(span[0]) / 2 if span else 0.0 for span in spans]
        sources = {
            f"the middle of {span[1]}" if span else "0"
            for axis, span in enumerate(spans)
            if axis not in varying
        }
        notes.append(f"other axes held at {' or '.join(sorted(sources))}")
    if observed:
        return Window(ranges[0], ranges[1], at=at, observe=observed)
    return Window(ranges[0], ranges[1], (axes[0], axes[1]), at)


def choose_box(
    policy: Policy,
    low: Sequence[float] | None,
    high: Sequence[float] | None,
    visited: Visited,
    around_visits: bool,
) -> tuple[Box, str]:
    """The box, and a note of where any sides that weren't given came from. One number serves every axis."""
    if low is not None and high is not None:
        return Box(*(list(side) * (policy.state_dim if len(side) == 1 else 1) for side in (low, high))), ""
    visited, info, ranges, sources = cache(visited), policy.info, [], []
    for axis in range(policy.state_dim):
        bounds = (
            (-np.inf, np.inf)
            if info.state_low is None or info.state_high is None
            else (info.state_low[axis], info.state_high[axis])
        )
        if around_visits or not np.isfinite(bounds).all():
            why = (
                "--box visited"
                if around_visits
                else f"axis {axis} has no finite bounds. Without --low and --high, it"
            )
            bounds = tuple(np.clip(range_around(_needed(visited, why).states[:, axis]), *bounds))
            sources.append("the visited states")
        elif found := info.window and _range_of(policy, axis, visited):
            bounds = found[0]
            sources.append(found[1])
        else:
            sources.append("the observation bounds")
        ranges.append(bounds)
    return Box(*zip(*ranges)), f"from {' and '.join(dict.fromkeys(sources))}"


def _range_of(policy: Policy, axis: int, visited: Visited) -> tuple[Range, str] | None:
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
    if (visits := visited()) is not None:
        return range_around(visits.states[:, axis]), "the visited states"
    return None
