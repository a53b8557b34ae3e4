"""What is drawn over a map: boundaries, trajectories, and the head's own lines."""

from collections import defaultdict

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from .. import control
from ..errors import SettingsError
from ..policy.head import saturation_limits, split_choices
from ..regions.adjacency import shared_edges
from ..regions.polygons import regions_in_view, subset
from ..regions.region_map import RegionMap
from ..regions.shared_corners import welded
from ..space.window import Window, in_unit_square, projected_path
from ..support.arrays import Array
from .captions import trajectory_name
from .map_images import field_image, label_image
from .palettes import LINE_COLORS
from .shapes import add_segments, add_union

_CONTOUR_GRID, _MOST_EDGE_PIXELS = 384, 700
_BINS = 32
_SHADES = 4  # steps of opacity to each halving
_MOST_OUTLINED = 200_000  # regions in view, on a picture made of pixels
_INK = 0.12  # the most of the picture that boundary lines may cover


def pixels_for(ax: Axes, most: int) -> tuple[int, int]:
    """The width and height of an image that is twice as fine as the Axes."""
    box = ax.get_window_extent()
    return int(np.clip(2 * box.width, 64, most)), int(np.clip(2 * box.height, 64, most))


def _layer_of(region_map: RegionMap, pairs: Array) -> Array:
    """The first layer in which each pair of regions differs. The input clip is numbered one past the last."""
    differ = region_map.patterns[pairs[:, 0]] ^ region_map.patterns[pairs[:, 1]]
    ranges, layers = list(enumerate(region_map.policy.network.bit_ranges.values())), np.zeros(len(pairs), int)
    depth = len(region_map.policy.hidden)
    for layer, bits in [*reversed(ranges[:depth]), *ranges[depth:]]:
        mask = np.zeros(region_map.n_bits, bool)
        mask[bits] = True
        layers[(differ & np.packbits(mask)).any(axis=1)] = layer
    return layers


def _pixel_edges(labels: Array, view: Window) -> tuple[Array, Array]:
    """The edges between unlike pixels, and the regions on their two sides."""
    x, y = np.linspace(*view.x, labels.shape[1] + 1), np.linspace(*view.y, labels.shape[0] + 1)
    i, j = np.nonzero(labels[1:] != labels[:-1])
    k, m = np.nonzero(labels[:, 1:] != labels[:, :-1])
    ends = np.r_[np.c_[x[j], y[i + 1], x[j + 1], y[i + 1]], np.c_[x[m + 1], y[k], x[m + 1], y[k + 1]]]
    return ends.reshape(-1, 2, 2), np.r_[
        np.c_[labels[i, j], labels[i + 1, j]], np.c_[labels[k, m], labels[k, m + 1]]
    ]


def draw_boundaries(ax: Axes, region_map: RegionMap, view: Window, by_layer: bool, vector: bool) -> None:
    """Lines thin out as they multiply, so as not to drown the picture."""
    polygons, regions = region_map.polygons, np.zeros(0, int)
    if polygons:
        regions = regions_in_view(polygons, view)
    if polygons and (vector or len(regions) <= _MOST_OUTLINED):
        ends, pairs = shared_edges(subset(polygons, regions), region_map.window)
        pairs = regions[pairs]
    elif polygons and not by_layer:
        return  # they would be an even grey, far finer than the pixels
    else:
        ends, pairs = _pixel_edges(label_image(region_map, view, *pixels_for(ax, _MOST_EDGE_PIXELS)), view)
    side = min(ax.get_window_extent().size) * 72 / ax.figure.dpi  # in points
    square = in_unit_square(ends, view)
    seen = ((square.max(axis=1) > 0) & (square.min(axis=1) < 1)).all(axis=1)
    ends, pairs = ends[seen], pairs[seen]
    lengths = np.linalg.norm(np.diff(square[seen].clip(0, 1), axis=1), axis=2)[:, 0]
    width = min(1.0 if by_layer else 0.5, (2.5 if by_layer else 1) * _INK * side / max(lengths.sum(), 1))
    # Where they still crowd, they fade.
    bins = (square[seen].mean(axis=1) * _BINS).astype(int).clip(0, _BINS - 1) @ [_BINS, 1]
    ink = np.bincount(bins, np.minimum(lengths, 1 / _BINS)) * _BINS**2 * width / side
    opacity = np.minimum(1, (5 if by_layer else 2) * _INK / np.maximum(ink[bins], 1e-9))
    depth = len(region_map.policy.hidden)
    layers = _layer_of(region_map, pairs) if by_layer else np.zeros(len(pairs), int)
    shades = np.round(np.log2(opacity) * _SHADES)
    for layer in np.unique(layers).tolist():
        color = LINE_COLORS[layer % len(LINE_COLORS)] if by_layer else "#1a1a1a"
        color = "black" if layer == depth else color
        style = {
            "edgecolors": color,
            "linewidths": width,
            "rasterized": polygons is None,
            "zorder": 2 - layer / (depth + 1),
        }
        for shade in np.unique(shades[layers == layer]).tolist():
            add_segments(
                ax, ends[(layers == layer) & (shades == shade)], alpha=2 ** (shade / _SHADES), **style
            )
        if by_layer:
            ax.plot([], [], "-", color=color, label="input clip" if layer == depth else f"layer {layer + 1}")


def draw_trajectories(ax: Axes, region_map: RegionMap) -> None:
    if (trajectories := region_map.trajectories) is None:
        return
    window = region_map.window
    halo = [withStroke(linewidth=2.4, foreground="white", alpha=0.7)]
    paths = [
        projected_path(window, trajectories.states[rows])
        for rows in trajectories.episodes(deterministic=True)
    ]
    name = trajectory_name(region_map)
    for index, path in enumerate(paths):
        ax.plot(*path.T, "k-", linewidth=1.2, path_effects=halo, zorder=4, label=None if index else name)
    marks = [("start", "o", "#1746d1", 6.0, [path[0] for path in paths])]
    if goal := region_map.policy.info.goal:
        marks.append(("goal", "*", "#e0161b", 14, list(window.project([goal]))))
    marks.append(("end", "s", "black", 4.5, [path[-1] for path in paths]))
    for label, marker, color, size, points in marks:
        ax.plot(
            *np.transpose(points), marker, color=color, ms=size, mec="white", mew=0.6, zorder=5, label=label
        )


def _contours(ax: Axes, x: Array, y: Array, margins: list[Array], label: str, style: str) -> None:
    """Draw where each margin changes sign."""
    crossing = [margin for margin in margins if margin.min() < 0 < margin.max()]
    for margin in crossing:
        for color, width, line in (("white", 2.4, "solid"), ("black", 1.1, style)):
            ax.contour(x, y, margin, [0], colors=color, linewidths=width, linestyles=line, zorder=3)
    if crossing:
        ax.plot([], [], color="black", linewidth=1.1, linestyle=style, label=label)


def _exact_law(region_map: RegionMap) -> "control.ControlLaw | None":
    is_exact = region_map.polygons and control.has_exact_law(region_map.policy, region_map.window)
    return control.control_law(region_map) if is_exact else None


def _draw_changes(ax: Axes, law: "control.ControlLaw", values: Array, label: str, style: str) -> None:
    """Draw the edges between pieces whose values differ. They are chained, so that dashes run on."""
    outlines = welded(law.polygons, law.window)
    ends, pairs = shared_edges(outlines.polygons, law.window)
    first, second = values[outlines.kept].reshape(len(outlines.kept), -1)[pairs.T]
    if lines := _chained(ends[(first != second).any(axis=1)]):
        for color, width, line in (("white", 2.4, "solid"), ("black", 1.1, style)):
            ax.add_collection(
                LineCollection(lines, colors=color, linewidths=width, linestyles=line, zorder=3),
                autolim=False,
            )
        ax.plot([], [], color="black", linewidth=1.1, linestyle=style, label=label)


def _chained(segments: Array) -> list[Array]:
    links = defaultdict(list)
    for start, end in (map(tuple, segment) for segment in segments.tolist()):
        links[start].append(end)
        links[end].append(start)
    lines = []
    for point in sorted(links, key=lambda each: len(links[each]) == 2):  # loose ends first
        while links[point]:
            line = [point]
            while links[line[-1]]:
                line.append(links[line[-1]].pop())
                links[line[-1]].remove(line[-2])
            lines.append(np.array(line))
    return lines


def _outputs(region_map: RegionMap, view: Window) -> tuple[Array, Array, Array]:
    x, y = np.linspace(*view.x, _CONTOUR_GRID), np.linspace(*view.y, _CONTOUR_GRID)
    return x, y, field_image(lambda points: region_map.policy.output(view.states(points)), x, y)


def draw_saturation(ax: Axes, region_map: RegionMap, view: Window, component: int) -> None:
    head = region_map.policy.head
    if head.kind not in ("clip", "tanh"):
        raise SettingsError(f"a {head.kind} head doesn't saturate. Leave out --saturation.")
    if not 0 <= component < (count := region_map.policy.network.n_outputs):
        raise SettingsError(f"there is no action {component}. Choose --component from 0 to {count - 1}.")
    if law := _exact_law(region_map):
        sides = np.asarray(law.saturated)[:, component]
        add_union(ax, law.polygons, np.flatnonzero(sides), fill=False, hatch="//", edgecolor=(0, 0, 0, 0.3))
        _draw_changes(ax, law, sides, "saturated (hatched)", "dashed")
        return
    (x, y, outputs), (low, high) = _outputs(region_map, view), saturation_limits(head)
    margin = np.maximum(outputs - high, low - outputs)[..., component]
    if margin.max() > 0:
        with rc_context({"hatch.color": (0, 0, 0, 0.3)}):
            ax.contourf(x, y, margin, [0, np.inf], colors="none", hatches=["//"], zorder=3)
    _contours(ax, x, y, [margin], "saturated (hatched)", "dashed")


def draw_decisions(ax: Axes, region_map: RegionMap, view: Window) -> None:
    head = region_map.policy.head
    if not head.discrete:
        raise SettingsError(
            "its actions are continuous, so it has no decision boundaries. Leave out --decisions."
        )
    if law := _exact_law(region_map):
        _draw_changes(ax, law, np.asarray(law.action), "decision boundary", "dotted")
        return
    x, y, outputs = _outputs(region_map, view)
    margins = list(np.moveaxis(outputs, 2, 0))
    if head.kind != "binary":
        margins = [
            group[..., option] - np.delete(group, option, axis=2).max(axis=2)
            for group in split_choices(head, outputs)
            for option in range(group.shape[2] - 1)
        ]
    _contours(ax, x, y, margins, "decision boundary", "dotted")
