"""Whether a closed loop holds its goal: the row that `fastregions control` prints for each epoch of a run."""

from typing import Any

import numpy as np

from ..policy.info import stage_columns
from .loop import ClosedLoop
from .outcomes import TERMINATED

_AT_GOAL = 0.05  # a distance, in units of the window


def goal_row(loop: ClosedLoop, goal: Any, resolution: int, steps: int | None) -> dict[str, Any]:
    """Describe the equilibrium nearest to the goal, which by default is the task's or the window's centre."""
    flow = loop.flow
    goal = goal or loop.policy.info.goal or flow.dynamics.goal or flow.states(np.array([[0.5, 0.5]]))[0]
    distances = [float(np.linalg.norm((point.state - goal) / flow.spans)) for point in loop.equilibria]
    outcomes = loop.simulate(resolution, steps)
    row: dict[str, Any] = {
        **stage_columns(loop.policy.info),
        "equilibria": len(distances),
        **dict.fromkeys(("state", "distance", "kind", "pole_real", "pole_imag", "radius")),
        "holds_goal": False,
        "basin": 0.0,
        "ended": outcomes.shares.get(TERMINATED),
        "return": None if outcomes.returns is None else float(outcomes.returns.mean()),
    }
    if not distances:
        return row
    index = int(np.argmin(distances))
    nearest = loop.equilibria[index]
    row.update(state=nearest.state.tolist(), distance=distances[index], kind=nearest.kind)
    pole = nearest.eigenvalues[0]  # the largest
    if np.isfinite(pole):
        row.update(pole_real=float(pole.real), pole_imag=float(pole.imag), radius=float(abs(pole)))
    row["holds_goal"] = bool(nearest.stable) and distances[index] <= _AT_GOAL
    row["basin"] = outcomes.shares.get(index, 0.0)
    return row
