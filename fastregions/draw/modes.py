# TEMP-ALIAS
from .color_modes import *  # noqa: F403
