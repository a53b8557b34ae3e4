"""The report of `fastregions control`: gathering its parts, and printing it as text.

A report is a dict of plain values, which `--format json` prints as it is.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import control
from ..control.outcomes import TERMINATED_NAMES, Outcomes
from ..draw.basins import equilibria_text
from ..episodes.known_environments import action_names
from ..regions.region_map import RegionMap
from ..store.reader import MapFile
from ..support.progress import Progress
from ..support.text import Row, count_text, printable
from ..support.threads import map_in_order, thread_count
from .dynamics_options import LoopOptions
from .terminal_tables import cell_text, print_table

Report = dict[str, Any]
# The sides of the grids on which the basin of each epoch of a run is measured.
_STARTS_A_SIDE, _SIMULATOR_STARTS_A_SIDE = 16, 4
# The entries of a report that the text words in its own way, or leaves to the table of equilibria.
_NOT_LISTED = ("count_is_exact", "termination", "finds_every_equilibrium", "summary", "equilibria", "run")
_MOST_POLES = 4  # that a table shows


def law_facts(region_map: RegionMap) -> Report:
    """What the exact control law shows, without any dynamics."""
    policy = region_map.policy
    law = control.control_law(region_map)
    facts: Report = {"regions": region_map.n_regions, "count_is_exact": region_map.count_is_exact}
    facts |= {"pieces": len(law.polygons), "laws": law.n_laws}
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


def loop_facts(loop: "control.ClosedLoop", outcomes: Outcomes, goal: Sequence[float] | None) -> Report:
    """The closed loop's equilibria, and where its simulated episodes end."""
    facts: Report = {"starts": outcomes.basin.size, "time_limit": outcomes.steps}
    names = outcomes.end_names
    facts["other_ends"] = {names[code]: share for code, share in outcomes.shares.items() if code < 0}
    facts["termination"] = outcomes.termination
    if outcomes.returns is not None:
        facts["mean_return"] = float(outcomes.returns.mean())
    if goal and loop.equilibria:
        facts["nearest_to_goal"], facts["goal_distance"] = control.nearest_equilibrium(loop, goal)
    facts["finds_every_equilibrium"] = loop.finds_every_equilibrium
    facts["summary"] = equilibria_text(loop)
    facts["equilibria"] = [
        {
            "state": point.state.tolist(),
            "projection": loop.window.project(point.state[None])[0].tolist(),
            "on_window": loop.flow.is_on_window(point.state),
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
    if not epochs:
        return []
    first_policy = maps[epochs[0]].policy
    dynamics = control.dynamics_of(dynamics, first_policy)
    side = _SIMULATOR_STARTS_A_SIDE if dynamics.simulator else _STARTS_A_SIDE
    # A search holds Python's lock, but a compiled simulation doesn't. So this thread searches each epoch's
    # loop while the others simulate those before it. Any other simulation shares out its own work.
    is_compiled = control.is_compiled(first_policy, dynamics)
    threads, threads_each = (thread_count(), 1) if is_compiled else (1, None)

    def searched_loop(epoch: int) -> "control.ClosedLoop":
        loop = control.closed_loop(
            maps[epoch].policy, dynamics, maps.window, threads=threads_each, max_pieces=options.max_pieces
        )
        _ = loop.equilibria
        return loop

    row_of = partial(control.goal_row, goal=options.goal, resolution=side, steps=options.steps)
    rows: list[Row] = []
    for row in map_in_order(row_of, map(searched_loop, epochs), threads):
        rows.append(row)
        progress(len(rows) / len(epochs))
    return rows


def print_report(report: Report) -> None:
    listed = {name: value for name, value in report.items() if name not in _NOT_LISTED and value != {}}
    if "regions" in listed:
        listed["regions"] = count_text(report["regions"], report["count_is_exact"])
    for name, value in listed.items():
        print(f"{name.replace('_', ' '):<19}{_value_text(name, value)}")
    if "summary" in report:
        print(f"\n{report['summary']}.")
    if report.get("equilibria"):
        print_table([_equilibrium_text(number, row) for number, row in enumerate(report["equilibria"])])
    if report.get("run"):
        print()
        print_run(report["run"])


def print_run(rows: Sequence[Row]) -> None:
    unit = rows[0].get("unit", "epoch")
    headings = {"epoch": unit, "state": "nearest to the goal", "kind": "kind", "radius": "largest pole"}
    if not rows[0]["finds_every_equilibrium"]:
        headings["state"] = "nearest found to the goal"
    headings |= {"basin": "basin", "ended": TERMINATED_NAMES[rows[0]["termination"]], "return": "mean return"}
    print_table([{**row, "state": _state_text(row["state"])} for row in rows], headings)
    held_since = control.held_since({row["epoch"]: row["holds_goal"] for row in rows})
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
    pole_texts = [f"{pole:.5g}" for pole in poles[:_MOST_POLES]]
    if len(poles) > _MOST_POLES:
        pole_texts.append(f"{len(poles) - _MOST_POLES} smaller")
    return {
        "equilibrium": number,
        "state": _state_text(row["state"]),
        "kind": row["kind"] if row["on_window"] else f"{row['kind']}, off the slice",
        "eigenvalues": ", ".join(pole_texts) or None,
        "basin": f"{row['basin']:.1%}",
    }


def _state_text(state: Sequence[float] | None) -> str | None:
    """A value that is only the rounding error of a zero is printed as 0."""
    if state is None:
        return None
    noise = 1e-10 * max(*map(abs, state), 1e-3)
    return "(" + ", ".join(f"{value:.5g}" if abs(value) > noise else "0" for value in state) + ")"
