"""Plots of a map's statistics against the epoch."""

import logging
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..errors import SettingsError
from ..measure.measure_table import measure_label
from ..measure.summary import summarize
from ..regions.region_map import RegionMap
from ..store.reader import MapFile
from ..support.text import Row
from .captions import cells_name, distinct_names
from .figure_layout import (
    current_axes,
    letters_across,
    literal,
    new_figure,
    place_legend,
    set_heading,
    wrapped,
)
from .style import Paper

_FIGURE_MEASURES = ("n_regions", "visited", "ratio")
_MARKERS = "osD^vPX<>*h"
_FEW_EPOCHS = 12  # a curve with fewer has a marker at each
# The cell kinds and the time units of each curve, so that an Axes with several can be labelled for all.
_kinds_and_units: WeakKeyDictionary[Line2D, tuple[set[str], set[str]]] = WeakKeyDictionary()
_log = logging.getLogger("fastregions")


def plot_measure(
    rows: Any,
    measure: str = "n_regions",
    ax: Axes | None = None,
    *,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """Draw a measure from `summarize` against epoch.

    Args:
        rows: From `summarize` or `to_dataframe`; or a map file. Several rows of one epoch, as from several
            seeds, give their mean and a band of one standard deviation.
        measure: A key of the rows.
        ax: A matplotlib Axes; the current one by default.
        label: For the legend.
        style: Further arguments of `Axes.plot`.

    Returns:
        The Axes.
    """
    rows = _as_rows(rows)
    for row in rows:
        if measure not in row:
            measures = ", ".join(name for name, value in row.items() if not isinstance(value, str))
            raise SettingsError(f"there is no measure '{measure}'. Choose from: {measures}.")
    if not _rows_with(rows, measure):
        _log.warning(
            "No row has a value of '%s'. Measures of episodes need maps made with an environment.", measure
        )
    ax = current_axes(ax)
    _draw_curve(ax, rows, measure, label=literal(label) if label else None, **style)
    _label_for_all_curves(ax, measure)
    return ax


def _as_rows(source: Any) -> Sequence[Row]:
    if isinstance(source, str | os.PathLike | MapFile | RegionMap):
        return summarize(source)
    if hasattr(source, "columns"):  # a DataFrame, which may have the epoch as its index
        table = source if "epoch" in source.columns else source.reset_index()
        return list(table.to_dict("records"))
    return [source] if isinstance(source, dict) else list(source)


def _rows_with(rows: Iterable[Row], measure: str) -> list[Row]:
    """The rows that have a value of this measure. A missing value is None, or NaN in a DataFrame."""
    return [row for row in rows if row[measure] is not None and not math.isnan(row[measure])]


def _draw_curve(ax: Axes, rows: Sequence[Row], measure: str, **style: Any) -> None:
    rows = _rows_with(rows, measure)
    by_epoch = defaultdict(list)
    for row in rows:
        by_epoch[row["epoch"]].append(row[measure])
    epochs = sorted(by_epoch)
    mean = np.array([np.mean(by_epoch[epoch]) for epoch in epochs])
    std = np.array([np.std(by_epoch[epoch]) for epoch in epochs])
    style.setdefault("marker", "o" if len(epochs) < _FEW_EPOCHS else None)
    (line,) = ax.plot(epochs, mean, **style)
    ax.fill_between(epochs, mean - std, mean + std, color=line.get_color(), alpha=0.17, linewidth=0)
    if len(epochs) == 1 and std[0]:  # A band with no width wouldn't show.
        ax.vlines(epochs, mean - std, mean + std, color=line.get_color())
    kinds = {"sign" if row.get("cell_kind") == "sign" else "linear" for row in rows}
    units = {"step" if row.get("unit") == "step" else "epoch" for row in rows}
    _kinds_and_units[line] = (kinds, units)


def _label_for_all_curves(ax: Axes, measure: str) -> None:
    curves = [_kinds_and_units[line] for line in ax.lines if line in _kinds_and_units]
    cells = cells_name(kind for kinds, _ in curves for kind in kinds)
    time_units = sorted({unit for _, units in curves for unit in units})
    ax.set_xlabel(" or ".join(time_units) or "epoch")
    ax.set_ylabel(measure_label(measure).replace("regions", cells or "regions"))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    ax.grid(True, alpha=0.25)


def curves_figure(rows: Sequence[Row], labels: Mapping[str, str] | None, paper: Paper) -> Figure:
    """The figure of `stats --plot`: generated regions, visited regions and their ratio, against the epoch.

    `labels` names each file, and files with the same label form one curve. By default, files do so if their
    names differ only in a seed number.
    """
    labels = labels or _labels_without_seeds({row["file"] for row in rows})
    curves = defaultdict(list)
    for row in rows:
        curves[labels[row["file"]], row["cell_kind"]].append(row)
    measures = [name for name in _FIGURE_MEASURES if _rows_with(rows, name)]
    width = 4.0 if len(measures) > 1 else 6.0
    figure, (axes,) = new_figure(1, len(measures), width, 3.2 + 0.2 * len(curves), paper)
    # Lone policies are all at epoch 0, so they are set side by side instead.
    side_by_side = len(curves) > 1 and not any(row["epoch"] for row in rows)
    for measure, ax in zip(measures, axes):
        for index, curve in enumerate(curves.values()):
            if side_by_side:
                curve = [{**row, "epoch": index} for row in curve]
            n_epochs = len({row["epoch"] for row in curve})
            markers = {"marker": _MARKERS[index % len(_MARKERS)], "markevery": 1 + n_epochs // _FEW_EPOCHS}
            _draw_curve(ax, curve, measure, **(markers if len(curves) > 1 else {}))
        _label_for_all_curves(ax, measure)
        if side_by_side:
            ax.set(xticks=[], xlabel="policy, in the legend's order", xlim=(-0.5, len(curves) - 0.5))
    set_heading(figure, paper)
    place_legend(figure, list(axes[0].lines), _legend_labels(curves, letters_across(figure)))
    return figure


def _labels_without_seeds(files: Iterable[str]) -> dict[str, str]:
    """Label run/seed-0 and run/seed-1 alike, as run/seed-*. A file with no such sibling keeps its name."""
    patterns = {file: re.sub(r"seed([-_]?)\d+", r"seed\1*", file) for file in files}
    counts = Counter(patterns.values())
    return {file: pattern if counts[pattern] > 1 else file for file, pattern in patterns.items()}


def _legend_labels(curves: Mapping[tuple[str, str], Sequence[Row]], letters: int) -> list[str]:
    """`curves` holds the rows of each (label, cell kind)."""
    names = distinct_names([label for label, _ in curves], min(letters, 50))
    kinds_differ = len({kind for _, kind in curves}) > 1
    labels = []
    for name, ((_, kind), rows) in zip(names, curves.items()):
        notes = [cells_name([kind])] if kinds_differ else []
        n_files = len({row["file"] for row in rows})
        if n_files > 1:
            notes.append(f"mean ± std of {n_files}")
        labels.append(wrapped([f"{name} ({'; '.join(notes)})" if notes else name], letters))
    return labels
