"""TEMP-ALIAS: for the lines of buffers.py that nothing uses any more."""

from ..pattern_table import PatternTable as Table
from ..pattern_table import intern_all

__all__ = ["Table", "intern_all"]
