"""The figure of each kind of experiment."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...draw.curves import plot_measure
from ...draw.figure_layout import literal, new_figure
from ...draw.map_panels import Panel, map_figure
from ...draw.style import MapStyle, Paper
from ...measure.measure_table import measure_label
from ..run_folder import checkpoints_in, seed_folder
from .experiments import BOX_MEASURES, Experiment
from .measurements import map_checkpoint
from .results import Run, by_network

_PARTLY_TRAINED = 0.2


def draw(experiment: Experiment, runs: list[Run]) -> Figure:
    if experiment.figure == "gallery":
        return _gallery(runs)
    figure, axes = new_figure(len(experiment.groups), len(experiment.measures), 3.9, 2.3, Paper(dpi=110))
    scale = ScalarMappable(
        Normalize(min(run["parameters"] for run in runs), 1 + max(run["parameters"] for run in runs))
    )
    for group, row in zip(experiment.groups, axes):
        networks = list(by_network(runs, group.name).values())
        for measure, ax in zip(experiment.measures, row):
            if experiment.figure == "depth":
                _against_depth(ax, networks, measure, scale)
            else:
                for seeds in networks:
                    plot_measure(
                        [each for run in seeds for each in run["rows"]], measure, ax, label=_label(seeds)
                    )
            ax.set_title(literal(group.name), fontsize=10)
            ax.set_ylabel(BOX_MEASURES.get(measure, ax.get_ylabel()))
        if experiment.figure == "curves" and networks:
            row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
    note = "mean ± std over seeds"
    if experiment.figure == "depth":
        figure.colorbar(scale, ax=axes, label="parameters", aspect=40)
        note += "; × marks a seed that failed to learn"
    figure.suptitle(f"{literal(experiment.title)} ({note})", fontsize=11)
    return figure


def _label(seeds: list[Run]) -> str:
    failed = sum(not run["learned"] for run in seeds)
    return str(seeds[0]["network"]) + f" ({failed} failed)" * (failed > 0)


def _against_depth(ax: Axes, networks: list[list[Run]], measure: str, scale: ScalarMappable) -> None:
    values = [np.array([run["last"][measure] for run in seeds], float) for seeds in networks]
    depths, means = [seeds[0]["depth"] for seeds in networks], [each.mean() for each in values]
    ax.errorbar(
        depths, means, [each.std() for each in values], color="0.6", linestyle="-", linewidth=1, zorder=1
    )
    colors = scale.to_rgba(np.array([seeds[0]["parameters"] for seeds in networks], float))
    ax.scatter(depths, means, s=60, c=colors, edgecolors="black", linewidths=0.5, zorder=3)
    for seeds, each in zip(networks, values):
        failed = each[[not run["learned"] for run in seeds]]
        ax.plot(np.full(len(failed), seeds[0]["depth"] + 0.12), failed, "x", color="#e0161b", markersize=4)
    ax.set(xlabel="hidden layers", ylabel=measure_label(measure))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(alpha=0.25)


def _gallery(runs: list[Run]) -> Figure:
    """The first seed of each network, whether it learned or not."""
    panels = []
    for run, *_ in by_network(runs).values():
        checkpoints = checkpoints_in(seed_folder(run["folder"], run["seed"]))
        chosen = [checkpoints[round(share * (len(checkpoints) - 1))] for share in (0, _PARTLY_TRAINED, 1)]
        maps = [map_checkpoint(path, run["config"].env) for path in chosen]
        note = "" if run["learned"] else " (failed)"
        panels.append([Panel(each, f"{run['network']}{note}", f"epoch {each.epoch}") for each in maps])
    return map_figure(panels, MapStyle(), Paper(dpi=100))
