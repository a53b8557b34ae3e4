"""Turn a colouring's values into colours."""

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

NOTHING = "#e8e8e8"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _ORANGE, _GREEN, _PINK, _SKY, _VERMILION, _YELLOW = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442",
)  # fmt: skip
CATEGORY_COLORS = (_SKY, _YELLOW, _VERMILION, _BLUE, _GREEN, _ORANGE, _PINK)
LINE_COLORS = (_BLUE, _VERMILION, _GREEN, _ORANGE, _SKY, _PINK)  # yellow is lost on white
_LOG_SPAN = 1e-7
_MOST_QUALITATIVE = 20  # a colour map with more steps is a scale


def named_colormap(name: str) -> Colormap:
    known = {each.lower(): each for each in colormaps}
    if name.lower() not in known:
        near = [known[each] for each in get_close_matches(name.lower(), known)]
        raise SettingsError(
            f"matplotlib has no colour map '{name}'. Try {', '.join(near or ['viridis', 'cividis', 'RdBu'])}."
        )
    return colormaps[known[name.lower()]].with_extremes(bad=NOTHING)


def _colormap(colors: Coloring) -> Colormap:
    colormap, count = named_colormap(colors.colormap or "viridis"), colors.categories
    if not count:
        return colormap
    if not colors.colormap and count <= len(CATEGORY_COLORS):
        return ListedColormap(CATEGORY_COLORS[:count])
    is_qualitative = count <= colormap.N <= _MOST_QUALITATIVE
    return ListedColormap(colormap(np.arange(count) if is_qualitative else np.linspace(0, 1, count)))


def palette(colors: Coloring) -> Array:
    """(n, 3) uint8: each category's colour, or the steps of the scale."""
    colormap = _colormap(colors)
    return np.asarray(colormap(np.arange(colormap.N), bytes=True))[:, :3]


def value_range(colors: Coloring, view: Window, side: int) -> Array:
    """The least and greatest value that the scale must show, if there is any. A field is tried on a grid."""
    if colors.limits and not (colors.logarithmic and colors.limits[0] <= 0):
        return np.array(colors.limits, float)
    values = colors.per_region if colors.bins is None else colors.bins
    if values is None and colors.field:
        values = field_image(colors.field, pixel_centres(view.x, side), pixel_centres(view.y, side))
    shown = _shown(colors, np.asarray(values))
    return np.array([shown.min(), shown.max()] if shown.size else [], float)


def _shown(colors: Coloring, values: Array) -> Array:
    return np.asarray(values[np.isfinite(values) & (values > (0 if colors.logarithmic else -np.inf))])


def scale_ends(colors: Coloring, values: Array) -> Range:
    shown = _shown(colors, values)
    least, most = (float(shown.min()), float(shown.max())) if shown.size else (1.0, 10.0)
    low, high = colors.limits or (least, most)
    if colors.logarithmic and high <= 0:
        raise SettingsError(f"'{colors.label}' has a logarithmic scale. Give it limits above 0.")
    if colors.logarithmic and low <= 0:  # it can't start at 0, so it starts where the values do
        return max(min(least, high / 10), high * _LOG_SPAN), high
    if high - low <= 1e-9 * abs(high):
        low, high = (low / 2, high * 2) if low > 0 else (low - 1, high + 1)
    if colors.logarithmic and not colors.limits:
        low = max(low, high * _LOG_SPAN)
    return low, high


def scale_for(colors: Coloring, values: Array) -> ScalarMappable:
    if colors.categories:
        return ScalarMappable(Normalize(-0.5, colors.categories - 0.5), _colormap(colors))
    norm = LogNorm if colors.logarithmic else Normalize
    return ScalarMappable(norm(*scale_ends(colors, values)), _colormap(colors))


def region_colors(colors: Coloring) -> tuple[Array, ScalarMappable | None]:
    """(n, 3) uint8 for a per-region colouring, and its scale."""
    values = np.asarray(colors.per_region)
    if values.ndim == 1:
        scale = scale_for(colors, values)
        return np.asarray(scale.to_rgba(values, bytes=True))[:, :3], scale
    if colors.colormap:  # the patterns' own colours are hashes, and serve to pick from it
        shares = (values.sum(axis=1) % 160 + 0.5) / 160
        return np.asarray(_colormap(colors)(shares, bytes=True))[:, :3], None
    return values, None


extremes = value_range  # TEMP-ALIAS
