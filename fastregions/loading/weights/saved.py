"""TEMP-ALIAS"""

from .saved_weights import *  # noqa: F403

Weights = SavedWeights  # noqa: F405
