"""`fastregions compare`: print how two maps differ, and draw them side by side."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import draw
from ..draw.captions import stage_text
from ..draw.style import AxisLabels, MapStyle, Paper, Shading
from ..measure.differences import compare
from ..store.reader import open_maps
from ..support.atomic import claim
from ..support.option_tables import OptionTable, option
from .common_options import force_option, format_option, output_option
from .console import progress_bar
from .figure_options import check_figure, is_vector, labels_option, read_labels
from .terminal_tables import print_rows

_log = logging.getLogger("fastregions")


@dataclass(frozen=True, kw_only=True)
class CompareOptions(OptionTable):
    paper: Paper
    shading: Shading
    axis_labels: AxisLabels
    output: Path | None = output_option(
        "Draw both, and where their actions differ.", "FILE.png|svg|pdf", None
    )
    epochs: tuple[int, int] | None = option(None, "One for each file; the last by default.", metavar="A B")
    format: str = format_option()
    labels: list[str] | None = labels_option()
    force: bool = force_option()


def compare_command(
    first: Annotated[Path, typer.Argument(help="A map file.", metavar="A.h5")],
    second: Annotated[Path, typer.Argument(help="Another, or the same with --epochs.", metavar="B.h5")],
    options: CompareOptions,
) -> None:
    """Compare two maps: their statistics, their region sizes and their actions."""
    output = options.output
    styling = (options.paper, options.shading, options.axis_labels)
    check_figure(output, "-o FILE.png", [first, second], options.force, options.labels, *styling)
    label_a, label_b = read_labels(options.labels, [first, second])
    with open_maps(first) as file_a, open_maps(second) as file_b:
        epoch_a, epoch_b = options.epochs or (file_a.epochs[-1], file_b.epochs[-1])
        map_a, map_b = file_a[epoch_a], file_b[epoch_b]
        result = compare(map_a, map_b)
        has_actions = result["action_difference"] is not None
        if not has_actions:
            _log.warning(
                "Actions aren't compared: the maps differ in their plane or action space, or don't overlap."
            )
        if output:
            panels = [
                draw.Panel(map_a, label_a, stage_text(map_a, len(file_a))),
                draw.Panel(map_b, label_b, stage_text(map_b, len(file_b))),
            ]
            style = MapStyle(
                "action", shading=options.shading, axis_labels=options.axis_labels, vector=is_vector(output)
            )
            with claim(output), progress_bar("Drawing") as update:
                figure = draw.comparison_figure(panels, has_actions, style, options.paper)
                draw.save_figure(figure, output, update)
    result["a"] = {"file": str(first), **result["a"]}
    result["b"] = {"file": str(second), **result["b"]}
    if options.format == "json":
        print(json.dumps(result, indent=1))
    else:
        print_rows(_measure_rows(result), options.format)


def _measure_rows(result: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each measure that has a value."""
    rows = []
    for name, value_a in result["a"].items():
        value_b = result["b"][name]
        if value_a is not None or value_b is not None:
            rows.append({"measure": name, "A": value_a, "B": value_b})
    for name in ("area_distance", "action_difference"):
        if result[name] is not None:
            rows.append({"measure": name, "A to B": result[name]})
    return rows
