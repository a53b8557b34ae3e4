"""TEMP-ALIAS: these are in support/polygons.py and regions/outlines.py."""
# ruff: noqa: F403

from ..support.polygons import *
from .outlines import *
