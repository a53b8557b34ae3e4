"""`fastregions render`: draw map files as a figure, a timeline, bare pixels, an animation or the viewer."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from .. import draw, viewer
from ..draw.captions import joined, stage_text
from ..draw.color_modes import MODES
from ..draw.style import (
    ANIMATION_DPI,
    FOR_A_PAPER,
    AxisLabels,
    MapStyle,
    PanelOptions,
    Paper,
    component_option,
)
from ..errors import SettingsError, naming
from ..policy.policy import require_action
from ..regions.region_map import RegionMap
from ..store.reader import MapFile, as_map, open_maps
from ..support.atomic import claim
from ..support.option_tables import OptionTable, deciding_values, option
from ..support.progress import Progress, part_of, share_of
from ..support.text import printable
from ..viewer.defaults import LOOP_EPOCHS
from .common_options import MapFilesArgument, check_outputs, force_option, output_option
from .console import progress_bar
from .dynamics_options import LOOP_PANEL, DynamicsOptions
from .figure_options import FIGURE_SUFFIXES, is_vector, labels_option, read_labels
from .flags import MisuseError

_ANIMATION_SUFFIXES = (".gif", ".mp4")
_FPS = 10
_TIMELINE_OPTIONS = (
    *("output", "force", "timeline", "epoch", "component", "x"),
    *("title", "labels", "size", "dpi", "cmap", "clim"),
)


def _parse_epochs(given: list[str]) -> list[int]:
    try:
        return [int(part) for text in given for part in text.split(",")]
    except ValueError:
        raise SettingsError(f"give numbers, like 100 or 0,50,100; not '{' '.join(given)}'.") from None


@dataclass(frozen=True)
class ViewerLoopOptions(DynamicsOptions):
    basins: int = option(
        LOOP_EPOCHS,
        "How many epochs of the viewer get basins; 0 leaves out equilibria too.",
        panel=LOOP_PANEL,
        bounds=(0, math.inf),
    )


@dataclass(frozen=True, kw_only=True)
class StyleOptions(PanelOptions):
    color: str | None = option(
        None, "What the colours show.", choices=tuple(MODES), shown="the action beside the regions"
    )
    component: tuple[int, ...] | None = component_option()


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
    timeline: bool = option(False, "The episode over time, in place of the map. --x zooms to some steps.")
    pixels: bool = option(False, "A bare PNG, one pixel per grid cell.")
    columns: int | None = option(None, "Panels in a row.", panel=FOR_A_PAPER, bounds=(1, math.inf))
    fps: float = option(_FPS, "Frames per second of a GIF or MP4.", bounds=(0.1, 50))
    style: StyleOptions
    paper: Paper
    loop: ViewerLoopOptions
    labels: list[str] | None = labels_option()
    force: bool = force_option()

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"dpi": ANIMATION_DPI} if given["output"].suffix.lower() in _ANIMATION_SUFFIXES else {}

    @property
    def kind(self) -> Literal["timeline", "pixels", "viewer", "animation", "figure"]:
        suffix = self.output.suffix.lower()
        if self.timeline:
            return "timeline"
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
    if options.timeline:
        _refuse_flags_of_maps(options, n_files)
        return
    if options.pixels:
        if options.output.suffix.lower() != ".png" or n_files > 1 or len(options.epoch or ()) > 1:
            raise MisuseError("--pixels draws one epoch of one file, as PNG.")
        if options.labels or options.paper.title or style.axis_labels != AxisLabels():
            raise MisuseError("--pixels draws no text. Leave out --title, --labels, --xlabel and --ylabel.")
        if style.boundaries:
            raise MisuseError("--pixels draws no lines. Leave out --boundaries.")
    if options.fps != _FPS and options.kind != "animation":
        raise MisuseError("--fps is for animations: GIF or MP4.")
    if options.layers and options.kind != "figure":
        raise MisuseError("--layers makes a figure: PNG, SVG or PDF, without --pixels.")
    if options.kind not in ("figure", "animation"):
        if style.by_layer or style.saturation or style.decisions:
            raise MisuseError("--by-layer, --saturation and --decisions are for figures and animations.")
        if options.paper.size or options.paper.dpi != Paper().dpi or options.columns:
            raise MisuseError("--size, --dpi and --columns are for figures and animations.")
        if len(style.component or ()) > 1:
            raise MisuseError("several values of --component are for figures and animations. Give one.")
    if options.loop != ViewerLoopOptions() and options.kind != "viewer":
        raise MisuseError(
            "--env, --dynamics and --basins are for the viewer. For a figure, use `control -o`."
        )


def _refuse_flags_of_maps(options: RenderOptions, n_files: int) -> None:
    """Refuse what a timeline would ignore."""
    if options.output.suffix.lower() not in FIGURE_SUFFIXES or n_files > 1 or len(options.epoch or ()) > 1:
        raise MisuseError("--timeline draws one epoch of one file, as PNG, SVG or PDF.")
    for name in deciding_values(options):
        if name not in _TIMELINE_OPTIONS:
            raise MisuseError(f"--{name.replace('_', '-')} doesn't apply to a timeline. Leave it out.")


def _write(
    runs: list[MapFile], labels: list[str], dynamics: Any, options: RenderOptions, progress: Progress
) -> None:
    output = options.output
    if options.kind == "figure":
        rows = _panel_rows(runs, labels, options)
        styles = _styles([panel.region_map for row in rows for panel in row], options)
        styles = [replace(style, vector=is_vector(output)) for style in styles]
        figure = draw.map_figure(rows, styles, options.paper, part_of(progress, 0, 5), options.columns)
        draw.save_figure(figure, output, share_of(progress, 1, 4, 5))
    elif options.kind == "timeline":
        ((panel,),) = _panel_rows(runs, labels, options)
        draw.save_figure(_timeline_figure(panel, options), output)
    elif options.kind == "pixels":
        (maps,) = runs
        epochs = options.epoch or maps.epochs
        (style,) = _chosen_styles(options.style)
        draw.write_pixels(maps[epochs[-1]], output, style, progress)
    elif options.kind == "viewer":
        shown = [
            viewer.Run(label, maps, options.epoch or maps.epochs, dynamics, options.loop.basins)
            for label, maps in zip(labels, runs)
        ]
        style = _viewer_style(runs, options.style)
        viewer.write_viewer(shown, output, style, progress, options.paper.title, may_start_process=True)
    else:
        epochs = options.epoch or sorted({epoch for maps in runs for epoch in maps.epochs})
        styles = _styles([as_map(maps) for maps in runs], options)
        labelled = list(zip(labels, runs))
        frames = draw.animation_frames(labelled, epochs, styles, options.paper, progress, options.columns)
        write_animation = draw.write_gif if output.suffix.lower() == ".gif" else draw.write_mp4
        write_animation(frames, output, options.fps)


def _timeline_figure(panel: "draw.Panel", options: RenderOptions) -> Any:
    policy, episodes = panel.region_map.policy, panel.region_map.trajectories
    require_action(policy, "a timeline")
    if episodes is None:
        raise SettingsError("it has no episodes, so no timeline. Map again with --env or --trajectories.")
    style = options.style
    caption = joined(panel.caption, panel.stage)
    return draw.timeline_figure(
        policy, episodes, caption, style.component, style.x, style.shading, options.paper
    )


def _styles(maps: Sequence[RegionMap], options: RenderOptions) -> list[MapStyle]:
    """A style for each panel that a map gets in a figure or an animation."""
    given = options.style
    if given.color or options.layers:
        return _chosen_styles(given)
    return draw.default_styles(maps, _one_style(given, 0), given.component)


def _viewer_style(runs: Sequence[MapFile], given: StyleOptions) -> MapStyle:
    (component,) = given.component or [0]
    if given.color:
        return _one_style(given, component)
    return viewer.action_style([as_map(maps) for maps in runs], _one_style(given, 0), component)


def _chosen_styles(given: StyleOptions) -> list[MapStyle]:
    return [_one_style(given, component) for component in given.component or [0]]


def _one_style(given: StyleOptions, component: int) -> MapStyle:
    """The style for one panel. Without --color, it shows the regions."""
    shared = {entry.name: getattr(given, entry.name) for entry in fields(PanelOptions)}
    return MapStyle(given.color or "pattern", component, **shared)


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
        columns = draw.balanced_columns(len(panels))
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]


def _by_layer(panel: "draw.Panel") -> list["draw.Panel"]:
    depth = len(panel.region_map.policy.hidden)
    return [panel._replace(layer=layer) for layer in range(1, depth + 1)] or [panel]
