"""The figure of the `control` command when there are no dynamics: the action, and its gain."""

from dataclasses import replace

from matplotlib.figure import Figure

from ..regions.region_map import RegionMap
from ..support.arrays import Array
from .captions import slice_text
from .figure_layout import add_legend, new_figure, set_caption, set_heading
from .map_plot import draw_map
from .style import MapStyle, Paper, Shading


def law_figure(
    region_map: RegionMap, caption: str, steepest: Array | None, style: MapStyle, paper: Paper
) -> Figure:
    """`steepest` is the state in which the gain is greatest, if that is known."""
    head = region_map.policy.head
    has_gain = head.rule.slope is not None
    figure, (axes,) = new_figure(1, 2 if has_gain else 1, 5.4, 4.6, paper)
    style = replace(style, color="action", trajectories=False)
    draw_map(region_map, axes[0], replace(style, saturation=head.saturates, decisions=head.discrete))
    set_caption(axes[0], axes[0].get_title())
    if has_gain:
        gain_style = replace(style, color="action-gain", boundaries=False, shading=Shading())
        draw_map(region_map, axes[1], gain_style).set_title("")
    if steepest is not None:
        x, y = region_map.window.project([steepest])[0]
        axes[1].plot(x, y, "o", mfc="none", mec="#00d5ff", mew=1.5, ms=11, label="steepest", clip_on=False)
    set_heading(figure, paper, caption)
    add_legend(figure, list(axes), slice_text(region_map))
    return figure
