"""Figures with a grid of maps. The maps share a colour scale, a heading and axis labels where they can."""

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
from .captions import distinct_names, joined, short_list, slice_text
from .color_modes import MODES, Coloring
from .figure_layout import DEFAULT_PAPER, add_legend, letters_across, new_figure, set_caption, set_heading
from .map_images import zoomed_view
from .map_plot import add_colorbar, draw_map
from .palettes import scale_for, value_range
from .style import MapStyle, Paper

_MOST_PANELS = 144
_RANGE_GRID = 96  # points along each side, on which a field's range is found


class Panel(NamedTuple):
    region_map: RegionMap
    caption: str  # the file's name, or the user's label
    stage: str = ""  # such as "epoch 3"
    layer: int | None = None  # to show only the regions of the layers up to this one


def can_share_scale(maps: Sequence[RegionMap], style: MapStyle) -> bool:
    """Whether the colours of all these maps show the same quantity."""
    mode = MODES[style.color]
    if not mode.per_action:
        action_spaces = {(m.policy.head.discrete, action_width(m.policy)) for m in maps}
        return len(action_spaces) == 1
    colorings = (mode.coloring(region_map, style.component) for region_map in maps)
    return len({(c.label, c.limits, c.categories, c.names) for c in colorings}) == 1


def shared_scale(maps: Sequence[RegionMap], style: MapStyle) -> tuple[ScalarMappable, Coloring] | None:
    """One colour scale that spans the values of all the maps, and what it shows. None for patterns."""
    ranges = []
    labels = set()
    for region_map in maps:
        coloring = style.coloring(region_map)
        if coloring.is_rgb:
            return None
        ranges.append(value_range(coloring, zoomed_view(region_map.window, style.x, style.y), _RANGE_GRID))
        labels.add(coloring.label)
    label = coloring.label if len(labels) == 1 else style.color
    coloring = coloring._replace(label=label, limits=style.shading.clim)
    return scale_for(coloring, np.concatenate(ranges)), coloring


def share_colorbar(figure: Figure, axes: Any, maps: Sequence[RegionMap], style: MapStyle) -> MapStyle:
    """Add one colour bar beside a 2-D array of Axes. Returns the style that draws each map on its scale."""
    shared = shared_scale(maps, style)
    if shared is None:
        return style
    scale, coloring = shared
    rows, columns = axes.shape
    add_colorbar(figure, axes, scale, coloring, style, aspect=20 * rows, pad=0.04 / columns)
    return replace(style, limits=scale.get_clim(), colorbar=False)


def factor_out(texts: Sequence[str]) -> tuple[str, list[str]]:
    """Returns the text that all panels share, if they do, and what is then left for each panel to say."""
    if len(set(texts)) == 1:
        return texts[0], [""] * len(texts)
    return "", list(texts)


def name_panels(figure: Figure, paper: Paper, names: Sequence[str]) -> list[str]:
    """Returns each panel's shortened name. If they all have the same name, it becomes the heading instead."""
    shared_name, panel_names = factor_out(names)
    set_heading(figure, paper, shared_name)
    return distinct_names(panel_names, letters_across(figure, panel=True))


def map_figure(
    rows: Sequence[Sequence[Panel]],
    style: MapStyle,
    paper: Paper = DEFAULT_PAPER,
    progress: Progress = unwatched,
) -> Figure:
    """Draw rows of panels, which needn't all be the same length."""
    panels = {(row, column): panel for row in range(len(rows)) for column, panel in enumerate(rows[row])}
    if len(panels) > _MOST_PANELS:
        raise SettingsError(f"{len(panels)} panels are too many for a figure. Choose fewer, or write a GIF.")
    n_columns = max(map(len, rows))
    inches = {1: 6.0, 2: 4.4}.get(max(len(rows), n_columns), 3.2)  # The more panels, the smaller each is.
    figure, grid = new_figure(len(rows), n_columns, inches * 1.08, inches * 0.92, paper)

    maps = [panel.region_map for panel in panels.values()]
    if len(maps) > 1 and can_share_scale(maps, style) and not any(panel.layer for panel in panels.values()):
        style = share_colorbar(figure, grid, maps, style)
    names = name_panels(figure, paper, [panel.caption for panel in panels.values()])
    shared_note, slice_notes = factor_out([slice_text(region_map) for region_map in maps])
    same_axes = (
        len({(m.window.x, m.window.y, style.axis_labels.names(m.policy, m.window)) for m in maps}) == 1
    )

    for index, ((row, column), panel) in enumerate(panels.items()):
        ax = draw_map(panel.region_map, grid[row, column], style, panel.layer)
        stage = joined(panel.stage, f"layer {panel.layer}" if panel.layer else "")
        set_caption(ax, names[index], slice_notes[index], joined(stage, ax.get_title(), by=": "))
        if same_axes and column > 0:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
        if same_axes and (row + 1, column) in panels:
            ax.set_xlabel("")
            ax.tick_params(labelbottom=False)
        progress((index + 1) / len(panels))
    for empty_place in set(np.ndindex(grid.shape)) - set(panels):
        grid[empty_place].set_axis_off()
    add_legend(figure, list(grid.flat), shared_note)
    return figure


def slices_figure(
    maps: Sequence[RegionMap], caption: str, style: MapStyle, paper: Paper, progress: Progress
) -> Figure:
    """Draw a pair plot of slices through one state. Their axes are in `itertools.combinations` order."""
    state_axes = list(dict.fromkeys(axis for region_map in maps for axis in region_map.window.axes))
    state = maps[0].window.at or ()
    n_rows = len(state_axes) - 1
    inches = 6.0 if n_rows == 1 else 3.2
    figure, grid = new_figure(n_rows, n_rows, inches * 1.08, inches * 0.95, paper)
    style = share_colorbar(figure, grid, maps, style)
    for ax in grid.flat:
        ax.set_axis_off()
    for n_done, region_map in enumerate(maps, 1):
        x_axis, y_axis = region_map.window.axes
        ax = grid[state_axes.index(y_axis) - 1, state_axes.index(x_axis)]
        ax.set_axis_on()
        draw_map(region_map, ax, style)
        x, y = state[x_axis], state[y_axis]
        ax.plot(x, y, "P", color="white", ms=10, mec="black", zorder=6, label="shared state")
        set_caption(ax, ax.get_title())
        ax.label_outer()
        progress(n_done / len(maps))
    set_heading(figure, paper, caption)
    add_legend(figure, list(grid.flat), f"Slices through ({short_list([f'{value:.3g}' for value in state])})")
    return figure
