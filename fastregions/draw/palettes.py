"""Colour maps and colour scales: what turns a `Coloring`'s values into colours."""

from collections.abc import Callable
from difflib import get_close_matches

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, LogNorm, Normalize

from ..errors import SettingsError
from ..space.window import Range, Window, pixel_centres
from ..support.arrays import Array
from .color_modes import Coloring
from .map_images import field_image
from .theme import CATEGORY_COLORS, FLAT_RANGE, NO_VALUE_COLOR

_LOG_SPAN = 1e-7  # by default, a logarithmic scale starts no lower than this share of its upper end
_MOST_QUALITATIVE = 20  # a colour map with more steps is a continuous one


def named_colormap(name: str) -> Colormap:
    """One of matplotlib's colour maps, by its name in any letter case."""
    spellings = {spelling.lower(): spelling for spelling in colormaps}
    if name.lower() not in spellings:
        similar = [spellings[match] for match in get_close_matches(name.lower(), spellings)]
        suggestions = ", ".join(similar or ["viridis", "cividis", "RdBu"])
        raise SettingsError(f"matplotlib has no colour map '{name}'. Try {suggestions}.")
    return colormaps[spellings[name.lower()]].with_extremes(bad=NO_VALUE_COLOR)


def _colormap(coloring: Coloring) -> Colormap:
    colormap = named_colormap(coloring.colormap or "viridis")
    count = coloring.categories
    if not count:
        return colormap
    if not coloring.colormap and count <= len(CATEGORY_COLORS):
        return ListedColormap(CATEGORY_COLORS[:count])
    is_qualitative = count <= colormap.N <= _MOST_QUALITATIVE
    return ListedColormap(colormap(np.arange(count) if is_qualitative else np.linspace(0, 1, count)))


def palette(coloring: Coloring) -> Array:
    """The colour of each category, or of each step of the scale, as (n, 3) uint8."""
    colormap = _colormap(coloring)
    return np.asarray(colormap(np.arange(colormap.N), bytes=True))[:, :3]


def value_range(
    coloring: Coloring, view: Window, side: int, outputs: Callable[[], Array] | None = None
) -> Array:
    """The least and greatest values that the scale must show, or an empty array if there are none.

    A field is evaluated on a grid of `side` × `side` points. Colourings can share `outputs`, which gives
    the network's outputs on that grid.
    """
    if coloring.limits and not (coloring.logarithmic and coloring.limits[0] <= 0):
        return np.array(coloring.limits, float)
    values = coloring.per_region if coloring.bins is None else coloring.bins
    if outputs and coloring.of_output:
        values = coloring.of_output(outputs())
    elif values is None and coloring.field:
        values = field_image(coloring.field, pixel_centres(view.x, side), pixel_centres(view.y, side))
    showable = _showable_values(coloring, np.asarray(values))
    return np.array([showable.min(), showable.max()] if showable.size else [], float)


def _showable_values(coloring: Coloring, values: Array) -> Array:
    floor = 0 if coloring.logarithmic else -np.inf
    return np.asarray(values[np.isfinite(values) & (values > floor)])


def scale_ends(coloring: Coloring, values: Array) -> Range:
    """The ends of the colour scale: the colouring's limits if it has them, else the range of `values`."""
    showable = _showable_values(coloring, values)
    least, greatest = (float(showable.min()), float(showable.max())) if showable.size else (1.0, 10.0)
    low, high = coloring.limits or (least, greatest)
    if coloring.logarithmic and high <= 0:
        raise SettingsError(f"'{coloring.label}' has a logarithmic scale. Give it limits above 0.")
    if coloring.logarithmic and low <= 0:  # It can't start at 0, so it starts where the values do.
        return max(min(least, high / 10), high * _LOG_SPAN), high
    if high - low <= FLAT_RANGE * abs(high):
        low, high = (low / 2, high * 2) if low > 0 else (low - 1, high + 1)
    if coloring.logarithmic and not coloring.limits:
        low = max(low, high * _LOG_SPAN)
    return low, high


def scale_for(coloring: Coloring, values: Array) -> ScalarMappable:
    if coloring.categories:
        return ScalarMappable(Normalize(-0.5, coloring.categories - 0.5), _colormap(coloring))
    norm = LogNorm if coloring.logarithmic else Normalize
    return ScalarMappable(norm(*scale_ends(coloring, values)), _colormap(coloring))


def region_colors(coloring: Coloring) -> tuple[Array, ScalarMappable | None]:
    """Each region's colour as (regions, 3) uint8, and the scale if there is one."""
    values = np.asarray(coloring.per_region)
    if not coloring.is_rgb:
        scale = scale_for(coloring, values)
        return np.asarray(scale.to_rgba(values, bytes=True))[:, :3], scale
    if coloring.colormap:  # A pattern's RGB colour is a hash, so it also serves to pick from a colour map.
        positions = (values.sum(axis=1) % 160 + 0.5) / 160
        return np.asarray(_colormap(coloring)(positions, bytes=True))[:, :3], None
    return values, None
