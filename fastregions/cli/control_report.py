"""The report of `fastregions control`: gathering its parts, and printing it as text.

A report is a dict of plain values, which `--format json` prints as it is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import control
from ..control.outcomes import OTHER_ENDS, Outcomes
from ..episodes.known_environments import action_names
from ..regions.region_map import RegionMap
from ..store.reader import MapFile
from ..support.progress import Progress
from ..support.text import Row, printable
from .dynamics_options import LoopOptions
from .terminal_tables import cell_text, print_table

Report = dict[str, Any]
_STARTS_A_SIDE = 16  # of the grid on which the basin of each epoch of a run is measured


def law_facts(region_map: RegionMap) -> Report:
    """What the exact control law shows, without any dynamics."""
    policy = region_map.policy
    law = control.control_law(region_map)
    facts: Report = {"regions": region_map.n_regions, "pieces": len(law.polygons), "laws": law.n_laws}
    if policy.head.discrete:
        names = action_names(policy) if np.asarray(law.action).ndim == 1 else None
        facts["shares"] = dict(zip(names or map(str, law.shares), law.shares.values()))
        return facts
    facts["saturated_share"] = law.saturated_share
    facts["saturated_regions"] = law.n_saturated_regions
    if policy.head.rule.slope is not None:
        steepest = control.steepest_piece(law, 2)
        facts["lipschitz_bound" if steepest.is_bound else "lipschitz"] = float(steepest)
        facts["steepest_at"] = steepest.state.tolist()
    return facts


def loop_facts(loop: "control.ClosedLoop", outcomes: Outcomes) -> Report:
    """The closed loop's equilibria, and where its simulated episodes end."""
    facts: Report = {}
    facts["other_ends"] = {OTHER_ENDS[code]: share for code, share in outcomes.shares.items() if code < 0}
    if outcomes.returns is not None:
        facts["mean_return"] = float(outcomes.returns.mean())
    facts["equilibria"] = [
        {
            "state": point.state.tolist(),
            "kind": point.kind,
            "stable": point.stable,
            "eigenvalues": [
                [pole.real, pole.imag] for pole in point.eigenvalues.tolist() if np.isfinite(pole)
            ],
            "found": "exactly" if point.exact else "numerically",
            "basin": outcomes.shares.get(number, 0.0),
            "extent": [part.tolist() for part in point.extent],
        }
        for number, point in enumerate(loop.equilibria)
    ]
    return facts


def run_rows(
    maps: MapFile, epochs: Sequence[int], dynamics: Any, options: LoopOptions, progress: Progress
) -> list[Row]:
    """For each epoch, a row about the equilibrium that is nearest to the goal."""
    rows: list[Row] = []
    for epoch in epochs:
        loop = control.closed_loop(maps[epoch].policy, dynamics, maps.window, max_pieces=options.max_pieces)
        rows.append(control.goal_row(loop, options.goal, _STARTS_A_SIDE, options.steps))
        progress(len(rows) / len(epochs))
    return rows


def print_report(report: Report) -> None:
    for name, value in report.items():
        if name not in ("equilibria", "run") and value != {}:
            print(f"{name.replace('_', ' '):<19}{_value_text(name, value)}")
    if report.get("equilibria"):
        print()
        print_table([_equilibrium_text(number, row) for number, row in enumerate(report["equilibria"])])
    elif "equilibria" in report:
        print("\nNo equilibrium was found in the window.")
    if report.get("run"):
        print()
        print_run(report["run"])


def print_run(rows: Sequence[Row]) -> None:
    unit = rows[0].get("unit", "epoch")
    headings = {"epoch": unit, "state": "nearest to the goal", "kind": "kind", "radius": "largest pole"}
    headings |= {"basin": "basin", "ended": "ended", "return": "mean return"}
    print_table([{**row, "state": _state_text(row["state"])} for row in rows], headings)
    held_since = None
    for row in reversed(rows):
        if not row["holds_goal"]:
            break
        held_since = row["epoch"]
    if held_since is not None:
        print(f"A stable equilibrium holds the goal from {unit} {held_since} on.")


def _value_text(name: str, value: Any) -> str | None:
    if isinstance(value, dict):
        return ", ".join(f"{printable(key)} {share:.2%}" for key, share in value.items())
    if isinstance(value, list):
        return _state_text(value)
    return f"{value:.2%}" if name.endswith("share") else cell_text(value)


def _equilibrium_text(number: int, row: Row) -> Row:
    poles = [complex(real, imaginary) if imaginary else real for real, imaginary in row["eigenvalues"]]
    return {
        "equilibrium": number,
        "state": _state_text(row["state"]),
        "kind": row["kind"],
        "eigenvalues": ", ".join(f"{pole:.5g}" for pole in poles),
        "found": row["found"],
        "basin": f"{row['basin']:.1%}",
    }


def _state_text(state: Sequence[float] | None) -> str | None:
    """A value that is only the rounding error of a zero is printed as 0."""
    if state is None:
        return None
    noise = 1e-10 * max(map(abs, state))
    return "(" + ", ".join(f"{value:.5g}" if abs(value) > noise else "0" for value in state) + ")"
