"""Map a policy: check the request, run a method's kernels, and gather the result."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..errors import SettingsError
from ..kernels.raster.deflate_driver import deflate_grid
from ..kernels.raster.label_grids import LabelGrid, PolygonGrid, paint_grid
from ..kernels.sampling.sampling_driver import SampledGrid
from ..policy.policy import Policy, require_policy
from ..regions.region_map import RegionMap
from ..space.observation_windows import window_of_states
from ..space.window import Window, grid_on
from ..support.arrays import Array, Band
from ..support.limits import MAX_REGIONS, MAX_SIDE, require_memory
from ..support.option_tables import checked_limit
from ..support.polygons import Polygons
from ..support.progress import Progress, unwatched
from ..support.threads import thread_count
from .default_window import choose_window
from .exact_regions import cut_square, on_window
from .first_map import prepare_exact, while_sampling
from .planes import window_plane
from .precision import for_cutting, for_sampling
from .request import Resolution, choose_method, grid_size


class Partition(NamedTuple):
    """A method's result, before its grid is painted or written."""

    method: str
    patterns: Array
    polygons: Polygons | None
    grid: LabelGrid | None

    @property
    def label_type(self) -> np.dtype[Any]:
        """The smallest unsigned type that holds every region's number."""
        return np.min_scalar_type(len(self.patterns) - 1)

    def as_map(self, policy: Policy, window: Window) -> RegionMap:
        """A map that has no labels yet, and whose pixel counts are all zero."""
        size = (self.grid.width, self.grid.height) if self.grid else None
        n_regions = len(self.patterns)
        counts = np.zeros(n_regions, np.int64)
        return RegionMap(
            policy, window, self.method, size, n_regions, self.patterns, counts, None, self.polygons
        )

    def deflated_bands(self, threads: int, counts: Array) -> Iterator[Band]:
        """Yield the compressed tiles of the grid, if any, and add each region's pixels to `counts`."""
        if self.grid:
            yield from deflate_grid(self.grid, self.label_type, threads, counts)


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

    "exact" merges a region with its neighbour if it is too thin for float64: if, all over it, the unit
    between them is under 1e-13 of the terms that make it up. That is usually a width of 1e-13 to 1e-11 of the
    window; docs/kernels.md has the rule.

    Args:
        policy: From `load_policy` or `Policy.from_layers`.
        window: The states to map. By default, that of `choose_window`.
        resolution: Pixels a side, or (width, height), or None for no grid. For a state of one dimension the
            grid is a single row.
        method: "exact" cuts polygons; "sample" evaluates pixel centres; "auto" is exact if it can be.
        threads: By default, all cores. The result doesn't depend on it.
        max_regions, max_side: Limits on exact regions and on pixels a side.

    Returns:
        A `RegionMap`, whose `labels` are (height, width).
    """
    require_policy(policy)
    if window is None:
        window = choose_window(policy)
    if not isinstance(window, Window):
        raise SettingsError("window must be a Window, such as Window(x=(-1, 1), y=(-1, 1)).")
    window = window_of_states(policy, window)
    max_regions = checked_limit("max_regions", max_regions)
    size = grid_on(window, grid_size(resolution, max_side))
    if threads is not None:  # The cores are counted only when there proves to be work for them.
        threads = thread_count(threads)
    n_pixels = size[0] * size[1] if size else 0
    remedy = "Use `fastregions map`, which streams the grid to a file."
    require_memory(n_pixels, "the grid", remedy)  # at a byte each, until the regions are counted
    method = choose_method(policy, window, method, size)
    regions = partition(policy, window, size, method, threads, max_regions)
    region_map = regions.as_map(policy, window)
    if regions.grid:
        require_memory(n_pixels * regions.label_type.itemsize, "the grid", remedy)
        counts = region_map.pixel_counts
        region_map.labels = paint_grid(regions.grid, regions.label_type, thread_count(threads), counts)
    return region_map


def partition(
    policy: Policy,
    window: Window,
    size: tuple[int, int] | None,
    method: str,
    threads: int | None,
    max_regions: int = MAX_REGIONS,
    progress: Progress = unwatched,
) -> Partition:
    """Run a method that `choose_method` has returned. `size` is the grid's (width, height), if any."""
    size = grid_on(window, size)
    if method == "sample" and size:
        threads = thread_count(threads)
        with while_sampling(threads):
            sampled = SampledGrid(for_sampling(policy, window), *size, threads, progress)
        return Partition(method, sampled.patterns, None, sampled)
    prepare_exact(threads)
    network = for_cutting(policy.network, window_plane(policy, window))
    in_square, patterns = cut_square(network, threads, max_regions, progress)
    grid = PolygonGrid(in_square.vertices, in_square.offsets, *size) if size else None
    return Partition(method, patterns, on_window(in_square, window), grid)
