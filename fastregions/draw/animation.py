"""GIF and MP4 over epochs."""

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
from .figure_layout import add_legend, lay_out, new_figure, set_caption
from .map_panels import are_alike, name_panels, share_colorbar, shared_and_own
from .map_plot import add_grey_key, draw_map
from .style import MapStyle, Paper

_SCALE_SAMPLES = 12


def animation_frames(
    runs: Sequence[tuple[str, MapFile]],
    epochs: Sequence[int],
    style: MapStyle,
    paper: Paper,
    progress: Progress,
    columns: int | None = None,
) -> Iterator[Array]:
    """An RGB image per epoch, runs side by side. A run that lacks the epoch shows its latest before it."""
    columns = min(len(runs), columns or 3)
    figure, grid = new_figure(-(-len(runs) // columns), columns, 5.0, 4.3, paper)
    axes = list(grid.flat)[: len(runs)]
    for spare in list(grid.flat)[len(runs) :]:
        spare.set_visible(False)
    step = max(1, len(epochs) // _SCALE_SAMPLES)

    def at(maps: MapFile, epoch: int) -> RegionMap:
        return maps[maps.epochs[max(0, bisect_right(maps.epochs, epoch) - 1)]]

    samples = [[at(maps, epoch) for epoch in epochs[::-step]] for _, maps in runs]
    if are_alike(everything := [each for sample in samples for each in sample], style):
        styles = [share_colorbar(figure, grid, everything, style)] * len(runs)
    else:
        styles = [share_colorbar(figure, np.array([[ax]]), own, style) for ax, own in zip(axes, samples)]
    names = name_panels(figure, paper, [name for name, _ in runs])
    note, slices = shared_and_own([slice_text(at(maps, epochs[-1])) for _, maps in runs])
    for done, epoch in enumerate(epochs):
        for (_, maps), name, where, ax, own_style in zip(runs, names, slices, axes, styles):
            # Removing what was drawn is much quicker than clearing the Axes, ticks and all.
            for artist in [*ax.images, *ax.collections, *ax.lines, *ax.patches]:
                artist.remove()
            draw_map(region_map := at(maps, epoch), ax, own_style)
            stage = stage_text(region_map, len(maps))
            set_caption(ax, name, where, joined(stage, ax.get_title(), by=": "), y=1.0)
        if done == 0:  # only once, or the frame would shift with each title
            add_grey_key(axes[-1], style.coloring(region_map))
            add_legend(figure, axes, note)
            lay_out(figure)
        figure.canvas.draw()
        yield np.array(figure.canvas.buffer_rgba())[..., :3]  # type: ignore[attr-defined]
        progress((done + 1) / len(epochs))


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
        import imageio_ffmpeg  # noqa: PLC0415 (an extra)
    except ImportError:
        raise missing_extra("MP4", "video") from None
    first = next(images)
    height, width = (side - side % 2 for side in first.shape[:2])  # H.264 needs even sides
    with replacing(path) as temporary:
        video = imageio_ffmpeg.write_frames(
            str(temporary.absolute()),
            (width, height),
            fps=fps,
            quality=7,
            macro_block_size=2,
            output_params=["-f", "mp4"],
        )
        try:
            video.send(None)
            video.send(first[:height, :width].tobytes())
            for image in images:
                video.send(image[:height, :width].tobytes())
        finally:
            video.close()
        if b"moov" not in temporary.read_bytes():  # the index, which ffmpeg writes last
            raise OutputError(f"{path}: ffmpeg couldn't finish it. Check the free space.")


frames = animation_frames  # TEMP-ALIAS
