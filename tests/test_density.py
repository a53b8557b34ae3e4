"""The density of regions is found from runs of labels. Counting pixel by pixel must give the same."""

import numpy as np
import pytest
from support import SQUARE, random_policy

import fastregions as fr
from fastregions.draw.density import density_grid


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_density_is_each_regions_share_of_its_pixels(method):
    m = fr.map_regions(random_policy([24, 24]), SQUARE, 1024, method=method)
    labels = np.asarray(m.labels)
    counts = (1 / m.pixel_counts[labels]).reshape(32, 32, 32, 32).sum(axis=(1, 3))
    for region in np.flatnonzero(m.pixel_counts == 0):
        column, row = ((m.polygons[region].mean(axis=0) + 1) * 16).astype(int)
        counts[row, column] += 1
    np.testing.assert_allclose(density_grid(m), counts * 32**2 / SQUARE.area, rtol=1e-11)
