"""The result of mapping a policy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array, find_rows
from .errors import SettingsError
from .policy import Policy
from .window import Window, pixel_centres

if TYPE_CHECKING:
    from .trajectories import Trajectories


@dataclass(frozen=True, eq=False)
class Polygons:
    """Region r has the counter-clockwise corners `vertices[offsets[r] : offsets[r + 1]]`, in window units."""

    vertices: Array
    offsets: Array
    areas: Array

    def __len__(self) -> int:
        return len(self.areas)

    def __getitem__(self, region: int) -> Array:
        region = range(len(self))[region]
        return self.vertices[self.offsets[region] : self.offsets[region + 1]]


@dataclass(eq=False, repr=False)
class RegionMap:
    """How a policy divides a window. Regions are numbered in the byte order of their patterns.

    Attributes:
        method: "exact" or "sample".
        resolution: (width, height), or None if there is no grid.
        n_regions: Rows of the region table.
        patterns: (n_regions, ceil(n_bits / 8)) packed activation patterns.
        pixel_counts: Pixels that each region owns.
        labels: (height, width) region at each pixel centre, y rising with the row; or None.
        polygons: The regions' outlines; None for "sample".
        trajectories: Episodes stored with the map, if any.
    """

    policy: Policy
    window: Window
    method: str
    resolution: tuple[int, int] | None
    n_regions: int
    patterns: Array
    pixel_counts: Array
    labels: Any
    polygons: Polygons | None
    trajectories: "Trajectories | None" = None

    @property
    def epoch(self) -> int:
        return self.policy.info.epoch

    @property
    def n_bits(self) -> int:
        return self.policy.n_bits

    @property
    def cell_kind(self) -> str:
        """Either "linear", or "sign" for smooth activations, whose cells are neither linear nor convex."""
        return "linear" if self.policy.piecewise_linear else "sign"

    @property
    def n_sampled_regions(self) -> int:
        """Regions that own a pixel."""
        return int(np.count_nonzero(self.pixel_counts))

    @property
    def x(self) -> Array:
        """Pixel centres along the width."""
        return pixel_centres(self.window.x, self.resolution[0] if self.resolution else 0)

    @property
    def y(self) -> Array:
        """Pixel centres along the height."""
        return pixel_centres(self.window.y, self.resolution[1] if self.resolution else 0)

    @property
    def areas(self) -> Array:
        """Each region's area: exact from polygons, else estimated from its pixels."""
        if self.polygons is not None:
            return self.polygons.areas
        return np.asarray(self.pixel_counts * (self.window.area / self.pixel_counts.sum()))

    def locate(self, states: Any) -> Array:
        """The region that has each full state's pattern, or -1 if the map has none."""
        return find_rows(self.patterns, self.policy.patterns(states))

    def affine_law(self, regions: Any = slice(None)) -> tuple[Array, Array]:
        """(K, b) such that the network's output is `K @ state + b` on a region, for raw full states.

        One region gives K (outputs, state_dim) and b (outputs,). A list or slice of regions, all by
        default, adds a leading axis.
        """
        from .measure.laws import affine_laws

        try:
            patterns = self.patterns[regions]
        except IndexError:
            raise SettingsError(f"no region {regions}: they run from 0 to {self.n_regions - 1}.") from None
        gains, offsets = affine_laws(self.policy, np.atleast_2d(patterns))
        return (gains[0], offsets[0]) if patterns.ndim == 1 else (gains, offsets)

    def adjacency(self) -> Array:
        """(n, 2) sorted pairs of regions that share an edge; for "sample", that own touching pixels."""
        from .measure.geometry import adjacency

        return adjacency(self)

    def __repr__(self) -> str:
        cells = "regions" if self.cell_kind == "linear" else "sign cells"
        return f"<RegionMap: {self.n_regions:,} {cells}, {self.method}, grid {self.resolution}>"
