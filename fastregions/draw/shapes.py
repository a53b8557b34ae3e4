"""Things to add to an Axes: images, legend keys, and large numbers of polygons and line segments."""

from typing import Any

import numpy as np
from matplotlib.artist import allow_rasterization
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from ..space.window import Window
from ..support.arrays import Array, bands
from ..support.polygons import Polygons
from .theme import SWATCH_EDGE_COLOR

_IN_A_GROUP = 5000


class ShapeGroup(PathCollection):
    """A few thousand shapes. Saving a figure measures its progress by the groups that it has drawn."""

    def on_drawn(self) -> None:
        """`save_figure` replaces this with its callback."""

    @allow_rasterization  # type: ignore[untyped-decorator, unused-ignore]
    def draw(self, renderer: Any) -> None:
        super().draw(renderer)
        self.on_drawn()


class LayerKey(Line2D):
    """The legend's entry for one layer's boundaries. Legends list these first."""


def add_image(
    ax: Axes, image: Array, view: Window, interpolation: str = "nearest", **style: Any
) -> AxesImage:
    """Stretch an image over the view, with its first row at the bottom."""
    extent = (*view.x, *view.y)
    return ax.imshow(
        image, origin="lower", extent=extent, aspect="auto", interpolation=interpolation, **style
    )


def add_swatch(ax: Axes, color: str, label: str) -> None:
    """Add a coloured square to the legend."""
    ax.plot([], [], "s", color=color, ms=9, mec=SWATCH_EDGE_COLOR, mew=0.5, label=label)


def _outlines(polygons: Polygons, regions: Array) -> list[Path]:
    corner_lists = (polygons[region] for region in regions.tolist())
    return [Path(np.concatenate([corners, corners[:1]]), closed=True) for corners in corner_lists]


def add_union(ax: Axes, polygons: Polygons, regions: Array, **style: Any) -> None:
    """Add the regions as one path, so that no seam shows between neighbours."""
    if len(regions):
        union = Path.make_compound_path(*_outlines(polygons, regions))
        ax.add_artist(PathPatch(union, linewidth=0, zorder=3, **style))


def add_polygons(ax: Axes, polygons: Polygons, regions: Array, colors: Array) -> None:
    """Fill each region with its colour. `colors` is (len(regions), 3), from 0 to 1."""
    for start, stop in bands(len(regions), _IN_A_GROUP):
        outlines = _outlines(polygons, regions[start:stop])
        fills = colors[start:stop]
        # An edge of the same colour closes the hairlines that PDF readers leave between polygons.
        group = ShapeGroup(outlines, facecolors=fills, edgecolors=fills, linewidths=0.05)
        ax.add_collection(group, autolim=False)


def add_segments(ax: Axes, segments: Array, **style: Any) -> None:
    """Add (n, 2, 2) segments in one style. Each group is a single path, which is far quicker to draw."""
    for start, stop in bands(len(segments), _IN_A_GROUP):
        path = Path(segments[start:stop].reshape(-1, 2), np.tile([Path.MOVETO, Path.LINETO], stop - start))
        ax.add_collection(ShapeGroup([path], facecolors="none", snap=False, **style), autolim=False)
