"""Each quick way of drawing, compared with what matplotlib or a plainer method gives."""

import io
import re
import subprocess
import sys
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image
from support import random_policy

import fastregions as fr
from fastregions import draw
from fastregions.draw import animation
from fastregions.draw.figure_layout import freeze_layout, new_figure, save_figure
from fastregions.draw.shapes import add_image, add_polygons
from fastregions.draw.style import Paper
from fastregions.regions.adjacency import boundary_segments, shared_edges
from fastregions.regions.colors import pattern_colors
from fastregions.support.polygons import Polygons
from fastregions.support.progress import unwatched

WINDOW = fr.Window((-1, 3), (-0.02, 0.01))
SVG = "{http://www.w3.org/2000/svg}"
NUMBER = r"-?\d+\.?\d*"


def small_map(width=9, resolution=32):
    return fr.map_regions(random_policy([width, 7]), fr.Window((-2, 2), (-1, 3)), resolution)


def new_axes():
    return new_figure(1, 1, 3, 2, Paper(dpi=70))[1][0, 0]


def pixels_of(figure):
    figure.canvas.draw()
    return np.array(figure.canvas.buffer_rgba(), int)


def unordered(segments):
    return sorted(sorted(ends) for ends in np.round(segments, 9).tolist())


@pytest.mark.parametrize("window", [WINDOW, fr.Window((-2, 2), (-2, 2))])
def test_each_boundary_is_listed_once(window):
    m = fr.map_regions(random_policy([20, 20]), window, None)
    assert unordered(boundary_segments(m.polygons, window)) == unordered(
        shared_edges(m.polygons, window).ends
    )


@pytest.mark.parametrize(
    ("interpolation", "side"), [("nearest", 150), ("bilinear", 90), ("antialiased", 400)]
)
@pytest.mark.parametrize("x_limits", [WINDOW.x, (0, 1), (3, -1)])
def test_images_look_as_imshow_draws_them(interpolation, side, x_limits):
    x, y = np.meshgrid(*[np.linspace(0, 1, side)] * 2)
    image = np.dstack([x, y, np.sin(9 * x * y) ** 2, np.ones_like(x)])
    image = (255 * image).astype(np.uint8)
    ours, theirs = new_axes(), new_axes()
    add_image(ours, image, WINDOW, interpolation)
    theirs.imshow(
        image, origin="lower", extent=(*WINDOW.x, *WINDOW.y), aspect="auto", interpolation=interpolation
    )
    for ax in (ours, theirs):
        ax.set(xlim=x_limits, xticks=[], yticks=[])
    differences = abs(pixels_of(ours.figure) - pixels_of(theirs.figure))
    # matplotlib 3.9 stretches an image to whole pixels, which shifts it slightly.
    assert differences.mean() < 1.5 and np.percentile(differences, 99.5) < 20


def svg_shapes(path):
    """The points of each filled polygon by its colour, and all the segments."""
    groups = [group for group in ElementTree.parse(path).iter(f"{SVG}g") if "shapes" in group.get("id", "")]
    polygons, segments = {}, []
    for node in (node for group in groups for node in group):
        points = np.array(re.findall(NUMBER, node.get("d")), float).reshape(-1, 2)
        if fill := re.match("fill: (#......)", node.get("style")):
            polygons[tuple(round(255 * level) for level in to_rgb(fill[1]))] = points
        else:
            segments += points.reshape(-1, 2, 2).tolist()
    return polygons, np.array(segments)


def pdf_shapes(path):
    streams = re.findall(rb"stream\n(x\x9c.*?)\nendstream", path.read_bytes(), re.DOTALL)
    page = next(text for stream in streams if b" RG " in (text := zlib.decompress(stream))).decode()
    polygons = {}
    for fill, outline in re.findall(r"^([\d. ]+)rg \1RG (.*)b$", page, re.MULTILINE):
        color = tuple(round(255 * float(level)) for level in fill.split())
        polygons[color] = np.array(re.findall(NUMBER, outline), float).reshape(-1, 2)
    segments = re.findall(rf"^ ?({NUMBER}) +({NUMBER}) m +({NUMBER}) +({NUMBER}) l $", page, re.MULTILINE)
    return polygons, np.array(segments, float).reshape(-1, 2, 2)


@pytest.mark.parametrize("suffix", ["svg", "pdf"])
@pytest.mark.parametrize("zoom", [{}, {"x": (0.1, 0.102), "y": (-1, 3)}])
def test_vector_files_have_every_corner_in_its_place(tmp_path, suffix, zoom):
    m = small_map()
    ax = fr.plot_map(m, new_axes(), vector=True, **zoom)
    draw.save_figure(ax.figure, path := tmp_path / f"m.{suffix}")
    polygons, segments = svg_shapes(path) if suffix == "svg" else pdf_shapes(path)

    def on_page(points):
        points = ax.transData.transform(points) * 72 / ax.figure.dpi
        return points * [1, -1] + [0, 72 * ax.figure.get_figheight()] if suffix == "svg" else points

    regions = {tuple(color): region for region, color in enumerate(pattern_colors(m.patterns).tolist())}
    assert len(polygons) > 3 if zoom else len(polygons) == m.n_regions
    for color, corners in polygons.items():
        np.testing.assert_allclose(corners, on_page(m.polygons[regions[color]]), atol=1e-5)
    edges = shared_edges(m.polygons, m.window).ends
    assert len(segments) > 3 if zoom else len(segments) == len(edges)
    gaps = segments.mean(axis=1)[:, None] - on_page(edges.mean(axis=1))
    assert abs(gaps).max(axis=2).min(axis=1).max() < 1e-5


@pytest.mark.parametrize("suffix", ["svg", "pdf"])
def test_a_tight_bounding_box_writes_each_shape_once(tmp_path, suffix):
    m = small_map()
    with rc_context({"savefig.bbox": "tight"}):
        draw.save_figure(fr.plot_map(m, new_axes(), vector=True).figure, path := tmp_path / f"m.{suffix}")
    polygons, segments = svg_shapes(path) if suffix == "svg" else pdf_shapes(path)
    assert (len(polygons), len(segments)) == (m.n_regions, len(m.adjacency()))


@pytest.mark.parametrize("settings", [{}, {"axes.grid": True}, {"axes.titlelocation": "left"}])
def test_frames_are_what_a_whole_redraw_gives(tmp_path, monkeypatch, settings):
    fr.save_maps(tmp_path / "m.h5", {0: small_map(3), 1: small_map(9)})
    figures = []
    monkeypatch.setattr(animation, "freeze_layout", lambda f: (freeze_layout(f), figures.append(f)))
    with fr.open_maps(tmp_path / "m.h5") as maps, rc_context(settings):
        styles = draw.default_styles([maps[1]])
        *_, last = draw.animation_frames([("m", maps)], [0, 1], styles, Paper(dpi=50), unwatched)
        differences = abs(np.asarray(last) - pixels_of(figures[0])[..., :3])
    x, y = np.meshgrid(np.arange(last.width), np.arange(last.height, 0, -1))
    for left, bottom, right, top in (ax.bbox.extents for ax in figures[0].axes):
        from_frame = np.max([left - x, x - right, bottom - y, y - top], axis=0)
        differences[abs(from_frame) < 2] = 0  # The ticks' ends lie under the images there.
    assert not differences.any()


def test_the_default_figure_of_a_default_grid_needs_no_kernel(tmp_path):
    fr.save_maps(tmp_path / "m.h5", small_map(resolution=1024))
    script = (
        "import atexit, sys; atexit.register(lambda: print('numba' in sys.modules));"
        "from fastregions.cli.main import main; main(['render', 'm.h5', '-o', 'm.png'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["m.png", "False"]


@pytest.mark.browser
def test_a_browser_fills_a_polygon_that_has_a_tiny_side(page, tmp_path):
    """These are the corners of a CartPole agent's region, in points from the top left of its figure."""
    x = [617.508763, 658.181972, 654.614390, 638.547361, 617.497641]
    y = [146.841253, 187.212724, 179.527194, 161.391918, 146.822331]
    figure = Figure((720 / 72, 360 / 72))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, 720), ylim=(360, 0), frameon=False, xticks=[], yticks=[])
    polygons = Polygons(np.column_stack([x, y]), np.array([0, 5]), np.ones(1))
    add_polygons(ax, polygons, np.array([[255, 0, 0]], np.uint8))
    save_figure(figure, tmp_path / "m.svg")

    page.driver.set_window_size(1200, 800)
    page.driver.get((tmp_path / "m.svg").as_uri())
    screen = Image.open(io.BytesIO(page.driver.get_screenshot_as_png())).convert("RGB")
    pixels_per_point = 4 / 3
    for across, down in [(631.1, 157.3), (650, 177)]:
        assert screen.getpixel((int(across * pixels_per_point), int(down * pixels_per_point))) == (255, 0, 0)
