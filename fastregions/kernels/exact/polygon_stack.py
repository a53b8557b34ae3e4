"""TEMP-ALIAS: pieces are `Polygons`."""

from ...support.polygons import Polygons

Pieces = Polygons
