"""The exact and sampling kernels against the oracles, on ordinary networks and on every known trap."""

import math

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SQUARE, check_map, lines_policy, random_layers, random_policy

import fastregions as fr
from fastregions.kernels import pattern_table
from fastregions.kernels.exact import cell_stack, square_driver
from fastregions.kernels.exact.piece_driver import on_rectangle
from fastregions.kernels.sampling import sampling_driver
from fastregions.kernels.stack_layout import stacked
from fastregions.mapping.planes import window_plane
from fastregions.support.polygons import Polygons, in_parts, join_polygons, subset

seeds = st.integers(0, 10**6)
shapes = st.lists(st.integers(1, 6), min_size=1, max_size=3)
grids = st.tuples(st.integers(1, 40), st.integers(1, 40))


def check_both(layers, window=SQUARE, size=(33, 21), slope=0.0, scaling=None):
    """Map a network by both methods, and compare with its regions in rational arithmetic."""
    activation = f"leaky_relu:{slope}" if slope else "relu"
    policy = fr.Policy.from_layers(layers, activation, normalizer=scaling and fr.Normalizer(*scaling))
    expected = oracles.rational_regions(layers, window.x, window.y, slope, scaling)
    cut, sampled = (fr.map_regions(policy, window, size, method) for method in ("exact", "sample"))
    assert [row.tobytes() for row in cut.patterns] == sorted(expected)
    areas = [float(expected[pattern]) for pattern in sorted(expected)]
    np.testing.assert_allclose(cut.polygons.areas, areas, rtol=1e-7, atol=1e-12 * window.area)
    assert {row.tobytes() for row in sampled.patterns} <= set(expected)
    for m in (cut, sampled):
        check_map(m, layers, lambda z: np.where(z > 0, z, slope * z), scaling)
    return cut


def whole_layers(hidden, seed, bias=1):
    """Small whole weights: duplicate, negated, parallel, constant and dead units, and lines along edges."""
    rng = np.random.default_rng(seed)
    return [
        (
            rng.integers(-2, 3, weight.shape).astype(float),
            bias * rng.integers(-2, 3, len(weight)).astype(float),
        )
        for weight, _ in random_layers(hidden)
    ]


@given(shapes, seeds, grids, st.sampled_from([0.0, 0.1, -0.5]))
def test_random_networks(hidden, seed, size, slope):
    check_both(random_layers(hidden, seed), fr.Window((-1.5, 2), (-0.7, 1)), size, slope)


@settings(max_examples=300)
@given(shapes, seeds, grids, st.sampled_from([0.0, 0.5]))
def test_degenerate_networks(hidden, seed, size, slope):
    check_both(whole_layers(hidden, seed), SQUARE, size, slope)


@given(shapes, seeds, grids, st.sampled_from([None, 0.5, 1.0, 3.0]), st.booleans())
def test_normaliser_and_input_clip(hidden, seed, size, clip, whole):
    layers = (whole_layers if whole else random_layers)(hidden, seed)
    check_both(layers, fr.Window((0, 8), (-0.5, 0.5)), size, scaling=([3.0, 0.0], [2.0, 0.25], clip))


@given(shapes, seeds, st.sampled_from([(-50, 150), (-37.3, 121.9), (50, 60)]))
def test_zero_biases_meet_in_one_point(hidden, seed, x):
    check_both(
        random_layers(hidden, seed, bias=0),
        fr.Window(x, (-20, 20)),
        (5, 7),
        scaling=([50, 0], [50, 10], None),
    )


@pytest.mark.parametrize("seed", range(5))
def test_many_lines_through_one_point_at_slight_angles(seed):
    rng = np.random.default_rng(seed)
    angles = rng.permutation(np.r_[rng.uniform(0, np.pi, 300), 1 + np.arange(1, 9) * 1e-7, 2, 2 + 1e-9])
    policy = lines_policy(np.c_[np.cos(angles), np.sin(angles), 0 * angles])
    assert fr.map_regions(policy, fr.Window((-0.3, 1.1), (-0.9, 0.2)), None).n_regions == 2 * len(angles)


@pytest.mark.parametrize("hidden", [[64, 64], [16] * 8, [256, 256, 256]])
def test_untrained_networks_are_fans_of_wedges(hidden):
    m = fr.map_regions(
        fr.Policy.from_layers(random_layers(hidden, bias=0)), fr.Window((-0.3, 1.1), (-0.9, 0.2)), None
    )
    assert m.n_regions == len(m.adjacency())
    assert all(abs(m.polygons[region]).sum(axis=1).min() < 1e-9 for region in range(m.n_regions))


@given(seeds, st.sampled_from([1.0, 1e9]))
def test_nothing_is_invented_behind_a_dead_layer(seed, size):
    layers = random_layers([4, 2, 5, 3], seed, bias=0)
    sizes = np.array([size, 1, 1, 1])
    negative_bias = -abs(random_layers([4], seed)[0][1])
    layers[0] = (layers[0][0] * sizes[:, None], negative_bias * sizes)
    policy = fr.Policy.from_layers(layers)
    expected = oracles.rational_regions(layers, SQUARE.x, SQUARE.y)
    found = {row.tobytes() for row in fr.map_regions(policy, SQUARE, None).patterns}
    assert found <= set(expected)
    # Beside a unit 1e9 times its peers lie true slivers that are thinner than the tolerance.
    assert all(size > 1 and expected[pattern] < 1e-12 for pattern in set(expected) - found)


@given(
    seeds,
    st.sampled_from([1e-6, 1e6]),
    st.sampled_from([random_layers, whole_layers]),
    st.sampled_from([0, 1]),
)
def test_scaling_changes_no_count(seed, scale, make, bias):
    layers = make([7, 6, 5], seed, bias=bias)
    expected = fr.map_regions(fr.Policy.from_layers(layers), SQUARE, None).patterns
    heavier = [(weight * scale, b * scale ** (depth + 1)) for depth, (weight, b) in enumerate(layers)]
    wider = [(layers[0][0] / scale, layers[0][1]), *layers[1:]]
    for scaled, window in ((heavier, SQUARE), (wider, fr.Window((-scale, scale), (-scale, scale)))):
        assert np.array_equal(fr.map_regions(fr.Policy.from_layers(scaled), window, None).patterns, expected)


def test_a_very_deep_network_keeps_its_small_regions():
    layers = random_layers([24] * 24, 3)
    m = fr.map_regions(fr.Policy.from_layers(layers), SQUARE, 200)
    check_map(m, layers)
    assert len(m.polygons.vertices) == 4 * m.n_regions  # true of any generic partition of a rectangle


def test_a_polygon_of_hundreds_of_vertices():
    angles = np.arange(400) * 2 * np.pi / 400
    policy = lines_policy(np.c_[np.cos(angles), np.sin(angles), np.full(400, -0.9)])
    m = fr.map_regions(policy, SQUARE, 64)
    check_map(m, list(policy.layers))
    assert len(m.polygons[0]) == 400
    assert m.polygons.areas[0] == pytest.approx(400 * 0.81 * math.tan(math.pi / 400), rel=1e-12)


def test_exactly_zero_is_off():
    m = fr.map_regions(lines_policy([(1, 0, 0), (0, 0, 0)]), SQUARE, (3, 1), "sample")
    assert m.patterns[m.labels[0], 0].tolist() == [0, 0, 0b10000000]


@pytest.mark.parametrize("method", ["exact", "sample"])
@pytest.mark.parametrize("hidden", [[], [1], [63, 65], [8, 129, 7], [200]])
def test_any_number_of_bits(hidden, method):
    layers = random_layers(hidden)
    m = fr.map_regions(fr.Policy.from_layers(layers), SQUARE, (70, 45), method)
    assert m.patterns.shape[1] == math.ceil(sum(hidden) / 8)
    check_map(m, layers)


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_a_slice_with_saturated_inputs(method):
    layers, scaling = random_layers([12, 9], inputs=5), (np.arange(5.0), np.array([1, 1e-9, 2, 1, 0.3]), 2.0)
    policy = fr.Policy.from_layers(layers, normalizer=fr.Normalizer(*scaling))
    m = fr.map_regions(policy, fr.Window((2, 5), (-3, 3), axes=(4, 0), at=[0, 7, 1, -9, 0]), 60, method)
    assert m.window.states([[2.5, 1]]).tolist() == [[1, 7, 1, -9, 2.5]]
    check_map(m, layers, scaling=scaling)


SMOOTH = {
    "tanh": np.tanh,
    "elu": lambda z: np.where(z > 0, z, np.exp(np.minimum(z, 0)) - 1),
    "silu": lambda z: z / (1 + np.exp(np.minimum(-z, 700))),
    "gelu": lambda z: z * (1 + np.vectorize(math.erf)(z / 2**0.5)) / 2,
    "gelu_tanh": lambda z: z * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3))) / 2,
}


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize(("reach", "scaling"), [(2, None), (3, ([0, 1], [1, 1], 1.5)), (2000, None)])
def test_sign_cells(name, reach, scaling, caplog):
    layers = random_layers([13, 70, 5])
    policy = fr.Policy.from_layers(layers, name, normalizer=scaling and fr.Normalizer(*scaling))
    m = fr.map_regions(policy, fr.Window((-reach, reach), (-reach, reach)), (83, 50))
    assert (m.method, m.cell_kind, m.polygons) == ("sample", "sign", None) and "sign cells" in caplog.text
    check_map(m, layers, SMOOTH[name], scaling)
    with pytest.raises(fr.PolicyError, match="--method sample"):
        fr.map_regions(policy, SQUARE, 8, "exact")


def assert_identical(first, second):
    for name in ("patterns", "labels", "pixel_counts"):
        assert np.array_equal(getattr(first, name), getattr(second, name))
    if first.polygons:
        for name in ("vertices", "offsets", "areas"):
            assert np.array_equal(getattr(first.polygons, name), getattr(second.polygons, name))


CASES = [("relu", "exact"), ("relu", "sample"), ("tanh", "sample")]


@pytest.mark.parametrize(("activation", "method"), CASES)
def test_threads_change_nothing(activation, method):
    policy = random_policy([64, 48, 48], activation=activation)
    assert_identical(
        *(fr.map_regions(policy, SQUARE, (2100, 1030), method, threads=count) for count in (1, 2))
    )


@pytest.mark.parametrize(("activation", "method"), CASES)
def test_tiny_buffers_and_colliding_hashes_change_nothing(activation, method, monkeypatch):
    policy = random_policy([20, 70], activation=activation, normalizer=fr.Normalizer([0, 0], [1, 1], 0.8))
    expected = fr.map_regions(policy, SQUARE, (90, 50), method)
    monkeypatch.setattr(cell_stack, "FIRST_CELLS", 1)
    monkeypatch.setattr(cell_stack, "FIRST_VERTICES", 4)
    monkeypatch.setattr(square_driver, "REGIONS_PER_TASK", 1)
    for name in ("PATTERNS", "RUNS", "CACHE_BYTES", "SPOOL_BYTES"):
        monkeypatch.setattr(sampling_driver, name, 1)
    monkeypatch.setattr(pattern_table, "HASH_MASK", 0)
    assert_identical(fr.map_regions(policy, SQUARE, (90, 50), method, threads=2), expected)


def test_a_walk_shares_its_work_with_idle_threads(monkeypatch):
    monkeypatch.setattr(square_driver, "_MOST_QUOTA", 1)
    layers = random_layers([12] * 17)  # enough bits to start threads, and few enough regions for one task
    policy = fr.Policy.from_layers(layers)
    window = fr.Window((-0.2, 0.2), (-0.2, 0.2))
    alone = fr.map_regions(policy, window, 50, threads=1)
    assert 200 < alone.n_regions < square_driver.REGIONS_PER_TASK
    network = stacked(policy.network, window_plane(policy, window))
    batches = list(square_driver.cut_in_batches(network, threads=8))
    assert len(batches) > 3  # the first task, the two that it leaves, and what those hand back
    assert np.array_equal(square_driver.gather(network, batches, 1)[1], alone.patterns)
    shared = fr.map_regions(policy, window, 50, threads=8)
    assert_identical(shared, alone)
    check_map(shared, layers)


@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
@pytest.mark.parametrize("scaling", [None, ([0.3, -2], [0.7, 1.9], None), ([0.3, -9], [0.7, 1.9], 1.5)])
def test_a_whole_window_equals_the_slice_that_holds_nothing(axes, scaling):
    policy = random_policy([9, 7], normalizer=scaling and fr.Normalizer(*scaling))
    windows = [fr.Window((-1.3, 0.9), (0.1, 2.2), axes, at) for at in (None, [5, 6])]
    assert_identical(*(fr.map_regions(policy, window, 30) for window in windows))


@pytest.mark.parametrize("sizes", [[], [3], [4], [3, 4], [5, 3, 3]])
def test_any_number_of_corners_is_stretched_over_a_rectangle(sizes):
    corners = np.random.default_rng(0).uniform(-1, 1, (sum(sizes), 2))
    corners[:2] = np.array([[-1, 1], [1, -1]])[: len(corners)]
    polygons = Polygons(corners, np.cumsum([0, *sizes]), np.ones(len(sizes)))
    stretched = on_rectangle(polygons, (0.1, 0.7), (-3.0, 5.0))
    np.testing.assert_allclose(stretched.vertices, [0.4, 1] + corners * [0.3, 4], atol=1e-15)
    assert stretched.vertices[:2].tolist() == [[0.1, 5], [0.7, -3]][: len(corners)]
    assert stretched.areas == pytest.approx([1.2] * len(sizes))


def test_labels_beyond_sixteen_bits():
    layers = random_layers([256, 256])
    m = fr.map_regions(fr.Policy.from_layers(layers), SQUARE, (50, 40))
    assert m.labels.dtype == np.uint32
    check_map(m, layers)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu:0.3"])
def test_affine_laws_give_the_output(activation):
    layers, scaling = random_layers([9, 7], inputs=3, outputs=2), ([1, 2, 3], [0.5, 2, 1], 1.0)
    policy = fr.Policy.from_layers(layers, activation, normalizer=fr.Normalizer(*scaling))
    m = fr.map_regions(policy, fr.Window((0, 2), (-2, 6), at=[0, 0, 2.5]), None)
    states = m.window.states([m.polygons[region].mean(axis=0) for region in range(m.n_regions)])
    slope = policy.activations[0].parameters[0] if activation != "relu" else 0.0
    expected = oracles.forward(layers, states, lambda z: np.where(z > 0, z, slope * z), scaling)[1]
    gains, offsets = m.affine_law()
    np.testing.assert_allclose(np.einsum("rod,rd->ro", gains, states) + offsets, expected, atol=1e-12)
    assert np.allclose(m.affine_law(3)[0], gains[3]) and m.locate(states).tolist() == list(range(m.n_regions))


@given(st.lists(st.integers(3, 7), min_size=1, max_size=9), st.integers(1, 4), st.booleans())
@settings(max_examples=20)
def test_polygons_are_chosen_sliced_and_joined_as_lists_are(sizes, part_size, are_pieces):
    rng = np.random.default_rng(0)
    outlines = [rng.normal(size=(size, 2)) for size in sizes]
    vertices, areas = np.concatenate(outlines), rng.random(len(sizes))
    extras = (-vertices, np.tile(areas[:, None, None], (1, 4, 2))) if are_pieces else ()
    polygons = Polygons(vertices, np.cumsum([0, *sizes]), areas, *extras)
    chosen = rng.integers(len(sizes), size=6)
    rebuilt = join_polygons(list(in_parts(subset(polygons, chosen), part_size)))
    assert [outline.tolist() for outline in rebuilt] == [outlines[number].tolist() for number in chosen]
    assert np.array_equal(rebuilt.areas, areas[chosen])
    if are_pieces:
        assert np.array_equal(rebuilt.normals, -rebuilt.vertices)
        assert np.array_equal(rebuilt.values[:, 3, 1], rebuilt.areas)
