"""Networks that strain float64: the map is right, or it is refused."""

import numpy as np
import oracles
import pytest
from support import SQUARE, lines_policy, random_layers

import fastregions as fr

CENTRES = oracles.pixel_centres((-1, 1), (-1, 1), 48, 48)


def rescaled(layers, scales):
    """The same function, with each hidden unit multiplied by its scale and the next layer undoing that."""
    ins = [np.ones(2), *scales]
    outs = [*scales, np.ones(1)]
    return [
        (weight * out[:, None] / before, bias * out) for (weight, bias), before, out in zip(layers, ins, outs)
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("depth", "base", "most"), [(64, 2.0, 7), (16, 2.0, 20), (3, 10.0, 30), (5, 2.0, 200)]
)
def test_rescaling_units_changes_no_pattern(depth, base, most, seed):
    layers = random_layers([8] * depth, seed)
    rng = np.random.default_rng(seed)
    scaled = fr.Policy.from_layers(rescaled(layers, base ** rng.integers(-most, most + 1, (depth, 8))))
    plain = fr.Policy.from_layers(layers)
    for method in ("exact", "sample"):
        ours, expected = (fr.map_regions(policy, SQUARE, 48, method) for policy in (scaled, plain))
        assert np.array_equal(ours.patterns, expected.patterns)
        assert np.array_equal(ours.labels, expected.labels)
        assert np.array_equal(ours.locate(CENTRES), ours.labels.ravel())
    assert fr.trajectory_measures(scaled, CENTRES[::99]) == fr.trajectory_measures(plain, CENTRES[::99])


def with_batch_norm_folded(depth, seed):
    rng = np.random.default_rng(seed)
    layers = []
    values = rng.uniform(-1, 1, (4096, 2))
    for _ in range(depth):
        weight = rng.normal(size=(8, values.shape[1]))
        weight /= np.sqrt((values @ weight.T).var(axis=0) + 1e-5)[:, None]
        layers.append((weight, -(values @ weight.T).mean(axis=0)))
        values = np.maximum(values @ weight.T + layers[-1][1], 0)
    return [*layers, (np.ones((1, 8)), np.zeros(1))]


def in_long_doubles(layers, states):
    values = states.astype(np.longdouble)
    bits = []
    for weight, bias in layers[:-1]:
        values = np.maximum(values @ weight.T + bias, 0)
        bits.append(values > 0)
    return np.packbits(np.hstack(bits), axis=1)


@pytest.mark.parametrize(("depth", "seed"), [(64, 1), (96, 0), (96, 1)])
def test_very_deep_networks_are_sampled_rightly(depth, seed):
    layers = with_batch_norm_folded(depth, seed)
    m = fr.map_regions(fr.Policy.from_layers(layers), SQUARE, 48, "sample")
    assert np.array_equal(m.patterns[m.labels.ravel()], in_long_doubles(layers, CENTRES))


def test_what_float64_cannot_decide_is_refused(caplog):
    deep, deeper = (fr.Policy.from_layers(with_batch_norm_folded(depth, 0)) for depth in (96, 128))
    with pytest.raises(fr.LimitError, match="float64 can't decide"):
        fr.map_regions(deeper, SQUARE, 48, "sample")
    for work in (
        lambda: fr.map_regions(deep, SQUARE, None, max_regions=1000),
        lambda: fr.count_regions(deep, max_regions=1000),
        lambda: fr.trajectory_measures(deep, [[0.3, 0.3], [0.3, 0.3001]]),
    ):
        with pytest.raises(fr.LimitError, match="too deep or ill-scaled"):
            work()


def test_a_vast_unit_that_is_off_hides_nothing():
    layers = random_layers([6, 6, 6])
    layers[0][1][0] = -1e200
    m = fr.map_regions(fr.Policy.from_layers(layers), SQUARE, 48, "sample")
    assert np.array_equal(m.patterns[m.labels.ravel()], in_long_doubles(layers, CENTRES))
    with pytest.raises(fr.LimitError, match="--method sample"):
        fr.map_regions(m.policy, SQUARE, None)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu:0.3"])
def test_states_are_found_where_a_unit_is_identically_zero(activation):
    layers = [([[1, -1], [1, -1], [1, 0]], [0, 1, 1]), ([[-1, 1, 0]], [-1]), ([[1]], None), ([[1]], None)]
    m = fr.map_regions(fr.Policy.from_layers(layers, activation), fr.Window((-2, 2), (-2, 2)), None)
    states = np.random.default_rng(0).uniform(-2, 2, (20_000, 2))
    assert set(m.locate(states)) == set(range(m.n_regions))
    m.trajectories = fr.Trajectories(states, [0, len(states)])
    assert fr.summarize(m, quick=True)[0]["visited"] == m.n_regions == 6


def test_twin_smooth_units_that_cancel_leave_no_noise():
    policy = lines_policy([(0.7, 0.31, 0.103), (0.7, 0.31, 0.103)], [[0.3, -0.3]])
    m = fr.map_regions(fr.Policy.from_layers([*policy.layers, ([[1]], None)], "tanh"), SQUARE, 48, "sample")
    assert m.n_regions == 2 and np.array_equal(m.locate(CENTRES), m.labels.ravel())


@pytest.mark.parametrize(
    ("offset", "width", "kept"), [(0, 1e-12, True), (0, 1e-14, False), (99, 1e-10, True), (99, 1e-12, False)]
)
def test_the_thinnest_region_follows_the_size_of_a_units_terms(offset, width, kept):
    """As docs/kernels.md says. The offset is added in one layer and taken away in the next."""
    layers = [
        ([[1, 0]], [2 + offset]),
        ([[1], [1]], [-2 - offset, -2 - offset - 2 * width]),
        ([[1, 1]], None),
    ]
    assert fr.map_regions(fr.Policy.from_layers(layers), SQUARE, None).n_regions == (3 if kept else 2)


@pytest.mark.parametrize("activation", ["hardtanh", "relu6"])
def test_saturating_units_with_huge_weights_are_not_cut_wrongly(activation):
    layers = [(1e6 * weight, bias) for weight, bias in random_layers([1, 2, 1], 1)]
    with pytest.raises(fr.LimitError, match="--method sample"):
        fr.map_regions(fr.Policy.from_layers(layers, activation), SQUARE, 8, "exact")
