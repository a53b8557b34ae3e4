"""Animations of maps over epochs, as GIF or MP4."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import OutputError, missing_extra
from ..regions.region_map import RegionMap
from ..store.reader import MapFile
from ..support.arrays import Array
from ..support.atomic import replacing
from ..support.progress import Progress
from .captions import joined, slice_text, stage_text
from .figure_layout import add_legend, freeze_layout, new_figure, set_caption
from .map_panels import can_share_scale, factor_out, name_panels, share_colorbar
from .map_plot import add_grey_key, draw_map
from .style import MapStyle, Paper

_SCALE_SAMPLES = 12  # the colour scale is fitted to about this many epochs


def animation_frames(
    runs: Sequence[tuple[str, MapFile]],
    epochs: Sequence[int],
    style: MapStyle,
    paper: Paper,
    progress: Progress,
    columns: int | None = None,
) -> Iterator[Array]:
    """Yield an RGB image for each epoch, with a panel for each (name, map file) of `runs`."""
    names, files = zip(*runs)
    columns = min(len(runs), columns or 3)
    figure, grid = new_figure(math.ceil(len(runs) / columns), columns, 5.0, 4.3, paper)
    axes = list(grid.flat[: len(runs)])
    for unused in grid.flat[len(runs) :]:
        unused.set_visible(False)

    stride = max(1, len(epochs) // _SCALE_SAMPLES)
    sampled_epochs = epochs[::-stride]  # counted back from the last, so that it is always among them
    samples = [[_map_at(file, epoch) for epoch in sampled_epochs] for file in files]
    all_samples = list(itertools.chain(*samples))
    if can_share_scale(all_samples, style):
        styles = [share_colorbar(figure, grid, all_samples, style)] * len(runs)
    else:
        styles = [share_colorbar(figure, np.array([[ax]]), maps, style) for ax, maps in zip(axes, samples)]
    captions = name_panels(figure, paper, names)
    shared_note, slice_notes = factor_out([slice_text(_map_at(file, epochs[-1])) for file in files])

    for frame, epoch in enumerate(epochs):
        for file, ax, panel_style, caption, slice_note in zip(files, axes, styles, captions, slice_notes):
            # Removing what was drawn is much quicker than clearing the Axes, ticks and all.
            for artist in [*ax.images, *ax.collections, *ax.lines, *ax.patches]:
                artist.remove()
            region_map = _map_at(file, epoch)
            draw_map(region_map, ax, panel_style)
            stage = stage_text(region_map, len(file))
            set_caption(ax, caption, slice_note, joined(stage, ax.get_title(), by=": "), y=1.0)
        if frame == 0:  # Laid out again, the panels would shift with each new title.
            add_grey_key(axes[-1], style.coloring(region_map))
            add_legend(figure, axes, shared_note)
            freeze_layout(figure)
        figure.canvas.draw()
        yield np.array(figure.canvas.buffer_rgba())[..., :3]  # type: ignore[attr-defined]
        progress((frame + 1) / len(epochs))


def _map_at(file: MapFile, epoch: int) -> RegionMap:
    """The file's map of this epoch. If it has none, its latest map before that, or else its first."""
    return file[file.epochs[max(0, bisect_right(file.epochs, epoch) - 1)]]


def write_gif(images: Iterator[Array], path: Path, fps: float) -> None:
    first, *rest = (
        Image.fromarray(image).quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
        for image in images
    )
    with replacing(path) as temporary:
        first.save(
            temporary, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0, optimize=False
        )


def write_mp4(images: Iterator[Array], path: Path, fps: float) -> None:
    try:
        import imageio_ffmpeg  # noqa: PLC0415 (an optional dependency)
    except ImportError:
        raise missing_extra("MP4", "video") from None
    first = next(images)
    height, width = (side - side % 2 for side in first.shape[:2])  # H.264 needs even sides.
    settings = {"fps": fps, "quality": 7, "macro_block_size": 2, "output_params": ["-f", "mp4"]}
    with replacing(path) as temporary:
        video = imageio_ffmpeg.write_frames(str(temporary.absolute()), (width, height), **settings)
        try:
            video.send(None)  # starts ffmpeg
            for image in itertools.chain([first], images):
                video.send(image[:height, :width].tobytes())
        finally:
            video.close()
        if b"moov" not in temporary.read_bytes():  # the file's index, which ffmpeg writes last
            raise OutputError("ffmpeg couldn't finish it. Check the free space.", source=path)
