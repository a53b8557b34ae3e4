"""`render`."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from .. import draw
from ..draw.captions import stage_text
from ..draw.style import ANIMATION_DPI, FOR_A_PAPER, AxisLabels, MapStyle, Paper
from ..errors import SettingsError, naming
from ..store.reader import MapFile, open_maps
from ..support.atomic import claim
from ..support.option_tables import check_table, option
from ..support.progress import part_of, share_of
from ..support.text import printable
from ..viewer.page import LOOP_EPOCHS, Run, write_viewer
from .console import progress_bar
from .dynamics_options import LOOP_PANEL, DynamicsOptions
from .figure_flags import Labels, read_labels
from .flags import FIGURE_SUFFIXES, Force, MisuseError, check_output, flag

_ANIMATIONS = (".gif", ".mp4")
_MOST_ACROSS = 4  # panels in a row, by default, until they would make more rows than columns


def _parse_epochs(given: list[str]) -> list[int]:
    try:
        return [int(part) for text in given for part in text.split(",")]
    except ValueError:
        raise SettingsError(f"give numbers, like 100 or 0,50,100; not '{' '.join(given)}'.") from None


@dataclass(frozen=True)
class Sheet:
    """What goes into the output, beyond how each map is shown."""

    epoch: Sequence[int] | None = option(
        None,
        "One or more; by default the last, or all for GIF, MP4 and HTML.",
        metavar="N,N,...",
        typed=list[str],
        parse=_parse_epochs,
    )
    layers: bool = option(False, "The partition after each layer, side by side.")
    pixels: bool = option(False, "A bare PNG, one pixel per grid cell.")
    columns: int | None = option(None, "Panels in a row.", panel=FOR_A_PAPER, bounds=(1, math.inf))
    fps: float = option(10, "Of a GIF or MP4.", bounds=(0.1, 50))

    def __post_init__(self) -> None:
        check_table(self)


@dataclass(frozen=True)
class ViewerLoop(DynamicsOptions):
    basins: int = option(
        LOOP_EPOCHS,
        "How many epochs of the viewer get equilibria and basins.",
        panel=LOOP_PANEL,
        bounds=(0, math.inf),
    )


def render(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Map files.", metavar="FILE.h5...")],
    output: Annotated[
        Path, flag("PNG, SVG, PDF, GIF, MP4 or HTML, by suffix.", "--output", "-o", metavar="OUT")
    ],
    sheet: Sheet,
    style: MapStyle,
    paper: Paper,
    loop: ViewerLoop,
    labels: Labels = None,
    force: Force = False,
) -> None:
    """Draw maps as a figure, an animation over epochs, or an interactive page."""
    suffix = output.suffix.lower()
    inputs = [*files, *filter(None, [loop.dynamics])]
    check_output(output, (*FIGURE_SUFFIXES, *_ANIMATIONS, ".html"), inputs, force)
    _refuse_misfits(suffix, len(files), sheet, style, paper, loop, labels)
    is_figure = suffix in FIGURE_SUFFIXES and not sheet.pixels
    n_panels = len(files) * len(sheet.epoch or [0]) if is_figure else None
    names = read_labels(labels, len(files), n_panels) if labels else [str(file) for file in files]
    if suffix in _ANIMATIONS and getattr(context.get_parameter_source("dpi"), "name", "") == "DEFAULT":
        paper = replace(paper, dpi=ANIMATION_DPI)
    with ExitStack() as stack, progress_bar("Drawing") as update:
        runs = [stack.enter_context(open_maps(file)) for file in files]
        for maps in runs:
            for epoch in sheet.epoch or ():
                maps[epoch]  # refuse a missing one before any work
        dynamics = loop.given_dynamics()
        with claim(output), naming(files[0]) if len(files) == 1 else nullcontext():
            if is_figure:
                style, rows = replace(style, vector=suffix != ".png"), _rows(runs, names, sheet)
                figure = draw.map_figure(rows, style, paper, part_of(update, 0, 5))
                draw.save_figure(figure, output, share_of(update, 1, 4, 5))
            elif sheet.pixels:
                draw.write_pixels(runs[0][(sheet.epoch or runs[0].epochs)[-1]], output, style, update)
            elif suffix == ".html":
                shown = [
                    Run(name, maps, sheet.epoch or maps.epochs, dynamics, loop.basins)
                    for name, maps in zip(names, runs)
                ]
                write_viewer(shown, output, style, update, paper.title)
            else:
                epochs = sheet.epoch or sorted({epoch for maps in runs for epoch in maps.epochs})
                images = draw.frames(list(zip(names, runs)), epochs, style, paper, update, sheet.columns)
                (draw.write_gif if suffix == ".gif" else draw.write_mp4)(images, output, sheet.fps)
    print(printable(output))


def _refuse_misfits(
    suffix: str, n_files: int, sheet: Sheet, style: MapStyle, paper: Paper, loop: ViewerLoop, labels: Labels
) -> None:
    """Flags that this kind of output would ignore."""
    has_frame = not sheet.pixels and suffix != ".html"
    if sheet.pixels and (suffix != ".png" or n_files > 1 or len(sheet.epoch or ()) > 1):
        raise MisuseError("--pixels draws one epoch of one file, as PNG.")
    if sheet.pixels and (labels or paper.title or style.axis_labels != AxisLabels()):
        raise MisuseError("--pixels draws no text. Leave out --title, --labels, --xlabel and --ylabel.")
    if sheet.layers and (sheet.pixels or suffix not in FIGURE_SUFFIXES):
        raise MisuseError("--layers makes a figure: PNG, SVG or PDF, without --pixels.")
    if (style.by_layer or style.saturation or style.decisions) and not has_frame:
        raise MisuseError("--by-layer, --saturation and --decisions are for figures and animations.")
    if (paper.size or sheet.columns) and not has_frame:
        raise MisuseError("--size and --columns are for figures and animations.")
    if loop != ViewerLoop() and suffix != ".html":
        raise MisuseError(
            "--env, --dynamics and --basins are for the viewer. For a figure, use `control -o`."
        )


def _rows(runs: list[MapFile], names: list[str], sheet: Sheet) -> list[list["draw.Panel"]]:
    """`names` has one for each run, or one for each panel, which then needs no epoch."""
    chosen = [(maps, epoch) for maps in runs for epoch in sheet.epoch or maps.epochs[-1:]]
    per_run = len(chosen) // len(runs)
    if len(names) == len(runs):
        panels = [
            draw.Panel(maps[epoch], names[place // per_run], stage_text(maps[epoch], len(maps)))
            for place, (maps, epoch) in enumerate(chosen)
        ]
    else:
        panels = [draw.Panel(maps[epoch], name) for name, (maps, epoch) in zip(names, chosen)]
    if sheet.layers:
        rows = [_by_layer(panel) for panel in panels]
        return _in_rows([panel for row in rows for panel in row], sheet.columns) if sheet.columns else rows
    is_table = len(runs) > 1 and per_run > 1  # of runs × epochs
    return _in_rows(panels, sheet.columns or (per_run if is_table else _balanced_columns(len(panels))))


def _by_layer(whole: "draw.Panel") -> list["draw.Panel"]:
    depth = len(whole.region_map.policy.hidden)
    return [whole._replace(layer=layer) for layer in range(1, depth + 1)] or [whole]


def _balanced_columns(count: int) -> int:
    rows = math.ceil(count / max(_MOST_ACROSS, math.ceil(math.sqrt(count))))
    return math.ceil(count / rows)


def _in_rows(panels: list["draw.Panel"], columns: int) -> list[list["draw.Panel"]]:
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]
