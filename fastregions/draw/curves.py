"""Statistics against epoch."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..errors import SettingsError
from ..measure.measure_table import measure_label
from ..measure.summary import summarize
from ..regions.region_map import RegionMap
from ..store.reader import MapFile
from ..support.text import Row
from .captions import cells_name, distinct_names
from .figure_layout import letters_across, literal, new_figure, place_legend, set_heading, wrapped
from .map_plot import current_axes
from .style import Paper

_CURVES = ("n_regions", "visited", "ratio")
_MARKERS = "osD^vPX<>*h"
_FEW_EPOCHS = 12  # fewer get markers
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
        rows: From `summarize` or `to_dataframe`; or a map file. Several of one epoch, as from several
            seeds, give their mean and a band of one standard deviation.
        measure: A key of the rows.
        ax: A matplotlib Axes; the current one by default.
        label: For the legend.
        style: Goes to `Axes.plot`.

    Returns:
        The Axes.
    """
    rows = _as_rows(rows)
    for row in rows:
        if measure not in row:
            numbers = ", ".join(name for name, value in row.items() if not isinstance(value, str))
            raise SettingsError(f"there is no measure '{measure}'. Choose from: {numbers}.")
    if not (rows := _with_value(rows, measure)):
        _log.warning(
            "No row has a value of '%s'. Those of episodes need maps made with an environment.", measure
        )
    ax = current_axes(ax)
    _draw_curve(ax, rows, measure, {"label": label and literal(label)} | style)
    _name_axes(ax, rows, measure)
    return ax


def _with_value(rows: Iterable[Row], measure: str) -> list[Row]:
    # A DataFrame has NaN for None.
    return [row for row in rows if row[measure] is not None and row[measure] == row[measure]]


def _draw_curve(ax: Axes, rows: Sequence[Row], measure: str, style: dict[str, Any]) -> None:
    by_epoch = defaultdict(list)
    for row in rows:
        by_epoch[row["epoch"]].append(row[measure])
    epochs = sorted(by_epoch)
    mean, spread = (np.array([combine(by_epoch[epoch]) for epoch in epochs]) for combine in (np.mean, np.std))
    style = {"marker": "o" if len(epochs) < _FEW_EPOCHS else None, **style}
    (line,) = ax.plot(epochs, mean, **style)
    ax.fill_between(epochs, mean - spread, mean + spread, color=line.get_color(), alpha=0.17, linewidth=0)
    if len(epochs) == 1 and spread[0]:  # a band of no width wouldn't show
        ax.vlines(epochs, mean - spread, mean + spread, color=line.get_color())


def _name_axes(ax: Axes, rows: Sequence[Row], measure: str) -> None:
    """For these rows, and for any that the Axes shows already."""

    def name(kinds: Iterable[str]) -> str:
        return measure_label(measure).replace("regions", cells_name(kinds) or "regions")

    kinds = {"sign" if row.get("cell_kind") == "sign" else "linear" for row in rows}
    for earlier in ({"linear"}, {"sign"}, {"linear", "sign"}):
        kinds |= earlier if ax.get_ylabel() == name(earlier) else set()
    units = {"step" if row.get("unit") == "step" else "epoch" for row in rows}
    units |= {"epoch", "step"} & set(ax.get_xlabel().split(" or "))
    ax.set(xlabel=" or ".join(sorted(units)) or "epoch", ylabel=name(kinds))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    ax.grid(True, alpha=0.25)


def _as_rows(given: Any) -> Sequence[Row]:
    if isinstance(given, str | os.PathLike | MapFile | RegionMap):
        return summarize(given)
    if hasattr(given, "columns"):
        return list((given if "epoch" in given.columns else given.reset_index()).to_dict("records"))
    return [given] if isinstance(given, dict) else list(given)


def curves_figure(rows: Sequence[Row], labels: Mapping[str, str] | None, paper: Paper) -> Figure:
    """Generated, visited and ratio against epoch.

    Files with the same label form one line; without labels, those that differ only in a seed number do.
    """
    groups, labels = defaultdict(list), labels or _seeds_joined({row["file"] for row in rows})
    for row in rows:
        groups[labels[row["file"]], row["cell_kind"]].append(row)
    measures = [name for name in _CURVES if _with_value(rows, name)]
    width, height = 4.0 if len(measures) > 1 else 6.0, 3.2 + 0.2 * len(groups)
    figure, (axes,) = new_figure(1, len(measures), width, height, paper)
    # Lone policies have no epochs to spread them out, so they stand side by side.
    are_lone = len(groups) > 1 and not any(row["epoch"] for row in rows)
    for measure, ax in zip(measures, axes):
        for index, group in enumerate(groups.values()):
            count = len({row["epoch"] for row in group})
            group = [{**row, "epoch": index} for row in group] if are_lone else group
            marks = {"marker": _MARKERS[index % len(_MARKERS)], "markevery": 1 + count // _FEW_EPOCHS}
            _draw_curve(ax, _with_value(group, measure), measure, marks if len(groups) > 1 else {})
        _name_axes(ax, _with_value(rows, measure), measure)
        if are_lone:
            ax.set(xticks=[], xlabel="policy, in the legend's order", xlim=(-0.5, len(groups) - 0.5))
    set_heading(figure, paper)
    place_legend(figure, list(axes[0].lines), _legend_of(groups, letters_across(figure)))
    return figure


def _seeds_joined(files: Iterable[str]) -> dict[str, str]:
    patterns = {file: re.sub(r"seed([-_]?)\d+", r"seed\1*", file) for file in files}
    counts = Counter(patterns.values())
    return {file: pattern if counts[pattern] > 1 else file for file, pattern in patterns.items()}


def _legend_of(groups: Mapping[tuple[str, str], Sequence[Row]], letters: int) -> list[str]:
    is_mixed, texts = len({kind for _, kind in groups}) > 1, []
    names = distinct_names([name for name, _ in groups], min(letters, 50))
    for name, ((_, kind), rows) in zip(names, groups.items()):
        files = {row["file"] for row in rows}
        notes = [cells_name([kind])] * is_mixed + [f"mean ± std of {len(files)}"] * (len(files) > 1)
        texts.append(wrapped([name + f" ({'; '.join(notes)})" * bool(notes)], letters))
    return texts
