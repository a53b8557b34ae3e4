"""The dynamics of a few environments, and what their endings mean.

An environment's *law* takes a state's values and an action. Each is either a number or an array with an entry
for each of many states, so one law serves both NumPy and the compiled loop in `kernels/simulation/`. That
rules out `if`, which fails on arrays, and `np.where` and `np.clip`, which need arrays in compiled code.

To add an environment, add its law to `_ALL_PHYSICS`, and any new function that it calls to `CALLED_BY_LAWS`.
The laws of Gymnasium's environments follow its source, and the tests compare them with it step for step.
"""

import re
from collections.abc import Callable
from math import pi
from typing import Any, Literal, NamedTuple

import numpy as np

from ..support.arrays import Array
from .point_mass import EPISODE_STEPS, GOAL_STATE, POINT_MASS, advance

Termination = Literal["goal", "failure"]
LawResult = tuple[tuple[Any, ...], Any, Any]  # the next state's values, the reward, and whether it terminates
Four = tuple[Any, Any, Any, Any]


class Transition(NamedTuple):
    states: Array  # (n, state_dim), one step later
    rewards: Array | None = None
    terminated: Array | None = None
    truncated: Array | None = None
    inner_states: Array | None = None  # a simulator's own states, which may hold more than it observes


class Physics(NamedTuple):
    env_id: str  # with its version, since dynamics change between versions
    law: Callable[[Any, Any], LawResult]
    state_dim: int
    episode_steps: int
    n_options: int = 0  # of a discrete action; 0 if the action is continuous
    goal: tuple[float, ...] | None = None  # a state to come to rest in

    def step(self, states: Array, actions: Array) -> Transition:
        """Step (n, state_dim) states, each under its own action."""
        values, reward, terminated = self.law(states.T, actions.ravel())
        count = len(states)
        return Transition(np.column_stack(values), np.full(count, reward), np.full(count, terminated))


def _clip(value: Any, low: float, high: float) -> Any:
    return np.minimum(np.maximum(value, low), high)


def point_mass(state: Any, action: Any) -> LawResult:
    x, v, reward = advance(state[0], state[1], action)
    return (x, v), reward, False


def _drive_car(state: Any, push: Any, flag_position: float) -> tuple[tuple[Any, Any], Any]:
    """A mountain car's next state, and whether it has passed the flag."""
    position, velocity = state
    velocity = _clip(velocity + push - 0.0025 * np.cos(3 * position), -0.07, 0.07)
    position = _clip(position + velocity, -1.2, 0.6)
    hits_left_wall = (position == -1.2) & (velocity < 0)
    velocity = velocity - velocity * hits_left_wall
    return (position, velocity), (position >= flag_position) & (velocity >= 0)


def mountain_car(state: Any, action: Any) -> LawResult:
    next_state, has_arrived = _drive_car(state, 0.001 * (action - 1), 0.5)
    return next_state, -1.0, has_arrived


def continuous_mountain_car(state: Any, action: Any) -> LawResult:
    next_state, has_arrived = _drive_car(state, 0.0015 * _clip(action, -1.0, 1.0), 0.45)
    return next_state, 100.0 * has_arrived - 0.1 * action**2, has_arrived


def pendulum(state: Any, action: Any) -> LawResult:
    cosine, sine, speed = state
    angle = np.arctan2(sine, cosine)
    torque = _clip(action, -2.0, 2.0)
    cost = angle**2 + 0.1 * speed**2 + 0.001 * torque**2
    speed = _clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8.0, 8.0)
    angle = angle + 0.05 * speed
    return (np.cos(angle), np.sin(angle), speed), -cost, False


def _plus(values: Four, factor: float, others: Four) -> Four:
    """`values + factor * others`, entry by entry."""
    return (
        values[0] + factor * others[0],
        values[1] + factor * others[1],
        values[2] + factor * others[2],
        values[3] + factor * others[3],
    )


def cart_pole(state: Any, action: Any) -> LawResult:
    total_mass, pole_mass, half_length = 1.1, 0.1, 0.5
    position, velocity, angle, spin = state
    cosine, sine = np.cos(angle), np.sin(angle)
    force = 20.0 * (action == 1) - 10.0
    push = (force + pole_mass * half_length * spin**2 * sine) / total_mass
    effective_length = half_length * (4 / 3 - pole_mass * cosine**2 / total_mass)
    spin_rate = (9.8 * sine - cosine * push) / effective_length
    acceleration = push - pole_mass * half_length * spin_rate * cosine / total_mass
    next_state = _plus((position, velocity, angle, spin), 0.02, (velocity, acceleration, spin, spin_rate))
    has_failed = (abs(next_state[0]) > 2.4) | (abs(next_state[2]) > np.radians(12.0))
    return next_state, 1.0, has_failed


def _acrobot_rates(joints: Four, torque: Any) -> Four:
    """The time derivative of (both angles, both speeds). The links are 1 m long, with 1 kg and 1 kg m²."""
    first, second, first_speed, second_speed = joints
    cosine, sine = np.cos(second), np.sin(second)
    first_inertia = 3.5 + cosine
    second_inertia = 1.25
    coupling = 1.25 + 0.5 * cosine
    second_weight = 4.9 * np.sin(first + second)
    first_weight = 14.7 * np.sin(first) + second_weight
    first_load = first_weight - sine * second_speed * (0.5 * second_speed + first_speed)
    second_load = second_weight + 0.5 * sine * first_speed**2
    net_torque = torque + coupling / first_inertia * first_load - second_load
    second_rate = net_torque / (second_inertia - coupling**2 / first_inertia)
    first_rate = -(coupling * second_rate + first_load) / first_inertia
    return first_speed, second_speed, first_rate, second_rate


def acrobot(state: Any, action: Any) -> LawResult:
    joints = np.arctan2(state[1], state[0]), np.arctan2(state[3], state[2]), state[4], state[5]
    torque = action - 1.0
    # One step of the classic Runge-Kutta method.
    time_step = 0.2
    k1 = _acrobot_rates(joints, torque)
    k2 = _acrobot_rates(_plus(joints, time_step / 2, k1), torque)
    k3 = _acrobot_rates(_plus(joints, time_step / 2, k2), torque)
    k4 = _acrobot_rates(_plus(joints, time_step, k3), torque)
    weighted_rates = _plus(_plus(_plus(k1, 2.0, k2), 2.0, k3), 1.0, k4)
    first, second, first_speed, second_speed = _plus(joints, time_step / 6, weighted_rates)
    first_speed, second_speed = _clip(first_speed, -4 * pi, 4 * pi), _clip(second_speed, -9 * pi, 9 * pi)
    next_state = np.cos(first), np.sin(first), np.cos(second), np.sin(second), first_speed, second_speed
    is_above_bar = -np.cos(first) - np.cos(first + second) > 1
    return next_state, is_above_bar - 1.0, is_above_bar


CALLED_BY_LAWS = (advance, _clip, _drive_car, _plus, _acrobot_rates)  # Numba has to be told of these.
_ALL_PHYSICS = (
    Physics("Acrobot-v1", acrobot, state_dim=6, episode_steps=500, n_options=3),
    Physics("CartPole-v0", cart_pole, state_dim=4, episode_steps=200, n_options=2, goal=(0, 0, 0, 0)),
    Physics("CartPole-v1", cart_pole, state_dim=4, episode_steps=500, n_options=2, goal=(0, 0, 0, 0)),
    Physics("MountainCar-v0", mountain_car, state_dim=2, episode_steps=200, n_options=3),
    Physics("MountainCarContinuous-v0", continuous_mountain_car, state_dim=2, episode_steps=999),
    Physics("Pendulum-v1", pendulum, state_dim=3, episode_steps=200, goal=(1, 0, 0)),
    Physics(POINT_MASS, point_mass, state_dim=2, episode_steps=EPISODE_STEPS, goal=GOAL_STATE),
)
PHYSICS = {physics.env_id: physics for physics in _ALL_PHYSICS}
# Gymnasium's `terminated` doesn't say whether the task was won or lost. Its documentation does.
_TERMINATIONS: dict[str, Termination] = {
    "Acrobot": "goal",
    "Ant": "failure",
    "CartPole": "failure",
    "Hopper": "failure",
    "Humanoid": "failure",
    "InvertedDoublePendulum": "failure",
    "InvertedPendulum": "failure",
    "MountainCar": "goal",
    "MountainCarContinuous": "goal",
    "Walker2d": "failure",
}


def termination_in(env_id: str) -> Termination | None:
    """What it means that an episode of this environment terminates, or None if that isn't known."""
    return _TERMINATIONS.get(re.sub(r"-v\d+$", "", env_id))
