"""What is known of common environments, from Gymnasium's documentation and source."""

import logging
import re
from collections.abc import Mapping
from math import pi
from typing import Any, NamedTuple

import numpy as np

from ..policy.policy import Policy, action_width, gives_values
from ..space.window import Window, curved_surface, from_unit_square
from .physics import Physics, step_continuous_mountain_car, step_mountain_car, step_pendulum, step_point_mass
from .point_mass import EPISODE_STEPS, GOAL, POINT_MASS


class Environment(NamedTuple):
    """Names have their units in brackets. `actions` has one for each option, or each continuous action."""

    states: tuple[str, ...]
    actions: tuple[str, ...]
    phase_plane: Mapping[str, Any]  # a Window's arguments; `at` is a state of rest
    angle: str | None = None  # the name of that plane's x, if it is no value of the state
    cosines: tuple[int, ...] = ()  # the axes that are an angle's cosine; the next is its sine
    continuous_actions: tuple[str, ...] = ()  # if it has a continuous variant under the same name

    @property
    def phase_window(self) -> Window:
        return Window(**self.phase_plane)


_log = logging.getLogger("fastregions")
_TURN, _SPIN = (-pi, pi), "angular velocity (rad/s)"
_HOPPER_PARTS = ("torso", "thigh", "leg", "foot")
_CAR = Environment(
    ("position (m)", "velocity (m/step)"),
    ("push left", "no push", "push right"),
    {"x": (-1.2, 0.6), "y": (-0.07, 0.07)},
)
_LANDER = Environment(
    (
        *("x (half screens)", "y (half screens)", "x velocity (5 m/s)", "y velocity (7.5 m/s)"),
        *("angle (rad)", "angular velocity (2.5 rad/s)", "leg 1 contact", "leg 2 contact"),
    ),
    ("no engine", "left engine", "main engine", "right engine"),
    {"x": _TURN, "y": (-5, 5), "axes": (4, 5), "at": (0, 0.7, 0, 0, 0, 0, 0, 0)},
    continuous_actions=("main engine", "side engines"),
)
ENVIRONMENTS = {
    "Acrobot": Environment(
        (
            "cos angle 1",
            "sin angle 1",
            "cos angle 2",
            "sin angle 2",
            "angular velocity 1 (rad/s)",
            "angular velocity 2 (rad/s)",
        ),
        ("torque −1", "no torque", "torque +1"),
        {
            "x": _TURN,
            "y": (-4 * pi, 4 * pi),
            "observe": {0: "cos(x)", 1: "sin(x)", 4: "y"},
            "at": (1, 0, 1, 0, 0, 0),
        },
        "angle 1 from hanging (rad)",
        (0, 2),
    ),
    "CartPole": Environment(
        ("cart position (m)", "cart velocity (m/s)", "pole angle (rad)", f"pole {_SPIN}"),
        ("push left", "push right"),
        {"x": (-2 * pi / 15, 2 * pi / 15), "y": (-3.5, 3.5), "axes": (2, 3), "at": (0, 0, 0, 0)},
    ),
    "Hopper": Environment(
        (
            "height (m)",
            *(f"{part} angle (rad)" for part in _HOPPER_PARTS),
            *("forward velocity (m/s)", "upward velocity (m/s)"),
            *(f"{part} {_SPIN}" for part in _HOPPER_PARTS),
        ),
        tuple(f"{part} torque (N m)" for part in _HOPPER_PARTS[1:]),
        {"x": (-0.2, 0.2), "y": (-10, 10), "axes": (1, 7), "at": (1.25, *[0] * 10)},
    ),
    "LunarLander": _LANDER,
    "LunarLanderContinuous": _LANDER,
    "MountainCar": _CAR,
    "MountainCarContinuous": _CAR._replace(actions=("push",)),
    "Pendulum": Environment(
        ("cos angle", "sin angle", _SPIN),
        ("torque (N m)",),
        {"x": _TURN, "y": (-8, 8), "observe": ("cos(x)", "sin(x)", "y")},
        "angle from upright (rad)",
        (0,),
    ),
}


def _named_environment(policy: Policy) -> Environment | None:
    return ENVIRONMENTS.get(re.sub(r"^.*:|-v\d+$", "", policy.info.env or ""))


def known_environment(policy: Policy) -> Environment | None:
    """That of its `info.env`, in any version, if its states fit."""
    found = _named_environment(policy)
    return found if found and len(found.states) == policy.state_dim else None


def state_names(policy: Policy) -> tuple[str, ...]:
    if policy.info.state_names:
        return policy.info.state_names
    if known := _named_environment(policy):
        # A critic's state may end in the action.
        for actions in [(), *[known.continuous_actions or known.actions] * gives_values(policy)]:
            if len(known.states + actions) == policy.state_dim:
                return known.states + actions
    return tuple(f"state[{axis}]" for axis in range(policy.state_dim))


def action_names(policy: Policy) -> tuple[str, ...] | None:
    """One for each option of a discrete action, or for each continuous one."""
    if policy.info.action_names or not (known := known_environment(policy)):
        return policy.info.action_names
    fitting = (
        names for names in (known.actions, known.continuous_actions) if len(names) == action_width(policy)
    )
    return None if gives_values(policy) else next(fitting, None)


def axis_names(policy: Policy, window: Window) -> tuple[str, str]:
    names, known = state_names(policy), known_environment(policy)
    if window.basis is not None:
        return "plane direction 1", "plane direction 2"
    if not window.observe:
        return names[window.axes[0]], names[window.axes[1]]
    x, y = (names[window.observe.index(each)] if each in window.observe else each for each in "xy")
    if known and known.angle and known.phase_window.observe == window.observe:
        return known.angle, y
    return x, y


def warn_of_impossible_states(policy: Policy, window: Window) -> bool:
    """Returns whether the window holds a cosine and a sine that no angle has."""
    known = known_environment(policy)
    states = window.states(from_unit_square(np.array([[0.1, 0.2], [0.5, 0.9], [0.8, 0.4]]), window))
    if not known or all(
        np.allclose(np.hypot(*states.T[axis : axis + 2]), 1, atol=0.01) for axis in known.cosines
    ):
        return False
    _log.warning(
        "The window holds states that can't exist, with a cosine and a sine off the unit circle. "
        "`map --phase-plane` shows real ones; give other angles theirs with --at."
    )
    return True


PHYSICS = {
    POINT_MASS: Physics(step_point_mass, 2, 0, EPISODE_STEPS, (GOAL, 0.0)),
    "MountainCar-v0": Physics(step_mountain_car, 2, 3, 200),
    "MountainCarContinuous-v0": Physics(step_continuous_mountain_car, 2, 0, 999),
    "Pendulum-v1": Physics(step_pendulum, 3, 0, 200, (1.0, 0.0, 0.0)),
}


def recorded_physics(policy: Policy, window: Window) -> str | None:
    """The policy's environment, if it is one of these and the window may hold its whole state."""
    is_whole = policy.state_dim == 2 or curved_surface(window)
    return policy.info.env if policy.info.env in PHYSICS and is_whole else None
