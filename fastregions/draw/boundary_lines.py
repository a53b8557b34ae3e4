"""The lines between a map's regions. They grow thinner and fainter as they multiply."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ..regions.adjacency import boundary_segments, shared_edges
from ..regions.region_map import RegionMap
from ..space.window import Window
from ..support.arrays import Array, bands
from .captions import cell_name
from .figure_layout import image_size_for
from .map_images import label_image, polygons_in_view
from .shapes import LayerKey, add_segments
from .theme import LINE_COLORS

_MOST_OUTLINED = 200_000  # regions in view, unless the output is a vector file
_MOST_EDGE_PIXELS = 700  # along each side, when the lines follow pixels
_INK = 0.12  # the share of the picture that plain lines may cover
_FAINT, _FAINT_KEY_COLOR = 0.5, "#999999"  # an opacity at which the colours below stay clear
_CROWDING_BINS = 32  # along each side
_SHADES = 4  # distinct opacities between 1 and 1/2, between 1/2 and 1/4, and so on
_SEGMENTS_AT_ONCE = 16384  # few enough to stay in the processor's cache


class Boundaries(NamedTuple):
    """The boundaries that reach into a view. Lengths are shares of the view's sides."""

    segments: Array  # (n, 2, 2), in window units
    layers: Array  # (n,): the layer that makes each, or 0 if that wasn't asked for
    lengths: Array  # (n,)
    bins: Array  # (n,): where each lies, in a coarse grid over the view


def find_boundaries(
    region_map: RegionMap, view: Window, by_layer: bool, vector: bool, always: bool, pixels: tuple[int, int]
) -> Boundaries | None:
    """Follow the polygons if that is affordable, and otherwise a grid of so many `pixels`."""
    polygons = region_map.polygons
    if polygons:
        regions, polygons = polygons_in_view(polygons, region_map.window, view)
    if polygons and (vector or len(polygons) <= _MOST_OUTLINED):
        if not by_layer:
            return _measured(boundary_segments(polygons, region_map.window), view)
        segments, pairs = shared_edges(polygons, region_map.window)
        pairs = regions[pairs]
    elif polygons and not by_layer and not always:
        return None  # Lines far finer than the pixels would only make an even grey.
    else:
        segments, pairs = _pixel_edges(label_image(region_map, view, *pixels), view)
    return _measured(segments, view, _layers_between(region_map, pairs) if by_layer else None)


def draw_boundaries(
    ax: Axes,
    region_map: RegionMap,
    view: Window,
    by_layer: bool,
    vector: bool,
    always: bool = False,
    faint: bool = False,
    opacity: float = 1.0,
    find: Callable[..., Boundaries | None] = find_boundaries,
) -> None:
    """Without `always`, plain lines are left out of an image that has too many regions to show them."""
    boundaries = find(region_map, view, by_layer, vector, always, image_size_for(ax, _MOST_EDGE_PIXELS))
    if boundaries is None:
        return
    width, bin_opacities = _width_and_opacities(ax, boundaries, by_layer)
    shades, shade_of_bin = np.unique(bin_opacities, return_inverse=True)
    shade_numbers = shade_of_bin.astype(np.uint8)[boundaries.bins]
    by_opacity = np.argsort(shade_numbers, kind="stable")  # For bytes, this is a quick radix sort.
    if faint:
        opacity *= _FAINT
        ax.plot([], [], "-", color=_FAINT_KEY_COLOR, label=f"{cell_name(region_map)} boundary")
    depth = len(region_map.policy.hidden)

    for layer in np.flatnonzero(np.bincount(boundaries.layers)).tolist():
        color = LINE_COLORS[layer % len(LINE_COLORS)] if by_layer else "#1a1a1a"
        if layer == depth:  # the input clip
            color = "black"
        chosen = by_opacity[boundaries.layers[by_opacity] == layer]
        add_segments(
            ax,
            boundaries.segments.take(chosen, axis=0),
            opacity * shades[shade_numbers[chosen]],
            edgecolors=color,
            linewidths=width,
            rasterized=region_map.polygons is None,
            zorder=2 - layer / (depth + 1),  # Earlier layers lie on top.
        )
        if by_layer and layer == depth:
            ax.plot([], [], "-", color=color, label="input clip")
        elif by_layer:
            ax.add_line(LayerKey([], [], linestyle="-", color=color, label=f"layer {layer + 1}"))


def _pixel_edges(labels: Array, view: Window) -> tuple[Array, Array]:
    """The (n, 2, 2) edges between pixels of different regions, and the (n, 2) regions on their two sides."""
    x = np.linspace(*view.x, labels.shape[1] + 1)
    y = np.linspace(*view.y, labels.shape[0] + 1)
    row, column = np.nonzero(labels[1:] != labels[:-1])
    top_edges = np.c_[x[column], y[row + 1], x[column + 1], y[row + 1]]
    top_pairs = np.c_[labels[row, column], labels[row + 1, column]]
    row, column = np.nonzero(labels[:, 1:] != labels[:, :-1])
    right_edges = np.c_[x[column + 1], y[row], x[column + 1], y[row + 1]]
    right_pairs = np.c_[labels[row, column], labels[row, column + 1]]
    return np.vstack([top_edges, right_edges]).reshape(-1, 2, 2), np.vstack([top_pairs, right_pairs])


def _measured(segments: Array, view: Window, layers: Array | None = None) -> Boundaries:
    """Keep the segments that reach into the view, and find their lengths and bins."""
    (left, right), (bottom, top) = view.x, view.y
    in_view = np.empty(len(segments), bool)
    lengths, bins = np.empty(len(segments)), np.empty(len(segments), int)
    for start, stop in bands(len(segments), _SEGMENTS_AT_ONCE):
        x, y = np.ascontiguousarray(segments[start:stop].T)  # Each has a row for each end.
        ends = np.array([(x - left) / (right - left), (y - bottom) / (top - bottom)])
        in_view[start:stop] = ((ends.max(axis=1) > 0) & (ends.min(axis=1) < 1)).all(axis=0)
        lengths[start:stop] = np.linalg.norm(np.diff(ends.clip(0, 1), axis=1)[:, 0], axis=0)
        columns, rows = (ends.mean(axis=1) * _CROWDING_BINS).clip(0, _CROWDING_BINS - 1).astype(int)
        bins[start:stop] = columns * _CROWDING_BINS + rows
    found = Boundaries(segments, np.zeros(len(segments), int) if layers is None else layers, lengths, bins)
    return found if in_view.all() else Boundaries(*(values[in_view] for values in found))


def _width_and_opacities(ax: Axes, boundaries: Boundaries, by_layer: bool) -> tuple[float, Array]:
    """One line width in points, and an opacity for each bin."""
    # Coloured lines need more ink before their colours can be told apart.
    widest, most_ink = (1.0, 2.5 * _INK) if by_layer else (0.5, _INK)
    side_in_points = min(ax.get_window_extent().size) * 72 / ax.figure.dpi
    width = min(widest, most_ink * side_in_points / max(boundaries.lengths.sum(), 1))

    # Lines fade in any bin where they would still cover more than twice `most_ink`.
    length_in_bin = np.bincount(boundaries.bins, np.minimum(boundaries.lengths, 1 / _CROWDING_BINS))
    coverage = length_in_bin * _CROWDING_BINS**2 * width / side_in_points
    opacities = np.minimum(1, 2 * most_ink / np.maximum(coverage, 1e-9))
    # Rounding to a few shades lets many segments be drawn as one path.
    return width, 2 ** (np.round(np.log2(opacities) * _SHADES) / _SHADES)


def _layers_between(region_map: RegionMap, pairs: Array) -> Array:
    """The first layer, from 0, in which each pair of regions differs. The input clip is one past the last."""
    differences = region_map.patterns[pairs[:, 0]] ^ region_map.patterns[pairs[:, 1]]
    bit_ranges = list(region_map.policy.network.bit_ranges.values())
    depth = len(region_map.policy.hidden)
    evaluation_order = list(range(depth))
    if region_map.policy.input_clip:  # It is numbered last, but it runs first.
        evaluation_order.insert(0, depth)
    layers = np.zeros(len(pairs), int)
    for layer in reversed(evaluation_order):  # so that earlier layers overwrite later ones
        mask = np.zeros(region_map.n_bits, bool)
        mask[bit_ranges[layer]] = True
        layers[(differences & np.packbits(mask)).any(axis=1)] = layer
    return layers
