"""Panels of maps, on one colour scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from ..errors import SettingsError
from ..policy.policy import action_width
from ..regions.region_map import RegionMap
from ..support.progress import Progress, unwatched
from .captions import distinct_names, joined, slice_text
from .color_modes import MODES, Coloring
from .figure_layout import USUAL_PAPER, add_legend, letters_across, new_figure, set_caption, set_heading
from .map_images import zoomed_view
from .map_plot import add_colorbar, draw_map
from .palettes import scale_for, value_range
from .style import MapStyle, Paper

_MOST_PANELS = 144
_SCALE_SIDE = 96


class Panel(NamedTuple):
    region_map: RegionMap
    caption: str
    stage: str = ""
    layer: int | None = None


class SharedScale(NamedTuple):
    colors: ScalarMappable
    meaning: Coloring


def shared_scale(maps: Sequence[RegionMap], style: MapStyle) -> SharedScale | None:
    """One colour scale for maps that are alike, or None for patterns."""
    if style.color == "pattern":
        return None
    found, labels = [], set()
    for region_map in maps:
        colors = style.coloring(region_map)
        found.append(value_range(colors, zoomed_view(region_map.window, style.x, style.y), _SCALE_SIDE))
        labels.add(colors.label)
    colors = colors._replace(
        label=colors.label if len(labels) == 1 else style.color, limits=style.shading.clim
    )
    return SharedScale(scale_for(colors, np.concatenate(found)), colors)


def are_alike(maps: Sequence[RegionMap], style: MapStyle) -> bool:
    """Whether their colours mean the same, so that they can share a scale."""
    if (mode := MODES[style.color]).per_action:
        colorings = (mode.coloring(each, style.component) for each in maps)
        return len({(each.label, each.limits, each.categories, each.names) for each in colorings}) == 1
    return len({(each.policy.head.discrete, action_width(each.policy)) for each in maps}) == 1


def share_colorbar(figure: Figure, axes: Any, maps: Sequence[RegionMap], style: MapStyle) -> MapStyle:
    """Add one colour bar for all the maps. Returns the style that puts each on its scale."""
    if (scale := shared_scale(maps, style)) is None:
        return style
    add_colorbar(
        figure, axes, scale.colors, scale.meaning, style, aspect=20 * len(axes), pad=0.04 / axes.shape[1]
    )
    return replace(style, limits=scale.colors.get_clim(), colorbar=False)


def shared_and_own(texts: Sequence[str]) -> tuple[str, list[str]]:
    """What all the panels would say is said once."""
    return (texts[0], [""] * len(texts)) if len(set(texts)) == 1 else ("", list(texts))


def name_panels(figure: Figure, paper: Paper, names: Sequence[str]) -> list[str]:
    """Returns each panel's name. One that they all have becomes the heading."""
    shared, own = shared_and_own(names)
    set_heading(figure, paper, distinct_names([shared], int(0.9 * letters_across(figure)))[0])
    return distinct_names(own, letters_across(figure, panel=True))


def map_figure(
    rows: Sequence[Sequence[Panel]],
    style: MapStyle,
    paper: Paper = USUAL_PAPER,
    progress: Progress = unwatched,
) -> Figure:
    panels, columns = [panel for row in rows for panel in row], max(map(len, rows))
    if len(panels) > _MOST_PANELS:
        raise SettingsError(f"{len(panels)} panels are too many for a figure. Choose fewer, or write a GIF.")
    side = 6.0 if len(panels) == 1 else 4.4 if columns <= 2 and len(rows) <= 2 else 3.2
    figure, grid = new_figure(len(rows), columns, side * 1.08, side * 0.92, paper)
    maps = [panel.region_map for panel in panels]
    if len(maps) > 1 and are_alike(maps, style) and not any(panel.layer for panel in panels):
        style = share_colorbar(figure, grid, maps, style)
    names = name_panels(figure, paper, [panel.caption for panel in panels])
    note, slices = shared_and_own([slice_text(each) for each in maps])
    frames = {
        (each.window.x, each.window.y, style.axis_labels.names(each.policy, each.window)) for each in maps
    }
    places = [(row, column) for row, each in enumerate(rows) for column in range(len(each))]
    for done, (panel, (row, column)) in enumerate(zip(panels, places)):
        ax = draw_map(panel.region_map, grid[row, column], style, panel.layer)
        stage = joined(panel.stage, f"layer {panel.layer}" * bool(panel.layer))
        set_caption(ax, names[done], slices[done], joined(stage, ax.get_title(), by=": "))
        if len(frames) == 1 and column:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
        if len(frames) == 1 and (row + 1, column) in places:
            ax.set_xlabel("")
            ax.tick_params(labelbottom=False)
        progress((done + 1) / len(panels))
    for place in set(np.ndindex(grid.shape)) - set(places):
        grid[place].set_axis_off()
    add_legend(figure, list(grid.flat), note)
    return figure
