"""Plots of time against pixels, regions and width."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import baseline, network, regioncam_count, timed
from matplotlib.axes import Axes

import fastregions as fr
from fastregions.draw.sheet import new_figure, save_figure
from fastregions.draw.style import Paper


def plot_scaling(path: Path) -> None:
    figure, ((pixels, regions, width),) = new_figure(1, 3, 4.0, 3.2, Paper(dpi=110))
    colors = {"exact": "C0", "sample": "C1", "baseline": "0.4", "regioncam": "C3"}
    quickly = partial(timed, repeats=3, patience=1.0)

    def draw(ax: Axes, name: str, sizes: list[int], works: list[Callable[[], object]]) -> None:
        ax.loglog(sizes, [quickly(work)[0] for work in works], "o-", color=colors[name], label=name)

    sides, widths = [256, 512, 1024, 2048, 4096, 8192, 16384], [8, 16, 32, 64, 128, 256]
    by_width = [network(f"2x{each}") for each in widths]
    for method in ("exact", "sample"):
        draw(
            pixels,
            method,
            [side**2 for side in sides],
            [partial(fr.map_regions, *network("2x32"), side, method) for side in sides],
        )
        draw(width, method, widths, [partial(fr.map_regions, *each, 1024, method) for each in by_width])
    draw(
        pixels,
        "baseline",
        [side**2 for side in sides[:4]],
        [partial(baseline, *network("2x32"), side) for side in sides[:4]],
    )
    draw(width, "baseline", widths, [partial(baseline, *each, 1024) for each in by_width])

    policy = network("4x128")[0]
    windows = [fr.Window((-reach, reach), (-reach, reach)) for reach in (0.04, 0.08, 0.16, 0.4, 1)]
    counts = [fr.map_regions(policy, window, None).n_regions for window in windows]
    draw(regions, "exact", counts, [partial(fr.map_regions, policy, window, None) for window in windows])
    draw(regions, "regioncam", counts, [partial(regioncam_count, policy, window) for window in windows])

    titles = {"pixels": "2x32", "regions": "4x128, growing windows, no grid", "width": "two layers, 1024²"}
    for ax, (label, title) in zip((pixels, regions, width), titles.items()):
        ax.set(xlabel=label, ylabel="seconds", title=title)
        ax.grid(alpha=0.25)
        ax.legend()
    save_figure(figure, path)
