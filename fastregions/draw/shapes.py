"""Things to add to an Axes: images, legend keys, and large numbers of polygons and line segments."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.artist import allow_rasterization
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from PIL import Image

from ..space.window import Window
from ..support.arrays import Array, bands
from ..support.polygons import Polygons, sliced, subset
from .theme import SWATCH_EDGE_COLOR

_IN_A_GROUP = 5000
_MOVE_AND_DRAW = np.array([Path.MOVETO, Path.LINETO])
_PILLOW_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "antialiased": Image.Resampling.HAMMING,
}


class ShapeGroup(PathCollection):
    """A few thousand shapes. Saving a figure measures its progress by the groups that it has drawn."""

    # While a vector file is saved, this is called with the group and the renderer, in place of drawing.
    writer: Callable[["ShapeGroup", Any], None] | None = None

    def on_drawn(self) -> None:
        """`save_figure` replaces this with its callback."""

    @allow_rasterization  # type: ignore[untyped-decorator, unused-ignore]
    def draw(self, renderer: Any) -> None:
        if self.writer:
            self.writer(self, renderer)
        else:
            super().draw(renderer)
            self.on_drawn()


class SegmentGroup(ShapeGroup):
    """(n, 2, 2) segments, sorted by opacity. Each opacity has a single path, which is far quicker to draw."""

    def __init__(self, segments: Array, opacities: Array, **style: Any) -> None:
        shades, starts = np.unique(opacities, return_index=True)
        paths = [
            Path(part.reshape(-1, 2), np.tile(_MOVE_AND_DRAW, len(part)))
            for part in np.split(segments, starts[1:])
        ]
        super().__init__(paths, facecolors="none", snap=False, alpha=shades, **style)


class PolygonGroup(ShapeGroup):
    """Polygons with (n, 3) uint8 colours. Their paths are made only if matplotlib has to draw them."""

    def __init__(self, polygons: Polygons, rgb: Array) -> None:
        # An edge of the same colour closes the hairlines that PDF readers leave between polygons.
        super().__init__([], facecolors=rgb / 255, edgecolors="face", linewidths=0.05)
        self.polygons, self.rgb = polygons, rgb

    @cached_property
    def outlines(self) -> list[Path]:
        return _outlines(self.polygons)

    def get_paths(self) -> list[Path]:
        return self.outlines


class LayerKey(Line2D):
    """The legend's entry for one layer's boundaries. Legends list these first."""


class _QuickImage(AxesImage):
    """An image that Pillow resizes while it is opaque and just fills its Axes. matplotlib is much slower."""

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        pixels = np.asarray(self.get_array())
        box = self.axes.bbox
        fills_axes = np.allclose(self.get_window_extent().extents, box.extents) and min(box.size) >= 1
        is_upright = self.get_transform().is_affine and self.origin == "lower"
        is_rgba = pixels.dtype == np.uint8 and pixels.shape[2:] == (4,)
        is_opaque = is_rgba and self.get_alpha() is None and pixels[..., 3].min() == 255
        pillow_filter = _PILLOW_FILTERS.get(self.get_interpolation())
        if unsampled or not (fills_axes and is_upright and is_opaque) or pillow_filter is None:
            return super().make_image(renderer, magnification, unsampled)
        corners = box.get_points() * magnification
        left, bottom = np.floor(corners[0]) / magnification
        return _resized(pixels, corners, pillow_filter), left, bottom, None


def _resized(pixels: Array, corners: Array, pillow_filter: Image.Resampling) -> Array:
    """Stretch RGBA pixels between two corners, and return all the pixels of the canvas that they touch."""
    low, high = corners
    first, last = np.floor(low), np.ceil(high)
    scales = pixels.shape[1::-1] / (high - low)
    margin = math.ceil(scales.max())  # The canvas's outer pixels reach this far beyond the image.
    padded = np.pad(np.ascontiguousarray(pixels).view(np.uint32)[..., 0], margin, "edge")
    # As RGBX, the fourth channel is resized like any other. As RGBA, the colours would be multiplied by it.
    image = Image.frombuffer("RGBX", padded.shape[::-1], padded, "raw", "RGBX", 0, 1)
    (left, bottom), (right, top) = margin + ([first, last] - low) * scales
    width, height = (last - first).astype(int).tolist()
    return np.array(image.resize((width, height), pillow_filter, (left, bottom, right, top)))


def add_image(
    ax: Axes, image: Array, view: Window, interpolation: str = "nearest", **style: Any
) -> AxesImage:
    """Stretch an image over the view, with its first row at the bottom."""
    artist = _QuickImage(ax, origin="lower", interpolation=interpolation, **style)
    artist.set_data(image)
    artist.set_clip_path(ax.patch)
    if image.ndim == 2:
        artist.autoscale_None()
    ax.set_aspect("auto")
    ax.add_image(artist)
    artist.set_extent((*view.x, *view.y))
    return artist


def add_swatch(ax: Axes, color: str, label: str) -> None:
    """Add a coloured square to the legend."""
    ax.plot([], [], "s", color=color, ms=9, mec=SWATCH_EDGE_COLOR, mew=0.5, label=label)


def _outlines(polygons: Polygons) -> list[Path]:
    corner_lists = np.split(polygons.vertices, polygons.offsets[1:-1])
    return [Path(np.concatenate([corners, corners[:1]]), closed=True) for corners in corner_lists]


def add_union(ax: Axes, polygons: Polygons, regions: Array, **style: Any) -> None:
    """Add the regions as one path, so that no seam shows between neighbours."""
    if len(regions):
        union = Path.make_compound_path(*_outlines(subset(polygons, regions)))
        ax.add_artist(PathPatch(union, linewidth=0, zorder=3, **style))


def add_polygons(ax: Axes, polygons: Polygons, rgb: Array) -> None:
    """Fill each polygon with its colour. `rgb` is (len(polygons), 3) uint8."""
    for start, stop in bands(len(polygons), _IN_A_GROUP):
        _add_group(ax, PolygonGroup(sliced(polygons, start, stop), rgb[start:stop]))


def add_segments(ax: Axes, segments: Array, opacities: Array, **style: Any) -> None:
    """Add (n, 2, 2) segments in one style, in order of their rising opacities."""
    for start, stop in bands(len(segments), _IN_A_GROUP):
        _add_group(ax, SegmentGroup(segments[start:stop], opacities[start:stop], **style))


def _add_group(ax: Axes, group: ShapeGroup) -> None:
    group.set_in_layout(False)  # It is clipped to the Axes, so measuring it would change nothing.
    ax.add_collection(group, autolim=False)
