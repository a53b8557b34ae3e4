"""`control` and `export`."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from .. import control, draw
from ..control.outcomes import OTHER_ENDS, Outcomes
from ..draw.captions import joined, stage_text
from ..draw.style import AxisLabels, MapStyle, Paper, Shading
from ..episodes.known_environments import action_names
from ..episodes.physics import recorded_physics
from ..errors import SettingsError, naming
from ..regions.region_map import RegionMap
from ..store.reader import MapFile, open_maps
from ..support.atomic import claim
from ..support.limits import MAX_PIECES, MAX_STEPS
from ..support.option_tables import option, parse_numbers
from ..support.progress import Progress, part_of
from ..support.text import Row, printable
from .console import progress_bar
from .dynamics_options import LOOP_PANEL, DynamicsOptions
from .figure_flags import require_figure
from .flags import FIGURE_SUFFIXES, Force, Format, check_output, flag
from .terminal_tables import cell_text, print_rows, print_table

_RUN_SIDE = 16  # of the grid on which each epoch's basin is measured
_log = logging.getLogger("fastregions")
Epoch = Annotated[int | None, flag("The last by default.")]


@dataclass(frozen=True)
class LoopOptions(DynamicsOptions):
    resolution: int = option(128, "Starts a side to simulate.", panel=LOOP_PANEL, bounds=(1, 4096))
    steps: int | None = option(
        None, "To simulate.", panel=LOOP_PANEL, bounds=(1, MAX_STEPS), shown="an episode, or 1000"
    )
    goal: Sequence[float] | None = option(
        None,
        "The state to follow over a run.",
        panel=LOOP_PANEL,
        metavar="V,V,...",
        typed=str,
        parse=parse_numbers,
    )
    target: tuple[float, float, float, float] | None = option(
        None,
        "Find the states that are in this box after --horizon steps.",
        panel=LOOP_PANEL,
        metavar="LO HI LO HI",
    )
    horizon: int | None = option(None, "Steps until --target.", panel=LOOP_PANEL, bounds=(0, MAX_STEPS))
    max_pieces: int = option(MAX_PIECES, "Of an exact loop.", panel=LOOP_PANEL, bounds=(1, math.inf))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target and not (self.dynamics and self.horizon is not None):
            raise SettingsError("--target needs --dynamics FILE and --horizon N.")


def _law_facts(region_map: RegionMap) -> dict[str, Any]:
    policy, law = region_map.policy, control.control_law(region_map)
    facts: dict[str, Any] = {"regions": region_map.n_regions, "pieces": len(law.polygons), "laws": law.n_laws}
    if policy.head.discrete:
        names = action_names(policy) if np.asarray(law.action).ndim == 1 else None
        return facts | {"shares": dict(zip(names or map(str, law.shares), law.shares.values()))}
    facts |= {"saturated_share": law.saturated_share, "saturated_regions": law.n_saturated_regions}
    if policy.head.kind != "beta":
        steepest = control.steepest_piece(law, 2)
        facts["lipschitz_bound" if steepest.is_bound else "lipschitz"] = float(steepest)
        facts["steepest_at"] = steepest.state.tolist()
    return facts


def _equilibrium_rows(loop: "control.ClosedLoop", outcomes: Outcomes) -> list[dict[str, Any]]:
    return [
        {
            "state": each.state.tolist(),
            "kind": each.kind,
            "stable": each.stable,
            "eigenvalues": [
                [pole.real, pole.imag] for pole in each.eigenvalues.tolist() if np.isfinite(pole)
            ],
            "found": "exactly" if each.exact else "numerically",
            "basin": outcomes.shares.get(number, 0.0),
            "extent": [part.tolist() for part in each.extent],
        }
        for number, each in enumerate(loop.equilibria)
    ]


def run_rows(
    maps: MapFile, epochs: Sequence[int], dynamics: Any, options: LoopOptions, progress: Progress
) -> list[Row]:
    rows: list[Row] = []
    for epoch in epochs:
        loop = control.closed_loop(maps[epoch].policy, dynamics, maps.window, max_pieces=options.max_pieces)
        rows.append(control.goal_row(loop, options.goal, _RUN_SIDE, options.steps))
        progress(len(rows) / len(epochs))
    return rows


def _tidied(values: Sequence[float]) -> list[float]:
    """Without what rounding leaves of a zero."""
    return [value if abs(value) > 1e-10 * max(map(abs, values)) else 0.0 for value in values]


def _vector(values: Sequence[float] | None) -> str | None:
    return None if values is None else f"({', '.join(f'{value:.5g}' for value in _tidied(values))})"


def print_run(rows: Sequence[Row]) -> None:
    unit = rows[0].get("unit", "epoch")
    headings = {"epoch": unit, "state": "nearest to the goal", "kind": "kind", "radius": "largest pole"}
    headings |= {"basin": "basin", "ended": "ended", "return": "mean return"}
    print_table([{**row, "state": _vector(row["state"])} for row in rows], headings)
    lapses = [place for place, row in enumerate(rows, 1) if not row["holds_goal"]]
    if (since := max(lapses, default=0)) < len(rows):
        print(f"A stable equilibrium holds the goal from {unit} {rows[since]['epoch']} on.")


def _print_report(report: dict[str, Any]) -> None:
    for name, value in report.items():
        if isinstance(value, dict):
            value = ", ".join(f"{printable(key)} {share:.2%}" for key, share in value.items())
        elif name.endswith("share"):
            value = f"{value:.2%}"
        if name not in ("equilibria", "run") and value != "":
            text = _vector(value) if isinstance(value, list) else cell_text(value)
            print(f"{name.replace('_', ' '):<19}{text}")
    rows = [
        row
        | {"number": number, "state": _vector(row["state"]), "basin": f"{row['basin']:.1%}"}
        | {
            "eigenvalues": ", ".join(
                f"{complex(*pole):.5g}" if pole[1] else f"{pole[0]:.5g}" for pole in row["eigenvalues"]
            )
        }
        for number, row in enumerate(report.get("equilibria", ()))
    ]
    if rows:
        print()
        print_table(
            rows,
            {"number": "equilibrium"}
            | {key: key for key in ("state", "kind", "eigenvalues", "found", "basin")},
        )
    elif "equilibria" in report:
        print("\nNo equilibrium was found in the window.")
    if report.get("run"):
        print()
        print_run(report["run"])


def control_command(
    file: Annotated[Path, typer.Argument(help="A map file.", metavar="FILE.h5")],
    options: LoopOptions,
    paper: Paper,
    shading: Shading,
    axis_labels: AxisLabels,
    output: Annotated[
        Path | None, flag("The phase portrait.", "--output", "-o", metavar="FILE.png|svg|pdf")
    ] = None,
    epoch: Annotated[int | None, flag("This epoch alone, rather than the last and the whole run.")] = None,
    output_format: Annotated[
        Format, flag("JSON holds everything; CSV the run, or the equilibria.", "--format")
    ] = Format.table,
    force: Force = False,
) -> None:
    """Read a policy as a controller: its exact law and gain; with dynamics, its equilibria and basins."""
    require_figure(output, "-o FILE.png", None, paper, shading, axis_labels)
    style = MapStyle(shading=shading, axis_labels=axis_labels)
    if output:
        check_output(output, FIGURE_SUFFIXES, filter(None, [file, options.dynamics]), force)
    with open_maps(file) as maps, progress_bar("Analysing") as update:
        region_map = maps[maps.epochs[-1] if epoch is None else epoch]
        dynamics = options.given_dynamics() or recorded_physics(region_map.policy, maps.window)
        caption = joined(str(file), stage_text(region_map, len(maps)))
        report: dict[str, Any] = {"file": str(file), "epoch": region_map.epoch}
        with naming(file):
            policy, window = region_map.policy, maps.window
            loop = dynamics and control.closed_loop(policy, dynamics, window, max_pieces=options.max_pieces)
            if options.goal and len(options.goal) != policy.state_dim:
                raise SettingsError(
                    f"states have {policy.state_dim} values but --goal has {len(options.goal)}."
                )
            if control.has_exact_law(policy, window) or not loop:
                report |= _law_facts(region_map)
            if loop:
                epochs = maps.epochs if epoch is None and len(maps) > 1 else []
                outcomes, reaching = _study_loop(loop, options, report, part_of(update, 0, 1 + bool(epochs)))
                report["run"] = run_rows(maps, epochs, dynamics, options, part_of(update, 1, 2))
                figure = output and draw.portrait_figure(
                    loop, outcomes, caption, style, paper, report["run"], reaching
                )
            else:
                _log.info("For equilibria and basins, give --env ID or --dynamics FILE.")
                steepest = np.array(report["steepest_at"]) if "steepest_at" in report else None
                figure = output and draw.law_figure(region_map, caption, steepest, style, paper)
        if output and figure:
            with claim(output):
                draw.save_figure(figure, output)
    if output_format == Format.table:
        _print_report(report)
    elif output_format == Format.json:
        print(json.dumps(report, indent=1))
    else:
        print_rows(report.get("run") or report.get("equilibria") or [report], output_format)


def _study_loop(
    loop: "control.ClosedLoop", options: LoopOptions, report: dict[str, Any], progress: Progress
) -> tuple[Outcomes, Any]:
    """Adds to the report. Returns the outcomes, and any states that reach the target."""
    reaching = None
    if options.target:
        corners = [(x, y) for x in options.target[:2] for y in options.target[2:]]
        reaching = loop.reaching(corners, options.horizon or 0)
        report |= {
            "reaching_pieces": len(reaching),
            "reaching_share": float(reaching.areas.sum() / loop.window.area),
        }
    outcomes = loop.simulate(options.resolution, options.steps, progress=progress)
    report["other_ends"] = {OTHER_ENDS[code]: share for code, share in outcomes.shares.items() if code < 0}
    if outcomes.returns is not None:
        report["mean_return"] = float(outcomes.returns.mean())
    report["equilibria"] = _equilibrium_rows(loop, outcomes)
    return outcomes, reaching


def export(
    file: Annotated[Path, typer.Argument(help="A map file.", metavar="FILE.h5")],
    output: Annotated[Path, flag("JSON, npz, GeoJSON or C, by suffix.", "--output", "-o", metavar="OUT")],
    epoch: Epoch = None,
    force: Force = False,
) -> None:
    """Write the action's exact pieces, with their half-spaces and laws, for other programs."""
    check_output(output, (".json", ".npz", ".geojson", ".c"), [file], force)
    with open_maps(file) as maps:
        region_map = maps[maps.epochs[-1] if epoch is None else epoch]
        with naming(file):
            law = control.control_law(region_map)
    control.export_law(law, output, force=force)
    print(printable(output))
