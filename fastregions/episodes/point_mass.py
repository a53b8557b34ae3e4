"""The point-mass task: start at rest at x = 0, and stop at x = 100."""

from typing import Any

import numpy as np

from ..policy.normalizer import Normalizer
from ..space.window import Window
from ..support.arrays import Array

POINT_MASS = "fastregions/PointMass-v0"
GOAL = 100.0
GOAL_STATE = (GOAL, 0.0)
TIME_STEP = 0.2
TOP_SPEED = 100.0
EPISODE_STEPS = 1000
START_NOISE = np.array([1.0, 0.1])  # how far a noisy start may be from 0, in x and in v
WINDOW = Window(x=(-50, 150), y=(-20, 20))
NORMALIZER = Normalizer(np.array([50.0, 0.0]), np.array([50.0, 10.0]))


def advance(x: Any, v: Any, push: Any) -> tuple[Any, Any, Any]:
    """Returns the next x and v, and the reward. It takes numbers or arrays, and Numba compiles it too."""
    push = np.minimum(np.maximum(push, -1.0), 1.0)
    x = x + (v * TIME_STEP + push * TIME_STEP**2 / 2)
    v = np.minimum(np.maximum(v + push * TIME_STEP, -TOP_SPEED), TOP_SPEED)
    at_top_speed = abs(abs(v) - TOP_SPEED) < 0.001
    speeding = 0.01 * at_top_speed  # An `if` would fail on arrays, and `np.where` would allocate in a kernel.
    return x, v, 1 - 0.01 * abs(x - GOAL) - 0.001 * abs(push) - speeding


def draw_starts(rng: np.random.Generator, shape: tuple[int, ...], noisy: bool) -> Array:
    """Starting states, as (*shape, 2)."""
    return rng.uniform(-START_NOISE, START_NOISE, (*shape, 2)) if noisy else np.zeros((*shape, 2))
