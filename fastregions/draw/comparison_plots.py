"""Figures that compare two maps."""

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
from .captions import cells_name, distinct_names, joined, slice_text
from .figure_layout import add_legend, letters_across, literal, new_figure, set_caption, set_heading
from .map_panels import Panel, are_alike, shared_and_own, shared_scale
from .map_plot import current_axes, draw_map
from .style import MapStyle, Paper

_MOST_STEPS = 5000
_WIDE = 2.5  # width over height, past which the four panels stand in a row


def plot_action_difference(first: MapSource, second: MapSource, ax: Axes | None = None) -> Axes:
    """Draw where, and by how much, the deterministic actions of two policies differ.

    Args:
        first, second: Maps with the same plane and action space, whose windows overlap.
        ax: A matplotlib Axes; the current one by default.

    Returns:
        The Axes.
    """
    first, second = as_map(first), as_map(second)
    difference, (left, right, bottom, top) = action_difference(first, second, 512)
    ax, discrete = current_axes(ax), first.policy.head.discrete
    image = ax.imshow(
        difference,
        "magma",
        vmin=0,
        vmax=difference.max() or 1,
        origin="lower",
        extent=(left, right, bottom, top),
        aspect="auto",
    )
    label = "1 where the actions differ" if discrete else "distance between actions"
    ax.figure.colorbar(image, ax=ax, label=label, ticks=[0, 1] if discrete else None)
    title = (
        f"actions differ on {difference.mean():.1%}" if discrete else f"mean distance {difference.mean():.3g}"
    )
    names = axis_names(first.policy, first.window)
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]), title=title)
    return ax


def plot_area_distributions(
    maps: Sequence[RegionMap], ax: Axes | None = None, *, labels: Sequence[str] = ()
) -> Axes:
    """Draw the cumulative distribution of region areas of each map.

    Args:
        maps: A line is drawn for each.
        ax: A matplotlib Axes; the current one by default.
        labels: For the legend, one per map.

    Returns:
        The Axes.
    """
    ax, lines = current_axes(ax), []
    for region_map in maps:
        areas = log_areas(region_map)
        ranks = np.unique(np.linspace(0, len(areas) - 1, _MOST_STEPS).round().astype(int))
        lines += ax.step(10 ** np.r_[areas[0], areas[ranks]], np.r_[0, ranks + 1] / len(areas), where="post")
    cells = cells_name(each.cell_kind for each in maps)
    ax.set(xscale="log", xlabel="area ÷ window area", ylabel=f"share of {cells} this small")
    ax.grid(alpha=0.25)
    if labels:
        compact: dict[str, Any] = {
            "handlelength": 0.8,
            "handletextpad": 0.3,
            "labelspacing": 0.2,
            "borderpad": 0,
        }
        ax.legend(lines, [literal(label) for label in labels], loc="upper left", frameon=False, **compact)
    return ax


def comparison_figure(panels: Sequence[Panel], with_actions: bool, style: MapStyle, paper: Paper) -> Figure:
    """Both maps, where their actions differ, and the sizes of their regions."""
    rows = 1 if paper.size and paper.size[0] > _WIDE * paper.size[1] else 2
    figure, grid = new_figure(rows, 4 // rows, 4.8, 4.0, paper)
    axes = grid.reshape(2, 2)
    first, second = maps = [panel.region_map for panel in panels]
    if are_alike(maps, style) and (scale := shared_scale(maps, style)):
        style = replace(style, limits=scale.colors.get_clim())
    names = distinct_names([panel.caption for panel in panels], letters_across(figure, panel=True) - 3)
    note, slices = shared_and_own([slice_text(each) for each in maps])
    for panel, letter, name, where, ax in zip(panels, "AB", names, slices, axes[0]):
        draw_map(panel.region_map, ax, style)
        set_caption(ax, f"{letter}: {name}", where, joined(panel.stage, ax.get_title(), by=": "))
    is_mixed = first.cell_kind != second.cell_kind
    labels = [letter + f" ({cells_name([each.cell_kind])})" * is_mixed for letter, each in zip("AB", maps)]
    plot_area_distributions(maps, axes[1, 1], labels=labels)
    if with_actions:
        ax = plot_action_difference(first, second, axes[1, 0])
        ax.set(xlabel=axes[0, 0].get_xlabel(), ylabel=axes[0, 0].get_ylabel())
        set_caption(ax, ax.get_title())
    else:
        axes[1, 0].set_axis_off()
        axes[1, 0].text(0.5, 0.5, "No states or actions in common", ha="center")
    set_heading(figure, paper)
    add_legend(figure, list(axes[0]), note)
    return figure
