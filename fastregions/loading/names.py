"""TEMP-ALIAS"""

from .file_names import *  # noqa: F403
