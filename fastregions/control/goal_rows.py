"""How a loop stands towards its goal: a row for each epoch of a run."""

from typing import Any

import numpy as np

from ..policy.info import stage_columns
from .loop import ClosedLoop
from .outcomes import TERMINATED

AT_GOAL = 0.05  # in units of the window


def goal_row(loop: ClosedLoop, goal: Any, resolution: int, steps: int | None) -> dict[str, Any]:
    """Of the equilibrium that is nearest to the goal: by default the task's, else the window's middle."""
    flow = loop.flow
    goal = goal or loop.policy.info.goal or flow.dynamics.goal or flow.states(np.array([[0.5, 0.5]]))[0]
    distances = [float(np.linalg.norm((each.state - goal) / flow.spans)) for each in loop.equilibria]
    outcomes = loop.simulate(resolution, steps)
    row: dict[str, Any] = stage_columns(loop.policy.info) | {"equilibria": len(distances)}
    row |= dict.fromkeys(("state", "distance", "kind", "pole_real", "pole_imag", "radius"))
    row |= {"holds_goal": False, "basin": 0.0, "ended": outcomes.shares.get(TERMINATED)}
    row["return"] = None if outcomes.returns is None else float(outcomes.returns.mean())
    if distances:
        index = int(np.argmin(distances))
        nearest, pole = loop.equilibria[index], loop.equilibria[index].eigenvalues[0]
        row |= {"state": nearest.state.tolist(), "distance": distances[index], "kind": nearest.kind}
        if np.isfinite(pole):
            row |= {"pole_real": float(pole.real), "pole_imag": float(pole.imag), "radius": float(abs(pole))}
        row["holds_goal"] = bool(nearest.stable) and distances[index] <= AT_GOAL
        row["basin"] = outcomes.shares.get(index, 0.0)
    return row
