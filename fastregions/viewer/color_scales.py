"""Finds the colour modes that apply to a run, and gives each one scale for all of the run's epochs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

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


class ScaleNote(NamedTuple):
    """What one map needs of one mode's scale."""

    key: ModeKey
    coloring: Coloring  # without its values, so that it is small and can be pickled
    value_range: Array  # empty if it has no scale, or nothing to show
    has_grey: bool  # whether it may show a value of 0 in grey


def colors_of(region_map: RegionMap, style: MapStyle, grid_side: int) -> tuple[Json, list[ScaleNote]]:
    """The values that the page can't compute, by mode, and a note for each mode that applies.

    The range of a field is found on a grid of `grid_side` × `grid_side` points.
    """
    window = region_map.window
    stored: Json = {}
    notes = []

    @cache
    def outputs() -> Array:
        return outputs_by_passes(region_map, window, grid_side, grid_side).reshape(grid_side**2, -1)

    for name, component, coloring in _colorings_of(region_map, style):
        ends = draw.value_range(coloring, window, grid_side, outputs) if coloring.has_scale else np.empty(0)
        values = coloring.per_region
        has_grey = bool(coloring.nothing and (values is None or (values <= 0).any()))
        no_values = None if values is None else values[:0].copy()  # Its shape still tells whether it is RGB.
        bare = coloring._replace(per_region=no_values, field=None, of_output=None, bins=None)
        notes.append(ScaleNote((name, component), bare, ends, has_grey))
        if colors := stored_colors(coloring):
            stored[name] = colors
    return stored, notes


def _colorings_of(region_map: RegionMap, style: MapStyle) -> Iterator[tuple[str, int, Coloring]]:
    """The style's colour map and limits apply only to the mode that the style names."""
    for name, mode in MODES.items():
        for component in range(region_map.policy.network.n_outputs if mode.per_action else 1):
            try:
                coloring = mode.coloring(region_map, component)
            except FastRegionsError:  # The mode doesn't apply, or it has no more components.
                break
            if name == style.color and (component == style.component or not mode.per_action):
                coloring = style.shading.applied_to(coloring)
            yield name, component, coloring


def pack_modes(notes: Iterable[ScaleNote]) -> list[Json]:
    """From the notes of a run's maps: each mode's label and palette, with its categories or its limits."""
    notes_by_mode: dict[ModeKey, list[ScaleNote]] = defaultdict(list)
    for note in notes:
        notes_by_mode[note.key].append(note)
    entries = []
    for (name, component), of_mode in notes_by_mode.items():
        coloring = of_mode[-1].coloring
        entry: Json = {"kind": name, "component": component, "label": printable(coloring.label)}
        entry["palette"] = draw.palette(coloring).tobytes().hex()
        if coloring.categories:
            prefix = "action" if coloring.label == "action" else f"{coloring.label} ="
            names = coloring.names or [f"{prefix} {i}" for i in range(coloring.categories)]
            entry["names"] = list(map(printable, names))
        elif coloring.has_scale:
            entry["limits"] = draw.scale_ends(
                coloring, np.concatenate([note.value_range for note in of_mode])
            )
            entry["logarithmic"] = coloring.logarithmic
            entry["greyLabel"] = coloring.nothing if any(note.has_grey for note in of_mode) else None
        elif coloring.colormap:
            entry["picksFromPalette"] = True
        entries.append(entry)
    return entries
