"""A PNG with one pixel for each cell of a map's grid, and no axes or text.

Imaging libraries want the whole picture in memory, which at 65,536² is 12 GiB. So this module writes the
format itself, a band of rows at a time.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from ..errors import SettingsError
from ..regions.region_map import RegionMap
from ..support.arrays import CHUNK, Array
from ..support.atomic import replacing
from ..support.progress import Progress
from .map_images import field_image, split_by_chunk, zoomed_view
from .map_panels import shared_scale
from .palettes import region_colors
from .style import MapStyle

_PIXELS_AT_ONCE = 1 << 21
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_RGB_FORMAT = bytes([8, 2, 0, 0, 0])  # 8 bits a channel; RGB; deflate; standard filters; not interlaced


def write_pixels(region_map: RegionMap, path: Path, style: MapStyle, progress: Progress) -> None:
    view = zoomed_view(region_map.window, style.x, style.y)
    columns = np.flatnonzero((region_map.x >= view.x[0]) & (region_map.x <= view.x[1]))
    rows = np.flatnonzero((region_map.y >= view.y[0]) & (region_map.y <= view.y[1]))
    if not len(rows) or not len(columns):
        raise SettingsError("there is no pixel of the grid to draw. Map with a resolution, or zoom out.")
    compressor = isal_zlib.compressobj(1)
    rows_done = 0
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(_PNG_SIGNATURE)
        _write_chunk(file, b"IHDR", struct.pack(">II", len(columns), len(rows)) + _RGB_FORMAT)
        for rgb in _colored_rows(region_map, style, rows, columns):
            scanlines = np.zeros((len(rgb), 1 + 3 * len(columns)), np.uint8)  # A leading 0 means "no filter".
            scanlines[:, 1:] = rgb.reshape(len(rgb), -1)
            _write_chunk(file, b"IDAT", compressor.compress(scanlines.data))
            rows_done += len(rgb)
            progress(rows_done / len(rows))
        _write_chunk(file, b"IDAT", compressor.flush())
        _write_chunk(file, b"IEND", b"")


def _colored_rows(region_map: RegionMap, style: MapStyle, rows: Array, columns: Array) -> Iterator[Array]:
    """Yield a few rows of RGB at a time, from the top down as PNG wants. The grid's rows run upwards."""
    coloring = style.coloring(region_map)
    shared = shared_scale([region_map], style) if coloring.field else None
    colors = None if coloring.field else region_colors(coloring)[0]
    for band in reversed(split_by_chunk(rows, CHUNK)):
        parts = np.array_split(band[::-1], min(len(band), 1 + len(band) * len(columns) // _PIXELS_AT_ONCE))
        if colors is not None:
            labels = region_map.labels[band[0] : band[-1] + 1, columns[0] : columns[-1] + 1]
            for part in parts:
                yield colors.take(labels[part - band[0]], axis=0)
        elif coloring.field and shared:
            scale, _ = shared
            for part in parts:
                values = field_image(coloring.field, region_map.x[columns], region_map.y[part])
                yield scale.to_rgba(values, bytes=True)[..., :3]


def _write_chunk(file: BinaryIO, kind: bytes, data: bytes) -> None:
    file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)))
