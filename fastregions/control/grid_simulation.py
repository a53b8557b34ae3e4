"""Simulate a closed loop from every pixel, and find the equilibrium at which each start settles."""

import math
from collections.abc import Sequence

import numpy as np

from ..space.window import pixel_centres
from ..support.arrays import Array, bands, grid_points
from ..support.limits import require_memory
from ..support.progress import Progress, part_of, unwatched
from ..support.threads import map_in_order
from .equilibrium import Equilibrium
from .flow import Flow
from .legs import is_compiled
from .outcomes import MOVING, TERMINATED, Outcomes
from .pilot_run import follow
from .plane_geometry import distances_to
from .runs import Runs, run_from, widened

_CHATTER_STEPS = 6  # Around a sliding equilibrium, the state may swing by this many of its steps.
_VALUES_PER_BATCH = 1 << 23  # the most that its paths hold
_FEWEST_STARTS, _MOST_STARTS = 64, 4096  # in a batch
_MOST_COMPILED_STARTS = 512  # A kernel needs fewer to be quick, and their paths then stay in the cache.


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
    starts = flow.starts(grid_points(x, y))
    most = _MOST_STARTS
    if is_compiled(flow.policy, flow.dynamics):  # Unlike NumPy's, its rounding doesn't depend on the batches.
        most = min(_MOST_COMPILED_STARTS, math.ceil(len(starts) / threads))
    batch_size = max(min(_VALUES_PER_BATCH // (steps * state_dim + 1), most), _FEWEST_STARTS)
    batches = [starts[first:last] for first, last in bands(len(starts), batch_size)]
    threads = min(threads, len(batches))
    chatter = _chatter(flow, equilibria)

    def run_batch(index: int) -> Runs:
        # A slow job may be a single batch, so each step reports unless batches run side by side.
        each_step = part_of(progress, index, len(batches)) if threads == 1 else unwatched
        return run_from(flow, steps, radius, batches[index], chatter, each_step)

    results = []
    for result in map_in_order(run_batch, range(len(batches)), threads):
        results.append(result)
        progress(len(results) / len(batches))
    end, basin, time, returns = map(np.concatenate, zip(*results))

    # A trajectory that has settled belongs to the nearest equilibrium, if one is within the radius.
    settled = np.flatnonzero((basin != TERMINATED) & ~np.isnan(time))
    nearest = np.full(len(settled), radius)
    for index, equilibrium in enumerate(equilibria):
        units = flow.spans
        if equilibrium.kind == "sliding" and chatter is not None:
            units = widened(flow, chatter, radius)
        for shape in equilibrium.extent or [equilibrium.state[None]]:
            distances = distances_to(shape / units, end[settled] / units)
            basin[settled[distances < nearest]] = index
            nearest = np.minimum(nearest, distances)
    time[basin == MOVING] = np.nan
    grid = (height, width)
    returns_grid = None if np.isnan(returns).all() else returns.reshape(grid)
    grids = end.reshape(*grid, -1), basin.reshape(grid), time.reshape(grid), returns_grid
    return Outcomes(x, y, *grids, steps, flow.dynamics.termination)


def _chatter(flow: Flow, equilibria: Sequence[Equilibrium]) -> Array | None:
    """How far each value of the state swings around the sliding equilibria, or None if there are none."""
    sliding = [equilibrium.state for equilibrium in equilibria if equilibrium.kind == "sliding"]
    if not sliding:
        return None
    paths = follow(flow.step, np.array(sliding), _CHATTER_STEPS + 1)
    changes = np.vstack([np.diff(path, axis=0) for path in paths])
    return np.asarray(_CHATTER_STEPS * abs(changes).max(axis=0, initial=0.0))
