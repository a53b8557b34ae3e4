"""Train policies with PPO. Importing this package registers the point-mass task with Gymnasium."""

import gymnasium

from .point_mass import EPISODE_STEPS, POINT_MASS, PointMassEnv

__all__ = ["PointMassEnv"]

if POINT_MASS not in gymnasium.registry:
    gymnasium.register(POINT_MASS, "fastregions.train:PointMassEnv", max_episode_steps=EPISODE_STEPS)
