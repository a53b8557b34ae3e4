"""Draw one map on a matplotlib Axes: its colours, then its overlays, labels and colour bar."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import MaxNLocator

from .. import mapping
from ..errors import SettingsError
from ..measure.differences import affordable_side
from ..policy.policy import Policy, action_width
from ..regions.region_map import RegionMap
from ..space.window import Range, Window, checked_range, pixel_centres
from ..store.reader import MapSource, as_map
from ..support.arrays import Array
from ..support.option_tables import checked_number
from .boundary_lines import draw_boundaries, find_boundaries
from .captions import action_noun, count_text, slice_text
from .color_modes import MODES, Coloring, count_actions
from .figure_layout import current_axes, image_size_for, label_axes, literal, wrapped
from .line_plot import draw_curves, draw_visits, stretch_into_bands
from .map_images import (
    field_image,
    grid_serves,
    label_image,
    outputs_by_laws,
    outputs_by_passes,
    polygons_in_view,
)
from .overlays import draw_decisions, draw_real_actions, draw_saturation, draw_trajectories
from .palettes import region_colors, scale_for
from .shapes import add_image, add_polygons, add_swatch
from .shared_work import SharedWork
from .style import MapStyle, Shading
from .theme import NO_VALUE_COLOR

_MOST_LABEL_PIXELS = 4096  # along each side
_MOST_FIELD_PIXELS = 768  # fewer, because each costs a forward pass
_COARSE_SHARE, _FEWEST_COARSE_PIXELS = 0.6, 128  # the share is of the panel's own pixels
_MOST_LINE_PIXELS = 2048
_MOST_KEPT_OUTPUTS = 32
_HEAD_BANDS = 8  # The head takes an image in this many parts, to limit the memory that it needs.
_MOST_REMAPPED_PIXELS = 2048
_MANY_POLYGONS = 100_000
_SVG_BYTES_PER_POLYGON = 330
_TITLE_LETTERS_PER_INCH = 14
_HELD_LETTERS = 200  # for the list of held inputs in a title
_log = logging.getLogger("fastregions")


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
    """Draw a map on one Axes.

    Args:
        region_map: A map; or a map file or its path, for its last epoch.
        ax: A matplotlib Axes; the current one by default.
        color: What the colours show: "pattern", "action", or another mode of `fastregions render --color`.
        component: Which one of several actions to show.
        boundaries: True, False or "layer". By default they are drawn where there are polygons.
        trajectories, saturation, decisions: Show the episode, where the action is at its limit, and where
            a discrete action changes.
        layer: Show the partition after this many hidden layers.
        x, y: Zoom to a part of the window. For a state of one dimension, y is the range of the curves.
        limits: The ends of the colour scale.
        vector: Draw true polygons, for SVG and PDF, rather than an image.
        colorbar: Add a colour bar. Patterns never have one.
        cmap: The name of a matplotlib colour map, in place of the mode's own.

    Returns:
        The Axes.
    """
    if limits is not None:
        limits = checked_range(limits, "limits", "colour scale")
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
    if limits and not style.coloring(region_map).has_scale:
        raise SettingsError(f"colouring by {color} has no scale here for limits to set. Leave them out.")
    ax = draw_map(region_map, current_axes(ax), style, layer)
    if slice_note := slice_text(region_map, _HELD_LETTERS):
        inches = ax.get_window_extent().width / ax.figure.dpi
        letters = max(20, int(inches * _TITLE_LETTERS_PER_INCH))
        ax.set_title(wrapped([ax.get_title(), slice_note], letters), fontsize=9)
    return ax


def draw_map(
    region_map: RegionMap,
    ax: Axes,
    style: MapStyle,
    layer: int | None = None,
    shared: SharedWork | None = None,
) -> Axes:
    """Draw a map, with its count as the title. With `layer`, only the layers up to that one count."""
    shared = shared or SharedWork()
    view = style.view_of(region_map.window)
    outlined_map = region_map if layer is None else _map_up_to_layer(region_map, layer)
    painted_map = region_map if MODES[style.color].of_output else outlined_map
    coloring = style.coloring(painted_map)
    earlier = set(ax.get_children())
    scale = _paint(ax, painted_map, view, coloring, style, shared)

    outlined_by_default = bool(outlined_map.polygons) or style.beside_regions
    if style.by_layer or style.boundaries or (style.boundaries is None and outlined_by_default):
        always, find = bool(style.boundaries), partial(shared.result, find_boundaries)
        draw_boundaries(
            ax, outlined_map, view, style.by_layer, style.vector, always, style.beside_regions, find=find
        )
    if style.saturation:
        draw_saturation(ax, region_map, view, style.component)
    if style.decisions:
        draw_decisions(ax, region_map, view)

    height_name = ""
    if view.is_line:
        on_strip = [artist for artist in ax.get_children() if artist not in earlier]
        stretch_into_bands(ax, on_strip, is_pale=not coloring.has_scale)
        height_name = draw_curves(ax, region_map, style)
        if style.trajectories:
            draw_visits(ax, region_map)
    else:
        if style.trajectories:
            draw_trajectories(ax, region_map)
        if style.trajectories and style.beside_regions and style.color == "action" and scale:
            draw_real_actions(ax, region_map, style.component, scale)
        ax.set_ylim(view.y)

    ax.set(xlim=view.x, title=_title(outlined_map, view, style))
    label_axes(ax, style.axis_labels.names(region_map.policy, region_map.window, height_name))
    if style.colorbar and scale:
        add_colorbar(ax.figure, ax, scale, coloring, style.shading)
    return ax


def _title(region_map: RegionMap, view: Window, style: MapStyle) -> str:
    """The map's count; or, if another panel gives that, which action this one shows."""
    if not style.beside_regions:
        count = count_text(region_map)
        return count if view == region_map.window else f"{count} in all"
    policy = region_map.policy
    noun, n_components = "output", action_width(policy)
    if style.color == "action":
        noun, n_components = action_noun(policy), count_actions(policy)
    return noun if n_components == 1 else f"{noun} {style.component} (of {n_components})"


def _map_up_to_layer(region_map: RegionMap, layer: int) -> RegionMap:
    """Map the policy's first `layer` hidden layers, in the same window and by the same method."""
    policy = region_map.policy
    layer = checked_number("layer", layer, -math.inf, math.inf)
    if not 1 <= layer <= len(policy.hidden):
        raise SettingsError(f"there is no hidden layer {layer}. The policy has {len(policy.hidden)}.")
    if layer == len(policy.hidden):
        return region_map
    first_layers = Policy(policy.network.cut_short(layer), policy.normalizer, info=policy.info)
    resolution = None
    if not region_map.polygons:
        height, width = region_map.labels.shape
        resolution = (min(width, _MOST_REMAPPED_PIXELS), min(height, _MOST_REMAPPED_PIXELS))
    partial_map = mapping.map_regions(first_layers, region_map.window, resolution, region_map.method)
    return replace(partial_map, trajectories=region_map.trajectories)


def _paint(
    ax: Axes, region_map: RegionMap, view: Window, coloring: Coloring, style: MapStyle, shared: SharedWork
) -> ScalarMappable | None:
    """Fill the view with colour. Returns the colour scale, if there is one."""
    if coloring.field:
        # A default figure may have several of these images, and a continuous one can be interpolated.
        is_coarse = style.beside_regions and not coloring.categories and not style.vector
        values = _field_values(ax, region_map, view, coloring, coloring.field, is_coarse, shared)
        height, width = values.shape
        field_scale = scale_for(coloring, values)
        image = field_scale.to_rgba(values.ravel(), bytes=True).reshape(height, width, 4)
        add_image(ax, image, view, "bilinear" if is_coarse else "nearest")
        add_grey_key(ax, coloring, values)
        return field_scale

    rgb, scale = region_colors(coloring)
    add_grey_key(ax, coloring, coloring.per_region)
    if style.by_layer and coloring.is_rgb:
        rgb = rgb // 3 + 170  # Two thirds white, so that the lines' colours stand out.
    if style.vector and region_map.polygons:
        regions, polygons = polygons_in_view(region_map.polygons, region_map.window, view)
        if len(polygons) > _MANY_POLYGONS:
            megabytes = len(polygons) * _SVG_BYTES_PER_POLYGON / 1e6
            estimate = f"{len(polygons):,} polygons make an SVG of about {megabytes:,.0f} MB"
            _log.warning("%s, or a PDF of a quarter of that. A PNG or a zoom is far smaller.", estimate)
        add_polygons(ax, polygons, rgb[regions])
    else:
        size = image_size_for(ax, _MOST_LABEL_PIXELS)
        if grid_serves(region_map, view, *size):
            labels = np.asarray(region_map.labels)
        else:
            labels = label_image(region_map, view, *size)
        rgba = np.insert(rgb, 3, 255, axis=1)
        add_image(ax, rgba.take(labels, axis=0), view, interpolation="antialiased")
    return scale


def _field_values(
    ax: Axes,
    region_map: RegionMap,
    view: Window,
    coloring: Coloring,
    field: Callable[[Array], Array],
    is_coarse: bool,
    shared: SharedWork,
) -> Array:
    """A colouring's value at each pixel of an image that suits the Axes."""
    side = _MOST_FIELD_PIXELS
    if is_coarse:
        side = int(np.clip(_COARSE_SHARE * max(ax.get_window_extent().size), _FEWEST_COARSE_PIXELS, side))
    width, height = image_size_for(ax, side)
    n_outputs = region_map.policy.network.n_outputs
    # With few outputs, they are all kept for the panels of the other actions.
    of_output = coloring.of_output if n_outputs <= _MOST_KEPT_OUTPUTS and not view.is_line else None
    if of_output and region_map.n_regions * n_outputs < width * height and region_map.polygons:
        from_grid = grid_serves(region_map, view, *image_size_for(ax, _MOST_LABEL_PIXELS))
        outputs = shared.result(outputs_by_laws, region_map, view, width, height, from_grid)
    else:
        most_pixels = affordable_side(side, region_map.policy, passes=coloring.passes)
        width, height = (_MOST_LINE_PIXELS, 1) if view.is_line else image_size_for(ax, most_pixels)
        if not of_output:
            return field_image(field, pixel_centres(view.x, width), pixel_centres(view.y, height))
        outputs = shared.result(outputs_by_passes, region_map, view, width, height)
    bands = np.array_split(outputs.reshape(-1, n_outputs), _HEAD_BANDS)
    return np.concatenate([of_output(band) for band in bands]).reshape(height, width)


def add_colorbar(
    figure: Any, axes: Any, scale: ScalarMappable, coloring: Coloring, shading: Shading, **placement: Any
) -> None:
    bar = figure.colorbar(scale, ax=axes, extend="both" if shading.clim else "neither", **placement)
    bar.set_label(literal(coloring.label))
    if coloring.names:
        bar.set_ticks(range(len(coloring.names)), labels=[literal(name) for name in coloring.names])
    elif coloring.categories:
        bar.set_ticks(MaxNLocator(integer=True))


def add_grey_key(ax: Axes, coloring: Coloring, values: Array | None = None) -> None:
    """Say in the legend what grey means, unless it means nothing here or none of the `values` is grey."""
    if coloring.nothing and (values is None or (values <= 0).any()):
        add_swatch(ax, NO_VALUE_COLOR, coloring.nothing)
