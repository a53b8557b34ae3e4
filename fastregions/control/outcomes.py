"""Simulate a closed loop from every pixel: where each start ends, how long that takes, and its return."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..space.window import pixel_centres
from ..support.arrays import Array, bands
from ..support.limits import require_memory
from ..support.progress import Progress
from ..support.threads import map_in_order
from .equilibrium import Equilibrium
from .flow import Flow
from .plane_geometry import distances_to

# The values of `Outcomes.basin` that aren't an equilibrium's index.
MOVING, TERMINATED, DIVERGED, ELSEWHERE = -1, -2, -3, -4
OTHER_ENDS = {
    MOVING: "still moving",
    TERMINATED: "episode ended",
    DIVERGED: "diverged",
    ELSEWHERE: "at rest elsewhere",
}
_AT_REST = 1e-10  # a step this short, in units of the window, ends a trajectory
_FAR = 1e6  # so does this distance from the window's centre
_SETTLED_SHARE = 0.1  # one that is still moving has settled if this share of its steps are near its end
_VALUES_PER_BATCH, _STARTS_PER_BATCH = 1 << 23, 4096  # the most of each


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """What became of the start at each pixel's centre. Arrays are (height, width), with y rising by row.

    Attributes:
        x, y: The pixel centres.
        end: (height, width, state_dim) the last state.
        basin: The index of the equilibrium that it settled at; or -1 if it was still moving, -2 if its
            episode ended, -3 if it diverged, and -4 if it came to rest elsewhere.
        time: The steps until it was near its end for good, or its episode ended; else NaN.
        returns: The sum of its rewards, or None if the dynamics give none.
    """

    x: Array
    y: Array
    end: Array
    basin: Array
    time: Array
    returns: Array | None

    @property
    def shares(self) -> dict[int, float]:
        """Each value of `basin`, with its share of the window."""
        codes, counts = np.unique(self.basin, return_counts=True)
        return dict(zip(codes.tolist(), (counts / self.basin.size).tolist()))


def simulate(
    flow: Flow,
    equilibria: Sequence[Equilibrium],
    size: tuple[int, int],
    steps: int,
    radius: float,
    threads: int,
    progress: Progress,
) -> Outcomes:
    """Run `steps` steps from each pixel of a (width, height) grid. Within `radius` counts as near."""
    width, height = size
    state_dim = flow.policy.state_dim
    require_memory(width * height * 24 * (state_dim + 3), "the outcomes", "Use a lower resolution.")
    x, y = pixel_centres(flow.window.x, width), pixel_centres(flow.window.y, height)
    starts = flow.window.states(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
    batch_size = int(np.clip(_VALUES_PER_BATCH // (steps * state_dim + 1), 64, _STARTS_PER_BATCH))
    batches = [starts[first:last] for first, last in bands(len(starts), batch_size)]
    results = []
    for result in map_in_order(partial(_run_batch, flow, steps, radius), batches, threads):
        results.append(result)
        progress(len(results) / len(batches))
    end, basin, time, returns = map(np.concatenate, zip(*results))

    # A trajectory that has settled belongs to the nearest equilibrium, if one is within the radius.
    settled = np.flatnonzero((basin != TERMINATED) & ~np.isnan(time))
    nearest = np.full(len(settled), radius)
    for index, equilibrium in enumerate(equilibria):
        for shape in equilibrium.extent or [equilibrium.state[None]]:
            distances = distances_to(shape / flow.spans, end[settled] / flow.spans)
            basin[settled[distances < nearest]] = index
            nearest = np.minimum(nearest, distances)
    time[basin == MOVING] = np.nan
    grid = (height, width)
    returns_grid = None if np.isnan(returns).all() else returns.reshape(grid)
    return Outcomes(x, y, end.reshape(*grid, -1), basin.reshape(grid), time.reshape(grid), returns_grid)


@np.errstate(all="ignore")
def _run_batch(flow: Flow, steps: int, radius: float, starts: Array) -> tuple[Array, Array, Array, Array]:
    """Returns (end, basin, time, returns) as `Outcomes` has them, but with no equilibrium assigned yet.

    A trajectory that has come to rest is stepped no further, and earns its last reward for the steps left.
    """
    count = len(starts)
    scale = 1 / flow.spans
    centre = flow.states(np.array([[0.5, 0.5]]))

    def distances(first: Array, second: Array) -> Array:
        gaps = (first - second) * scale
        return np.asarray(np.sqrt(np.einsum("nd,nd->n", gaps, gaps)))

    end = starts.copy()
    basin = np.full(count, MOVING)
    returns = np.zeros(count)
    last_step = np.full(count, steps)
    running = np.arange(count)  # the trajectories that `states` and `earned` belong to
    states = starts
    earned = np.zeros(count)
    history = [(running, states)]
    for step in range(1, steps + 1):
        following, rewards, terminated = flow.step(states)
        earned = earned + (np.nan if rewards is None else rewards)
        history.append((running, following))
        has_diverged = ~(distances(following, centre) < _FAR)  # so NaN counts too
        has_ended = np.zeros(len(states), bool) if terminated is None else terminated
        is_done = has_diverged | has_ended | (distances(following, states) < _AT_REST)
        states = following
        if not is_done.any():
            continue
        done = running[is_done]
        to_come = (
            0.0 if rewards is None else np.where(has_diverged | has_ended, 0.0, rewards * (steps - step))
        )
        end[done] = states[is_done]
        last_step[done] = step
        returns[done] = (earned + to_come)[is_done]
        basin[done] = np.select([has_ended, has_diverged], [TERMINATED, DIVERGED], ELSEWHERE)[is_done]
        running, states, earned = running[~is_done], states[~is_done], earned[~is_done]
        if not len(running):
            break
    end[running] = states
    returns[running] = earned

    time = np.zeros(count)  # the step after the last one that was far from the trajectory's end
    for step, (rows, visited) in enumerate(history):
        time[rows[distances(visited, end.take(rows, axis=0)) > radius]] = step + 1
    has_settled = (basin == ELSEWHERE) | ((basin == MOVING) & (time <= (1 - _SETTLED_SHARE) * steps))
    time = np.select([basin == TERMINATED, has_settled], [last_step, time], np.nan)
    return end, basin, time, returns
