"""TEMP-ALIAS: kernel drivers that other packages reach through `mapping`, to load Numba late."""

from ..kernels.paths.path_driver import PathCutter as PathCutter
from ..kernels.raster.deflate_driver import deflate_grid as deflate_grid
from ..kernels.raster.label_grids import PolygonGrid as PolygonGrid
from ..kernels.raster.label_grids import paint_grid as paint_grid
