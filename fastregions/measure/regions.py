"""A row of statistics for each region."""

import numpy as np

from ..arrays import Array
from ..region_map import RegionMap
from .geometry import centres_and_elongations
from .visits import visits_per_region


def region_table(region_map: RegionMap) -> dict[str, Array]:
    """Columns with a value per region, where they apply. docs/statistics.md defines them."""
    table = {
        "region": np.arange(region_map.n_regions),
        "area": region_map.areas,
        "pixels": region_map.pixel_counts,
    }
    if (polygons := region_map.polygons) is not None:
        centres, elongations = centres_and_elongations(polygons, region_map.window)
        table |= {"x": centres[:, 0], "y": centres[:, 1]}
        table |= {"vertices": np.diff(polygons.offsets), "elongation": elongations}
    table["neighbors"] = np.bincount(region_map.adjacency().ravel(), minlength=region_map.n_regions)
    if (visits := visits_per_region(region_map)) is not None:
        table["visits"] = visits
    if region_map.cell_kind == "linear":
        table["K"], table["b"] = region_map.affine_law()
    return table
