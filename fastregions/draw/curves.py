"""Statistics against epoch."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..errors import SettingsError
from ..text import Row
from .maps import current_axes, literal

NAMES = {"n_regions": "generated regions", "visited": "visited regions", "ratio": "visited ÷ generated"}
_PATHS = {"own": "own path", "fixed": "final path", "random": "random actions", "lines": "random lines"}


def measure_name(measure: str) -> str:
    name, _, path = measure.rpartition("_")
    if path in _PATHS:
        return f"{name.replace('_', ' ')},\n{_PATHS[path]}"
    return NAMES.get(measure, measure.replace("_", " "))


def plot_measure(
    rows: Iterable[Row],
    measure: str = "n_regions",
    ax: Axes | None = None,
    *,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """Draw a measure from `summarize` against epoch.

    Rows of one epoch, as from several seeds, give their mean and a band of one standard deviation.
    `style` goes to `Axes.plot`.
    """
    by_epoch, kinds = defaultdict(list), set()
    for row in rows:
        if measure not in row:
            raise SettingsError(f"there is no measure '{measure}'. Choose from: {', '.join(row)}.")
        if row[measure] is not None:
            by_epoch[row["epoch"]].append(row[measure])
            kinds.add(row.get("cell_kind"))
    ax, epochs = current_axes(ax), sorted(by_epoch)
    mean, spread = (np.array([combine(by_epoch[epoch]) for epoch in epochs]) for combine in (np.mean, np.std))
    style.setdefault("marker", "o" if len(epochs) < 12 else None)
    (line,) = ax.plot(epochs, mean, label=label and literal(label), **style)
    ax.fill_between(epochs, mean - spread, mean + spread, color=line.get_color(), alpha=0.17, linewidth=0)
    name = measure_name(measure)
    ax.set(xlabel="epoch", ylabel=name.replace("regions", "sign cells") if "sign" in kinds else name)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    ax.grid(alpha=0.25)
    return ax
