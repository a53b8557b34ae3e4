"""Regions share the work of finding their laws, and of printing them. Neither may change a number."""

import json
import sys

import numpy as np
import pytest
from support import SQUARE, random_policy

import fastregions as fr
from fastregions.cli.terminal_tables import print_blocks
from fastregions.policy.activations import Activation
from fastregions.policy.network import Network, Step, Term


def wide_network_with_a_skip(activation):
    rng = np.random.default_rng(0)

    def dense(source, n_in, n_out):
        return Term(source, rng.normal(0, n_in**-0.5, (n_out, n_in)))

    function = Activation.parse(activation)
    steps = (
        Step((dense(0, 4, 100),), rng.normal(0, 0.5, 100), function),
        Step((dense(1, 100, 100),), rng.normal(0, 0.5, 100), function),
        Step((dense(2, 100, 100), Term(1, None)), rng.normal(0, 0.5, 100), function),
        Step((dense(3, 100, 3), dense(0, 4, 3)), rng.normal(0, 0.5, 3)),
    )
    return Network(4, steps)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu:0.1", "hardtanh:0:0.5"])
def test_laws_that_share_gradients_are_the_networks_own(activation):
    normalizer = fr.Normalizer([0.1, 0, 0, -0.2], [1, 2, 0.5, 1], clip=0.25)
    policy = fr.Policy(network=wide_network_with_a_skip(activation), normalizer=normalizer)
    m = fr.map_regions(policy, fr.Window((0, 0.4), (0, 0.6), at=[0.1] * 4), None)
    regions = np.flatnonzero(m.areas > 1e-9)
    states = m.window.states([m.polygons[region].mean(axis=0) for region in regions])
    gains, offsets = m.affine_law(regions)
    assert len(regions) > 200
    np.testing.assert_allclose(gains, policy.jacobian(states), atol=1e-12)
    outputs = np.einsum("rod,rd->ro", gains, states) + offsets
    np.testing.assert_allclose(outputs, policy.output(states), atol=1e-12)


def test_arrays_are_printed_exactly_or_to_four_digits(capsys):
    rng = np.random.default_rng(0)
    powers = 10.0 ** np.arange(-15, 3)
    near_powers = [powers, np.nextafter(powers, 0), -np.nextafter(powers, np.inf)]
    values = np.r_[rng.normal(size=99) * 10 ** rng.uniform(-15, 2, 99), *near_powers, 0].reshape(2, -1)
    print_blocks([{"K": values}], ["K"], "table")
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [[float(f"{value:.4g}") for value in row] for row in values]

    values[0, 0] = 1e16
    print_blocks([{"name": ["a\nb", None], "K": values}], ["name", "K"], "json")
    printed = capsys.readouterr().out
    assert json.loads(printed) == [
        {"name": name, "K": row} for name, row in zip(["a\nb", None], values.tolist())
    ]
    assert "[1e16," in printed


def test_threads_print_the_same_rows_and_leave_python_as_it_was(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("fastregions.cli.region_rows._NUMBERS_AT_ONCE", 100)
    fr.save_maps(tmp_path / "m.h5", fr.map_regions(random_policy([8, 8]), SQUARE, None))
    interval = sys.getswitchinterval()
    printed = []
    for threads in ("1", "3"):
        monkeypatch.setenv("FASTREGIONS_THREADS", threads)
        printed.append(cli("stats", tmp_path / "m.h5", "--regions", "--format", "csv").out)
    assert printed[0] == printed[1] and len(printed[0].splitlines()) > 30
    assert sys.getswitchinterval() == pytest.approx(interval, rel=1e-3)
