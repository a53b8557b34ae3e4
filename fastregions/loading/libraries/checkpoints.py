"""TEMP-ALIAS"""

from .own_checkpoints import *  # noqa: F403
