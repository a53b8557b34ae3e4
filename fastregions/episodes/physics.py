"""The dynamics of a few environments, written to step many states at once.

Those of Gymnasium's environments follow its documentation. `known_environments.py` says which is whose.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..support.arrays import Array
from .point_mass import advance


class Transition(NamedTuple):
    states: Array  # (n, state_dim), one step later
    rewards: Array | None = None
    terminated: Array | None = None


class Physics(NamedTuple):
    env_id: str  # with its version, since dynamics change between versions
    step: Callable[[Array, Array], Transition]  # takes (n, state_dim) states and (n, 1) actions
    state_dim: int
    episode_steps: int
    n_options: int = 0  # of a discrete action; 0 if the action is continuous
    goal: tuple[float, ...] | None = None  # a state to come to rest in


def step_point_mass(states: Array, actions: Array) -> Transition:
    x, v, rewards = advance(states[:, 0], states[:, 1], actions[:, 0])
    return Transition(np.column_stack([x, v]), rewards, np.zeros(len(states), bool))


def _drive_car(states: Array, push: Array, flag_position: float) -> tuple[Array, Array]:
    """A mountain car's next states, and whether each has passed the flag."""
    velocity = np.clip(states[:, 1] + push - 0.0025 * np.cos(3 * states[:, 0]), -0.07, 0.07)
    position = np.clip(states[:, 0] + velocity, -1.2, 0.6)
    velocity[(position == -1.2) & (velocity < 0)] = 0.0  # The left wall stops it.
    return np.column_stack([position, velocity]), (position >= flag_position) & (velocity >= 0)


def step_mountain_car(states: Array, actions: Array) -> Transition:
    next_states, arrived = _drive_car(states, 0.001 * (actions[:, 0] - 1), 0.5)
    return Transition(next_states, np.full(len(states), -1.0), arrived)


def step_continuous_mountain_car(states: Array, actions: Array) -> Transition:
    next_states, arrived = _drive_car(states, 0.0015 * np.clip(actions[:, 0], -1, 1), 0.45)
    return Transition(next_states, np.where(arrived, 100.0, 0.0) - 0.1 * actions[:, 0] ** 2, arrived)


def step_pendulum(states: Array, actions: Array) -> Transition:
    cosine, sine, speed = states.T
    angle = np.arctan2(sine, cosine)
    torque = np.clip(actions[:, 0], -2, 2)
    costs = angle**2 + 0.1 * speed**2 + 0.001 * torque**2
    speed = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
    angle = angle + 0.05 * speed
    next_states = np.column_stack([np.cos(angle), np.sin(angle), speed])
    return Transition(next_states, -costs, np.zeros(len(states), bool))
