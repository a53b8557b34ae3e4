"""Draw one map on a matplotlib Axes."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from ..arrays import Array
from ..errors import SettingsError
from ..mapping import map_regions
from ..measure.geometry import in_unit_square
from ..policy import Policy
from ..region_map import Polygons, RegionMap
from ..text import printable
from ..window import Range, Window, pixel_centres
from . import overlays
from .colors import Coloring, coloring
from .raster import field_image, label_image, zoomed_view

_MOST_PIXELS, _MOST_FIELD_PIXELS = 4096, 768


def literal(text: object) -> str:
    """Users' text as matplotlib should show it: no mathematics, no control characters."""
    return printable(text).replace("$", r"\$")


def current_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def axis_names(region_map: RegionMap) -> tuple[str, str]:
    window, names = region_map.window, region_map.policy.info.state_names
    if window.basis is not None:
        return "plane direction 1", "plane direction 2"
    first, second = (names[axis] if names else f"state[{axis}]" for axis in window.axes)
    return first, second


def count_text(region_map: RegionMap) -> str:
    kind = "region" if region_map.cell_kind == "linear" else "sign cell"
    sampled = " sampled" if region_map.method == "sample" else ""
    return f"{region_map.n_regions:,}{sampled} {kind}{'s' * (region_map.n_regions != 1)}"


def after_layer(region_map: RegionMap, layer: int) -> RegionMap:
    """The map of the policy's first `layer` hidden layers."""
    policy = region_map.policy
    if not 1 <= layer <= len(policy.hidden):
        raise SettingsError(f"there is no hidden layer {layer}. The policy has {len(policy.hidden)}.")
    if layer == len(policy.hidden):
        return region_map
    cut_short = Policy(
        policy.layers[: layer + 1], policy.activations[:layer], policy.normalizer, info=policy.info
    )
    size = None if region_map.polygons else tuple(min(side, 2048) for side in region_map.labels.shape[::-1])
    partial_map = map_regions(cut_short, region_map.window, size, region_map.method)  # type: ignore[arg-type]
    return replace(partial_map, trajectories=region_map.trajectories)


def plot_map(
    region_map: RegionMap,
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
) -> Axes:
    """Draw a map on `ax`, or on the current Axes.

    Args:
        color: pattern, action, std, probability, gain, area, density or visits.
        component: Which of several actions to show.
        boundaries: True, False or "layer". By default they are drawn where there are polygons.
        trajectories, saturation, decisions: Overlays.
        layer: Show the partition after this many hidden layers.
        x, y: Zoom to a part of the window.
        limits: The ends of the colour scale.
        vector: Draw true polygons, for SVG and PDF, rather than an image.
    """
    if boundaries not in (None, True, False, "layer"):
        raise SettingsError(f"boundaries must be True, False or 'layer', not {boundaries!r}.")
    view = zoomed_view(region_map.window, x, y)
    shown = region_map if layer is None else after_layer(region_map, layer)
    colors = coloring(
        region_map if color in ("action", "std", "probability", "gain") else shown, color, component
    )
    colors = colors._replace(limits=limits or colors.limits)
    if boundaries == "layer" and color == "pattern":  # pale, so that the lines' own colours stand out
        colors = colors._replace(per_region=np.asarray(colors.per_region) // 3 + 170)
    ax = current_axes(ax)
    box = ax.get_window_extent()
    width, height = (int(np.clip(2 * side, 64, _MOST_PIXELS)) for side in (box.width, box.height))
    scale = _paint(ax, region_map if color == "gain" else shown, view, colors, width, height, vector)
    if boundaries or (boundaries is None and shown.polygons):
        side = min(box.width, box.height) * 72 / ax.figure.dpi
        coarse = (
            np.zeros((0, 0))
            if shown.polygons
            else label_image(shown, view, min(width, 700), min(height, 700))
        )
        overlays.draw_boundaries(ax, shown, view, coarse, boundaries == "layer", side)
    if saturation:
        overlays.draw_saturation(ax, region_map, view, component)
    if decisions:
        overlays.draw_decisions(ax, region_map, view)
    if trajectories:
        overlays.draw_trajectories(ax, region_map)
    names, title = axis_names(region_map), count_text(shown) + " in all" * (view != region_map.window)
    ax.set(xlim=view.x, ylim=view.y, xlabel=literal(names[0]), ylabel=literal(names[1]), title=title)
    if colorbar and scale:
        ticks = MaxNLocator(integer=True) if colors.categories else None
        ax.figure.colorbar(scale, ax=ax, label=colors.label, ticks=ticks)
    return ax


def _paint(
    ax: Axes, region_map: RegionMap, view: Window, colors: Coloring, width: int, height: int, vector: bool
) -> ScalarMappable | None:
    placing: dict[str, Any] = {"origin": "lower", "extent": (*view.x, *view.y), "aspect": "auto"}
    if colors.of_states:
        x, y = (
            pixel_centres(*axis)
            for axis in ((view.x, min(width, _MOST_FIELD_PIXELS)), (view.y, min(height, _MOST_FIELD_PIXELS)))
        )
        values = field_image(colors.of_states, view, x, y)
        return ax.imshow(values, *colors.scale(values), interpolation="nearest", **placing)
    rgb, scale = region_colors(colors)
    if vector and region_map.polygons:
        regions = _in_view(region_map.polygons, view)
        faces = rgb[regions] / 255
        # An edge of the face's own colour closes the hairlines that viewers leave between polygons.
        outlines = [region_map.polygons[region] for region in regions]
        ax.add_collection(
            PolyCollection(outlines, facecolors=faces, edgecolors=faces, linewidths=0.05), autolim=False
        )
    else:
        ax.imshow(rgb[label_image(region_map, view, width, height)], interpolation="antialiased", **placing)
    return scale


def region_colors(colors: Coloring) -> tuple[Array, ScalarMappable | None]:
    """(n, 3) uint8 for a per-region colouring, and its scale."""
    values = np.asarray(colors.per_region)
    if values.ndim == 2:
        return values, None
    colormap, norm = colors.scale(values)
    return np.asarray(colormap(norm(values), bytes=True))[:, :3], ScalarMappable(norm, colormap)


def _in_view(polygons: Polygons, view: Window) -> list[int]:
    square, first = in_unit_square(polygons.vertices, view), polygons.offsets[:-1]
    seen = ((np.maximum.reduceat(square, first) > 0) & (np.minimum.reduceat(square, first) < 1)).all(axis=1)
    return list(np.flatnonzero(seen).tolist())
