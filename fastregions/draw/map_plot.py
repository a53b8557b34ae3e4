"""Draw one map on a matplotlib Axes."""

import logging
from dataclasses import replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import MaxNLocator

from .. import mapping
from ..errors import SettingsError
from ..measure.differences import affordable_side
from ..policy.policy import Policy
from ..regions.polygons import regions_in_view
from ..regions.region_map import RegionMap
from ..space.window import Range, Window, pixel_centres
from ..store.reader import MapSource, as_map
from ..support.arrays import Array
from . import overlays
from .captions import count_text, slice_text
from .color_modes import MODES, Coloring
from .figure_layout import literal, wrapped
from .map_images import field_image, label_image, zoomed_view
from .palettes import NOTHING, region_colors, scale_for
from .shapes import add_polygons
from .style import MapStyle, Shading

_MOST_PIXELS, _MOST_FIELD_PIXELS = 4096, 768
_MANY_POLYGONS = 100_000
_log = logging.getLogger("fastregions")


def current_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # noqa: PLC0415 (it chooses a backend, which the commands never need)

    return pyplot.gca()


def after_layer(region_map: RegionMap, layer: int) -> RegionMap:
    """The map of the policy's first `layer` hidden layers."""
    policy = region_map.policy
    if not 1 <= layer <= len(policy.hidden):
        raise SettingsError(f"there is no hidden layer {layer}. The policy has {len(policy.hidden)}.")
    if layer == len(policy.hidden):
        return region_map
    cut_short = Policy(
        network=policy.network.cut_short(layer), normalizer=policy.normalizer, info=policy.info
    )
    size = None if region_map.polygons else tuple(min(side, 2048) for side in region_map.labels.shape[::-1])
    partial_map = mapping.map_regions(cut_short, region_map.window, size, region_map.method)  # type: ignore[arg-type]
    return replace(partial_map, trajectories=region_map.trajectories)


def plot_map(
    region_map: MapSource,
    ax: Axes | None = None,
    *,
    color: str = "pattern",
    component: int = 0,
    boundaries: bool | str | None = None,
    trajectories: bool = True,
    saturation: bool = False,
    decisions: bool = False,
    layer: int | None = None,
    x: Range | None = None,
    y: Range | None = None,
    limits: tuple[float, float] | None = None,
    vector: bool = False,
    colorbar: bool = True,
    cmap: str | None = None,
) -> Axes:
    """Draw a map.

    Args:
        region_map: A map; or a map file or its path, for its last epoch.
        ax: A matplotlib Axes; the current one by default.
        color: "pattern", "action", or another mode of `fastregions render --color`.
        component: Which of several actions to show.
        boundaries: True, False or "layer". By default they are drawn where there are polygons.
        trajectories, saturation, decisions: Show the episode, where the action is at its limit, and where
            a discrete action changes.
        layer: Show the partition after this many hidden layers.
        x, y: Zoom to a part of the window.
        limits: The ends of the colour scale.
        vector: Draw true polygons, for SVG and PDF, rather than an image.
        colorbar: Add one, unless colours are patterns.
        cmap: The name of a matplotlib colour map, in place of the mode's own.

    Returns:
        The Axes.
    """
    if boundaries not in (None, True, False, "layer"):
        raise SettingsError(f"boundaries must be True, False or 'layer', not {boundaries!r}.")
    style = MapStyle(
        color=color,
        component=component,
        x=x,
        y=y,
        boundaries=None if boundaries is None else bool(boundaries),
        by_layer=boundaries == "layer",
        trajectories=trajectories,
        saturation=saturation,
        decisions=decisions,
        shading=Shading(cmap),
        limits=limits,
        vector=vector,
        colorbar=colorbar,
    )
    region_map = as_map(region_map)
    ax = draw_map(region_map, current_axes(ax), style, layer)
    if where := slice_text(region_map):
        letters = int(ax.get_window_extent().width / ax.figure.dpi * 14)
        ax.set_title(wrapped([ax.get_title(), where], max(letters, 20)), fontsize=9)
    return ax


def draw_map(region_map: RegionMap, ax: Axes, style: MapStyle, layer: int | None = None) -> Axes:
    view = zoomed_view(region_map.window, style.x, style.y)
    outlined = region_map if layer is None else after_layer(region_map, layer)
    painted = region_map if MODES[style.color].of_output else outlined
    colors = style.coloring(painted)
    scale = _paint(ax, painted, view, colors, style)
    if style.by_layer or style.boundaries or (style.boundaries is None and outlined.polygons):
        overlays.draw_boundaries(ax, outlined, view, style.by_layer, style.vector)
    if style.saturation:
        overlays.draw_saturation(ax, region_map, view, style.component)
    if style.decisions:
        overlays.draw_decisions(ax, region_map, view)
    if style.trajectories:
        overlays.draw_trajectories(ax, region_map)
    names = style.axis_labels.names(region_map.policy, region_map.window)
    title = count_text(outlined) + " in all" * (view != region_map.window)
    ax.set(xlim=view.x, ylim=view.y, xlabel=literal(names[0]), ylabel=literal(names[1]), title=title)
    if style.colorbar and scale:
        add_colorbar(ax.figure, ax, scale, colors, style)
    return ax


def add_colorbar(
    figure: Any, axes: Any, scale: ScalarMappable, colors: Coloring, style: MapStyle, **placing: Any
) -> None:
    bar = figure.colorbar(scale, ax=axes, extend="both" if style.shading.clim else "neither", **placing)
    bar.set_label(literal(colors.label))
    if colors.names:
        bar.set_ticks(range(len(colors.names)), labels=[literal(name) for name in colors.names])
    elif colors.categories:
        bar.set_ticks(MaxNLocator(integer=True))


def add_grey_key(ax: Axes, colors: Coloring, values: Array | None = None) -> None:
    """If grey means something in this mode, and any of the values is grey."""
    if colors.nothing and (values is None or (values <= 0).any()):
        ax.plot([], [], "s", color=NOTHING, ms=9, mec="#777777", mew=0.5, label=colors.nothing)


def _paint(
    ax: Axes, region_map: RegionMap, view: Window, colors: Coloring, style: MapStyle
) -> ScalarMappable | None:
    placing: dict[str, Any] = {"origin": "lower", "extent": (*view.x, *view.y), "aspect": "auto"}
    if colors.field:
        width, height = overlays.pixels_for(
            ax, affordable_side(_MOST_FIELD_PIXELS, region_map.policy, passes=colors.passes)
        )
        values = field_image(colors.field, pixel_centres(view.x, width), pixel_centres(view.y, height))
        shades = scale_for(colors, values)
        ax.imshow(
            shades.to_rgba(values.ravel(), bytes=True).reshape(height, width, 4),
            interpolation="nearest",
            **placing,
        )
        add_grey_key(ax, colors, values)
        return shades
    rgb, scale = region_colors(colors)
    add_grey_key(ax, colors, colors.per_region)
    if style.by_layer and style.color == "pattern":  # pale, so that the lines' own colours stand out
        rgb = rgb // 3 + 170
    if style.vector and region_map.polygons:
        regions = regions_in_view(region_map.polygons, view)
        if len(regions) > _MANY_POLYGONS:
            size = f"{len(regions):,} polygons make an SVG of about {len(regions) * 300 / 1e6:,.0f} MB"
            _log.warning("%s, or a PDF of a fifth of that. A PNG or a zoom is far smaller.", size)
        add_polygons(ax, region_map.polygons, regions, rgb[regions] / 255)
    else:
        ax.imshow(
            rgb[label_image(region_map, view, *overlays.pixels_for(ax, _MOST_PIXELS))],
            interpolation="antialiased",
            **placing,
        )
    return scale
