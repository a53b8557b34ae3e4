"""Count and list the regions of a box."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..errors import LimitError, PolicyError, SettingsError
from ..kernels.boxes.box_driver import BoxWorker, Found
from ..kernels.boxes.polytope_stack import MOST_AXES
from ..kernels.boxes.tree_size import Estimate, estimate
from ..kernels.stack_layout import stacked_on_inputs, stacked_with_output
from ..kernels.task_tree import ROOT, Task, results_after
from ..policy.policy import Policy, describe_network, require_policy
from ..regions.laws import laws_of_rows
from ..space.box import Box, half_sides, states_in
from ..support.arrays import Array, as_keys, find_rows
from ..support.limits import DESCENTS, MAX_REGIONS, require_memory
from ..support.option_tables import checked_number
from ..support.progress import Progress, unwatched
from ..support.threads import thread_count
from .planes import box_plane
from .precision import require_cuttable

FIRST_TASK, REGIONS_PER_TASK = 4096, 8192
_ESTIMATE_AFTER, _BITS_TO_ESTIMATE_AT_ONCE, _QUICK_DESCENTS = 100_000, 400, 256


def box_worker(policy: Policy, box: Box, with_output: bool = False) -> tuple[BoxWorker, Array]:
    """Also returns what any outputs were divided by."""
    require_policy(policy)
    if not isinstance(box, Box):
        raise SettingsError("box must be a Box, such as Box(low=[-1, -1, -8], high=[1, 1, 8]).")
    if not policy.piecewise_linear:
        raise PolicyError(
            f"a {describe_network(policy)} network isn't piecewise linear, so it has no regions to count. "
            "Map a slice of its sign cells instead."
        )
    if len(box.low) != policy.state_dim:
        raise SettingsError(
            f"states have {policy.state_dim} dimensions but the box has {len(box.low)}. "
            f"Give a limit for each."
        )
    if len(box.free_axes) > MOST_AXES:
        raise LimitError(
            f"the box has {len(box.free_axes)} free axes, and at most {MOST_AXES} can be cut. "
            "Hold the others fixed, by giving them the same low and high."
        )
    network, plane = policy.network, box_plane(policy, box)
    stack, divisors = (
        stacked_with_output(network, None) if with_output else (stacked_on_inputs(network), np.zeros(0))
    )
    worker = BoxWorker(stack, plane)
    require_cuttable(
        network, stack, plane, "Use a smaller box, or count its first layers as a network of their own."
    )
    return worker, divisors


def within_limits(
    worker: BoxWorker,
    run: Callable[[Task, int], Found],
    threads: int,
    max_regions: int,
    progress: Progress,
    bytes_each: float = 0,
) -> Iterator[Found]:
    """The results of all tasks. Once there prove to be many, an estimate guides the progress, or refuses."""
    is_large = worker.network.n_bits >= _BITS_TO_ESTIMATE_AT_ONCE
    first, total, expected = run(ROOT, 16 if is_large else FIRST_TASK), 0, 0.0
    for found in results_after(first, lambda task: run(task, REGIONS_PER_TASK), threads):
        if (total := total + found.n_regions) > max_regions:
            raise _too_many(f"more than {max_regions:,} regions")
        if not expected and found.rest and (is_large or total > _ESTIMATE_AFTER):
            expected, least, _ = estimate(worker, _QUICK_DESCENTS, 0, threads)
            least = max(least, expected / 20)  # an unbiased estimate is seldom twenty times too high
            if least > max_regions:
                raise _too_many(f"an estimated {expected:.2g} regions, against a limit of {max_regions:,}")
            require_memory(
                least * bytes_each, f"about {expected:.2g} regions", "Count them, or use a smaller box."
            )
        require_memory(total * bytes_each, "the regions", "Count them, or use a smaller box.")
        progress(min(total / expected, 0.99) if expected else 0.0)
        yield found


def _too_many(how_many: str) -> LimitError:
    return LimitError(
        f"too many regions: the box holds {how_many}. "
        f"Use a smaller box or `count --estimate` (estimate_regions in "
        "Python), or raise the limit with --max-regions (max_regions=)."
    )


def count_box(
    policy: Policy, box: Box, threads: int, max_regions: int, progress: Progress = unwatched
) -> int:
    worker = box_worker(policy, box)[0]
    return sum(
        found.n_regions for found in within_limits(worker, worker.count, threads, max_regions, progress)
    )


def estimate_regions(
    policy: Policy,
    box: Box,
    descents: int = DESCENTS,
    *,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = unwatched,
) -> Estimate:
    """Estimate the regions of a box that is too full to count, from random descents of its cutting tree.

    Args:
        policy, box: As for `count_regions`.
        descents: The interval narrows with their square root. It is too narrow with under some thousands.
        seed: Of the descents.
        threads: By default, all cores. The result doesn't depend on it.
        progress: Called with the share that is done.

    Returns:
        `(regions, low, high)`: an unbiased estimate, and its 95% interval.
    """
    descents, seed = checked_number("descents", descents, 1, 10**8), checked_number("seed", seed, 0, np.inf)
    return estimate(box_worker(policy, box)[0], descents, seed, thread_count(threads), progress)


def _require_located(regions: Any) -> None:
    """As an index, the -1 from `locate` would give the last region."""
    if np.any(np.asarray(regions) == -1):
        raise SettingsError(
            "-1 is no region: `locate` gives it for a pattern that the box lacks. Leave those states out."
        )


@dataclass(frozen=True, eq=False, repr=False)
class BoxRegions:
    """The regions of a box, numbered in the byte order of their patterns.

    Attributes:
        policy, box: What was cut.
        patterns: (n_regions, ceil(n_bits / 8)) packed activation patterns.
        points: (n_regions, state_dim) a state inside each.
        volumes: (n_regions,) along the box's free axes; None unless they were asked for.
    """

    policy: Policy
    box: Box
    patterns: Array
    points: Array
    volumes: Array | None

    @property
    def n_regions(self) -> int:
        return len(self.patterns)

    @cached_property
    def _worker(self) -> BoxWorker:
        return box_worker(self.policy, self.box)[0]

    def locate(self, states: Any) -> Array:
        """Returns the region that has the pattern of each of (n, state_dim) `states`, or -1."""
        return find_rows(self.patterns, self.policy.patterns(states))

    def affine_law(self, regions: Any = slice(None)) -> tuple[Array, Array]:
        """Returns K and b of one region, or of a list or slice of `regions`: output = `K @ state + b`."""
        if not isinstance(regions, slice):
            _require_located(regions)
        return laws_of_rows(self.policy, self.patterns, regions)

    def halfspaces(self, region: int) -> tuple[Array, Array]:
        """Returns (H, h) such that `region` is the states with `H @ state <= h`.

        There is a row of length 1 for each facet, then two for each fixed axis.
        """
        _require_located(region)
        box, count = self.box, self.n_regions
        planes = self._worker.cell(self.patterns[checked_number("region", region, 0, count - 1)]).planes
        normals, centre = np.zeros((len(planes), len(box.low))), np.add(box.low, box.high) / 2
        normals[:, box.free_axes] = -planes[:, :-1] / half_sides(box)
        lengths, fixed = (
            np.linalg.norm(normals, axis=1),
            np.delete(np.eye(len(centre)), box.free_axes, axis=0),
        )
        limits = np.r_[(planes[:, -1] + normals @ centre) / lengths, fixed @ centre, -fixed @ centre]
        return np.vstack([normals / lengths[:, None], fixed, -fixed]) + 0.0, limits

    def __repr__(self) -> str:
        return f"<BoxRegions: {self.n_regions:,} regions in {len(self.box.free_axes)} dimensions>"


def enumerate_regions(
    policy: Policy,
    box: Box,
    volumes: bool = False,
    *,
    threads: int | None = None,
    max_regions: int = MAX_REGIONS,
) -> BoxRegions:
    """List the regions of a box, exactly. docs/boxes.md gives the tolerance.

    Args:
        policy: A piecewise-linear policy.
        box: With up to six free axes.
        volumes: Work those out too, which in five or six dimensions takes many times as long.
        threads: By default, all cores. The result doesn't depend on it.
        max_regions: Beyond about this many, it raises LimitError.

    Returns:
        `BoxRegions`, with `n_regions`, `patterns`, `points`, `volumes`, `locate`, `affine_law` and
        `halfspaces`.
    """
    worker = box_worker(policy, box)[0]
    run, bytes_each = (
        partial(worker.enumerate, volumes=bool(volumes)),
        3 * (policy.n_bits / 8 + 8 * policy.state_dim + 16),
    )
    results = within_limits(worker, run, thread_count(threads), max_regions, unwatched, bytes_each)
    patterns, points, sizes = map(
        np.concatenate, zip(*(found.listing[:3] for found in results if found.listing))
    )
    order = np.argsort(as_keys(patterns), kind="stable")
    scaled = sizes[order] * np.prod(half_sides(box)) if volumes else None
    return BoxRegions(policy, box, patterns[order], states_in(box, points[order]), scaled)
