"""Save a figure as SVG or PDF.

matplotlib writes the file, except for the groups of polygons and segments. It would take a few Python calls
for each shape, and a map can have millions. So their text is made here in arrays, with a row for each shape.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Bbox, Transform

from ..support.arrays import Array
from ..support.threads import map_in_order, thread_count
from .shapes import PolygonGroup, SegmentGroup, ShapeGroup

_DECIMALS = 6  # as in matplotlib's own paths
_FARTHEST = 1e12  # points; with its decimals, it fits in int64
_HEX_LEVELS = np.array([b"%02x" % level for level in range(256)])
_PDF_LEVELS = np.array([b"%.4f " % (level / 255) for level in range(256)])
_SVG_PLACEHOLDER = re.compile(rb'<g id="shapes-(\d+)"\s*/>')


class _Placement(NamedTuple):
    """Where a group lies on an SVG's page, in points from the top left."""

    group: ShapeGroup
    transform: Transform
    clip: Bbox


def save_svg(figure: Figure, path: Path) -> None:
    placements: list[_Placement] = []

    def leave_placeholder(group: ShapeGroup, renderer: Any) -> None:
        renderer.open_group("shapes", gid=f"shapes-{len(placements)}")
        renderer.close_group("shapes")
        _, page_height = renderer.get_canvas_width_height()
        flip = Affine2D().scale(1, -1).translate(0, page_height)
        clip = Bbox(flip.transform(np.asarray(group.get_clip_box())))
        to_page = cast(Transform, (group.get_transform() + flip).frozen())
        placements.append(_Placement(group, to_page, clip))

    frame = io.BytesIO()
    _save_with_writer(figure, frame, "svg", leave_placeholder)
    opening, *rest = _SVG_PLACEHOLDER.split(frame.getvalue())
    numbers = [int(number) for number in rest[::2]]
    elements = map_in_order(lambda number: _svg_element(number, placements[number]), numbers, thread_count())
    with path.open("wb") as file:
        file.write(opening)
        for number, element, following in zip(numbers, elements, rest[1::2]):
            file.writelines([*element, following])
            placements[number].group.on_drawn()


def save_pdf(figure: Figure, path: Path) -> None:
    # Font type 42 is TrueType. Publishers refuse the Type 3 fonts that matplotlib would embed.
    with rc_context({"pdf.fonttype": 42}):
        _save_with_writer(figure, path, "pdf", _write_pdf_group)


def _save_with_writer(figure: Figure, file: Any, file_format: str, writer: Any) -> None:
    groups = [group for group in figure.findobj(ShapeGroup) if not group.get_rasterized()]
    for group in groups:
        group.writer = writer
    try:
        figure.savefig(file, format=file_format)
    finally:
        for group in groups:
            group.writer = None


def _svg_element(number: int, placement: _Placement) -> list[bytes]:
    """The text of a group, in parts."""
    group, transform, clip = placement
    box = f'x="{clip.xmin:f}" y="{clip.ymin:f}" width="{abs(clip.width):f}" height="{abs(clip.height):f}"'
    # If browsers smooth the edges of a polygon that has a tiny side, they can leave a part of it unfilled.
    rendering = "crispEdges" if isinstance(group, PolygonGroup) else "auto"
    opening = (
        f'<clipPath id="shapes-clip-{number}"><rect {box}/></clipPath>\n'
        f'<g id="shapes-{number}" clip-path="url(#shapes-clip-{number})" stroke-width="{_width(group):f}" '
        f'shape-rendering="{rendering}">\n'
    )
    parts = [opening.encode()]
    if isinstance(group, SegmentGroup):
        for ends, color in _by_opacity(group, transform):
            style = f"fill: none; stroke: {to_hex(color)}; stroke-opacity: {color[3]:f}"
            moves = _rows(b"M", _numerals(ends), b"\n")  # The points after a move are joined by lines.
            parts += [b'<path d="', moves, f'" style="{style}"/>\n'.encode()]
    elif isinstance(group, PolygonGroup):
        for corners, rgb in _by_corner_count(group, transform):
            fill = _HEX_LEVELS[rgb]
            outline = b'<path d="M', _numerals(corners), b'z" '
            parts.append(_rows(*outline, b'style="fill: #', fill, b"; stroke: #", fill, b'"/>\n'))
    return [*parts, b"</g>"]


def _write_pdf_group(group: ShapeGroup, renderer: Any) -> None:
    def write(operators: bytes, line_color: Any) -> None:
        context = renderer.new_gc()
        context.set_clip_rectangle(group.get_clip_box())
        context.set_linewidth(_width(group))
        context.set_foreground(line_color)
        renderer.check_gc(context)
        renderer.file.write(b"q\n" + operators + b"Q\n")  # Q undoes any change of colour since q.

    if isinstance(group, SegmentGroup):
        for ends, color in _by_opacity(group, group.get_transform()):
            write(_rows(*_pdf_outline(ends), b"\n") + b"S\n", color)
    elif isinstance(group, PolygonGroup):
        for corners, rgb in _by_corner_count(group, group.get_transform()):
            fill = _PDF_LEVELS[rgb]  # rg sets the fill and RG the edge, and b closes and paints.
            write(_rows(fill, b"rg ", fill, b"RG ", *_pdf_outline(corners), b"b\n"), "black")
    group.on_drawn()


def _pdf_outline(points: Array) -> Iterator[Array | bytes]:
    """The columns of text that move to each shape's first point, and draw lines to its others."""
    for index, point in enumerate(_numerals(points).swapaxes(0, 1)):
        yield from (point[:, 0], b" ", point[:, 1], b" l " if index else b" m ")


def _width(group: ShapeGroup) -> float:
    return float(np.ravel(group.get_linewidth())[0])


def _by_opacity(group: SegmentGroup, transform: Transform) -> Iterator[tuple[Array, Any]]:
    """The (n, 2, 2) ends and the RGBA colour of each of its paths."""
    for path, color in zip(group.get_paths(), np.asarray(group.get_edgecolor())):
        yield transform.transform(path.vertices).reshape(-1, 2, 2), tuple(color)


def _by_corner_count(group: PolygonGroup, transform: Transform) -> Iterator[tuple[Array, Array]]:
    """The (n, corners, 2) points and (n, 3) colours of the triangles, then the quadrilaterals, and so on."""
    points = transform.transform(group.polygons.vertices)
    offsets = group.polygons.offsets
    counts = np.diff(offsets)
    for count in np.unique(counts):
        chosen = np.flatnonzero(counts == count)
        yield points.take(offsets[chosen, None] + np.arange(count), axis=0), group.rgb[chosen]


def _numerals(values: Array) -> Array:
    """Each number as ASCII along a new last axis, such as " 012.500000". All have the same length."""
    rest = np.rint(np.minimum(abs(values), _FARTHEST) * 10**_DECIMALS).astype(np.int64)
    largest = int(rest.max())
    rest = rest.astype(np.min_scalar_type(largest))  # Narrow integers divide far quicker.
    point = 1 + len(str(largest // 10**_DECIMALS))
    text = np.empty((*values.shape, point + 1 + _DECIMALS), np.uint8)
    text[..., 0] = np.where(values < 0, ord("-"), ord(" "))
    text[..., point] = ord(".")
    for place in reversed(range(1, text.shape[-1])):
        if place != point:
            tens = rest // 10
            text[..., place] = rest - 10 * tens + ord("0")
            rest = tens
    return text


def _rows(*columns: Array | bytes) -> bytes:
    """Join columns of text, row by row. An array has an entry for each row, and bytes repeat in all."""
    n_rows = next(len(column) for column in columns if not isinstance(column, bytes))
    blocks = [
        np.broadcast_to(np.frombuffer(column, np.uint8), (n_rows, len(column)))
        if isinstance(column, bytes)
        else column.view(np.uint8).reshape(n_rows, -1)
        for column in columns
    ]
    return np.hstack(blocks).tobytes()
