"""The window: a rectangle, in raw state units, on a plane or a surface in state space.

A *point* is a pair (x, y) of the window's coordinates. A *state* is what the policy takes.

For a state of one dimension the window is a *line*. Inside the library that is a strip of height 1, on which
y changes nothing. So whatever cuts, samples or paints a plane serves it too, and its areas are lengths.
"""

import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import SettingsError
from ..support.arrays import Array, real_array
from ..support.file_faults import damaged
from ..support.option_tables import set_field
from .expressions import parse, parse_observed
from .importance import typical_state
from .possible_states import Coordinate, rules_in
from .surface import Surface

Range = tuple[float, float]
STRIP = (-0.5, 0.5)  # the y range of a line
NO_Y_AXIS = "a state of one dimension has no y axis. Leave out --y (y= in Python)."
_NARROWEST = 1e-10  # as a share of the distance from 0; float64 can't tell regions apart below this
_MARGIN = 0.1  # added on each side of some values, as a share of their range
_MOST_VALUES_SHOWN = 24  # of a state, in a description


@dataclass(frozen=True)
class Window:
    """The states to map.

    Attributes:
        x, y: (low, high) along the two directions of the plane. For a state of one dimension, give only x.
        axes: The state axes that x and y run along.
        at: For more than two dimensions, the state at which the other axes are held.
        basis: Two directions, for a tilted plane: the state at (x, y) is then
            `at + x * basis[0] + y * basis[1]`. It takes the place of `axes`.
        observe: For a surface, each value of the state as an expression in x and y, such as
            `["cos(x)", "sin(x)", "y"]`. A dict by index leaves the others at `at`. It is kept as a tuple,
            with None for those. It takes the place of `axes`. docs/windows.md lists the functions.
        slopes: For a fitted window, (2, state_dim): the other axes aren't held, but follow x and y as
            `at + x * slopes[0] + y * slopes[1]`. `Window.fitted` works these out.
    """

    x: Range
    y: Range = None  # type: ignore[assignment]  # None becomes STRIP.
    axes: tuple[int, ...] = (0, 1)
    at: Sequence[float] | None = None
    basis: Sequence[Sequence[float]] | None = None
    observe: Any = None
    slopes: Sequence[Sequence[float]] | None = None

    def __post_init__(self) -> None:
        set_field(self, "x", checked_range(self.x, "x"))
        if self.y is None or (isinstance(self.axes, tuple) and self.axes == (0,)):
            self._settle_line()
            return
        set_field(self, "y", checked_range(self.y, "y"))
        set_field(self, "axes", checked_axes(self.axes))
        if self.axes != (0, 1) and (self.basis is not None or self.observe is not None):
            other = "basis" if self.observe is None else "observe"
            raise SettingsError(f"axes and {other} both place the window. Give one of them.")
        if self.at is not None:
            set_field(self, "at", checked_state(self.at))
        if self.slopes is not None:
            slopes = real_array(self.slopes, "slopes", 2, SettingsError)
            if self.at is None or slopes.shape != (2, len(self.at)) or self.basis is not None:
                raise SettingsError(
                    "slopes must be two rows, each as long as the state `at`, and can't go with basis."
                )
            set_field(self, "slopes", tuple(map(tuple, slopes.tolist())))
        if self.basis is not None:
            basis = real_array(self.basis, "basis", 2, SettingsError)
            if self.at is None or basis.shape != (2, len(self.at)) or np.linalg.matrix_rank(basis) < 2:
                raise SettingsError(
                    "basis must be two independent directions, each as long as the state `at`."
                )
            set_field(self, "basis", tuple(map(tuple, basis.tolist())))
        if self.observe is not None:
            self._settle_surface()

    def _settle_line(self) -> None:
        placings = (self.at, self.basis, self.observe, self.slopes)
        has_own_axes = not any(np.array_equal(self.axes, axes) for axes in ((0,), (0, 1)))
        if has_own_axes or any(placing is not None for placing in placings):
            raise SettingsError(
                "a window without y is for a state of one dimension, and takes only x. For a larger state, "
                "give two axes and a y range."
            )
        if self.y is not None and checked_range(self.y, "y") != STRIP:
            raise SettingsError(NO_Y_AXIS)
        set_field(self, "y", STRIP)
        set_field(self, "axes", (0,))

    def _settle_surface(self) -> None:
        observed = parse_observed(self.observe)
        if self.basis is not None:
            raise SettingsError("basis and observe both place the window. Give one of them.")
        if self.at is None and None in observed:
            raise SettingsError("observe leaves out some values of the state. Give those with --at (at=).")
        if self.at is not None and len(self.at) < len(observed):
            raise SettingsError(
                f"observe has {len(observed)} values but --at has {len(self.at)}. Give a full state."
            )
        if self.at is not None:
            observed += (None,) * (len(self.at) - len(observed))
        set_field(self, "observe", observed)
        surface = _surface_of(self)
        surface.require_finite()
        if surface.plane is not None and np.linalg.matrix_rank(surface.plane[:2]) < 2:
            raise SettingsError("the observations all lie on one line, so they span no surface. Change one.")

    @classmethod
    def through(cls, first: Any, second: Any, third: Any) -> "Window":
        """The plane through three states.

        Args:
            first, second, third: (state_dim,) raw states. x runs from the first to the second.

        Returns:
            A tilted window, framed around them.
        """
        states = real_array([first, second, third], "the three states", 2, SettingsError)
        directions, triangle = np.linalg.qr((states[1:] - states[0]).T)  # Gram-Schmidt
        lengths = np.diag(triangle)
        if len(lengths) < 2 or abs(lengths).min() <= 1e-12 * abs(triangle).max():
            raise SettingsError("the three states lie on one line, so they fix no plane. Move one of them.")
        return cls._framing(states, states[0], (directions * np.sign(lengths)).T)

    @classmethod
    def principal(cls, states: Any) -> "Window":
        """The plane of the first two principal components of some states.

        Args:
            states: (n, state_dim) raw states.

        Returns:
            A tilted window through their mean, framed around them.
        """
        states = real_array(states, "the states", 2, SettingsError)
        mean = states.mean(axis=0) if len(states) else np.zeros(states.shape[1])
        _, spreads, directions = np.linalg.svd(states - mean, full_matrices=False)
        if len(spreads) < 2 or spreads[1] <= 1e-12 * spreads[0]:
            raise SettingsError("the states lie on one line, so they have no principal plane. Use --axes.")
        basis = directions[:2]
        # SVD leaves the signs open; fix them so that the picture is the same on every machine.
        signs = np.sign(basis[[0, 1], abs(basis).argmax(axis=1)])
        return cls._framing(states, mean, basis * signs[:, None])

    @classmethod
    def fitted(cls, states: Any, axes: tuple[int, int] = (0, 1)) -> "Window":
        """The plane along two state axes on which the other inputs follow their least-squares fit to those.

        Inputs that a fit would give impossible values are held at a typical state instead: flags, one-hot
        inputs, an angle's cosine and sine, and unit vectors.

        Args:
            states: (n, state_dim) raw states, or the `Trajectories` that hold them.
            axes: The state axes that x and y run along. `project` reads just these.

        Returns:
            A fitted window, framed around the states.
        """
        states = real_array(getattr(states, "states", states), "the states", 2, SettingsError)
        axes = checked_axes(axes)
        if max(axes) >= states.shape[1]:
            raise SettingsError(f"axes {axes} don't exist: choose them from 0 to {states.shape[1] - 1}.")
        if len(states) < 3:
            raise SettingsError("a fit needs three states or more. Give the states of some episodes.")
        rules = rules_in(states)
        points = states[:, list(axes)]
        followers = sorted(set(range(states.shape[1])) - rules.constrained - set(axes))
        at, slopes = fit_followers(states, points, followers, typical_state(states, rules))
        x, y = map(range_around, points.T)
        return cls(x, y, axes, at.tolist(), slopes=slopes.tolist())

    @classmethod
    def _framing(cls, states: Array, origin: Array, basis: Array) -> "Window":
        """A window around the states, on a plane with an orthonormal basis."""
        x, y = (range_around(values) for values in basis @ (states - origin).T)
        return cls(x, y, at=origin.tolist(), basis=basis.tolist())

    @property
    def area(self) -> float:
        """Its width times its height; or its length, if it is a line."""
        return (self.x[1] - self.x[0]) * (self.y[1] - self.y[0])

    @property
    def is_line(self) -> bool:
        """Whether it is a range of a state of one dimension. Then a point's y changes nothing."""
        return len(self.axes) == 1

    @property
    def is_fitted(self) -> bool:
        """Whether the inputs that aren't on its axes follow x and y, rather than being held."""
        return self.slopes is not None

    def plane(self, state_dim: int | None = None) -> tuple[Array, Array]:
        """The window's plane. A curved surface has none, and raises SettingsError.

        Args:
            state_dim: If given, a window that doesn't fit states of this size raises SettingsError.

        Returns:
            origin (state_dim,) and basis (2, state_dim): the state at (x, y) is `origin + (x, y) @ basis`.
        """
        state_dim = state_dim or n_dimensions(self)
        require_fit(self, state_dim)
        if self.observe:
            plane = _surface_of(self).plane
            if plane is None:
                raise SettingsError(
                    "this window is a curved surface, with no plane. Use its `states` and `project`."
                )
            return plane[2].copy(), plane[:2].copy()
        origin = np.zeros(state_dim) if self.at is None else np.array(self.at)
        if self.basis is not None:
            return origin, np.array(self.basis)
        basis = np.zeros((2, state_dim)) if self.slopes is None else np.array(self.slopes)
        for direction, axis in enumerate(self.axes):
            origin[axis] = 0.0
            basis[direction, axis], basis[1 - direction, axis] = 1.0, 0.0
        return origin, basis

    def states(self, points: Any) -> Array:
        """Returns the (n, state_dim) full states at (n, 2) `points` of the window."""
        if surface := curved_surface(self):
            return surface.states(np.asarray(points, float))
        origin, basis = self.plane()
        return np.asarray(origin + np.asarray(points) @ basis)

    def project(self, states: Any) -> Array:
        """Returns the (n, 2) points of the plane or surface that are nearest to (n, state_dim) `states`.

        Only the inputs on its axes count: not those that are held, nor those that follow a fit.
        """
        if surface := curved_surface(self):
            return surface.project(np.asarray(states, float))
        if self.basis is None and not self.observe and not self.is_line:
            return np.asarray(states, float)[:, list(self.axes)]
        origin, basis = self.plane()
        basis[:, fitted_axes(self)] = 0.0
        return np.asarray((np.asarray(states) - origin) @ np.linalg.pinv(basis))

    def to_dict(self) -> dict[str, Any]:
        """Returns the arguments that make it again."""
        if self.is_line:
            return {"x": self.x}
        arguments = {"x": self.x, "y": self.y, "axes": self.axes, "at": self.at, "basis": self.basis}
        if self.observe:
            arguments["observe"] = self.observe
        if self.is_fitted:
            arguments["slopes"] = self.slopes
        return arguments

    def __repr__(self) -> str:
        names = ["x"] if self.is_line else [entry.name for entry in fields(self)]
        return f"Window({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


@lru_cache(maxsize=16)
def _surface_of(window: Window) -> Surface:
    held = window.at or (0.0,) * len(window.observe)
    return Surface(window.observe, held, window.x, window.y, window.slopes)


def fit_followers(states: Array, points: Array, followers: Sequence[int], held: Array) -> tuple[Array, Array]:
    """A window's `at` and `slopes`, by least squares. Axes other than the `followers` stay at `held`."""
    centre, spreads = points.mean(axis=0), points.std(axis=0)
    spreads[spreads == 0] = 1.0
    # In units of their spreads, x and y weigh alike, so the cut-off only drops a y that repeats x.
    solver = np.linalg.pinv((points - centre) / spreads, rcond=1e-6) / spreads[:, None]
    # The last row takes the mean. One product for all the axes is quicker than copying out the followers.
    fit = (np.vstack([solver, np.full(len(states), 1 / len(states))]) @ states)[:, followers]
    at, slopes = held.copy(), np.zeros((2, len(held)))
    slopes[:, followers] = fit[:2] - solver.sum(axis=1, keepdims=True) * fit[2]
    at[followers] = fit[2] - centre @ slopes[:, followers]
    return at, slopes


def window_coordinates(window: Window) -> tuple[Coordinate, Coordinate]:
    """The state axes that x sets, and those that y sets. On a tilted plane, each sets them all."""
    if window.basis is not None:
        every = tuple(range(n_dimensions(window)))
        return every, every
    if not window.observe:
        return window.axes[:1], window.axes[1:]
    x, y = (
        tuple(axis for axis, text in enumerate(window.observe) if text and name in parse(text).variables)
        for name in ("x", "y")
    )
    return x, y


def _other_axes(window: Window) -> list[int]:
    """The state axes whose values come from `at` and `slopes`."""
    if window.basis is not None:
        return []
    if window.observe:
        return [axis for axis, text in enumerate(window.observe) if not text]
    return [axis for axis in range(n_dimensions(window)) if axis not in window.axes]


def fitted_axes(window: Window) -> list[int]:
    """The state axes that follow x and y by a fit."""
    if window.slopes is None:
        return []
    by_x, by_y = window.slopes
    return [axis for axis in _other_axes(window) if by_x[axis] or by_y[axis]]


def held_axes(window: Window) -> list[int]:
    """The state axes that stay at their values in `at`."""
    return sorted(set(_other_axes(window)) - set(fitted_axes(window)))


def curved_surface(window: Window) -> Surface | None:
    """The window's surface, or None if the window is flat, even if it was given by expressions."""
    if window.observe and _surface_of(window).plane is None:
        return _surface_of(window)
    return None


def n_dimensions(window: Window) -> int:
    """The number of values in each of the window's states."""
    return len(window.observe or window.at or window.axes)


def lies_on(window: Window, states: Array) -> bool:
    """Whether all the states lie on the window's plane or surface, inside its ranges or not.

    For a slice, which holds some axes fixed, the answer is always False.
    """
    if not window.observe:
        return n_dimensions(window) <= 2
    # Projecting is slow, and the first few states are usually enough to say no.
    return all(_surface_of(window).matches(part, window.project(part)) for part in (states[:64], states))


def projected_path(window: Window, states: Array) -> Array:
    """The points of a path of states, with a row of NaN wherever an angle wraps around."""
    surface = curved_surface(window)
    return surface.path(states) if surface else window.project(states)


def same_states(first: Window, second: Window) -> bool:
    """Whether each point stands for the same state in both, whatever their ranges."""
    if not curved_surface(first) and not curved_surface(second):
        return all(map(np.array_equal, first.plane(), second.plane()))
    corners = np.array([first.x, first.y]).T
    same_formulas = (first.observe, first.slopes) == (second.observe, second.slopes)
    return same_formulas and np.array_equal(first.states(corners), second.states(corners))


def require_fit(window: Window, state_dim: int) -> None:
    """Raise SettingsError unless the window suits a policy with `state_dim` inputs."""
    given = n_dimensions(window)
    if state_dim == 1 and not window.is_line and not window.observe:
        raise SettingsError(
            "the policy has one input, so its window has only an x range. Give --x LO HI alone, "
            "or Window(x=(low, high)) in Python."
        )
    if state_dim > 1 and window.is_line:
        raise SettingsError(f"states have {state_dim} dimensions, so the window needs a y range too.")
    if given != state_dim and window.at is not None:
        raise SettingsError(f"states have {state_dim} dimensions but --at has {given}. Give a full state.")
    if given != state_dim and window.observe:
        raise SettingsError(
            f"states have {state_dim} dimensions but observe has {given}. Give an expression for each, "
            "or give some by index, like '0: x, 2: sin(y)', and the rest with --at."
        )
    if given != state_dim:
        raise SettingsError(
            f"states have {state_dim} dimensions, so the window is a slice. "
            "Give the state at which to hold the other axes with --at (at= in Python)."
        )
    if window.basis is None and not window.observe and max(window.axes) >= state_dim:
        raise SettingsError(f"axes {window.axes} don't exist: choose --axes from 0 to {state_dim - 1}.")


def checked_range(values: Any, name: str, owner: str = "window") -> Range:
    bounds = real_array(values, f"the {owner}'s {name}", error=SettingsError)
    if bounds.shape != (2,):
        raise SettingsError(f"the {owner}'s {name} must be two numbers, low and high.")
    low, high = bounds.tolist()
    if low >= high:
        fault = "empty" if low == high else "reversed"
        raise SettingsError(
            f"the {owner}'s {name} range {low:g} .. {high:g} is {fault}. Give low, then high."
        )
    size = max(abs(low), abs(high))
    if high - low < _NARROWEST * size or not 1e-100 < size < 1e100:
        raise SettingsError(
            f"the {owner}'s {name} range {low!r} .. {high!r} is beyond float64 geometry. Keep its width "
            f"above {_NARROWEST:g} of its distance from 0, and its size within 1e±100."
        )
    return low, high


def checked_axes(axes: Any) -> tuple[int, int]:
    with suppress(TypeError, ValueError):
        first, second = map(operator.index, axes)
        if first != second and min(first, second) >= 0:
            return first, second
    raise SettingsError(f"axes must be two different state axes, counted from 0, not {axes}.")


def checked_state(at: Any) -> tuple[float, ...]:
    return tuple(real_array(at, "at", 1, SettingsError).tolist())


def range_around(values: Array) -> Range:
    """The range of the values with a margin on each side, or ±1 around them if they are all equal."""
    low, high = float(values.min()), float(values.max())
    margin = _MARGIN * (high - low) or 1.0
    return low - margin, high + margin


def stored_window(facts: Any) -> Window:
    """Rebuild a window from what `to_dict` put in a file."""
    if not isinstance(facts, dict) or not {"x"} <= facts.keys() <= Window.__dataclass_fields__.keys():
        raise damaged("its window isn't one")
    if facts.get("basis") is not None or facts.get("observe") is not None:
        facts = facts | {"axes": (0, 1)}  # Earlier releases stored any axes given with these, unused.
    return Window(**facts)


def square_plane(window: Window) -> Array:
    """The (3, state_dim) matrix that takes (u, v, 1) to a flat window's states. u and v run from -1 to 1."""
    origin, basis = window.plane()
    bounds = np.array([window.x, window.y])
    return np.vstack([basis * np.ptp(bounds, axis=1)[:, None] / 2, origin + bounds.mean(axis=1) @ basis])


def from_unit_square(points: Array, window: Window) -> Array:
    """Stretch points of the square [0, 1]² over the window."""
    low, high = np.array([window.x, window.y]).T
    return np.asarray(low + points * (high - low))


def in_unit_square(points: Array, window: Window) -> Array:
    """Scale points so that the window becomes the square [0, 1]²."""
    low, high = np.array([window.x, window.y]).T
    return np.asarray((points - low) / (high - low))


def pixel_centres(bounds: Range, count: int) -> Array:
    low, high = bounds
    return low + (np.arange(count) + 0.5) * (high - low) / count


def grid_on(window: Window, size: tuple[int, int] | None) -> tuple[int, int] | None:
    """The (width, height) of the window's grid, given those that were asked for. A line has a single row."""
    return (size[0], 1) if size and window.is_line else size


def size_name(window: Window) -> str:
    """What to call the size of a part of the window."""
    return "length" if window.is_line else "area"


def state_as_text(window: Window) -> list[str]:
    """Each value of the window's state: its expression, or "fitted", or the number that it has in `at`."""
    numbers = [f"{value:.4g}" for value in window.at or ()]
    for axis in fitted_axes(window):
        numbers[axis] = "fitted"
    if window.observe:
        return [expression or numbers[axis] for axis, expression in enumerate(window.observe)]
    return numbers


def ranges_text(window: Window, joint: str = ", ") -> str:
    x, y = (f"{low:g} .. {high:g}" for low, high in (window.x, window.y))
    return f"x {x}" if window.is_line else f"x {x}{joint}y {y}"


def describe_window(window: Window) -> str:
    ranges = ranges_text(window)
    if window.is_line:
        return ranges
    values = state_as_text(window)
    if len(values) > _MOST_VALUES_SHOWN:
        values[_MOST_VALUES_SHOWN:] = [f"and {len(values) - _MOST_VALUES_SHOWN} more"]
    state = ", ".join(values)
    if window.observe:
        return f"{ranges} on the surface ({state})"
    if window.basis is not None:
        return f"{ranges} on a tilted plane through ({state})"
    on_axes = f"{ranges} on axes {window.axes[0]} and {window.axes[1]}"
    if window.is_fitted:
        return f"{on_axes}, with the others fitted"
    return f"{on_axes} at ({state})" if state else on_axes
