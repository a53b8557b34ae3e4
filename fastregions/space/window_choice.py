"""The one place where windows and boxes are chosen.

Whatever the user left out is filled in from what is known of the states: the checkpoint's own window, the
observation bounds, the normaliser, and the visited states. Each choice adds a note, which the user is shown.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ..errors import SettingsError
from ..policy.policy import Policy
from ..support.arrays import Array
from .box import Box
from .expressions import Observed
from .importance import rank_axes, typical_state
from .window import Range, Window, range_around, require_fit
from .window_request import WindowRequest

_NORMALIZER_STDS = 3  # a range from a normaliser reaches this many on each side of its mean


class Visits(NamedTuple):
    states: Array  # (n, state_dim), of all episodes
    path: Array  # (steps, state_dim), of the episode that figures draw


# Episodes take time to play, so they are asked for only when a choice needs them. None means there are none.
VisitSource = Callable[[], Visits | None]


class _DefaultRange(NamedTuple):
    bounds: Range
    source: str  # for the note


def choose_window(
    policy: Policy,
    request: WindowRequest,
    get_visits: VisitSource = lambda: None,
    phase_plane: Window | None = None,
) -> tuple[Window, str]:
    """Returns the window, and a note of where the parts that weren't given came from.

    `phase_plane` is that of the policy's environment, if it is a known one.
    """
    get_visits = cache(get_visits)
    window = request.window
    if request.principal:
        window = Window.principal(_require_visits(get_visits, "--principal").states)
    if window is not None:
        return replace(window, x=request.x or window.x, y=request.y or window.y), ""

    notes: list[str] = []
    request = _resolve_from_visits(policy, request, get_visits, notes)
    if phase_plane and (request.phase_plane or _spells_out(request.observe, phase_plane)):
        x, y = request.x or phase_plane.x, request.y or phase_plane.y
        window = replace(phase_plane, x=x, y=y, at=request.at or phase_plane.at)
        notes.append("the environment's phase plane")
    elif request.observe:
        window = _choose_surface(policy, request, get_visits, notes)
    else:
        window = _choose_slice(policy, request, get_visits, notes)
    require_fit(window, policy.state_dim)
    return window, "; ".join(notes)


def _spells_out(observed: Observed | None, window: Window) -> bool:
    """Whether the user's expressions are just those of this window."""
    if not observed or not window.observe:
        return False
    return window.observe[: len(observed)] == observed and not any(window.observe[len(observed) :])


def _require_visits(get_visits: VisitSource, needed_by: str) -> Visits:
    visits = get_visits()
    if visits is None:
        raise SettingsError(f"{needed_by} needs episodes. Give --env ID or --trajectories FILE.")
    return visits


def _resolve_from_visits(
    policy: Policy, request: WindowRequest, get_visits: VisitSource, notes: list[str]
) -> WindowRequest:
    """Put numbers in place of `--axes auto`, `--at visited` and `--at STEP`."""
    axes, at = request.axes, request.at
    if axes == "auto":
        ranking = rank_axes(policy, _require_visits(get_visits, "--axes auto").states)
        axes = sorted(list(ranking)[:2])
        notes.append("the axes that move the action most")
    if request.is_at_a_visit:
        notes.append(f"held at step {at}" if isinstance(at, int) else "held at a typical visited state")
        at = visited_state(_require_visits(get_visits, f"--at {at}"), "visited" if at is None else at)
    return replace(request, axes=axes, at=at)


def visited_state(visits: Visits, at: int | str) -> Array:
    """The state that `--at visited` or `--at STEP` stands for."""
    if isinstance(at, str):
        return typical_state(visits.states)
    n_steps = len(visits.path)
    if not -n_steps <= at < n_steps:
        raise SettingsError(f"the episode has no step {at}. Give --at a step from 0 to {n_steps - 1}.")
    return np.asarray(visits.path[at])


def _choose_slice(
    policy: Policy, request: WindowRequest, get_visits: VisitSource, notes: list[str]
) -> Window:
    """A window along two state axes."""
    saved = policy.info.window
    axes = request.axes or (saved.axes if saved else (0, 1))
    # Refuse axes that don't exist before looking for their ranges.
    require_fit(Window((0, 1), (0, 1), axes, at=[0.0] * policy.state_dim), policy.state_dim)
    x, y = _choose_ranges(policy, request, axes, get_visits, notes)
    return Window(x, y, axes, _choose_held_state(policy, request, set(axes), get_visits, notes))


def _choose_surface(
    policy: Policy, request: WindowRequest, get_visits: VisitSource, notes: list[str]
) -> Window:
    """A window on the surface of `--observe`."""
    observed = request.observe
    if len(observed) > policy.state_dim:
        raise SettingsError(
            f"states have {policy.state_dim} dimensions but --observe has {len(observed)}. Give one for each."
        )
    axes = [observed.index(name) if name in observed else None for name in ("x", "y")]
    x, y = _choose_ranges(policy, request, axes, get_visits, notes)
    varying_axes = {axis for axis, expression in enumerate(observed) if expression}
    return Window(
        x, y, at=_choose_held_state(policy, request, varying_axes, get_visits, notes), observe=observed
    )


def _choose_ranges(
    policy: Policy,
    request: WindowRequest,
    axes: Sequence[int | None],
    get_visits: VisitSource,
    notes: list[str],
) -> list[Range]:
    """The ranges of x and y. `axes` has the state axis of each, or None where a formula defines it."""
    remedy = "so there is no default window. Give one with --x LO HI --y LO HI (a Window in Python)."
    ranges = []
    names_by_source = defaultdict(list)
    for name, given, axis in zip(("x", "y"), (request.x, request.y), axes):
        if given is not None:
            ranges.append(given)
            continue
        if axis is None:
            raise SettingsError(f"{name} isn't one of the state's axes, {remedy}")
        default = _default_range(policy, axis, get_visits)
        if default is None:
            raise SettingsError(f"the policy gives no finite bounds for state axis {axis}, {remedy}")
        ranges.append(default.bounds)
        names_by_source[default.source].append(name)
    notes += [f"{' and '.join(names)} from {source}" for source, names in names_by_source.items()]
    return ranges


def _choose_held_state(
    policy: Policy, request: WindowRequest, varying_axes: set[int], get_visits: VisitSource, notes: list[str]
) -> Sequence[float] | None:
    """The state at which the other axes are held. By default each is at the middle of its range, or at 0."""
    if request.at is not None or len(varying_axes) >= policy.state_dim:
        return request.at  # type: ignore[no-any-return]
    if policy.info.window:
        notes.append("other axes held as in the checkpoint's own window")
        return policy.info.window.at
    middle = []
    sources = set()
    for axis in range(policy.state_dim):
        default = _default_range(policy, axis, get_visits)
        middle.append(sum(default.bounds) / 2 if default else 0.0)
        if axis not in varying_axes:
            sources.add(f"the middle of {default.source}" if default else "0")
    notes.append(f"other axes held at {' or '.join(sorted(sources))}")
    return middle


def _observation_bounds(policy: Policy, axis: int) -> Range:
    info = policy.info
    if info.state_low is None or info.state_high is None:
        return -np.inf, np.inf
    return float(info.state_low[axis]), float(info.state_high[axis])


def _default_range(policy: Policy, axis: int, get_visits: VisitSource) -> _DefaultRange | None:
    """The range of one state axis, from the first source that has one."""
    saved = policy.info.window
    if saved and axis in saved.axes:
        return _DefaultRange(saved.x if axis == saved.axes[0] else saved.y, "the checkpoint's window")
    low, high = _observation_bounds(policy, axis)
    if -np.inf < low < high < np.inf:
        return _DefaultRange((low, high), "the observation bounds")
    if policy.normalizer:
        mean = float(policy.normalizer.mean[axis])
        reach = _NORMALIZER_STDS * float(policy.normalizer.std[axis])
        return _DefaultRange((mean - reach, mean + reach), f"the normaliser's mean ± {_NORMALIZER_STDS} std")
    visits = get_visits()
    return _DefaultRange(range_around(visits.states[:, axis]), "the visited states") if visits else None


def choose_box(
    policy: Policy,
    low: Sequence[float] | None,
    high: Sequence[float] | None,
    get_visits: VisitSource,
    around_visits: bool,
) -> tuple[Box, str]:
    """Returns the box, and a note of where its sides came from if they weren't given."""
    if low is not None and high is not None:
        # A single number serves every axis.
        low, high = (list(side) * policy.state_dim if len(side) == 1 else side for side in (low, high))
        return Box(low, high), ""
    get_visits = cache(get_visits)
    sides = []
    for axis in range(policy.state_dim):
        side = _DefaultRange(_observation_bounds(policy, axis), "the observation bounds")
        if around_visits or not np.isfinite(side.bounds).all():
            unbounded = f"axis {axis} has no finite bounds. Without --low and --high, it"
            visits = _require_visits(get_visits, "--box visited" if around_visits else unbounded)
            least, greatest = np.clip(range_around(visits.states[:, axis]), *side.bounds)
            side = _DefaultRange((least, greatest), "the visited states")
        elif policy.info.window:
            side = _default_range(policy, axis, get_visits) or side
        sides.append(side)
    box = Box([side.bounds[0] for side in sides], [side.bounds[1] for side in sides])
    return box, f"from {' and '.join(dict.fromkeys(side.source for side in sides))}"
