"""`render`."""

from contextlib import ExitStack, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import naming
from ..text import printable
from .console import progress_bar
from .options import Force, MisuseError, Pair, option
from .statistics import FIGURE_SUFFIXES, check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..store.reader import MapFile

Color = StrEnum("Color", ["pattern", "action", "std", "probability", "gain", "area", "density", "visits"])
_OVERLAYS = "Overlays"


def _epoch_list(given: list[str]) -> list[int]:
    try:
        return [int(part) for text in given for part in text.split(",")]
    except ValueError:
        raise MisuseError(f"--epoch takes numbers, like 100 or 0,50,100; not '{' '.join(given)}'.") from None


def _panels(
    runs: list["MapFile"], epochs: list[int], layers: bool, style: dict[str, Any], dpi: int
) -> "Figure":
    from ..draw.figures import Panel, map_figure

    def panel(maps: "MapFile", epoch: int) -> Panel:
        return Panel(maps[epoch], str(maps.path), f"epoch {epoch}" if epoch or len(maps) > 1 else "")

    rows = [[panel(maps, epoch) for epoch in epochs or maps.epochs[-1:]] for maps in runs]
    if layers:
        rows = [
            [each._replace(layer=index + 1) for index in range(len(each.region_map.policy.hidden))] or [each]
            for row in rows
            for each in row
        ]
    elif len(rows[0]) == 1:  # runs alone read better across than down
        rows = [[row[0] for row in rows[start : start + 4]] for start in range(0, len(rows), 4)]
    return map_figure(rows, style, dpi)


def render(
    files: Annotated[
        list[Path], typer.Argument(help="Map files; each is a row of panels.", metavar="FILE.h5...")
    ],
    output: Annotated[
        Path, option("PNG, SVG, PDF, GIF, MP4 or HTML, by suffix.", "--output", "-o", metavar="OUT")
    ],
    epoch: Annotated[
        list[str] | None,
        option("One or more; by default the last, or all for GIF, MP4 and HTML.", metavar="N,N,..."),
    ] = None,
    color: Annotated[Color, option("What the colours show.")] = Color.pattern,
    component: Annotated[int, option("Which of several actions to show.", min=0)] = 0,
    x: Annotated[Pair, option("Zoom to this range.", "--x", metavar="LO HI")] = None,
    y: Annotated[Pair, option("Zoom to this range.", "--y", metavar="LO HI")] = None,
    layers: Annotated[bool, option("The partition after each layer, side by side.", "--layers")] = False,
    pixels: Annotated[bool, option("A bare PNG, one pixel per grid cell.", "--pixels")] = False,
    dpi: Annotated[int, option("Of a PNG figure.", min=20, max=1200)] = 150,
    fps: Annotated[float, option("Of a GIF or MP4.", min=0.1, max=50)] = 10,
    boundaries: Annotated[
        bool | None, option("By default, for exact maps.", "--boundaries/--no-boundaries", panel=_OVERLAYS)
    ] = None,
    by_layer: Annotated[bool, option("Colour boundaries by layer.", "--by-layer", panel=_OVERLAYS)] = False,
    trajectories: Annotated[
        bool, option("With start, goal and end.", "--trajectories/--no-trajectories", panel=_OVERLAYS)
    ] = True,
    saturation: Annotated[
        bool, option("Where the action is at its limit.", "--saturation", panel=_OVERLAYS)
    ] = False,
    decisions: Annotated[
        bool, option("Where a discrete action changes.", "--decisions", panel=_OVERLAYS)
    ] = False,
    force: Force = False,
) -> None:
    """Draw maps as a figure, an animation over epochs, or an interactive page."""
    from ..store.reader import open_maps

    suffix, epochs = output.suffix.lower(), _epoch_list(epoch or [])
    check_output(output, (*FIGURE_SUFFIXES, ".gif", ".mp4", ".html"), force)
    if pixels and (suffix != ".png" or len(files) > 1 or len(epochs) > 1):
        raise MisuseError("--pixels draws one epoch of one file, as PNG.")
    if layers and (pixels or suffix not in FIGURE_SUFFIXES):
        raise MisuseError("--layers makes a figure: PNG, SVG or PDF, without --pixels.")
    if (by_layer or saturation or decisions) and (pixels or suffix == ".html"):
        raise MisuseError("--by-layer, --saturation and --decisions are for figures and animations.")
    style = {"color": color.value, "component": component, "x": x, "y": y, "trajectories": trajectories}
    style |= {
        "boundaries": "layer" if by_layer else boundaries,
        "saturation": saturation,
        "decisions": decisions,
    }
    with ExitStack() as stack, progress_bar("Drawing") as update:
        runs = [stack.enter_context(open_maps(file)) for file in files]
        for maps in runs:
            for each in epochs:
                maps[each]
        stack.enter_context(naming(files[0]) if len(files) == 1 else nullcontext())
        if pixels:
            from ..draw.pixels import write_pixels

            write_pixels(
                runs[0][(epochs or runs[0].epochs)[-1]], output, color.value, component, x, y, update
            )
        elif suffix == ".html":
            from ..draw.viewer import write_viewer

            write_viewer(
                [(str(maps.path), maps, epochs or maps.epochs) for maps in runs],
                output,
                color.value,
                component,
                x,
                y,
                update,
            )
        elif suffix in FIGURE_SUFFIXES:
            from ..draw.figures import save_figure

            save_figure(_panels(runs, epochs, layers, style | {"vector": suffix != ".png"}, dpi), output)
        else:
            from ..draw.animation import frames, write_gif, write_mp4

            epochs = epochs or sorted({each for maps in runs for each in maps.epochs})
            images = frames([(str(maps.path), maps) for maps in runs], epochs, style, update)
            (write_gif if suffix == ".gif" else write_mp4)(images, output, fps)
    print(printable(output))
