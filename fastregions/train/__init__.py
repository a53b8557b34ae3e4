"""Train policies with PPO. Importing this package registers the point-mass task with Gymnasium.

`trainer.py` has the loop over epochs: it collects experience (`collectors.py`), and updates the networks
(`agents.py`) by PPO (`ppo.py`, `adam.py`). `run_folder.py` keeps a run on disk, and `study/` compares
many runs.
"""

from ..episodes.gym_environments import PointMassEnv

__all__ = ["PointMassEnv"]
