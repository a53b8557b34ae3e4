"""The point-mass task: start at rest at x = 0, and stop at x = 100."""

from typing import Any

import gymnasium
import numpy as np

from ..arrays import Array
from ..policy import Normalizer, Policy
from ..trajectories import Trajectories
from ..window import Window

POINT_MASS = "fastregions/PointMass-v0"
GOAL, TIME_STEP, TOP_SPEED, EPISODE_STEPS = 100.0, 0.2, 100.0, 1000
START_NOISE = np.array([1.0, 0.1])
WINDOW = Window(x=(-50, 150), y=(-20, 20))
NORMALIZER = Normalizer(np.array([50.0, 0.0]), np.array([50.0, 10.0]))


class PointMassEnv(gymnasium.Env[Array, Array]):
    """The state is (x, v), and the action an acceleration in [-1, 1]."""

    def __init__(self, start_noise: bool = False) -> None:
        self.start_noise = start_noise
        reach = np.array([1.05 * TOP_SPEED * TIME_STEP * EPISODE_STEPS, TOP_SPEED])
        self.observation_space = gymnasium.spaces.Box(-reach, reach, dtype=np.float64)
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,), np.float32)
        self._x = self._v = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._x, self._v = draw_starts(self.np_random, (), self.start_noise).tolist()
        return np.array([self._x, self._v]), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        push = min(max(float(np.ravel(action)[0]), -1.0), 1.0)
        self._x += self._v * TIME_STEP + push * TIME_STEP**2 / 2
        self._v = min(max(self._v + push * TIME_STEP, -TOP_SPEED), TOP_SPEED)
        at_top_speed = abs(abs(self._v) - TOP_SPEED) < 0.001
        reward = 1 - 0.01 * abs(self._x - GOAL) - 0.001 * abs(push) - 0.01 * at_top_speed
        return np.array([self._x, self._v]), reward, False, False, {}

    def play_episodes(self, policy: Policy, episodes: int, rng: np.random.Generator) -> Trajectories | None:
        """`rollout`'s fast path. Returns None if the kernel can't run the policy."""
        from .point_mass_batch import can_play, play

        if not can_play(policy):
            return None
        count = episodes + 1
        noise = rng.standard_normal((EPISODE_STEPS, count)) * (np.arange(count) < episodes)
        starts = draw_starts(rng, (2, count), self.start_noise)
        played = play(policy, starts, noise)
        return Trajectories(
            played.states.transpose(1, 0, 2).reshape(-1, 2),
            np.arange(count + 1) * EPISODE_STEPS,
            played.pushes.T.reshape(-1, 1),
            played.rewards.T.ravel(),
            np.arange(count) == episodes,
        )


def draw_starts(rng: np.random.Generator, shape: tuple[int, ...], noisy: bool) -> Array:
    return rng.uniform(-START_NOISE, START_NOISE, (*shape, 2)) if noisy else np.zeros((*shape, 2))
