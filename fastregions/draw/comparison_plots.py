"""Plots that compare maps, and the figure of the `compare` command."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..episodes.known_environments import axis_names
from ..measure.differences import action_difference, log_areas
from ..regions.region_map import RegionMap
from ..store.reader import MapSource, as_map
from . import figure_layout as layout
from .captions import cells_name, distinct_names, joined, slice_text
from .map_panels import Panel, can_share_scale, factor_out, shared_scale
from .map_plot import draw_map
from .style import MapStyle, Paper

_DIFFERENCE_GRID = 512  # pixels along each side
_MOST_STEPS = 5000  # in the curve of a cumulative distribution
_WIDE_ASPECT = 2.5  # in a figure with a greater width over height, the four panels stand in one row
_COMPACT: dict[str, Any] = {"handlelength": 0.8, "handletextpad": 0.3, "labelspacing": 0.2, "borderpad": 0}


def plot_action_difference(first: MapSource, second: MapSource, ax: Axes | None = None) -> Axes:
    """Draw where, and by how much, the deterministic actions of two policies differ.

    Args:
        first, second: Maps with the same plane and action space, whose windows overlap.
        ax: A matplotlib Axes; the current one by default.

    Returns:
        The Axes.
    """
    first, second = as_map(first), as_map(second)
    difference, (left, right, bottom, top) = action_difference(first, second, _DIFFERENCE_GRID)
    ax = layout.current_axes(ax)
    extent = (left, right, bottom, top)
    greatest = difference.max() or 1
    image = ax.imshow(
        difference, "magma", vmin=0, vmax=greatest, origin="lower", extent=extent, aspect="auto"
    )
    if first.policy.head.discrete:
        ax.figure.colorbar(image, ax=ax, label="1 where the actions differ", ticks=[0, 1])
        ax.set_title(f"actions differ on {difference.mean():.1%}")
    else:
        ax.figure.colorbar(image, ax=ax, label="distance between actions")
        ax.set_title(f"mean distance {difference.mean():.3g}")
    layout.label_axes(ax, axis_names(first.policy, first.window))
    return ax


def plot_area_distributions(
    maps: Sequence[RegionMap], ax: Axes | None = None, *, labels: Sequence[str] = ()
) -> Axes:
    """Draw the cumulative distribution of region areas of each map.

    Args:
        maps: A line is drawn for each map.
        ax: A matplotlib Axes; the current one by default.
        labels: For the legend, one per map.

    Returns:
        The Axes.
    """
    ax = layout.current_axes(ax)
    lines = []
    for region_map in maps:
        sorted_logs = log_areas(region_map)
        ranks = np.unique(np.linspace(0, len(sorted_logs) - 1, _MOST_STEPS).round().astype(int))
        areas = 10 ** np.r_[sorted_logs[0], sorted_logs[ranks]]
        lines += ax.step(areas, np.r_[0, ranks + 1] / len(sorted_logs), where="post")
    cells = cells_name(region_map.cell_kind for region_map in maps)
    ax.set(xscale="log", xlabel="area ÷ window area", ylabel=f"share of {cells} this small")
    ax.grid(alpha=0.25)
    if labels:
        ax.legend(lines, list(map(layout.literal, labels)), loc="upper left", frameon=False, **_COMPACT)
    return ax


def comparison_figure(panels: Sequence[Panel], with_actions: bool, style: MapStyle, paper: Paper) -> Figure:
    """Draw both maps, where their actions differ, and the sizes of their regions."""
    is_wide = paper.size and paper.size[0] > _WIDE_ASPECT * paper.size[1]
    rows, columns = (1, 4) if is_wide else (2, 2)
    figure, grid = layout.new_figure(rows, columns, 4.8, 4.0, paper)
    *map_axes, difference_ax, areas_ax = grid.flat

    maps = [panel.region_map for panel in panels]
    if can_share_scale(maps, style) and (shared := shared_scale(maps, style)):
        scale, _ = shared
        style = replace(style, limits=scale.get_clim())
    name_length = layout.letters_across(figure, panel=True) - len("A: ")
    names = distinct_names([panel.caption for panel in panels], name_length)
    shared_note, slice_notes = factor_out([slice_text(region_map) for region_map in maps])
    for panel, ax, letter, name, slice_note in zip(panels, map_axes, "AB", names, slice_notes):
        draw_map(panel.region_map, ax, style)
        layout.set_caption(ax, f"{letter}: {name}", slice_note, joined(panel.stage, ax.get_title(), by=": "))

    first, second = maps
    labels = ["A", "B"]
    if first.cell_kind != second.cell_kind:
        labels = [f"A ({cells_name([first.cell_kind])})", f"B ({cells_name([second.cell_kind])})"]
    plot_area_distributions(maps, areas_ax, labels=labels)
    if with_actions:
        plot_action_difference(first, second, difference_ax)
        layout.label_axes(difference_ax, style.axis_labels.names(first.policy, first.window))
        layout.set_caption(difference_ax, difference_ax.get_title())
    else:
        difference_ax.set_axis_off()
        difference_ax.text(0.5, 0.5, "No states or actions in common", ha="center")
    layout.set_heading(figure, paper)
    layout.add_legend(figure, map_axes, shared_note)
    return figure
