# TEMP-ALIAS
from .figure_layout import *  # noqa: F403
