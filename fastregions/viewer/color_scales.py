"""Finds the colour modes that apply to a run, and gives each one scale for all of the run's epochs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from .. import draw
from ..draw.color_modes import MODES, Coloring
from ..draw.map_images import outputs_by_passes
from ..draw.style import MapStyle
from ..errors import FastRegionsError
from ..regions.region_map import RegionMap
from ..support.arrays import Array
from ..support.text import printable
from .page_data import Json, Packer, packed

ModeKey = tuple[str, int]  # a mode's name, and which action or output it shows


def stored_colors(coloring: Coloring, pack: Packer = packed) -> Json | None:
    """A colouring's values, or None if the page computes them."""
    if coloring.bins is not None:
        return {"bins": pack(coloring.bins, "<f4")}
    if coloring.per_region is None:
        return None
    if coloring.has_scale:
        return {"perRegion": pack(coloring.per_region, "<f4")}
    return {"rgb": pack(draw.region_colors(coloring)[0], "u1")}


class RunColors:
    """Call `add` with each epoch's map, and then `modes`."""

    def __init__(self, style: MapStyle, n_epochs: int, grid_side: int | None = None) -> None:
        self._style = style
        self._grid_side = grid_side or (64 if n_epochs <= 4 else 24)  # for finding a field's range
        self._ranges: dict[ModeKey, list[Array]] = defaultdict(list)
        self._colorings: dict[ModeKey, Coloring] = {}
        self._grey_labels: dict[ModeKey, str] = {}

    def _colorings_of(self, region_map: RegionMap) -> Iterator[tuple[str, int, Coloring]]:
        """The style's colour map and limits apply only to the mode that the style names."""
        for name, mode in MODES.items():
            for component in range(region_map.policy.network.n_outputs if mode.per_action else 1):
                try:
                    coloring = mode.coloring(region_map, component)
                except FastRegionsError:  # The mode doesn't apply, or it has no more components.
                    break
                if name == self._style.color and (component == self._style.component or not mode.per_action):
                    coloring = self._style.shading.applied_to(coloring)
                yield name, component, coloring

    def add(self, region_map: RegionMap) -> Json:
        """Notes a map's ranges of values. Returns the values that the page can't compute, by mode."""
        stored: Json = {}
        window, side = region_map.window, self._grid_side
        outputs = cache(lambda: outputs_by_passes(region_map, window, side, side).reshape(side * side, -1))
        for name, component, coloring in self._colorings_of(region_map):
            key = (name, component)
            self._colorings[key] = coloring
            if coloring.has_scale:
                self._ranges[key].append(draw.value_range(coloring, window, side, outputs))
            if coloring.nothing and (coloring.per_region is None or (coloring.per_region <= 0).any()):
                self._grey_labels[key] = coloring.nothing
            if colors := stored_colors(coloring):
                stored[name] = colors
        return stored

    def modes(self) -> list[Json]:
        """Returns each mode's label and palette, with its categories' names or its scale's limits."""
        entries = []
        for (name, component), coloring in self._colorings.items():
            entry: Json = {"kind": name, "component": component, "label": printable(coloring.label)}
            entry["palette"] = draw.palette(coloring).tobytes().hex()
            if coloring.categories:
                prefix = "action" if coloring.label == "action" else f"{coloring.label} ="
                names = coloring.names or [f"{prefix} {i}" for i in range(coloring.categories)]
                entry["names"] = list(map(printable, names))
            elif coloring.has_scale:
                entry["limits"] = draw.scale_ends(coloring, np.concatenate(self._ranges[name, component]))
                entry["logarithmic"] = coloring.logarithmic
                entry["greyLabel"] = self._grey_labels.get((name, component))
            elif coloring.colormap:
                entry["picksFromPalette"] = True
            entries.append(entry)
        return entries
