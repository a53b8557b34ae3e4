"""Figures with a grid of maps. The maps share a colour scale, a heading and axis labels where they can."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from ..policy.policy import action_width
from ..regions.region_map import RegionMap
from ..space.window import held_axes, window_coordinates
from ..support.progress import Progress, unwatched
from .captions import agreement_key, brief_agreement, distinct_names, held_text, joined, slice_notes
from .color_modes import MODES, Coloring
from .figure_layout import DEFAULT_PAPER, add_legend, letters_across, set_caption, set_heading
from .line_plot import with_shared_height
from .map_plot import add_colorbar, draw_map
from .palettes import scale_for, value_range
from .panel_grid import hide_empty_panels, label_outer_panels, new_blocks
from .shared_work import SharedWork
from .style import MapStyle, Paper

_RANGE_GRID = 96  # points along each side, on which a field's range is found


class Panel(NamedTuple):
    region_map: RegionMap
    caption: str  # the file's name, or the user's label
    stage: str = ""  # such as "epoch 3"
    layer: int | None = None  # to show only the regions of the layers up to this one
    overlay: Callable[[Axes], None] | None = None  # draws more on top of the map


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
        ranges.append(value_range(coloring, style.view_of(region_map.window), _RANGE_GRID))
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
    add_colorbar(figure, axes, scale, coloring, style.shading, aspect=20 * rows, pad=0.04 / columns)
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
    styles: MapStyle | Sequence[MapStyle],
    paper: Paper = DEFAULT_PAPER,
    progress: Progress = unwatched,
    columns: int | None = None,
) -> Figure:
    """Draw rows of panels, which needn't all be the same length, once in each style.

    `columns` is the number of panels in a row of the whole figure, if the user chose it.
    """
    styles = [styles] if isinstance(styles, MapStyle) else styles
    panels = {(row, column): panel for row in range(len(rows)) for column, panel in enumerate(rows[row])}
    figure, blocks = new_blocks(len(styles), (len(rows), max(map(len, rows))), paper, columns)
    maps = [panel.region_map for panel in panels.values()]
    names = name_panels(figure, paper, [panel.caption for panel in panels.values()])
    shared_note, own_notes = slice_notes(maps)
    has_layers = any(panel.layer for panel in panels.values())

    if len(maps) > 1 and not has_layers:
        styles = [
            share_colorbar(figure, block, maps, style) if can_share_scale(maps, style) else style
            for block, style in zip(blocks, styles)
        ]
    styles = [with_shared_height(maps, style) for style in styles]
    n_drawn = itertools.count(1)
    for (place, panel), name, note in zip(panels.items(), names, own_notes):
        shared = SharedWork()
        for block, style in zip(blocks, styles):
            ax = draw_map(panel.region_map, block[place], style, panel.layer, shared)
            if panel.overlay:
                panel.overlay(ax)
            stage = joined(panel.stage, f"layer {panel.layer}" if panel.layer else "")
            set_caption(ax, name, note if block is blocks[0] else "", joined(stage, ax.get_title(), by=": "))
            progress(next(n_drawn) / (len(panels) * len(styles)))
    drawn = [block[place] for block in blocks for place in panels]
    if len({(m.window.x, m.window.y, styles[0].axis_labels.names(m.policy, m.window)) for m in maps}) == 1:
        for start in range(0, len(drawn), len(panels)):
            in_block = drawn[start : start + len(panels)]
            if len({(ax.get_ylim(), ax.get_ylabel()) for ax in in_block}) == 1:  # Curves may differ in these.
                label_outer_panels(in_block)
    hide_empty_panels(figure, drawn)
    add_legend(figure, drawn, shared_note)
    return figure


def slices_figure(
    maps: Sequence[RegionMap],
    caption: str,
    styles: MapStyle | Sequence[MapStyle],
    paper: Paper,
    progress: Progress,
) -> Figure:
    """Draw a pair plot of slices through one state, once in each style.

    The maps' axes are in `itertools.combinations` order.
    """
    styles = [styles] if isinstance(styles, MapStyle) else styles
    pairs = [window_coordinates(region_map.window) for region_map in maps]
    coordinates = list(dict.fromkeys(coordinate for pair in pairs for coordinate in pair))
    agreements = [brief_agreement(region_map) for region_map in maps]
    policy, state = maps[0].policy, maps[0].window.at or ()
    is_fitted = any(region_map.window.is_fitted for region_map in maps)
    n_rows = len(coordinates) - 1
    figure, blocks = new_blocks(len(styles), (n_rows, n_rows), paper)
    drawn = []
    for block, style in zip(blocks, styles):
        style = share_colorbar(figure, block, maps, style)
        for region_map, (across, up), agreement in zip(maps, pairs, agreements):
            ax = draw_map(region_map, block[coordinates.index(up) - 1, coordinates.index(across)], style)
            if not is_fitted:
                x, y = region_map.window.project([state])[0]
                ax.plot(x, y, "P", color="white", ms=10, mec="black", zorder=6, label="shared state")
            set_caption(ax, agreement, ax.get_title())
            drawn.append(ax)
            progress(len(drawn) / (len(maps) * len(styles)))
        label_outer_panels(drawn[-len(maps) :])
    hide_empty_panels(figure, drawn)
    set_heading(figure, paper, caption)
    # If the list is cut short, it keeps the inputs that are drawn.
    axes = dict.fromkeys([*itertools.chain(*coordinates), *range(len(state))])
    note = f"Slices through {held_text(policy, state, list(axes))}"
    if is_fitted:
        note = "In each panel, the other inputs follow their least-squares fit to its two axes"
        if held := held_axes(maps[0].window):
            note += f". Held at {held_text(policy, state, held)}"
    add_legend(figure, drawn, joined(note, agreement_key(policy) if any(agreements) else "", by=". "))
    return figure
