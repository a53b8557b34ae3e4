"""Animations of maps over epochs, as GIF or MP4."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from ..errors import OutputError, missing_extra
from ..regions.region_map import RegionMap
from ..store.reader import MapFile
from ..support.atomic import replacing
from ..support.progress import Progress
from ..support.threads import map_in_order, thread_count
from .captions import joined, slice_notes, stage_text
from .figure_layout import add_legend, freeze_layout, set_caption
from .line_plot import with_shared_height
from .map_panels import can_share_scale, name_panels, share_colorbar
from .map_plot import add_grey_key, draw_map
from .panel_grid import hide_empty_panels, new_blocks
from .shared_work import SharedWork
from .style import MapStyle, Paper

_SCALE_SAMPLES = 12  # the colour scale is fitted to about this many epochs
_PANEL_SIZE = (5.0, 4.3)  # inches


class _AnimatedPanel(NamedTuple):
    ax: Axes
    run: int
    style: MapStyle


class _FrameCanvas:
    """Draws frames by blitting: what surrounds the panels is drawn once, and copied into each frame."""

    def __init__(self, figure: Figure, axes: Sequence[Axes]) -> None:
        self._canvas: Any = figure.canvas
        self._axes = axes
        self._scales: list[Any] = []  # what the background shows of each Axes
        self._background = None

    def image(self) -> Image.Image:
        """The figure as it is now, in RGB."""
        if rcParams["axes.grid"]:  # Its lines lie between the layers of a panel.
            self._canvas.draw()
        else:
            self._draw_panels()
        return Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")

    def _draw_panels(self) -> None:
        changing = [artist for ax in self._axes for artist in sorted(_foreground(ax), key=Artist.get_zorder)]
        scales = [(ax.get_xlim(), ax.get_ylim(), ax.get_xlabel(), ax.get_ylabel()) for ax in self._axes]
        if scales != self._scales:
            self._scales = scales
            self._draw_background(changing)
        self._canvas.restore_region(self._background)
        for artist in changing:
            self._canvas.figure.draw_artist(artist)

    def _draw_background(self, left_out: Sequence[Artist]) -> None:
        hidden = [artist for artist in left_out if artist.get_visible()]
        for artist in hidden:
            artist.set_visible(False)
        self._canvas.draw()
        for artist in hidden:
            artist.set_visible(True)
        self._background = self._canvas.copy_from_bbox(self._canvas.figure.bbox)


def _foreground(ax: Axes) -> list[Artist]:
    """What has been drawn on the Axes, with its frame and titles."""
    return [artist for artist in ax.get_children() if artist not in (ax.patch, ax.xaxis, ax.yaxis)]


def animation_frames(
    runs: Sequence[tuple[str, MapFile]],
    epochs: Sequence[int],
    styles: Sequence[MapStyle],
    paper: Paper,
    progress: Progress,
    columns: int | None = None,
) -> Iterator[Image.Image]:
    """Yield an RGB image for each epoch, with a panel in each style for each (name, map file) of `runs`."""
    names, files = zip(*runs)
    across = min(len(runs), columns or 3)
    shape = (math.ceil(len(runs) / across), across)
    figure, blocks = new_blocks(len(styles), shape, paper, columns, _PANEL_SIZE)

    stride = max(1, len(epochs) // _SCALE_SAMPLES)
    sampled_epochs = epochs[::-stride]  # counted back from the last, so that it is always among them
    samples = [[_map_at(file, epoch) for epoch in sampled_epochs] for file in files]
    panels = [
        panel for block, style in zip(blocks, styles) for panel in _add_scales(figure, block, samples, style)
    ]
    axes = [panel.ax for panel in panels]
    hide_empty_panels(figure, axes)
    captions = name_panels(figure, paper, names)
    canvas = _FrameCanvas(figure, axes)

    for frame, epoch in enumerate(epochs):
        maps = [_map_at(file, epoch) for file in files]
        shared_note, own_notes = slice_notes(maps, over_epochs=len(epochs) > 1)
        shared = [SharedWork() for _ in maps]
        for index, (ax, run, style) in enumerate(panels):
            # Removing what was drawn is much quicker than clearing the Axes, ticks and all.
            for artist in [*ax.images, *ax.collections, *ax.lines, *ax.patches]:
                artist.remove()
            draw_map(maps[run], ax, style, shared=shared[run])
            title = joined(stage_text(maps[run], len(files[run])), ax.get_title(), by=": ")
            set_caption(ax, captions[run], own_notes[run] if index < len(runs) else "", title, y=1.0)
        if frame == 0:  # Laid out again, the panels would shift with each new title.
            add_grey_key(axes[0], styles[0].coloring(maps[0]))
            add_legend(figure, axes, shared_note)
            freeze_layout(figure)
        yield canvas.image()
        progress((frame + 1) / len(epochs))


def _add_scales(
    figure: Figure, block: Any, samples: Sequence[Sequence[RegionMap]], style: MapStyle
) -> list[_AnimatedPanel]:
    """Give a block its colour bars, which stay the same in every frame. `samples` has maps of each run."""
    all_samples = list(itertools.chain(*samples))
    style = with_shared_height(all_samples, style)
    axes = block.flat[: len(samples)]
    if can_share_scale(all_samples, style):
        styles = [share_colorbar(figure, block, all_samples, style)] * len(samples)
    else:
        styles = [share_colorbar(figure, np.array([[ax]]), maps, style) for ax, maps in zip(axes, samples)]
    return [_AnimatedPanel(ax, run, styles[run]) for run, ax in enumerate(axes)]


def _map_at(file: MapFile, epoch: int) -> RegionMap:
    """The file's map of this epoch. If it has none, its latest map before that, or else its first."""
    return file[file.epochs[max(0, bisect_right(file.epochs, epoch) - 1)]]


def _with_palette(image: Image.Image) -> Image.Image:
    return image.quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)


def write_gif(images: Iterator[Image.Image], path: Path, fps: float) -> None:
    first, *rest = map_in_order(_with_palette, images, min(2, thread_count()))  # while the next are drawn
    with replacing(path) as temporary:
        first.save(
            temporary, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0, optimize=False
        )


def write_mp4(images: Iterator[Image.Image], path: Path, fps: float) -> None:
    try:
        import imageio_ffmpeg  # noqa: PLC0415 (an optional dependency)
    except ImportError:
        raise missing_extra("MP4", "video") from None
    first = next(images)
    width, height = (side - side % 2 for side in first.size)  # H.264 needs even sides.
    settings = {"fps": fps, "quality": 7, "macro_block_size": 2, "output_params": ["-f", "mp4"]}
    with replacing(path) as temporary:
        video = imageio_ffmpeg.write_frames(str(temporary.absolute()), (width, height), **settings)
        try:
            video.send(None)  # starts ffmpeg
            for image in itertools.chain([first], images):
                video.send(image.crop((0, 0, width, height)).tobytes())
        finally:
            video.close()
        if b"moov" not in temporary.read_bytes():  # the file's index, which ffmpeg writes last
            raise OutputError("ffmpeg couldn't finish it. Check the free space.", source=path)
