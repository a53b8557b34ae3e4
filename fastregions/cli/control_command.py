"""`fastregions control`: analyse a map's control law and, given dynamics, its closed loop."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import control, draw
from ..draw.captions import joined, stage_text
from ..draw.style import AxisLabels, MapStyle, Paper, Shading
from ..episodes.known_environments import recorded_physics
from ..errors import SettingsError, naming
from ..store.reader import MapFile, open_maps
from ..support.atomic import claim
from ..support.option_tables import OptionTable, option
from ..support.progress import Progress, part_of
from .common_options import MapFileArgument, force_option, format_option, output_option
from .console import progress_bar
from .control_report import Report, law_facts, loop_facts, print_report, run_rows
from .dynamics_options import LoopOptions
from .figure_options import check_figure
from .terminal_tables import print_rows

_log = logging.getLogger("fastregions")


@dataclass(frozen=True, kw_only=True)
class ControlOptions(OptionTable):
    loop: LoopOptions
    paper: Paper
    shading: Shading
    axis_labels: AxisLabels
    output: Path | None = output_option("Draw the phase portrait.", "FILE.png|svg|pdf", None)
    epoch: int | None = option(None, "This epoch alone, rather than the last and the whole run.")
    format: str = format_option("JSON holds everything; CSV the run, or the equilibria.")
    force: bool = force_option()


def control_command(file: MapFileArgument, options: ControlOptions) -> None:
    """Read a policy as a controller: its exact law and gain; with dynamics, its equilibria and basins."""
    styling = (options.paper, options.shading, options.axis_labels)
    check_figure(options.output, "-o FILE.png", [file, options.loop.dynamics], options.force, None, *styling)
    with open_maps(file) as maps, progress_bar("Analysing") as update:
        dynamics = options.loop.given_dynamics()
        with naming(file):
            report, figure = _analyse(maps, dynamics, options, update)
        if options.output:
            with claim(options.output):
                draw.save_figure(figure, options.output)
    if options.format == "table":
        print_report(report)
    elif options.format == "json":
        print(json.dumps(report, indent=1))
    else:
        print_rows(report.get("run") or report.get("equilibria") or [report], "csv")


def _analyse(maps: MapFile, dynamics: Any, options: ControlOptions, progress: Progress) -> tuple[Report, Any]:
    """Returns the report, and the figure if there is an output for one."""
    region_map = maps[maps.epochs[-1] if options.epoch is None else options.epoch]
    policy = region_map.policy
    caption = joined(str(maps.path), stage_text(region_map, len(maps)))
    style = MapStyle(shading=options.shading, axis_labels=options.axis_labels)
    report: Report = {"file": str(maps.path), "epoch": region_map.epoch}
    goal = options.loop.goal
    if goal and len(goal) != policy.state_dim:
        raise SettingsError(f"states have {policy.state_dim} values but --goal has {len(goal)}.")

    dynamics = dynamics or recorded_physics(policy, maps.window)
    if not dynamics:
        report |= law_facts(region_map)
        _log.info("For equilibria and basins, give --env ID or --dynamics FILE.")
        if not options.output:
            return report, None
        steepest = np.array(report["steepest_at"]) if "steepest_at" in report else None
        return report, draw.law_figure(region_map, caption, steepest, style, options.paper)

    loop = control.closed_loop(policy, dynamics, maps.window, max_pieces=options.loop.max_pieces)
    if control.has_exact_law(policy, maps.window):
        report |= law_facts(region_map)
    reaching = None
    if options.loop.target:
        left, right, bottom, top = options.loop.target
        corners = [(left, bottom), (left, top), (right, bottom), (right, top)]
        reaching = loop.reaching(corners, options.loop.horizon or 0)
        report["reaching_pieces"] = len(reaching)
        report["reaching_share"] = float(reaching.areas.sum() / loop.window.area)
    run_epochs = maps.epochs if options.epoch is None and len(maps) > 1 else []
    simulating = part_of(progress, 0, 2) if run_epochs else progress
    outcomes = loop.simulate(options.loop.resolution, options.loop.steps, progress=simulating)
    report |= loop_facts(loop, outcomes)
    report["run"] = run_rows(maps, run_epochs, dynamics, options.loop, part_of(progress, 1, 2))
    if not options.output:
        return report, None
    figure = draw.portrait_figure(loop, outcomes, caption, style, options.paper, report["run"], reaching)
    return report, figure
