"""Networks, files and checks that many tests use."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import oracles
import pytest

import fastregions as fr
from fastregions.cli.main import main

SQUARE = fr.Window(x=(-1, 1), y=(-1, 1))
COMMAND = [sys.executable, "-m", "fastregions"]


def random_layers(hidden, seed=0, inputs=2, outputs=1, bias=0.3):
    rng = np.random.default_rng(seed)
    return [
        (rng.normal(0, (2 / fan_in) ** 0.5, (width, fan_in)), bias * rng.normal(size=width))
        for fan_in, width in pairwise([inputs, *hidden, outputs])
    ]


def random_policy(hidden, seed=0, activation="relu", inputs=2, outputs=1, **options):
    return fr.Policy.from_layers(random_layers(hidden, seed, inputs, outputs), activation, **options)


def lines_policy(lines, output=None, **options):
    """One hidden layer, with a unit a*x + b*y + c for each (a, b, c)."""
    lines = np.array(lines, float)
    output = np.ones((1, len(lines))) if output is None else np.array(output, float)
    return fr.Policy.from_layers([(lines[:, :-1], lines[:, -1]), (output, None)], **options)


def save_npz(path, layers):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.savez(
            file, **{f"{name}{i}": part for i, layer in enumerate(layers) for name, part in zip("Wb", layer)}
        )
    return path


def viewer_of(folder, *given):
    """Render a page. Maps, and dicts of them by epoch, are saved first; all else is an argument."""
    folder.mkdir(exist_ok=True)
    arguments = []
    for place, each in enumerate(given):
        if isinstance(each, fr.RegionMap | dict):
            fr.save_maps(folder / f"m{place}.h5", each, force=True)
            each = folder / f"m{place}.h5"
        arguments.append(str(each))
    with pytest.raises(SystemExit) as stop:
        main(["render", *arguments, "-o", str(folder / "view.html"), "--force"])
    assert stop.value.code == 0
    return folder / "view.html"


def run_python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=240,
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def datasets(path):
    """Everything in a map file but its provenance, read with plain h5py."""
    import h5py

    found = {}

    def visit(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = (item.shape, str(item.dtype), np.asarray(item[()]).tobytes())
        else:
            found[name] = {key: str(value) for key, value in item.attrs.items()}

    with h5py.File(path) as file:
        file["epochs"].visititems(visit)
        return found | {"window": file.attrs["window"]}


def check_map(m, layers, activate=lambda z: np.maximum(z, 0), scaling=None):
    """The invariants of every map, and its grid against a forward pass."""
    rows = [row.tobytes() for row in m.patterns]
    assert rows == sorted(set(rows)) and len(rows) == m.n_regions
    assert m.labels.dtype == np.min_scalar_type(m.n_regions - 1)
    assert np.array_equal(m.pixel_counts, np.bincount(m.labels.ravel(), minlength=m.n_regions))
    assert m.n_sampled_regions == len(np.unique(m.labels))
    height, width = m.labels.shape
    points = oracles.pixel_centres(m.window.x, m.window.y, width, height)
    bits, _, margin = oracles.forward(layers, m.window.states(points), activate, scaling)
    wrong = (np.packbits(bits, axis=1) != m.patterns[m.labels.ravel()]).any(axis=1)
    assert not (wrong & (margin > 1e-10)).any()
    if m.polygons is None:
        assert m.n_sampled_regions == m.n_regions
        return
    assert (m.polygons.areas > 0).all()
    assert abs(m.polygons.areas.sum() / m.window.area - 1) < 1e-12
    sides = np.ptp([m.window.x, m.window.y], axis=1)
    # Even a centre on a boundary must go to a polygon that holds it.
    regions = m.labels.ravel().astype(int)
    first, sizes = m.polygons.offsets[regions], np.diff(m.polygons.offsets)[regions]
    corners = m.polygons.vertices / sides
    for corner in range(sizes.max()):
        start, end = corners[first + corner % sizes], corners[first + (corner + 1) % sizes]
        edges, offsets = end - start, points / sides - start
        assert (edges[:, 0] * offsets[:, 1] - edges[:, 1] * offsets[:, 0] > -1e-9).all()
