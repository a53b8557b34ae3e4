"""Counts that need no window: of the regions of the whole plane, and of those along a path."""

from unittest import mock

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import lines_policy, random_layers, random_policy
from test_kernels import seeds, shapes, whole_layers

import fastregions as fr
from fastregions.kernels.paths import path_driver


@pytest.mark.parametrize("n", [1, 2, 3, 10, 64, 300])
def test_generic_lines(n):
    assert fr.count_regions(random_policy([n])) == 1 + n + n * (n - 1) // 2


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        ([(0.1 * k, 0.3 * k, k * k) for k in range(1, 8)], 8),  # parallel
        ([(np.cos(k), np.sin(k), -3 * np.cos(k) + 2 * np.sin(k)) for k in range(9)], 18),  # concurrent
        ([(1, 0, k) for k in range(3)] + [(0, 1, k) for k in range(4)], 20),  # a grid
        ([(1, 1, 1), (2, 2, 2), (-1, -1, -1), (0, 0, 1), (0, 0, 0)], 2),  # one line
        ([(0, 1, 0), (1e-9, 1, -1)], 4),  # they meet at x = 1e9, beyond any big box
        ([(1, 0, -1e9), (0, 1, 1e9), (1, 1, 5e8)], 7),
    ],
)
def test_special_lines(lines, count):
    assert fr.count_regions(lines_policy(lines)) == count


@settings(max_examples=60)
@given(
    shapes,
    seeds,
    st.sampled_from([random_layers, whole_layers]),
    st.sampled_from([None, 2.0]),
    st.sampled_from([0, 1]),
)
def test_deep_networks_against_a_vast_rational_box(hidden, seed, make, clip, bias):
    layers, scaling = make(hidden, seed, bias=bias), ([5.0, -1.0], [2.0, 0.5], clip)
    expected = oracles.rational_regions(layers, (-1e40, 1e40), (-1e40, 1e40), scaling=scaling)
    policy = fr.Policy.from_layers(layers, normalizer=fr.Normalizer(*scaling))
    assert fr.count_regions(policy) == len(expected)


@pytest.mark.parametrize("policy", [random_policy([4], inputs=3), random_policy([4], activation="tanh")])
def test_the_plane_needs_two_dimensions_and_kinks(policy):
    with pytest.raises(fr.PolicyError, match="2-D states and ReLU"):
        fr.count_regions(policy)


@given(shapes, seeds, st.integers(1, 6), st.sampled_from([0.0, 0.2]), st.sampled_from([None, 1.0]))
def test_paths_against_rational_arithmetic(hidden, seed, d, slope, clip):
    layers, scaling = random_layers(hidden, seed, inputs=d), (np.full(d, 0.25), np.full(d, 0.5), clip)
    policy = fr.Policy.from_layers(layers, f"leaky_relu:{slope}", normalizer=fr.Normalizer(*scaling))
    states = np.random.default_rng(seed).normal(size=(6, d))
    measured = fr.trajectory_measures(policy, states)
    assert (measured["transitions"], measured["crossed_regions"]) == oracles.rational_path(
        layers, states, slope, scaling
    )


@settings(max_examples=200)
@given(shapes, seeds, st.sampled_from([0, 1]))
def test_paths_along_boundaries_and_through_vertices(hidden, seed, bias):
    layers = whole_layers(hidden, seed, bias)
    states = np.r_[np.random.default_rng(seed).integers(-2, 3, (8, 2)), [[3, 3]]].astype(float)
    measured = fr.trajectory_measures(fr.Policy.from_layers(layers), states)
    assert (measured["transitions"], measured["crossed_regions"]) == oracles.rational_path(layers, states)


def test_path_measures_by_hand(monkeypatch):
    monkeypatch.setattr(path_driver, "PATTERNS", 1)
    monkeypatch.setattr(path_driver, "SEGMENTS", 1)
    policy = lines_policy([(1, 0, -1), (1, 0, -2)])
    assert fr.trajectory_measures(policy, [[0, 0], [3, 4], [3, 4], [0, 0]]) == {
        "transitions": 4,
        "crossed_regions": 3,
        "length": 10.0,
        "density": 0.4,
        "normalized_density": 0.2,
    }
    standing = fr.trajectory_measures(policy, [[0, 0]])
    assert (standing["transitions"], standing["crossed_regions"], standing["density"]) == (0, 1, None)


@given(shapes, seeds)
def test_a_path_in_several_tasks(hidden, seed):
    layers, states = whole_layers(hidden, seed), np.random.default_rng(seed).integers(-2, 3, (12, 2)) * 1.0
    with mock.patch.object(path_driver, "SEGMENTS", 2):
        measured = fr.trajectory_measures(fr.Policy.from_layers(layers), states)
    assert (measured["transitions"], measured["crossed_regions"]) == oracles.rational_path(layers, states)
