# TEMP-ALIAS
from .map_plot import *  # noqa: F403
