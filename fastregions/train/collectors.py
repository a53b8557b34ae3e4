"""Collectors gather one seed's experience for an epoch, and keep its environments between epochs.

A collector's `collect` returns the experience and the mean return of the episodes that ended (NaN if none
did). Its `save` returns the arrays that its `restore` needs in order to carry on from there.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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


def stack_experience(parts: Sequence[Experience]) -> Experience:
    """Stack each of the arrays along a new first axis."""
    return Experience(*map(np.array, zip(*parts)))


class PointMassCollector:
    """Plays the point mass in compiled code.

    Every epoch starts new episodes. If they carried on, most would sit at the goal and teach nothing.
    """

    def __init__(self, config: TrainConfig) -> None:
        self._config = config

    def _play(self, policy: Policy, rng: np.random.Generator, steps: int, count: int) -> Experience:
        starts = draw_starts(rng, (steps // EPISODE_STEPS + 1, count), self._config.start_noise)
        played = mapping.play_point_masses(policy, starts, rng.standard_normal((steps, count)))
        return Experience(
            states=played.states,
            draws=played.draws[..., None],
            rewards=played.rewards,
            next_states=played.next_states,
            terminated=np.zeros_like(played.truncated),
            truncated=played.truncated,
        )

    def collect(self, policy: Policy, rng: np.random.Generator) -> tuple[Experience, float]:
        experience = self._play(policy, rng, self._config.steps, self._config.rollouts)
        whole_episode = self._play(policy, rng, EPISODE_STEPS, 1)  # A rollout may be too short for a return.
        return experience, float(whole_episode.rewards.sum())

    def save(self) -> dict[str, Array]:
        return {}

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Nothing lasts from one epoch to the next."""


class GymCollector:
    """Steps Gymnasium environments, whose episodes carry on from one epoch to the next.

    An environment could be saved only by pickling. So the seed and the actions of each unfinished episode are
    saved instead, and replayed to resume.
    """

    def __init__(self, config: TrainConfig, rng: np.random.Generator) -> None:
        self._steps = config.steps
        self._envs = [make_env(config.env) for _ in range(config.rollouts)]
        self._action_space = self._envs[0].action_space
        self._seeds = np.zeros(config.rollouts, np.int64)
        self._returns = np.zeros(config.rollouts)
        self._history: list[list[Any]] = [[] for _ in self._envs]  # the actions of each unfinished episode
        self._states = np.zeros((config.rollouts, *self._envs[0].observation_space.shape))
        for index in range(config.rollouts):
            self._reset(index, int(rng.integers(2**31)))

    def _reset(self, index: int, seed: int) -> None:
        self._seeds[index] = seed
        self._history[index] = []
        self._returns[index] = 0.0
        self._states[index] = self._envs[index].reset(seed=seed)[0]

    def _sample(self, policy: Policy, rng: np.random.Generator) -> tuple[Array, Array]:
        """Returns the draws that PPO learns from, and the actions that the environments get."""
        # The network is called directly, because `policy.act` refuses the NaNs of a diverging run.
        forward_pass = policy.network.forward(normalized(policy.normalizer, self._states))
        output = forward_pass.values[-1]
        features = policy.network.features(forward_pass)
        space = self._action_space
        if policy.head.discrete:
            choices = policy.head.sample(output, features, rng)
            return choices[:, None], (choices + space.start).astype(space.dtype)
        draws = output + policy.head.std(features) * rng.standard_normal(output.shape)
        return draws, np.nan_to_num(policy.head.act(draws).astype(space.dtype))  # no NaN for an environment

    def collect(self, policy: Policy, rng: np.random.Generator) -> tuple[Experience, float]:
        steps = []
        finished_returns = []
        for _ in range(self._steps):
            draws, actions = self._sample(policy, rng)
            results = [env.step(action)[:4] for env, action in zip(self._envs, actions)]
            next_states, rewards, terminated, truncated = map(np.array, zip(*results))
            steps.append(Experience(self._states.copy(), draws, rewards, next_states, terminated, truncated))
            self._states[:] = next_states
            self._returns += rewards
            for history, action in zip(self._history, actions):
                history.append(action)
            for index in np.flatnonzero(terminated | truncated).tolist():
                finished_returns.append(self._returns[index])
                self._reset(index, int(rng.integers(2**31)))
        return stack_experience(steps), float(np.mean(finished_returns)) if finished_returns else np.nan

    def save(self) -> dict[str, Array]:
        actions = [action for history in self._history for action in history]
        return {
            "seeds": self._seeds,
            "lengths": np.array([len(history) for history in self._history]),
            "actions": np.array(actions, self._action_space.dtype),
        }

    def restore(self, saved: Mapping[str, Array]) -> None:
        histories = np.split(saved["actions"], np.cumsum(saved["lengths"])[:-1])
        for index, actions in enumerate(histories):
            self._reset(index, int(saved["seeds"][index]))
            self._history[index] = list(actions)
            for action in actions:
                self._states[index], reward = self._envs[index].step(action)[:2]
                self._returns[index] += reward


def make_collector(config: TrainConfig, rng: np.random.Generator) -> PointMassCollector | GymCollector:
    return PointMassCollector(config) if config.env == POINT_MASS else GymCollector(config, rng)
