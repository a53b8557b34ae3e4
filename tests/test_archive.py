"""Files written by released versions keep opening. Never regenerate them; add new ones."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastregions as fr

ARCHIVE = Path(__file__).parent / "archive"
EXPECTED = json.loads((ARCHIVE / "v1.json").read_text())


def test_the_version_1_checkpoint():
    policy = fr.load_policy(ARCHIVE / "checkpoint-v1.safetensors")
    assert (policy.info.epoch, policy.info.env, policy.hidden) == (100, "fastregions/PointMass-v0", (4, 4))
    np.testing.assert_allclose(policy.act(EXPECTED["states"]), EXPECTED["actions"])
    assert fr.map_regions(policy, resolution=None).n_regions == EXPECTED["n_regions"]


def test_the_version_1_map():
    with fr.open_maps(ARCHIVE / "maps-v1.h5") as maps:
        assert (maps.epochs, maps.resolution, maps.window) == (
            [100],
            (48, 32),
            fr.Window((-50, 150), (-20, 20)),
        )
        m = maps[100]
        again = fr.map_regions(m.policy, maps.window, maps.resolution)
        assert m.n_regions == EXPECTED["n_regions"] and m.n_sampled_regions == again.n_sampled_regions
        for name in ("labels", "patterns", "pixel_counts", "areas"):
            np.testing.assert_allclose(getattr(m, name), getattr(again, name))
        assert [len(m.polygons[region]) for region in range(m.n_regions)] == np.diff(
            again.polygons.offsets
        ).tolist()
        np.testing.assert_allclose(m.policy.act(EXPECTED["states"]), EXPECTED["actions"])
        assert fr.summarize(maps)[0]["return"] == pytest.approx(EXPECTED["return"])
