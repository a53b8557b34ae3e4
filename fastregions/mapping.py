"""Map a policy: check the request, run a method's kernels, and gather the result."""

import logging
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from .arrays import Array, as_keys
from .errors import LimitError, PolicyError, SettingsError
from .limits import MAX_REGIONS, MAX_SIDE, require_memory
from .policy import Policy
from .region_map import Polygons, RegionMap
from .threads import map_in_order, thread_count
from .window import Window

if TYPE_CHECKING:
    from .kernels.runs import Runs

METHODS = ("auto", "exact", "sample")
Resolution = int | tuple[int, int] | None
PIXELS_WORTH_A_THREAD = 1 << 21
_log = logging.getLogger("fastregions")


class Grid(Protocol):
    """A label grid that yields its rows on demand, so that it need never be whole in memory."""

    width: int
    height: int

    def runs(self, first_row: int, last_row: int) -> "Runs": ...


class Partition(NamedTuple):
    """A method's result, before its grid is painted or written."""

    method: str
    patterns: Array
    polygons: Polygons | None
    grid: Grid | None

    @property
    def label_type(self) -> np.dtype[Any]:
        return np.min_scalar_type(len(self.patterns) - 1)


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
    """Find the regions of `policy` in `window`, in memory.

    Args:
        window: By default, the one that `inspect` shows for the policy.
        resolution: Pixels a side, or (width, height), or None for no grid.
        method: "exact" cuts polygons; "sample" evaluates pixel centres; "auto" is exact if it can be.
        threads: By default, all cores. The result doesn't depend on it.
        max_regions, max_side: Limits on exact regions and on pixels a side.
    """
    require_policy(policy)
    if window is None:
        from .default_window import default_window

        window = default_window(policy)[0]
    if not isinstance(window, Window):
        raise SettingsError("window must be a Window, such as Window(x=(-1, 1), y=(-1, 1)).")
    size, threads = grid_size(resolution, max_side), thread_count(threads)
    remedy = "Use `fastregions map`, which streams the grid to a file."
    if size:
        require_memory(size[0] * size[1], "the grid", remedy)
    found = partition(policy, window, size, choose_method(policy, method, size), threads, max_regions)
    labels, counts = None, np.zeros(len(found.patterns), np.int64)
    if found.grid:
        require_memory(found.grid.width * found.grid.height * found.label_type.itemsize, "the grid", remedy)
        labels = paint_grid(found.grid, found.label_type, threads, counts)
    return RegionMap(
        policy, window, found.method, size, len(counts), found.patterns, counts, labels, found.polygons
    )


def count_regions(policy: Policy, *, threads: int | None = None, max_regions: int = MAX_REGIONS) -> int:
    """The exact number of regions on the whole unbounded plane, for a policy with 2-D states."""
    from .kernels.exact import cut_square
    from .restriction import on_whole_plane

    require_policy(policy)
    if policy.state_dim != 2 or not policy.piecewise_linear:
        raise PolicyError(
            "regions of the whole plane can be counted only for 2-D states and ReLU or leaky ReLU. "
            "Use map_regions with a window."
        )
    threads = thread_count(threads)
    faces = [cut_square(face, threads, max_regions).patterns for face in on_whole_plane(policy)]
    return len(np.unique(as_keys(np.concatenate(faces))))


def require_policy(policy: object) -> None:
    if not isinstance(policy, Policy):
        raise PolicyError(f"expected a Policy, not a {type(policy).__name__}. Get one from load_policy.")


def grid_size(resolution: Any, max_side: int = MAX_SIDE) -> tuple[int, int] | None:
    if resolution is None:
        return None
    try:
        sides = resolution if np.ndim(resolution) else (resolution, resolution)
        width, height = (0 if isinstance(side, bool) else operator.index(side) for side in sides)
    except (TypeError, ValueError):
        width = height = 0
    if min(width, height) < 1:
        raise SettingsError(
            f"the resolution can't be {resolution}. Give 1 or more whole pixels, or a width and a height."
        )
    if max(width, height) > min(max_side, 2**30):
        raise LimitError(
            f"a resolution of {width:,} × {height:,} is over the limit of {max_side:,} pixels a side. "
            "Lower it, or raise the limit with --max-side (max_side= in Python)."
        )
    return width, height


def choose_method(policy: Policy, method: str, size: tuple[int, int] | None) -> str:
    if method not in METHODS:
        raise SettingsError(f"the method '{method}' isn't known. Choose from: {', '.join(METHODS)}.")
    if not policy.piecewise_linear:
        if method == "exact":
            raise PolicyError(
                f"a {policy.activation} network isn't piecewise linear, so it has no exact regions. "
                "Use --method sample to map its sign cells."
            )
        notify = _log.warning if method == "auto" else _log.info
        notify("A %s network has no linear regions: sampling its sign cells instead.", policy.activation)
        method = "sample"
    if method == "sample" and size is None:
        raise SettingsError("sampling needs a grid. Give a resolution.")
    return "exact" if method == "auto" else method


def partition(
    policy: Policy,
    window: Window,
    size: tuple[int, int] | None,
    method: str,
    threads: int,
    max_regions: int = MAX_REGIONS,
    progress: Callable[[float], None] | None = None,
) -> Partition:
    from .restriction import on_window

    network = on_window(policy, window)
    if method == "sample" and size:
        from .kernels.sample import SampledGrid

        sampled = SampledGrid(network, *size, threads, progress)
        return Partition(method, sampled.patterns, None, sampled)

    from .kernels.exact import cut_square
    from .kernels.fill import PolygonGrid

    cells = cut_square(network, threads, max_regions, progress)
    grid = PolygonGrid(cells.vertices, cells.offsets, *size) if size else None
    polygons = Polygons(
        _in_window_units(cells.vertices, window), cells.offsets, cells.areas * (window.area / 4)
    )
    return Partition(method, cells.patterns, polygons, grid)


def _in_window_units(square: Array, window: Window) -> Array:
    from .kernels.fill import stretch

    vertices = np.empty_like(square)
    stretch(square, np.array([window.x, window.y]), vertices)
    return vertices


def bands(height: int, rows: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + rows, height)) for first in range(0, height, rows))


def paint_grid(grid: Grid, label_type: np.dtype[Any], threads: int, counts: Array | None = None) -> Array:
    """The whole grid in memory. Adds each region's pixels to `counts`, if given."""
    from .kernels.runs import count_pixels, paint

    labels = np.empty((grid.height, grid.width), label_type)

    def paint_band(band: tuple[int, int]) -> "Runs":
        runs = grid.runs(*band)
        paint(runs, labels[band[0] : band[1]])
        return runs

    threads = threads if labels.size > PIXELS_WORTH_A_THREAD else 1
    rows = 64 * min(8, -(-grid.height // (64 * threads)))
    for runs in map_in_order(paint_band, bands(grid.height, rows), threads):
        if counts is not None:
            count_pixels(runs, counts)
    return labels
