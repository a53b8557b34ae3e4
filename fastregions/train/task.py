"""What training needs to know about an environment."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from ..episodes import point_mass
from ..episodes.gym_episodes import make_env, random_rollout
from ..errors import SettingsError
from ..policy.info import PolicyInfo
from ..policy.normalizer import Normalizer
from ..support.arrays import Array
from .config import TrainConfig


@dataclass(frozen=True)
class Task:
    normalizer: Normalizer  # fixed before training, so that maps change only through the weights
    info: PolicyInfo
    head: str
    n_actions: int
    low: Array | None
    high: Array | None


def describe_task(config: TrainConfig) -> Task:
    env = make_env(config.env)
    observations, actions = env.observation_space, env.action_space
    env.close()
    if not isinstance(observations, spaces.Box) or len(observations.shape) != 1:
        raise SettingsError(
            f"{config.env} observes {observations}, which isn't supported. Training needs a flat Box: "
            "register it with a wrapper such as FlattenObservation."
        )
    discrete = isinstance(actions, spaces.Discrete)
    if not discrete and not (isinstance(actions, spaces.Box) and len(actions.shape) == 1):
        raise SettingsError(
            f"{config.env} takes {actions}, which isn't supported. Use Discrete or flat Box actions."
        )
    head = ("softmax" if discrete else "gaussian") if config.head == "auto" else config.head
    low, high = (None, None) if discrete else (_as_written(actions.low), _as_written(actions.high))
    if (head == "softmax") != discrete or (head.startswith("tanh") and not actions.is_bounded()):
        raise SettingsError(
            f"a {head} head doesn't fit {config.env}, which takes {actions}. Use --head auto."
        )
    if config.env == point_mass.POINT_MASS:
        normalizer = point_mass.NORMALIZER
        info = PolicyInfo(
            env=config.env, state_names=("x", "v"), window=point_mass.WINDOW, goal=(point_mass.GOAL, 0.0)
        )
    else:
        states = random_rollout(config.env).states
        spread = states.std(axis=0)
        normalizer = Normalizer(states.mean(axis=0), np.where(spread > 1e-8, spread, 1.0))
        info = PolicyInfo(
            env=config.env, state_low=_as_written(observations.low), state_high=_as_written(observations.high)
        )
    return Task(normalizer, info, head, int(actions.n if discrete else actions.shape[0]), low, high)


def _as_written(bounds: Array) -> Array:
    """The float32 nearest to -1.2 stands for -1.2, and the largest for no bound."""
    values = np.array([float(str(bound)) for bound in bounds])
    return np.where(abs(values) > 1e30, np.copysign(np.inf, values), values)
