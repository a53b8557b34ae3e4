"""TEMP-ALIAS"""

from .file_formats import *  # noqa: F403
