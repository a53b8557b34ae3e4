"""Train policies with PPO. Importing this package registers the point-mass task with Gymnasium."""

from ..episodes.gym_environments import PointMassEnv

__all__ = ["PointMassEnv"]
