"""A run's colour modes, each on one scale over all its epochs."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .. import draw
from ..draw.modes import MODES, Coloring
from ..draw.style import MapStyle
from ..errors import FastRegionsError
from ..regions.region_map import RegionMap
from ..support.arrays import Array
from ..support.text import printable
from .page_data import Json, packed

Mode = tuple[str, int]  # its name and component
_FEW_EPOCHS = 4  # fields are tried on a finer grid in so few


class Colorings:
    """The style's own colour map and limits go to the mode that it names."""

    def __init__(self, style: MapStyle, n_epochs: int) -> None:
        self._style, self._side = style, 64 if n_epochs <= _FEW_EPOCHS else 24
        self._extremes: dict[Mode, list[Array]] = defaultdict(list)
        self._latest: dict[Mode, Coloring] = {}
        self._grey_means: dict[Mode, str | None] = {}

    def _that_apply(self, region_map: RegionMap) -> Iterator[tuple[Mode, Coloring]]:
        for name, mode in MODES.items():
            for component in range(region_map.policy.network.n_outputs if mode.per_action else 1):
                is_chosen = name == self._style.color and (
                    component == self._style.component or not mode.per_action
                )
                try:
                    colors = mode.coloring(region_map, component)
                except FastRegionsError:
                    break
                yield (name, component), self._style.shading.applied_to(colors) if is_chosen else colors

    def add(self, region_map: RegionMap) -> Json:
        """Returns the values that the page can't compute, by mode."""
        shading: Json = {}
        for mode, colors in self._that_apply(region_map):
            self._latest[mode] = colors
            if colors.has_scale:
                self._extremes[mode].append(draw.extremes(colors, region_map.window, self._side))
            if colors.nothing and (colors.per_region is None or (colors.per_region <= 0).any()):
                self._grey_means[mode] = colors.nothing
            if colors.bins is not None:
                shading[mode[0]] = {"bins": packed(colors.bins, "<f4")}
            elif colors.per_region is not None and colors.has_scale:
                shading[mode[0]] = {"perRegion": packed(colors.per_region, "<f4")}
            elif colors.per_region is not None:
                shading[mode[0]] = {"rgb": packed(draw.region_colors(colors)[0], "u1")}
        return shading

    def modes(self, palettes: Json) -> list[Json]:
        """Adds their palettes to `palettes`."""
        entries = []
        for (name, component), colors in self._latest.items():
            palette = f"{colors.colormap} {colors.categories}"
            palettes[palette] = draw.palette(colors).tolist()
            entry = {
                "kind": name,
                "component": component,
                "label": printable(colors.label),
                "palette": palette,
            }
            if colors.categories:
                entry["names"] = _category_names(colors)
            elif colors.has_scale:
                limits = draw.scale_ends(colors, np.concatenate(self._extremes[name, component]))
                entry |= {
                    "limits": limits,
                    "log": colors.logarithmic,
                    "nothing": self._grey_means.get((name, component)),
                }
            entries.append(entry)
        return entries


def _category_names(colors: Coloring) -> list[str]:
    prefix = "action" if colors.label == "action" else f"{colors.label} ="
    return [printable(name) for name in colors.names or [f"{prefix} {i}" for i in range(colors.categories)]]
