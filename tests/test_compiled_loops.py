"""Loops in the built-in environments, which a kernel steps, against the same loops stepped by NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from support import random_policy

import fastregions as fr
from fastregions.cli.control_report import run_rows
from fastregions.cli.dynamics_options import LoopOptions
from fastregions.control import goal_row, is_compiled
from fastregions.control.runs import run_from
from fastregions.episodes.physics import PHYSICS
from fastregions.episodes.point_mass import POINT_MASS, WINDOW
from fastregions.policy.activations import Activation

CAR = fr.Window((-1.2, 0.6), (-0.07, 0.07))
WINDOWS = {
    "Acrobot-v1": fr.Window((-9, 9), (-9, 9), axes=(4, 5), at=(1, 0, 1, 0, 0, 0)),
    "CartPole-v1": fr.Window((-0.2, 0.2), (-2, 2), axes=(2, 3), at=(0, 0, 0, 0)),
    "MountainCar-v0": CAR,
    "MountainCarContinuous-v0": CAR,
    "Pendulum-v1": fr.Window((-3, 3), (-8, 8), observe=["cos(x)", "sin(x)", "y"]),
    POINT_MASS: WINDOW,
}
CLIPPED = fr.Normalizer([90, 1], [20, 5], clip=1.5)


def assert_runs_as_in_numpy(policy, env, *, compiled=True):
    window = WINDOWS[env]
    ours = fr.closed_loop(policy, env, window).flow
    as_function = fr.closed_loop(policy, lambda s, a: PHYSICS[env].step(s, a)[:3], window).flow
    assert is_compiled(policy, ours.dynamics) == compiled
    low, high = np.transpose([window.x, window.y])
    starts = window.states(np.random.default_rng(0).uniform(low, high, (43, 2)))  # no multiple of 8
    runs, expected = (run_from(flow, 40, 0.02, starts) for flow in (ours, as_function))
    np.testing.assert_array_equal(runs.basin, expected.basin)
    np.testing.assert_array_equal(runs.time, expected.time)
    np.testing.assert_allclose(runs.end, expected.end, atol=1e-8)
    np.testing.assert_allclose(runs.returns, expected.returns, atol=1e-8)


@pytest.mark.parametrize("env", WINDOWS)
def test_every_law(env):
    physics = PHYSICS[env]
    head = "argmax" if physics.n_options else "linear"
    policy = random_policy([9, 6], inputs=physics.state_dim, outputs=physics.n_options or 1, head=head)
    assert_runs_as_in_numpy(policy, env)


@pytest.mark.parametrize(
    ("hidden", "activation", "head"),
    [
        ([], "relu", fr.Head("clip", -0.3, 0.2, scale=-2, offset=0.1)),
        ([5], "tanh", fr.Head("tanh")),
        ([7, 13, 2], "leaky_relu:0.3", fr.Head("tanh", -0.2, 0.9, mean_clip=0.4, scale=0.7, offset=-0.2)),
        ([8, 8], "elu", fr.Head("linear", mean_clip=0.5)),
    ],
)
def test_heads_activations_and_a_clipped_input(hidden, activation, head):
    assert_runs_as_in_numpy(random_policy(hidden, 1, activation, head=head, normalizer=CLIPPED), POINT_MASS)


@pytest.mark.parametrize(
    "options",
    [
        {"activation": ["relu", "tanh"]},
        {"activation": Activation.of("prelu", [0.1, 0.2, 0.3])},
        {"head": fr.Head("linear", mean_squash="softsign")},
        {"head": "beta", "outputs": 2},
    ],
)
def test_what_the_kernel_lacks_is_left_to_numpy(options):
    assert_runs_as_in_numpy(random_policy([3, 3], normalizer=CLIPPED, **options), POINT_MASS, compiled=False)


def spring(stiffness):
    """It pulls the point mass to its goal, where it comes to rest."""
    layers = [([[-stiffness, -1.0]], [100 * stiffness])]
    return fr.Policy.from_layers(layers, head=fr.Head("clip", -1, 1))


def test_settling_times_and_returns_follow_from_the_whole_paths():
    loop = fr.closed_loop(spring(0.4), POINT_MASS, fr.Window((80, 120), (-4, 4)))
    outcomes = loop.simulate((30, 20), steps=600)  # Its two batches take several legs each.
    path = [np.stack(np.meshgrid(outcomes.x, outcomes.y), axis=-1).reshape(-1, 2)]
    returns = 0.0
    for _ in range(600):
        following, rewards, *_ = PHYSICS[POINT_MASS].step(path[-1], loop.policy.act(path[-1]))
        path.append(following)
        returns += rewards
    is_far = np.linalg.norm((np.array(path) - [100, 0]) / [40, 8], axis=2) > 0.02
    assert outcomes.shares == {0: 1.0}
    np.testing.assert_array_equal(outcomes.time.ravel(), (is_far * np.arange(1, 602)[:, None]).max(axis=0))
    np.testing.assert_allclose(outcomes.returns.ravel(), returns, rtol=1e-8)


def test_no_outcome_depends_on_the_threads():
    policy = random_policy([16], head="tanh", normalizer=CLIPPED)
    one, three = (fr.closed_loop(policy, POINT_MASS, WINDOW, threads=n).simulate(15, 300) for n in (1, 3))
    for name in ("end", "basin", "time", "returns"):
        np.testing.assert_array_equal(getattr(one, name), getattr(three, name))


def test_a_runs_rows_stay_in_order_on_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTREGIONS_THREADS", "2")
    policies = [spring(0.05 * (1 + epoch)) for epoch in range(6)]
    policies = [replace(each, info=replace(each.info, epoch=epoch)) for epoch, each in enumerate(policies)]
    by_epoch = {epoch: fr.map_regions(policies[epoch], WINDOW, None) for epoch in range(6)}
    fr.save_maps(tmp_path / "m.h5", by_epoch)
    with fr.open_maps(tmp_path / "m.h5") as maps:
        rows = run_rows(maps, maps.epochs, POINT_MASS, LoopOptions(steps=200), lambda share: None)
    assert rows == [goal_row(fr.closed_loop(each, POINT_MASS, WINDOW), None, 16, 200) for each in policies]
    assert len({row["return"] for row in rows}) == len(policies)
