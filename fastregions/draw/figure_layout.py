"""A figure's sheet: its size, heading and legend, text that fits, and saving it."""

import textwrap
import warnings
from collections.abc import Sequence
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator

from ..errors import SettingsError
from ..support.atomic import replacing
from ..support.limits import require_memory
from ..support.progress import Progress, unwatched
from ..support.text import printable
from .captions import PROJECTED
from .palettes import LINE_COLORS
from .shapes import Group
from .style import Paper

USUAL_PAPER = Paper()
_DASHES = ("-", "--", ":", "-.")
_LETTERS_PER_INCH = 11.5  # at 10 points
_ROOMY_PANEL, _ROOMY_FIGURE = 3.0, 4.2  # across fewer inches, the text shrinks
_ROOMY_ROW = 2.3  # and likewise for a row's height
_LEAST_TEXT_SCALE = 0.6
_TICK_GAP = 5  # points


def literal(text: object) -> str:
    """Users' text as matplotlib should show it: no mathematics, no control characters."""
    return printable(text).replace("$", r"\$")


def new_figure(
    rows: int, columns: int, width: float, height: float, paper: Paper = USUAL_PAPER
) -> tuple[Figure, Any]:
    """A figure of `rows` × `columns` Axes, by default each about `width` × `height` inches.

    It needs no display.
    """
    size = paper.size or (columns * width + 0.6, rows * height + 0.7)
    require_memory(int(size[0] * size[1] * paper.dpi**2 * 16), "the figure", "Lower --dpi or --size.")
    figure = Figure(size, paper.dpi)
    figure.set_layout_engine("constrained", w_pad=0.06)
    FigureCanvasAgg(figure)
    axes = figure.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        ax.set_prop_cycle(color=LINE_COLORS * len(_DASHES), linestyle=np.repeat(_DASHES, len(LINE_COLORS)))
    return figure, axes


def _columns(figure: Figure) -> int:
    return max(grid.ncols for ax in figure.axes if (grid := ax.get_gridspec()))


def _text_scale(figure: Figure) -> float:
    roomy = max(_columns(figure) * _ROOMY_PANEL, _ROOMY_FIGURE)
    rows = max(grid.nrows for ax in figure.axes if (grid := ax.get_gridspec()))
    room = min(figure.get_figwidth() / roomy, figure.get_figheight() / (rows * _ROOMY_ROW))
    return float(np.clip(room, _LEAST_TEXT_SCALE, 1))


def letters_across(figure: Figure, panel: bool = False) -> int:
    """How many fit on a line across the figure, or above one of its panels."""
    width = 0.85 * figure.get_figwidth() / _columns(figure) if panel else figure.get_figwidth() - 0.2
    return max(8, int(width * _LETTERS_PER_INCH / _text_scale(figure)))


def wrapped(lines: Sequence[str], length: int) -> str:
    """Users' text, broken so that none of it is lost. Empty lines are left out."""
    glued = (printable(line).replace(" = ", "\0=\0") for line in lines)  # a name stays with its value
    return "\n".join(
        literal(part.replace("\0", " ")) for line in glued for part in textwrap.wrap(line, length)
    )


def set_caption(ax: Axes, *lines: str, **placing: Any) -> None:
    figure: Any = ax.figure
    ax.set_title(wrapped(lines, letters_across(figure, panel=True)), fontsize=10, **placing)


def set_heading(figure: Figure, paper: Paper, usual: str = "") -> None:
    if heading := usual if paper.title is None else paper.title:
        figure.suptitle(wrapped([heading], int(0.9 * letters_across(figure))), fontsize=11)


def add_legend(figure: Figure, axes: Sequence[Axes], note: str = "") -> None:
    """One for all the Axes, below them and under the note."""
    entries = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels())}
    if {"trajectory", PROJECTED} <= set(entries):  # their lines look the same
        entries[f"{PROJECTED} on a slice"] = entries.pop(PROJECTED)
        del entries["trajectory"]
    entries = dict(sorted(entries.items(), key=lambda entry: not entry[0].startswith("layer")))
    for line in place_legend(figure, list(entries.values()), list(entries), note):
        line.set(linewidth=1.5, alpha=1.0)


def place_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str], note: str = "") -> list[Any]:
    """In as many columns as fit. Returns its lines."""
    if not labels and not note:
        return []
    letters = letters_across(figure)
    lengths = sorted((max(map(len, label.split("\n"))) * 0.8 + 7 for label in labels), reverse=True)
    most = max(1, int((np.cumsum(lengths) <= letters).sum()))
    rows = max(1, -(-len(labels) // most))
    legend = figure.legend(
        handles,
        labels,
        title=wrapped([note], int(1.15 * letters)) or None,
        loc="outside lower center",
        ncols=max(1, -(-len(labels) // rows)),
        frameon=False,
        fontsize=9,
        title_fontsize=9,
    )
    legend.get_title().set_multialignment("center")
    return legend.get_lines()


def _ticks_collide(ax: Axes) -> bool:
    low, high = ax.get_xlim()
    boxes = [
        each.get_window_extent() for each in ax.get_xticklabels() if low <= each.get_position()[0] <= high
    ]
    return any(left.x1 + _TICK_GAP * ax.figure.dpi / 72 > right.x0 for left, right in pairwise(boxes))


def _thin_ticks(ax: Axes) -> bool:
    """Leave room between the labels along x. Returns whether any had to go."""
    locator = ax.xaxis.get_major_locator()
    if not isinstance(locator, MaxNLocator | LogLocator) or not _ticks_collide(ax):
        return False
    for most in range(len(locator()), 1, -1):
        if isinstance(locator, LogLocator):
            locator.set_params(numticks=most)
        else:
            locator.set_params(nbins=most - 1, min_n_ticks=1)
        if not _ticks_collide(ax):
            break
    return True


def lay_out(figure: Figure) -> None:
    """Settle where everything goes, once and for all."""
    if (engine := figure.get_layout_engine()) is None:
        return
    if (scale := _text_scale(figure)) < 1:
        for text in set(figure.findobj(Text)):
            text.set_fontsize(float(text.get_fontsize()) * scale)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "constrained_layout not applied")
        try:
            engine.execute(figure)
            if sum(map(_thin_ticks, figure.axes)):
                engine.execute(figure)
        except UserWarning:
            raise SettingsError(
                "the titles and labels leave no room for the panels. Give a larger --size, "
                "or shorter --labels."
            ) from None
    figure.set_layout_engine(None)


def save_figure(figure: Figure, path: Path, progress: Progress = unwatched) -> None:
    lay_out(figure)
    groups, drawn = figure.findobj(Group), count(1)
    for group in groups:
        group.on_drawn = lambda: progress(min(1.0, next(drawn) / len(groups)))  # type: ignore[method-assign]
    # TrueType, since publishers refuse the Type 3 fonts that matplotlib would embed.
    with replacing(path) as temporary, rc_context({"pdf.fonttype": 42}):
        figure.savefig(temporary, format=path.suffix[1:].lower())
