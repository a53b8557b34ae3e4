"""Map a policy: check the request, run a method's kernels, and gather the result."""

from typing import Any, NamedTuple

import numpy as np

from ..errors import PolicyError, SettingsError
from ..kernels.exact.piece_driver import in_window
from ..kernels.exact.square_driver import cut_square
from ..kernels.raster.label_grids import Grid, PolygonGrid, paint_grid
from ..kernels.sampling.sampling_driver import SampledGrid
from ..kernels.stack_layout import stacked
from ..policy.policy import Policy, require_policy
from ..regions.polygons import Polygons
from ..regions.region_map import RegionMap
from ..space.box import Box
from ..space.choice import WindowRequest, choose_window
from ..space.window import Window
from ..support.arrays import Array, as_keys
from ..support.limits import MAX_REGIONS, MAX_SIDE, require_memory
from ..support.progress import Progress, unwatched
from ..support.threads import thread_count
from .box_regions import count_box
from .planes import whole_plane, window_plane
from .precision import for_cutting, for_sampling
from .request import Resolution, choose_method, grid_size


class Partition(NamedTuple):
    """A method's result, before its grid is painted or written."""

    method: str
    patterns: Array
    polygons: Polygons | None
    grid: Grid | None

    @property
    def label_type(self) -> np.dtype[Any]:
        return np.min_scalar_type(len(self.patterns) - 1)

    def as_map(self, policy: Policy, window: Window) -> RegionMap:
        """With no labels yet, and no pixel counted."""
        size, count = (self.grid.width, self.grid.height) if self.grid else None, len(self.patterns)
        no_pixels = np.zeros(count, np.int64)
        return RegionMap(
            policy, window, self.method, size, count, self.patterns, no_pixels, None, self.polygons
        )


def map_regions(
    policy: Policy,
    window: Window | None = None,
    resolution: Resolution = 4096,
    method: str = "auto",
    *,
    threads: int | None = None,
    max_regions: int = MAX_REGIONS,
    max_side: int = MAX_SIDE,
) -> RegionMap:
    """Find the regions of a policy in a window, in memory.

    "exact" merges a region with its neighbour if the unit between them is under 1e-13 of its own terms
    all over it. That is usually a width of 1e-13 to 1e-11 of the window; docs/kernels.md has the rule.

    Args:
        policy: From `load_policy` or `Policy.from_layers`.
        window: The states to map. By default, the window that `inspect` shows for the policy.
        resolution: Pixels a side, or (width, height), or None for no grid.
        method: "exact" cuts polygons; "sample" evaluates pixel centres; "auto" is exact if it can be.
        threads: By default, all cores. The result doesn't depend on it.
        max_regions, max_side: Limits on exact regions and on pixels a side.

    Returns:
        A `RegionMap`, whose `labels` are (height, width).
    """
    require_policy(policy)
    if window is None:
        window = choose_window(policy, WindowRequest())[0]
    if not isinstance(window, Window):
        raise SettingsError("window must be a Window, such as Window(x=(-1, 1), y=(-1, 1)).")
    size, threads = grid_size(resolution, max_side), thread_count(threads)
    remedy = "Use `fastregions map`, which streams the grid to a file."
    if size:
        require_memory(size[0] * size[1], "the grid", remedy)
    found = partition(policy, window, size, choose_method(policy, window, method, size), threads, max_regions)
    region_map = found.as_map(policy, window)
    if found.grid:
        require_memory(found.grid.width * found.grid.height * found.label_type.itemsize, "the grid", remedy)
        region_map.labels = paint_grid(found.grid, found.label_type, threads, region_map.pixel_counts)
    return region_map


def count_regions(
    policy: Policy, box: Box | None = None, *, threads: int | None = None, max_regions: int = MAX_REGIONS
) -> int:
    """Count the regions of a box, or of the whole unbounded plane. None is kept, so memory stays flat for
    a box.

    Regions too thin for float64 are left out. Far from the origin that means a wedge or strip of under
    about 1e-13 radians, and more where a unit is a small difference of large terms. Units that are
    duplicates but for float32 rounding make many such regions, so their count may fall well short.

    Args:
        policy: A piecewise-linear policy.
        box: With up to six free axes. Without one, states must be 2-D.
        threads: By default, all cores. The result doesn't depend on it.
        max_regions: Beyond about this many, it raises LimitError.

    Returns:
        The number of regions.
    """
    require_policy(policy)
    if box is not None:
        return count_box(policy, box, thread_count(threads), max_regions)
    if policy.state_dim != 2 or not policy.piecewise_linear:
        raise PolicyError(
            "regions of the whole plane can be counted only for 2-D states and ReLU or another "
            "piecewise-linear activation. Give a Box, or use map_regions with a window."
        )
    threads = thread_count(threads)
    central, *outer = whole_plane(policy)
    faces = [for_cutting(policy.network, central), *(stacked(policy.network, face) for face in outer)]
    return len(
        np.unique(
            as_keys(np.concatenate([cut_square(face, threads, max_regions).patterns for face in faces]))
        )
    )


def partition(
    policy: Policy,
    window: Window,
    size: tuple[int, int] | None,
    method: str,
    threads: int,
    max_regions: int = MAX_REGIONS,
    progress: Progress = unwatched,
) -> Partition:
    if method == "sample" and size:
        sampled = SampledGrid(for_sampling(policy, window), *size, threads, progress)
        return Partition(method, sampled.patterns, None, sampled)
    cells = cut_square(
        for_cutting(policy.network, window_plane(policy, window)), threads, max_regions, progress
    )
    grid = PolygonGrid(cells.vertices, cells.offsets, *size) if size else None
    return Partition(method, cells.patterns, in_window(cells, window), grid)
