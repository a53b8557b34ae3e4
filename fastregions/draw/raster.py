# TEMP-ALIAS
from .map_images import *  # noqa: F403
