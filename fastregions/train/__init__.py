"""Train policies with PPO. Importing this package registers the point-mass task with Gymnasium."""

from ..episodes.gym import PointMassEnv

__all__ = ["PointMassEnv"]
