# TEMP-ALIAS
from .gym_environments import *  # noqa: F403
