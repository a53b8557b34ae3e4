"""The slices through one state, as a triangle of panels that share their axes."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from ..regions.region_map import RegionMap
from ..support.progress import Progress
from .captions import listed
from .figure_layout import add_legend, new_figure, set_caption
from .map_panels import name_panels, share_colorbar
from .map_plot import draw_map
from .style import MapStyle, Paper


def slices_figure(
    maps: Sequence[RegionMap], caption: str, style: MapStyle, paper: Paper, progress: Progress
) -> Figure:
    """There is a map for each pair of some axes, in the order of `itertools.combinations`."""
    order = list(dict.fromkeys(axis for each in maps for axis in each.window.axes))
    side, state = len(order) - 1, maps[0].window.at or ()
    size = 6.0 if side == 1 else 3.2
    figure, axes = new_figure(side, side, size * 1.08, size * 0.95, paper)
    style = share_colorbar(figure, axes, maps, style)
    for ax in axes.flat:
        ax.set_axis_off()
    for done, region_map in enumerate(maps, 1):
        across, up = region_map.window.axes
        ax = axes[order.index(up) - 1, order.index(across)]
        ax.set_axis_on()
        draw_map(region_map, ax, style)
        ax.plot(
            state[across], state[up], "P", color="white", ms=10, mec="black", zorder=6, label="shared state"
        )
        set_caption(ax, ax.get_title())
        ax.label_outer()
        progress(done / len(maps))
    name_panels(figure, paper, [caption])
    add_legend(figure, list(axes.flat), f"Slices through ({listed([f'{value:.3g}' for value in state])})")
    return figure
