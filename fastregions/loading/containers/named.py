"""TEMP-ALIAS"""

from .named_tensors import *  # noqa: F403

Tensor = NamedTensor  # noqa: F405
