"""Regions of boxes, against rational arithmetic, known counts and the 2-D cutter."""

import json
import math

import numpy as np
import pytest
from box_oracle import rational_patterns
from hypothesis import given, settings
from hypothesis import strategies as st
from support import lines_policy, random_layers, random_policy, save_npz
from test_control import with_head
from test_load_graphs import MODULES

import fastregions as fr
from fastregions.kernels.boxes import box_driver
from fastregions.mapping import box_regions


def cube(size):
    return fr.Box([-1] * size, [1] * size)


def check_regions(policy, box, **options):
    found = fr.enumerate_regions(policy, box, volumes=True, **options)
    assert found.n_regions == fr.count_regions(policy, box, **options)
    assert np.array_equal(found.locate(found.points), np.arange(found.n_regions))
    assert box.contains(found.points).all()
    assert found.volumes.min() > 0 and found.volumes.sum() == pytest.approx(box.volume, rel=1e-9)
    return found


def awkward_layers(kind, seed, size):
    rng = np.random.default_rng(seed)
    layers = random_layers([5, 3] if size == 3 else [4, 2], seed, size)
    if kind == "zero biases":
        return [(weight, 0 * bias) for weight, bias in layers]
    if kind == "whole":  # duplicate, parallel and dead units, and planes along faces and through corners
        return [
            (1.0 * rng.integers(-1, 2, weight.shape), 1.0 * rng.integers(-1, 2, len(bias)))
            for weight, bias in layers
        ]
    (weight, bias), (second, second_bias), last = layers
    if kind == "duplicates":
        weight[1], bias[1] = -2 * weight[0], -2 * bias[0]
        weight[2], bias[2] = weight[0], bias[0]
    scales = 2.0 ** rng.integers(-40, 40, len(bias)) if kind == "rescaled" else np.ones(len(bias))
    return [(weight * scales[:, None], bias * scales), (second / scales, second_bias), last]


@pytest.mark.parametrize("kind", ["generic", "zero biases", "whole", "duplicates", "rescaled"])
@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([3, 3, 4]), st.sampled_from([0.0, 0.5]))
def test_against_rational_arithmetic(kind, seed, size, slope):
    layers = awkward_layers(kind, seed, size)
    box = fr.Box([-1.0] * size, [1.0] * (size - 1) + [2.0])
    found = check_regions(fr.Policy.from_layers(layers, f"leaky_relu:{slope}"), box)
    assert [row.tobytes() for row in found.patterns] == rational_patterns(layers, box.low, box.high, slope)


@pytest.mark.parametrize(
    ("size", "hidden", "count"),
    [
        *((3, [16] * 2, 3104), (3, [32] * 2, 19_410), (3, [64] * 2, 164_119), (3, [32] * 4, 135_075)),
        *((4, [16] * 2, 14_615), (4, [32] * 2, 391_868), (5, [16] * 2, 159_306), (6, [16] * 2, 344_340)),
    ],
)
def test_the_reference_counts(size, hidden, count):
    assert fr.count_regions(random_policy(hidden, 7, inputs=size), cube(size)) == count


@pytest.mark.parametrize(("size", "count"), [(3, 12), (3, 200), (4, 40), (6, 13)])
def test_planes_through_one_point(size, count):
    normals = np.random.default_rng(0).normal(size=(count, size))
    if count > 12:  # Two of the planes are all but the same.
        normals[1] = normals[0] + 1e-6 * normals[1]
    policy = lines_policy(np.c_[normals, np.zeros(count)])
    box = fr.Box([-0.3] * size, [1.1] * size)
    expected = 2 * sum(math.comb(count - 1, k) for k in range(size))
    assert check_regions(policy, box).n_regions == expected
    assert count != 12 or expected == 134


@pytest.mark.parametrize("seed", range(3))
def test_an_untrained_network_is_a_fan_whatever_the_box(seed):
    policy = fr.Policy.from_layers(random_layers([24, 24, 12], seed, 4, bias=0))
    counts = {
        fr.count_regions(policy, box) for box in (cube(4), fr.Box([-0.01, -3, -0.2, -1], [7, 0.3, 0.9, 50]))
    }
    assert len(counts) == 1


def test_the_real_pendulum(agents, cli):
    done = cli("count", agents[0] / "sac/Pendulum-v1.zip", "--env", "Pendulum-v1", "--format", "json")
    (row,) = json.loads(done.out)
    assert (row["n_regions"], row["high"], row["ratio"]) == (119_852, [1, 1, 8], row["visited"] / 119_852)


@pytest.mark.parametrize("activation", ["relu", "hardtanh", "relu6"])
def test_a_slice_equals_the_2d_cutters(activation):
    policy = random_policy(
        [20, 20], 1, activation, 5, normalizer=fr.Normalizer(np.arange(5), [1, 1e-9, 2, 1, 0.3], 2.0)
    )
    m = fr.map_regions(policy, fr.Window((-3, 3), (2, 5), axes=(0, 4), at=[0, 7, 1, -9, 0]), None)
    found = check_regions(policy, fr.Box([-3, 7, 1, -9, 2], [3, 7, 1, -9, 5]))
    assert np.array_equal(found.patterns, m.patterns)
    np.testing.assert_allclose(found.volumes, m.areas, rtol=1e-6, atol=1e-13)


def test_every_kind_of_piecewise_linear_network():
    policies = [policy for module in MODULES.values() if (policy := fr.load_policy(module)).piecewise_linear]
    states = np.random.default_rng(0).uniform(-1, 1, (300, 3))
    assert len(policies) > 5
    for policy in policies:
        assert (check_regions(policy, cube(3)).locate(states) >= 0).all()


@pytest.mark.parametrize("bias", [0, 0.3])
def test_half_spaces_and_laws(bias):
    policy = fr.Policy.from_layers(
        random_layers([6, 5], 0, 4, bias=bias), normalizer=fr.Normalizer([0] * 4, [1, 2, 3, 4], 0.8)
    )
    box = fr.Box([-1, 0, -2, -3], [2, 0, 3, 1])
    found = check_regions(policy, box)
    states = np.random.default_rng(0).uniform(box.low, box.high, (3000, 4))
    regions = found.locate(states)
    for region in range(found.n_regions):
        normals, limits = found.halfspaces(region)
        assert np.array_equal((states @ normals.T <= limits).all(axis=1), regions == region)
        assert len(np.unique(normals.round(9), axis=0)) == len(normals)
    gains, offsets = found.affine_law(regions)
    np.testing.assert_allclose(
        np.einsum("nod,nd->no", gains, states) + offsets, policy.output(states), atol=1e-12
    )
    np.testing.assert_allclose(
        np.bincount(regions, minlength=found.n_regions) / 3000, found.volumes / box.volume, atol=0.02
    )


def test_threads_and_buffers_change_nothing(monkeypatch):
    policy = random_policy([12, 12], inputs=4)
    expected = check_regions(policy, cube(4), threads=1)
    monkeypatch.setattr(box_regions, "FIRST_TASK", 7)
    monkeypatch.setattr(box_regions, "REGIONS_PER_TASK", 7)
    monkeypatch.setattr(box_driver, "DEPTHS", 1)
    monkeypatch.setattr(box_driver, "VERTICES", 1)
    found = check_regions(policy, cube(4), threads=2)
    for name in ("patterns", "points", "volumes"):
        assert np.array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize("name", ["clip", "tanh", "clipped tanh", "linear"])
@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_lipschitz_on_a_box(name, norm):
    policy = with_head(name, 2, 3)
    rng = np.random.default_rng(0)
    on_slice = fr.lipschitz(policy, fr.Window((-2, 2), (-1, 3), (0, 2), [0, 0.5, 0]), norm)
    assert fr.lipschitz(policy, fr.Box([-2, 0.5, -1], [2, 0.5, 3]), norm) == pytest.approx(on_slice)
    box = fr.Box([-2, -2, -1], [2, 2, 3])
    found = fr.lipschitz(policy, box, norm)
    states = np.r_[found.state + 1e-7 * rng.normal(size=(50, 3)), rng.uniform(box.low, box.high, (5000, 3))]
    slopes = (
        np.stack([policy.act(states + step) - policy.act(states) for step in 1e-9 * np.eye(3)], axis=2) / 1e-9
    )
    steepest = np.linalg.norm(slopes, norm, axis=(1, 2))
    assert steepest[50:].max() <= found * 1.001
    assert found.is_bound or steepest[:50].max() >= 0.999 * found


def test_the_estimate_is_unbiased_and_its_interval_covers():
    policy = random_policy([16, 16], 7, inputs=3)
    count = 3104
    trials = np.array([fr.estimate_regions(policy, cube(3), 2048, seed=seed) for seed in range(200)])
    assert trials[:, 0].mean() == pytest.approx(count, rel=0.01)
    assert 0.91 <= ((trials[:, 1] <= count) & (count <= trials[:, 2])).mean() <= 0.99


@pytest.mark.parametrize(
    ("policy", "corners", "message"),
    [
        (random_policy([3], activation="tanh", inputs=3), ([-1] * 3, [1] * 3), "isn't piecewise linear"),
        (random_policy([3], inputs=3), ([-1, -1, -np.inf], [1] * 3), "unbounded on axis 2"),
        (random_policy([3], inputs=3), ([-1, 2, -1], [1] * 3), "axis 1 range 2 .. 1 is reversed"),
        (random_policy([3], inputs=3), ([-1] * 4, [1] * 4), "the box has 4"),
        (random_policy([3], inputs=7), ([-1] * 7, [1] * 7), "at most 6"),
        (random_policy([256, 256], inputs=4), ([-1] * 4, [1] * 4), "an estimated"),
    ],
)
def test_what_is_refused(policy, corners, message):
    with pytest.raises(fr.FastRegionsError, match=message):
        fr.count_regions(policy, fr.Box(*corners))


def test_the_command(cli, tmp_path):
    paths = [save_npz(tmp_path / f"model_{epoch}.npz", random_layers([6], epoch, 3)) for epoch in (9, 10)]
    states = np.random.default_rng(0).uniform(-2, 2, (200, 3))
    np.save(tmp_path / "t.npy", states)
    command = ["count", *paths, "--activation", "relu", "--format", "json"]
    assert "--low and --high" in cli(*command).err
    rows = json.loads(cli(*command, "--low", -1, "--high", "1,1,1", "--trajectories", tmp_path / "t.npy").out)
    policy = fr.load_policy(paths[1], "relu")
    inside = states[abs(states).max(axis=1) <= 1]
    assert [row["epoch"] for row in rows] == [9, 10]
    assert rows[1]["n_regions"] == fr.count_regions(policy, cube(3))
    assert rows[1]["visited"] == len(np.unique(policy.patterns(inside), axis=0))
    first, second = json.loads(cli(*command, "--trajectories", tmp_path / "t.npy", "--estimate").out)
    assert first["low"] == second["low"]
    assert first["share_inside"] == 1
    assert first["estimate_low"] < first["estimate"]


def test_a_state_in_no_region_gets_no_law():
    policy = fr.Policy.from_layers([(np.eye(2), [0, -2]), ([[1, 10]], [0])])
    regions = fr.enumerate_regions(policy, fr.Box([-1, -1], [1, 1]))
    found = regions.locate([[0.5, 0], [0.5, 3]])
    assert found.tolist() == [1, -1]
    for call, argument in ((regions.affine_law, found), (regions.halfspaces, found[1])):
        with pytest.raises(fr.SettingsError, match="-1 is no region"):
            call(argument)
