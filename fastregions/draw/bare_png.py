"""A PNG with one pixel per grid cell and nothing else, written in bands so that any size fits in memory."""

import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from ..errors import SettingsError
from ..regions.region_map import RegionMap
from ..support.arrays import CHUNK
from ..support.atomic import replacing
from ..support.progress import Progress
from .map_images import field_image, zoomed_view
from .map_panels import shared_scale
from .palettes import region_colors
from .style import MapStyle

_PIXELS_AT_ONCE = 1 << 21


def _chunk(file: BinaryIO, kind: bytes, data: bytes) -> None:
    file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)))


def write_pixels(region_map: RegionMap, path: Path, style: MapStyle, progress: Progress) -> None:
    """Imaging libraries want the whole picture in memory, which at 65,536² is 12 GiB."""
    view = zoomed_view(region_map.window, style.x, style.y)
    columns, rows = (
        np.flatnonzero((centres >= low) & (centres <= high))
        for centres, (low, high) in ((region_map.x, view.x), (region_map.y, view.y))
    )
    if not len(rows) or not len(columns):
        raise SettingsError("there is no pixel of the grid to draw. Map with a resolution, or zoom out.")
    colors = style.coloring(region_map)
    scale = shared_scale([region_map], style)
    palette = None if colors.field else region_colors(colors)[0]
    compressor = isal_zlib.compressobj(1)
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        _chunk(file, b"IHDR", struct.pack(">IIBBBBB", len(columns), len(rows), 8, 2, 0, 0, 0))
        # PNG rows run downwards, and the grid's upwards.
        for band in reversed(np.split(rows, np.flatnonzero(np.diff(rows // CHUNK)) + 1)):
            if palette is not None:
                labels = region_map.labels[band[0] : band[-1] + 1, columns[0] : columns[-1] + 1]
            for part in np.array_split(
                band[::-1], min(len(band), 1 + len(band) * len(columns) // _PIXELS_AT_ONCE)
            ):
                if palette is not None:
                    rgb = palette.take(labels[part - band[0]], axis=0)
                elif scale and colors.field:
                    values = field_image(colors.field, region_map.x[columns], region_map.y[part])
                    rgb = scale.colors.to_rgba(values, bytes=True)[..., :3]
                lines = np.zeros((len(part), 1 + 3 * len(columns)), np.uint8)  # each starts with filter 0
                lines[:, 1:] = rgb.reshape(len(part), -1)
                _chunk(file, b"IDAT", compressor.compress(lines.data))
            progress((rows[-1] + 1 - band[0]) / len(rows))
        _chunk(file, b"IDAT", compressor.flush())
        _chunk(file, b"IEND", b"")
