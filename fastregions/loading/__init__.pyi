from . import load as load
from .trajectory_files import load_trajectories as load_trajectories
