"""Everything around a figure's panels: its size, headings and legend, text that fits, and saving it."""

import itertools
import math
import re
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import Bbox

from ..errors import SettingsError
from ..support.atomic import replacing
from ..support.limits import require_memory
from ..support.progress import Progress, unwatched
from ..support.text import printable
from .captions import PROJECTED_TRAJECTORY, TRAJECTORY, distinct_names
from .shapes import LayerKey, ShapeGroup
from .style import Paper
from .theme import LINE_COLORS
from .vector_files import save_pdf, save_svg

DEFAULT_PAPER = Paper()
_DASHES = ("-", "--", ":", "-.")
_LETTERS_PER_INCH = 11.5  # at 10 points
# With fewer inches than these, all text shrinks in proportion.
_ROOMY_PANEL_WIDTH, _ROOMY_PANEL_HEIGHT, _ROOMY_FIGURE_WIDTH = 3.0, 2.3, 4.2
_STRIP_ASPECT, _ROOMY_STRIP_HEIGHT = 4, 1.1  # So flat a panel, like a timeline's row, needs less height.
_LEAST_TEXT_SCALE = 0.6
_TICK_GAP = 5  # points
_UNBROKEN = re.compile(r" = | \([^()]{1,12}\)")  # "name = value", and a name with its unit


def new_figure(
    rows: int, columns: int, width: float, height: float, paper: Paper = DEFAULT_PAPER
) -> tuple[Figure, Any]:
    """Make a figure that needs no display, and its (rows, columns) array of Axes.

    Each panel is about `width` × `height` inches, unless `paper` gives the figure's size.
    """
    size = paper.size or (columns * width + 0.6, rows * height + 0.7)
    require_memory(int(size[0] * size[1] * paper.dpi**2 * 16), "the figure", "Lower --dpi or --size.")
    figure = Figure(size, paper.dpi)
    figure.set_layout_engine("constrained", w_pad=0.06)
    FigureCanvasAgg(figure)
    axes = figure.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:  # Curves go through all the colours in one kind of dash, then in the next.
        ax.set_prop_cycle(color=LINE_COLORS * len(_DASHES), linestyle=np.repeat(_DASHES, len(LINE_COLORS)))
    return figure, axes


def current_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # noqa: PLC0415 (it chooses a backend, which the commands never need)

    return pyplot.gca()


def image_size_for(ax: Axes, longest_side: int) -> tuple[int, int]:
    """The width and height of an image with twice the resolution of the Axes."""
    box = ax.get_window_extent()
    return int(np.clip(2 * box.width, 64, longest_side)), int(np.clip(2 * box.height, 64, longest_side))


def _grid_shape(figure: Figure) -> tuple[int, int]:
    grids = [grid for ax in figure.axes if (grid := ax.get_gridspec())]
    return max(grid.nrows for grid in grids), max(grid.ncols for grid in grids)


def _text_scale(figure: Figure) -> float:
    rows, columns = _grid_shape(figure)
    width_share = figure.get_figwidth() / max(columns * _ROOMY_PANEL_WIDTH, _ROOMY_FIGURE_WIDTH)
    height = figure.get_figheight() / rows
    is_strip = figure.get_figwidth() / columns > _STRIP_ASPECT * height
    height_share = height / (_ROOMY_STRIP_HEIGHT if is_strip else _ROOMY_PANEL_HEIGHT)
    return float(np.clip(min(width_share, height_share), _LEAST_TEXT_SCALE, 1))


def letters_across(figure: Figure, panel: bool = False) -> int:
    """How many letters fit on a line across the figure, or across one of its panels."""
    _, columns = _grid_shape(figure)
    inches = 0.85 * figure.get_figwidth() / columns if panel else figure.get_figwidth() - 0.2
    return max(8, int(inches * _LETTERS_PER_INCH / _text_scale(figure)))


def literal(text: object) -> str:
    """Escape a user's text, so that matplotlib finds no mathematics or control characters in it."""
    return printable(text).replace("$", r"\$")


def wrapped(lines: Sequence[str], length: int) -> str:
    """Escape a user's lines, wrap them to `length` letters, and join them. Empty lines are left out."""
    # Until the text is wrapped, \0 stands for the spaces that must not end a line.
    glued = [_UNBROKEN.sub(lambda match: match[0].replace(" ", "\0"), printable(line)) for line in lines]
    short_lines = [short_line for line in glued for short_line in textwrap.wrap(line, length)]
    return "\n".join(literal(line.replace("\0", " ")) for line in short_lines)


def label_axes(ax: Axes, names: tuple[str, str]) -> None:
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))


def set_caption(ax: Axes, *lines: str, **placement: Any) -> None:
    figure: Any = ax.figure
    ax.set_title(wrapped(lines, letters_across(figure, panel=True)), fontsize=10, **placement)


def set_heading(figure: Figure, paper: Paper, file_name: str = "") -> None:
    """Head the figure with the user's title, or else with the shortened name of the file that it shows."""
    letters = int(0.9 * letters_across(figure))
    heading = distinct_names([file_name], letters)[0] if paper.title is None else paper.title
    if heading:
        figure.suptitle(wrapped([heading], letters), fontsize=11)


def add_legend(figure: Figure, axes: Sequence[Axes], note: str = "") -> None:
    """Add one legend below the panels, with the keys of all these Axes, and the note as its title."""
    handles = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels())}
    if TRAJECTORY in handles and PROJECTED_TRAJECTORY in handles:  # Their lines look the same.
        handles[f"{PROJECTED_TRAJECTORY} on a slice"] = handles.pop(PROJECTED_TRAJECTORY)
        del handles[TRAJECTORY]
    labels = sorted(handles, key=lambda label: not isinstance(handles[label], LayerKey))
    for line in place_legend(figure, [handles[label] for label in labels], labels, note):
        line.set(linewidth=1.5, alpha=1.0)


def place_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str], note: str = "") -> list[Any]:
    """Put a legend below the panels, in as few rows as fit. Returns its lines."""
    if not labels and not note:
        return []
    letters = letters_across(figure)
    # An entry's width in letters of 10 points: its text is smaller, and its handle takes about 7.
    widths = [max(map(len, label.split("\n"))) * 0.8 + 7 for label in labels]
    most_columns = max(1, int(np.sum(np.cumsum(sorted(widths, reverse=True)) <= letters)))
    rows = max(1, math.ceil(len(labels) / most_columns))
    legend = figure.legend(
        handles,
        labels,
        title=_wrapped_note(note, int(1.15 * letters)) or None,
        loc="outside lower center",
        ncols=max(1, math.ceil(len(labels) / rows)),
        frameon=False,
        fontsize=9,
        title_fontsize=9,
    )
    legend.get_title().set_multialignment("center")
    return legend.get_lines()


def _wrapped_note(note: str, length: int) -> str:
    """Start each sentence on a line of its own, unless that takes more lines."""
    by_sentence, running = wrapped(re.split(r"(?<=\.) ", note), length), wrapped([note], length)
    return by_sentence if by_sentence.count("\n") <= running.count("\n") else running


def _tick_boxes(ax: Axes) -> list[Bbox]:
    low, high = ax.get_xlim()
    return [
        text.get_window_extent() for text in ax.get_xticklabels() if low <= text.get_position()[0] <= high
    ]


def _ticks_collide(ax: Axes) -> bool:
    """Whether its labels along x come too near each other, or the first of the next panel's."""
    boxes = _tick_boxes(ax)
    gap = _TICK_GAP * ax.figure.dpi / 72
    place = ax.figure.axes.index(ax)
    neighbours = [box for other in ax.figure.axes[place + 1 : place + 2] for box in _tick_boxes(other)[:1]]
    if any(box.padded(gap, 0).overlaps(neighbour) for box in boxes[-1:] for neighbour in neighbours):
        return True
    return any(left.x1 + gap > right.x0 for left, right in itertools.pairwise(boxes))


def _thin_ticks(ax: Axes) -> bool:
    """Drop ticks along x until their labels have room. Returns whether any had to go."""
    locator = ax.xaxis.get_major_locator()
    if not isinstance(locator, MaxNLocator | LogLocator) or not _ticks_collide(ax):
        return False
    for n_ticks in range(len(locator()), 1, -1):
        if isinstance(locator, LogLocator):
            locator.set_params(numticks=n_ticks)
        else:
            locator.set_params(nbins=n_ticks - 1, min_n_ticks=1)
        if not _ticks_collide(ax):
            break
    return True


def freeze_layout(figure: Figure) -> None:
    """Fit the text and ticks to the figure, then turn its layout engine off so that nothing moves again."""
    engine = figure.get_layout_engine()
    if engine is None:
        return
    scale = _text_scale(figure)
    if scale < 1:
        for text in set(figure.findobj(Text)):
            text.set_fontsize(float(text.get_fontsize()) * scale)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "constrained_layout not applied")
        try:
            engine.execute(figure)
            thinned = [_thin_ticks(ax) for ax in figure.axes]
            if any(thinned):
                engine.execute(figure)
        except UserWarning:
            raise SettingsError(
                "the titles and labels leave no room for the panels. Give a larger --size, "
                "or shorter --labels."
            ) from None
    figure.set_layout_engine(None)


def save_figure(figure: Figure, path: Path, progress: Progress = unwatched) -> None:
    freeze_layout(figure)
    groups = figure.findobj(ShapeGroup)
    n_drawn = itertools.count(1)
    for group in groups:
        group.on_drawn = lambda: progress(min(1.0, next(n_drawn) / len(groups)))  # type: ignore[method-assign]
    file_format = path.suffix[1:].lower()
    with replacing(path) as temporary:
        if file_format == "svg":
            save_svg(figure, temporary)
        elif file_format == "pdf":
            save_pdf(figure, temporary)
        else:
            figure.savefig(temporary, format=file_format, pil_kwargs={"compress_level": 1})
