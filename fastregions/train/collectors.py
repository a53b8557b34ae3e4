"""Gather one seed's experience for an epoch, and keep the environments' state between epochs."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import mapping
from ..episodes.gym_episodes import make_env
from ..episodes.point_mass import EPISODE_STEPS, POINT_MASS, draw_starts
from ..policy.normalizer import normalized
from ..policy.policy import Policy
from ..support.arrays import Array
from .config import TrainConfig


class Experience(NamedTuple):
    """Each array is (steps, rollouts, ...)."""

    states: Array
    draws: Array  # the Gaussian's draw before squashing or clipping, or the discrete choice
    rewards: Array
    next_states: Array  # before any reset
    terminated: Array
    truncated: Array


class Collector(Protocol):
    def collect(self, policy: Policy, rng: np.random.Generator) -> tuple[Experience, float]:
        """The experience, and the mean return of whole episodes: NaN if none ended."""

    def save(self) -> dict[str, Array]: ...

    def restore(self, saved: Mapping[str, Array]) -> None: ...


def make_collector(config: TrainConfig, rng: np.random.Generator) -> Collector:
    return PointMassCollector(config) if config.env == POINT_MASS else GymCollector(config, rng)


class PointMassCollector:
    """Every epoch's rollouts begin at the start. Carried on, most would sit at the goal and teach nothing."""

    def __init__(self, config: TrainConfig) -> None:
        self._config = config

    def _play(self, policy: Policy, rng: np.random.Generator, steps: int, count: int) -> Experience:
        starts = draw_starts(rng, (steps // EPISODE_STEPS + 1, count), self._config.start_noise)
        played = mapping.play_point_masses(policy, starts, rng.standard_normal((steps, count)))
        never = np.zeros_like(played.truncated)
        return Experience(
            played.states,
            played.draws[..., None],
            played.rewards,
            played.next_states,
            never,
            played.truncated,
        )

    def collect(self, policy: Policy, rng: np.random.Generator) -> tuple[Experience, float]:
        experience = self._play(policy, rng, self._config.steps, self._config.rollouts)
        return experience, float(self._play(policy, rng, EPISODE_STEPS, 1).rewards.sum())

    def save(self) -> dict[str, Array]:
        return {}

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Nothing lasts from one epoch to the next."""


class GymCollector:
    """Saving an environment takes pickling, so each episode's seed and actions are saved, and replayed."""

    def __init__(self, config: TrainConfig, rng: np.random.Generator) -> None:
        self._steps = config.steps
        self._envs = [make_env(config.env) for _ in range(config.rollouts)]
        self._space = self._envs[0].action_space
        self._seeds = np.zeros(config.rollouts, np.int64)
        self._returns = np.zeros(config.rollouts)
        self._history: list[list[Any]] = [[] for _ in self._envs]
        self._states = np.zeros((config.rollouts, *self._envs[0].observation_space.shape))
        for index in range(config.rollouts):
            self._reset(index, int(rng.integers(2**31)))

    def _reset(self, index: int, seed: int) -> None:
        self._seeds[index], self._history[index], self._returns[index] = seed, [], 0.0
        self._states[index] = self._envs[index].reset(seed=seed)[0]

    def _draw(self, policy: Policy, rng: np.random.Generator) -> tuple[Array, Array]:
        """(draws, actions). A diverging policy mustn't hand its environment a NaN."""
        made = policy.network.forward(normalized(policy.normalizer, self._states))
        output, features = made.values[-1], policy.network.features(made)
        if policy.head.discrete:
            choices = policy.head.sample(output, features, rng)
            return choices[:, None], (choices + self._space.start).astype(self._space.dtype)
        draws = output + policy.head.std(features) * rng.standard_normal(output.shape)
        return draws, np.nan_to_num(policy.head.act(draws).astype(self._space.dtype))

    def collect(self, policy: Policy, rng: np.random.Generator) -> tuple[Experience, float]:
        rows, returns = [], []
        for _ in range(self._steps):
            states = self._states.copy()
            draws, actions = self._draw(policy, rng)
            results = [env.step(action)[:4] for env, action in zip(self._envs, actions)]
            next_states, rewards, terminated, truncated = map(np.array, zip(*results))
            rows.append((states, draws, rewards, next_states, terminated, truncated))
            self._states[:] = next_states
            self._returns += rewards
            for history, action in zip(self._history, actions):
                history.append(action)
            for index in np.flatnonzero(terminated | truncated).tolist():
                returns.append(self._returns[index])
                self._reset(index, int(rng.integers(2**31)))
        return Experience(*map(np.array, zip(*rows))), float(np.mean(returns)) if returns else np.nan

    def save(self) -> dict[str, Array]:
        actions = np.array([action for history in self._history for action in history], self._space.dtype)
        return {
            "seeds": self._seeds,
            "lengths": np.array([len(history) for history in self._history]),
            "actions": actions,
        }

    def restore(self, saved: Mapping[str, Array]) -> None:
        for index, actions in enumerate(np.split(saved["actions"], np.cumsum(saved["lengths"])[:-1])):
            self._reset(index, int(saved["seeds"][index]))
            self._history[index] = list(actions)
            for action in actions:
                self._states[index], reward = self._envs[index].step(action)[:2]
                self._returns[index] += reward
