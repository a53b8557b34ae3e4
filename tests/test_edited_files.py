"""Map files that were changed with h5py, so that every checksum is sound."""

import shutil
from contextlib import suppress

import h5py
import numpy as np
import pytest
from support import SQUARE, lines_policy, random_policy

import fastregions as fr
from fastregions.kernels.raster.label_grids import PolygonGrid, paint_grid

EPOCH = "epochs/000000"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for method in ("exact", "sample"):
        m = fr.map_regions(
            random_policy([5, 4], normalizer=fr.Normalizer([0, 0], [1, 1], 0.9)), SQUARE, 24, method
        )
        m.trajectories = fr.Trajectories(np.eye(4, 2) / 2, [0, 2, 4], np.ones((4, 1)), np.ones(4))
        fr.save_maps(folder / f"{method}.h5", m)
    return folder


def edit(path, name, change):
    """`change` takes the array or the attribute `GROUP@NAME`, and gives another or None."""
    with h5py.File(path, "r+") as file:
        group, at, attribute = name.partition("@")
        holder, key = (file[group].attrs, attribute) if at else (file, name)
        value = change(holder[key][()] if isinstance(holder[key], h5py.Dataset) else holder[key])
        del holder[key]
        if value is not None:
            holder[key] = value


def with_entry(index, value):
    def change(values):
        values[index] = value
        return values

    return change


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("/polygons/offsets", with_entry(3, 10**9)),
        ("/polygons/offsets", with_entry(3, -5)),
        ("/polygons/vertices", lambda values: values[:-7]),
        ("/polygons/vertices", with_entry(5, np.nan)),
        ("/polygons/vertices", with_entry(5, 1e300)),
        ("/polygons/vertices", lambda values: values / 2),
        ("/polygons/areas", lambda values: values[:-1]),
        ("/polygons/areas", lambda values: values[::-1]),
        ("/patterns", lambda values: values[:-1]),
        ("/patterns", lambda values: values[::-1]),
        ("/pixel_counts", with_entry(0, 9999)),
        ("/labels", with_entry((0, 0), 255)),
        ("/labels", lambda values: values[1:]),
        ("/trajectories/states", lambda values: values[:, :1]),
        ("/trajectories/rewards", lambda values: values[:1]),
        ("/policy/weight_1", lambda values: None),
        ("@n_regions", lambda value: value + 1),
        ("@n_bits", lambda value: value + 1),
        ("@cell_kind", lambda value: "sign"),
        ("@epoch", lambda value: 7),
        ("", lambda value: None),
    ],
)
def test_an_edit_is_refused(name, change, sound, tmp_path, cli):
    edit(path := shutil.copy(sound / "exact.h5", tmp_path / "m.h5"), EPOCH + name, change)
    with pytest.raises(fr.DataError, match=r"m\.h5: .* is damaged"):
        use_everything(path)
    if "polygons" in name or not name:
        result = cli("render", path, "-o", tmp_path / "m.png")
        assert result.status == 1 and "is damaged" in result.err


def use_everything(path):
    with fr.open_maps(path) as maps:
        m = maps[maps.epochs[0]]
        if m.polygons:
            paint_grid(PolygonGrid(m.polygons.vertices, m.polygons.offsets, 64, 64), np.dtype(np.uint32), 1)
        return m.patterns[m.labels[:]], fr.summarize(maps), fr.region_table(m), m.x, m.fingerprint


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ["exact", "sample"])
def test_fuzzing_yields_only_our_errors(method, sound, tmp_path):
    rng, path, names, opened = np.random.default_rng(0), tmp_path / "m.h5", ["x", "y"], 0
    with h5py.File(sound / f"{method}.h5") as file:
        file[EPOCH].visit(lambda name: names.append(f"{EPOCH}/{name}"))
        names += [f"{group}@{name}" for group in ("/", EPOCH) for name in file[group].attrs]

    def change(value):
        if np.ndim(value) == 0 or isinstance(value, h5py.Group) or rng.random() < 0.15:
            return [None, -1, 0, 10**12, 2.5, "text", "[]", "{}", np.ones((2, 2)), h5py.Empty("f")][
                rng.integers(10)
            ]
        spoilt = value.astype(rng.choice([value.dtype, value.dtype, "f8", "i8", "u1"]))
        spoilt.flat[rng.integers(value.size)] = np.array([0, 1, -1, 1e9, np.nan, np.inf, 0.3]).astype(
            spoilt.dtype
        )[rng.integers(7)]
        return [
            spoilt,
            spoilt,
            value[:-1],
            value[:0],
            value[::-1],
            value.T,
            value[None],
            np.r_[value, value],
        ][rng.integers(8)]

    for _ in range(500):
        edit(shutil.copy(sound / f"{method}.h5", path), rng.choice(names), change)
        with suppress(fr.FastRegionsError):
            use_everything(path)
            opened += 1
    assert 10 < opened < 250


def test_the_fill_kernel_survives_rows_that_nothing_covers():
    strip = fr.map_regions(lines_policy([(0, 1, 0)]), SQUARE, None).polygons[0]
    labels = paint_grid(PolygonGrid(strip, np.array([0, 4]), 9, 8), np.dtype(np.uint32), 1)
    assert labels.shape == (8, 9) and not labels.any()


def test_sound_files_pass_wherever_their_windows_lie(tmp_path):
    for x, y in (((1e9, 1e9 + 1), (-1e-30, 1e-30)), ((-1e80, 1e80), (5, 5.000001))):
        policy = random_policy(
            [30, 30], normalizer=fr.Normalizer(np.mean([x, y], axis=1), np.ptp([x, y], axis=1) / 2)
        )
        fr.save_maps(tmp_path / "m.h5", m := fr.map_regions(policy, fr.Window(x, y), 16), force=True)
        assert len(use_everything(tmp_path / "m.h5")[2]["area"]) == m.n_regions > 500
