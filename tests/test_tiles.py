"""Skipping the inside of cells gives the labels of a forward pass at every pixel."""

from dataclasses import replace

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial.polynomial import polyfit
from support import SQUARE, check_map, random_layers, random_policy

import fastregions as fr
from fastregions.kernels.sampling import surface_program
from fastregions.mapping.precision import for_sampling
from fastregions.policy.activations import KINDS, NUMPY, Activation, Hinge
from fastregions.policy.network import Norm, Term
from fastregions.space import expressions

# A steep stack of these overflows, or is chaotic. test_gates.py has networks with them.
UNSTACKABLE = ["exp", "reciprocal", "sin", "cos"]
NAMES = [name for name in KINDS if name not in UNSTACKABLE]
NAMES += ["elu:-0.7", "elu:3", "softplus:5", "leaky_relu:-0.5"]
CIRCLE = fr.Window((-4, 3), (-1, 2), observe=["cos(x)", "sin(x)", "y"])
SURFACES = [
    *(
        f"{name}(x / 2), y"
        for name in expressions.FUNCTIONS
        if name not in ("log", "sqrt", "atan2", "min", "max")
    ),
    *("log(x + 1.01), sqrt(y + 1)", "atan2(y, x), max(x, y*y)", "min(x, -y), y % 0.7", "x**3, (y + 2)**-1.5"),
    *("x / (1.1 + y), 2**y", "x * cos(9*y), x * sin(9*y)", "x**2 - y**2, (x - 2)**-2 + 1 / (y - 1.2)"),
]
seeds = st.integers(0, 10**6)
sizes = st.tuples(st.integers(1, 200), st.integers(1, 200))


def check_pixels(policy, window, size):
    """A pixel may differ only if a nudge of 1e-9 changes its pattern."""
    m = fr.map_regions(policy, window, size, "sample", threads=1)
    points = oracles.pixel_centres(window.x, window.y, *size)
    found = m.patterns[m.labels.ravel()]
    wrong = points[(policy.patterns(window.states(points)) != found).any(axis=1)]
    nearby = [
        policy.patterns(window.states(wrong + nudge)) for nudge in 1e-9 * np.array([[1, 0.7], [-1, -0.7]])
    ]
    assert (nearby[0] != nearby[1]).any(axis=1).all() and len(wrong) <= sum(size)
    assert m.n_sampled_regions == m.n_regions
    return m


def scaled_policy(hidden, seed, name, scale, inputs=2, **options):
    layers = [(scale * weight, bias) for weight, bias in random_layers(hidden, seed, inputs)]
    return fr.Policy.from_layers(layers, name, **options)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=12)
@given(st.lists(st.integers(1, 20), min_size=2, max_size=4), seeds, sizes, st.sampled_from([1, 4, 40, 1e6]))
def test_every_activation_saturated_or_not(name, hidden, seed, size, scale):
    clip = fr.Normalizer([0, 0, 0], [1, 1, 1], 0.9) if seed % 2 else None
    check_pixels(scaled_policy(hidden, seed, name, scale, 3, normalizer=clip), CIRCLE, size)
    check_pixels(scaled_policy(hidden, seed, name, scale), SQUARE, size)


@pytest.mark.parametrize("scale", [1, 4, 40])
def test_an_activation_may_have_any_number_of_hinges(scale, monkeypatch):
    """ELU's formula stays as it was compiled, and its one true kink becomes the last of three hinges."""
    hinges = [Hinge(at=50.0), Hinge(side=-1.0, at=-0.5), Hinge()]
    monkeypatch.setitem(KINDS, "elu", replace(KINDS["elu"], hinges=lambda alpha: hinges))
    m = check_pixels(scaled_policy([9, 11, 5], 0, "elu:3", scale), SQUARE, (200, 150))
    assert m.policy.n_bits == 3 * 25


@settings(max_examples=60)
@given(
    seeds,
    sizes,
    st.sampled_from(NAMES),
    st.booleans(),
    st.sampled_from([0, 1e-5, 1]),
    st.sampled_from([1, 30]),
)
def test_norms_and_skips(seed, size, name, centred, epsilon, scale):
    rng = np.random.default_rng(seed)
    width = 3 + seed % 17
    network = scaled_policy([width] * 3, seed, name, scale).network
    first, second, third, last = network.steps
    norms = [
        Norm("LayerNorm" if centred else "RMSNorm", epsilon, *rng.normal(size=(2, width))) for _ in range(3)
    ]
    second = replace(second, norm=norms[1], activation=second.activation if seed % 3 else None)
    third = replace(third, terms=(Term(1, None), *third.terms), norm=norms[2] if seed % 2 else None)
    steps = replace(first, norm=norms[0]), second, third, last
    check_pixels(fr.Policy(network=replace(network, steps=steps)), SQUARE, size)


@pytest.mark.parametrize("name", ["LayerNorm", "RMSNorm", "unit length"])
@pytest.mark.parametrize(("first_width", "activation"), [(9, "tanh"), (70, "relu"), (70, "relu6")])
def test_a_wide_last_norm_is_summed_by_its_triangular_twin(name, first_width, activation):
    rng = np.random.default_rng(first_width)
    network = scaled_policy([first_width, 75], 0, activation, 1).network
    first, second, output = network.steps
    norm = Norm(name, 1e-5, rng.normal(size=75), 0.1 * rng.normal(size=75))
    second = replace(second, terms=(*second.terms, Term(0, rng.normal(size=(75, 2)))), norm=norm)
    policy = fr.Policy(network=replace(network, steps=(first, second, output)))
    assert for_sampling(policy, SQUARE).steps["follows_twin"].tolist() == [0, 0, 1]
    check_pixels(policy, SQUARE, (150, 100))
    check_pixels(policy, fr.Window((0.1, 0.2), (0.3, 0.4)), (150, 100))


@pytest.mark.parametrize("epsilon", [0, 1e-5])
@pytest.mark.parametrize("weights", ["shared offset", "sparse", "equal rows", "no biases"])
def test_a_layer_norm_whose_mean_may_be_folded_into_its_weights(weights, epsilon):
    first, (weight, bias), last = random_layers([12, 12], 3)
    if weights == "shared offset":
        weight = weight + 1e3 * np.arange(12)
    elif weights == "sparse":
        weight = np.diag(np.diag(weight))
    elif weights == "equal rows":  # so each unit is at its layer's mean, plus its bias
        weight = np.tile(weight[0], (12, 1))
    else:
        first, bias = (first[0], np.zeros(12)), np.zeros(12)
    network = fr.Policy.from_layers([first, (weight, bias), last]).network
    *hidden, output = network.steps
    normed = [replace(step, norm=Norm.plain("LayerNorm", 12, epsilon)) for step in hidden]
    m = check_pixels(fr.Policy(network=replace(network, steps=(*normed, output))), SQUARE, (130, 70))
    assert m.n_regions > 20


@pytest.mark.parametrize("observe", SURFACES)
@pytest.mark.parametrize("name", ["relu", "tanh"])
def test_every_function_of_a_surface(observe, name):
    window = fr.Window((-1, 1), (-1, 1), observe=observe)
    policy = random_policy([12, 10], activation=name, normalizer=fr.Normalizer([0.1, 0.3], [0.5, 2]))
    assert check_pixels(policy, window, (301, 130)).n_regions > 1


def test_the_kernel_knows_every_operation():
    assert set(surface_program.OPERATIONS) == {"number", "scale", "shift", *expressions.OPERATIONS}


@pytest.mark.parametrize("gap", [0.3, 1, 2.5])
@pytest.mark.parametrize("tilt", [0, 0.01, 1])
def test_cells_about_a_pixel_wide(gap, tilt):
    """A bump between two steep tanh units, which a tile's corners and centre would all miss."""
    width = gap * 2 / 256
    steep = 2000.0
    first = steep * np.array([[1, tilt], [1, tilt]]), steep * np.array([-0.3, -0.3 - width])
    layers = [first, (np.array([[1.0, -1.0]]), np.array([-0.5])), (np.ones((1, 1)), np.zeros(1))]
    m = fr.map_regions(fr.Policy.from_layers(layers, "tanh"), SQUARE, 256)
    check_map(m, layers, np.tanh)
    assert gap < 1 or (m.patterns[:, 0] & 0b00100000).any()


@pytest.mark.parametrize("name", NAMES + UNSTACKABLE)
@np.errstate(all="ignore")
def test_the_bounds_on_bending_hold(name):
    activation = Activation.parse(name)
    step = 4e-3
    z = np.arange(-20, 20, step) + step / 2
    slopes = activation.slope(z)
    if activation.is_monotone(1):
        assert (np.diff(activation(z)) >= -1e-15).all()
    if activation.piecewise_linear:
        return
    bends = activation.kind.bends
    low, high = z[:-3], z[3:]
    fourth = abs(np.diff(slopes, 3)) / step**3
    allowed = bends.fourth(NUMPY, low, high, *activation.arguments) * (1 + 1e-6) + 1e-6
    assert (fourth <= allowed)[low * high > 0].all()
    if name not in ("sqrt", "reciprocal"):  # Their fourth derivatives have no bound across 0.
        near = np.linspace(1e-9, 0.02, 12)
        left, right = (polyfit(side * near, activation.slope(side * near), 5)[:3] for side in (-1, 1))
        jumps = (right - left) * [1, 1, 2]
        np.testing.assert_allclose(bends.jumps(*activation.arguments), jumps, atol=3e-3)
