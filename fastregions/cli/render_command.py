"""`fastregions render`: draw map files as a figure, bare pixels, an animation or the viewer."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from .. import draw
from ..draw.captions import stage_text
from ..draw.style import ANIMATION_DPI, FOR_A_PAPER, AxisLabels, MapStyle, Paper
from ..errors import SettingsError, naming
from ..store.reader import MapFile, open_maps
from ..support.atomic import claim
from ..support.option_tables import OptionTable, option
from ..support.progress import Progress, part_of, share_of
from ..support.text import printable
from ..viewer.page import LOOP_EPOCHS, Run, write_viewer
from .common_options import MapFilesArgument, check_outputs, force_option, output_option
from .console import progress_bar
from .dynamics_options import LOOP_PANEL, DynamicsOptions
from .figure_options import FIGURE_SUFFIXES, is_vector, labels_option, read_labels
from .flags import MisuseError

_ANIMATION_SUFFIXES = (".gif", ".mp4")
_MOST_ACROSS = 4  # A row has at most this many panels, unless there would then be more rows than columns.


def _parse_epochs(given: list[str]) -> list[int]:
    try:
        return [int(part) for text in given for part in text.split(",")]
    except ValueError:
        raise SettingsError(f"give numbers, like 100 or 0,50,100; not '{' '.join(given)}'.") from None


@dataclass(frozen=True)
class ViewerLoopOptions(DynamicsOptions):
    basins: int = option(
        LOOP_EPOCHS,
        "How many epochs of the viewer get equilibria and basins.",
        panel=LOOP_PANEL,
        bounds=(0, math.inf),
    )


@dataclass(frozen=True, kw_only=True)
class RenderOptions(OptionTable):
    output: Path = output_option("PNG, SVG, PDF, GIF, MP4 or HTML, by suffix.", "OUT")
    epoch: Sequence[int] | None = option(
        None,
        "One or more; by default the last, or all for GIF, MP4 and HTML.",
        metavar="N,N,...",
        flag_type=list[str],
        parse=_parse_epochs,
    )
    layers: bool = option(False, "The partition after each layer, side by side.")
    pixels: bool = option(False, "A bare PNG, one pixel per grid cell.")
    columns: int | None = option(None, "Panels in a row.", panel=FOR_A_PAPER, bounds=(1, math.inf))
    fps: float = option(10, "Frames per second of a GIF or MP4.", bounds=(0.1, 50))
    style: MapStyle
    paper: Paper
    loop: ViewerLoopOptions
    labels: list[str] | None = labels_option()
    force: bool = force_option()

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"dpi": ANIMATION_DPI} if given["output"].suffix.lower() in _ANIMATION_SUFFIXES else {}

    @property
    def kind(self) -> Literal["pixels", "viewer", "animation", "figure"]:
        suffix = self.output.suffix.lower()
        if self.pixels:
            return "pixels"
        if suffix == ".html":
            return "viewer"
        return "animation" if suffix in _ANIMATION_SUFFIXES else "figure"


def render_command(files: MapFilesArgument, options: RenderOptions) -> None:
    """Draw maps as a figure, an animation over epochs, or an interactive page."""
    output = options.output
    suffixes = (*FIGURE_SUFFIXES, *_ANIMATION_SUFFIXES, ".html")
    check_outputs([output], [*files, options.loop.dynamics], options.force, suffixes)
    _refuse_ignored_flags(options, len(files))
    n_panels = len(files) * len(options.epoch) if options.kind == "figure" and options.epoch else None
    labels = read_labels(options.labels, files, n_panels)
    with ExitStack() as stack, progress_bar("Drawing") as update:
        runs = [stack.enter_context(open_maps(file)) for file in files]
        for maps in runs:
            for epoch in options.epoch or ():
                maps[epoch]  # This refuses a missing epoch before any work.
        dynamics = options.loop.given_dynamics()
        with claim(output), naming(files[0]) if len(files) == 1 else nullcontext():
            _write(runs, labels, dynamics, options, update)
    print(printable(output))


def _refuse_ignored_flags(options: RenderOptions, n_files: int) -> None:
    """Refuse the flags that this kind of output would ignore."""
    style = options.style
    if options.pixels:
        if options.output.suffix.lower() != ".png" or n_files > 1 or len(options.epoch or ()) > 1:
            raise MisuseError("--pixels draws one epoch of one file, as PNG.")
        if options.labels or options.paper.title or style.axis_labels != AxisLabels():
            raise MisuseError("--pixels draws no text. Leave out --title, --labels, --xlabel and --ylabel.")
    if options.layers and options.kind != "figure":
        raise MisuseError("--layers makes a figure: PNG, SVG or PDF, without --pixels.")
    if options.kind not in ("figure", "animation"):
        if style.by_layer or style.saturation or style.decisions:
            raise MisuseError("--by-layer, --saturation and --decisions are for figures and animations.")
        if options.paper.size or options.columns:
            raise MisuseError("--size and --columns are for figures and animations.")
    if options.loop != ViewerLoopOptions() and options.kind != "viewer":
        raise MisuseError(
            "--env, --dynamics and --basins are for the viewer. For a figure, use `control -o`."
        )


def _write(
    runs: list[MapFile], labels: list[str], dynamics: Any, options: RenderOptions, progress: Progress
) -> None:
    output = options.output
    style = options.style
    if options.kind == "figure":
        style = replace(style, vector=is_vector(output))
        rows = _panel_rows(runs, labels, options)
        figure = draw.map_figure(rows, style, options.paper, part_of(progress, 0, 5))
        draw.save_figure(figure, output, share_of(progress, 1, 4, 5))
    elif options.kind == "pixels":
        (maps,) = runs
        epochs = options.epoch or maps.epochs
        draw.write_pixels(maps[epochs[-1]], output, style, progress)
    elif options.kind == "viewer":
        shown = [
            Run(label, maps, options.epoch or maps.epochs, dynamics, options.loop.basins)
            for label, maps in zip(labels, runs)
        ]
        write_viewer(shown, output, style, progress, options.paper.title)
    else:
        epochs = options.epoch or sorted({epoch for maps in runs for epoch in maps.epochs})
        labelled = list(zip(labels, runs))
        frames = draw.animation_frames(labelled, epochs, style, options.paper, progress, options.columns)
        write_animation = draw.write_gif if output.suffix.lower() == ".gif" else draw.write_mp4
        write_animation(frames, output, options.fps)


def _panel_rows(runs: list[MapFile], labels: list[str], options: RenderOptions) -> list[list["draw.Panel"]]:
    """Arrange a figure's panels. With a label for each panel, and not each run, the epochs aren't shown."""
    panels: list[draw.Panel] = []
    for run_index, maps in enumerate(runs):
        for epoch in options.epoch or [maps.epochs[-1]]:
            region_map = maps[epoch]
            if len(labels) == len(runs):
                panels.append(draw.Panel(region_map, labels[run_index], stage_text(region_map, len(maps))))
            else:
                panels.append(draw.Panel(region_map, labels[len(panels)]))
    if options.layers:
        rows = [_by_layer(panel) for panel in panels]
        if not options.columns:
            return rows
        panels = [panel for row in rows for panel in row]

    epochs_per_run = len(options.epoch) if options.epoch else 1
    if options.columns:
        columns = options.columns
    elif len(runs) > 1 and epochs_per_run > 1:
        columns = epochs_per_run
    else:
        widest = max(_MOST_ACROSS, math.ceil(math.sqrt(len(panels))))
        n_rows = math.ceil(len(panels) / widest)
        columns = math.ceil(len(panels) / n_rows)
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]


def _by_layer(panel: "draw.Panel") -> list["draw.Panel"]:
    depth = len(panel.region_map.policy.hidden)
    return [panel._replace(layer=layer) for layer in range(1, depth + 1)] or [panel]
