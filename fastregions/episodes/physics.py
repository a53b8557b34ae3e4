"""The dynamics of some environments, on many states at once.

Gymnasium's are written from its documentation.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..support.arrays import Array
from .point_mass import advance


class Transition(NamedTuple):
    states: Array  # (n, state_dim), a step later
    rewards: Array | None = None
    terminated: Array | None = None


class Physics(NamedTuple):
    step: Callable[[Array, Array], Transition]  # of states, and actions as (n, 1)
    state_dim: int
    n_options: int  # 0 if its one action is continuous
    episode_steps: int
    goal: tuple[float, ...] | None = None  # a state to come to rest in


def step_point_mass(states: Array, actions: Array) -> Transition:
    x, v, rewards = advance(states[:, 0], states[:, 1], actions[:, 0])
    return Transition(np.column_stack([x, v]), rewards, np.zeros(len(states), bool))


def _drive(states: Array, push: Array, flag: float) -> tuple[Array, Array]:
    """A mountain car's next states, and whether it has passed the flag."""
    velocity = np.clip(states[:, 1] + push - 0.0025 * np.cos(3 * states[:, 0]), -0.07, 0.07)
    position = np.clip(states[:, 0] + velocity, -1.2, 0.6)
    velocity[(position == -1.2) & (velocity < 0)] = 0.0
    return np.column_stack([position, velocity]), (position >= flag) & (velocity >= 0)


def step_mountain_car(states: Array, actions: Array) -> Transition:
    following, arrived = _drive(states, 0.001 * (actions[:, 0] - 1), 0.5)
    return Transition(following, np.full(len(states), -1.0), arrived)


def step_continuous_mountain_car(states: Array, actions: Array) -> Transition:
    following, arrived = _drive(states, 0.0015 * np.clip(actions[:, 0], -1, 1), 0.45)
    return Transition(following, 100.0 * arrived - 0.1 * actions[:, 0] ** 2, arrived)


def step_pendulum(states: Array, actions: Array) -> Transition:
    angle, speed, torque = np.arctan2(states[:, 1], states[:, 0]), states[:, 2], np.clip(actions[:, 0], -2, 2)
    costs = angle**2 + 0.1 * speed**2 + 0.001 * torque**2
    speed = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
    angle = angle + 0.05 * speed
    return Transition(
        np.column_stack([np.cos(angle), np.sin(angle), speed]), -costs, np.zeros(len(states), bool)
    )


def __getattr__(name: str) -> Any:  # TEMP-ALIAS for PHYSICS and recorded_physics
    if name not in ("PHYSICS", "recorded_physics"):
        raise AttributeError(name)
    return getattr(__import__("fastregions.episodes.known_environments", fromlist=[name]), name)
