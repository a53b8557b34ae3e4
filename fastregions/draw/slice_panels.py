"""The figure of the `slices` command: slices through one state, as a triangle of panels (a pair plot)."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from ..regions.region_map import RegionMap
from ..support.progress import Progress
from .captions import short_list
from .figure_layout import add_legend, new_figure, set_caption, set_heading
from .map_panels import share_colorbar
from .map_plot import draw_map
from .style import MapStyle, Paper


def slices_figure(
    maps: Sequence[RegionMap], caption: str, style: MapStyle, paper: Paper, progress: Progress
) -> Figure:
    """`maps` has a map for each pair of some state axes, in the order of `itertools.combinations`."""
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
