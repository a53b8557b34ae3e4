"""Plots of time against pixels, regions and width."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import baseline, network, regioncam_count, timed
from matplotlib.axes import Axes

import fastregions as fr
from fastregions.draw.figure_layout import new_figure, save_figure
from fastregions.draw.style import Paper

COLORS = {"exact": "C0", "sample": "C1", "baseline": "0.4", "regioncam": "C3"}


def _draw(ax: Axes, name: str, sizes: list[int], calls: list[Callable[[], object]]) -> None:
    times = [timed(call, repeats=3, patience=1.0)[0] for call in calls]
    ax.loglog(sizes, times, "o-", color=COLORS[name], label=name)


def _against_pixels(ax: Axes) -> None:
    policy, window = network("2x32")
    sides = [256, 512, 1024, 2048, 4096, 8192, 16384]
    for method in ("exact", "sample"):
        calls = [partial(fr.map_regions, policy, window, side, method) for side in sides]
        _draw(ax, method, [side**2 for side in sides], calls)
    sides = [side for side in sides if side <= 2048]  # the baseline is too slow for more
    _draw(
        ax,
        "baseline",
        [side**2 for side in sides],
        [partial(baseline, policy, window, side) for side in sides],
    )
    ax.set(xlabel="pixels", title="2x32")


def _against_regions(ax: Axes) -> None:
    policy, _ = network("4x128")
    windows = [fr.Window((-reach, reach), (-reach, reach)) for reach in (0.04, 0.08, 0.16, 0.4, 1)]
    counts = [fr.map_regions(policy, window, None).n_regions for window in windows]
    _draw(ax, "exact", counts, [partial(fr.map_regions, policy, window, None) for window in windows])
    _draw(ax, "regioncam", counts, [partial(regioncam_count, policy, window) for window in windows])
    ax.set(xlabel="regions", title="4x128, growing windows, no grid")


def _against_width(ax: Axes) -> None:
    widths = [8, 16, 32, 64, 128, 256]
    cases = [network(f"2x{width}") for width in widths]
    for method in ("exact", "sample"):
        _draw(ax, method, widths, [partial(fr.map_regions, *case, 1024, method) for case in cases])
    _draw(ax, "baseline", widths, [partial(baseline, *case, 1024) for case in cases])
    ax.set(xlabel="width", title="two layers, 1024²")


def plot_scaling(path: Path) -> None:
    figure, (row,) = new_figure(1, 3, 4.0, 3.2, Paper(dpi=110))
    for ax, plot in zip(row, (_against_pixels, _against_regions, _against_width)):
        plot(ax)
        ax.set(ylabel="seconds")
        ax.grid(alpha=0.25)
        ax.legend()
    save_figure(figure, path)
