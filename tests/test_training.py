"""The point mass and PPO."""

import csv
import json
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import check_env
from support import random_policy

import fastregions as fr
from fastregions.mapping import play_point_masses
from fastregions.policy.activations import KINDS, USUAL_KINDS
from fastregions.train import ppo
from fastregions.train.adam import Adam
from fastregions.train.collectors import Experience
from fastregions.train.config import TrainConfig, parse_shape
from fastregions.train.run_folder import train
from fastregions.train.trainer import Trainer

POINT_MASS = "fastregions/PointMass-v0"
TINY = {"policy": "2x4", "value": "1x8", "rollouts": 3, "steps": 40, "minibatch": 50, "epochs": 4}
GAUSSIANS = ["gaussian", "state-gaussian", "tanh-gaussian", "tanh-state-gaussian"]


class Echo(gymnasium.Env):
    """One step, in which the best action follows the state."""

    observation_space = Box(-1, 1, (2,))

    def __init__(self, discrete):
        self.action_space = Discrete(2, start=5, dtype=np.int32) if discrete else Box(1, 3, (1,))

    def reset(self, *, seed=None, options=None):
        self.state = np.float32([seed % 101 / 50 - 1, seed % 7 / 7])
        return self.state, {}

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        best = 5 + (self.state[0] > 0) if isinstance(self.action_space, Discrete) else 2 + 0.8 * self.state[0]
        return self.state, -float(abs(action - best).sum()), True, False, {}


gymnasium.register("Echo-v0", Echo, kwargs={"discrete": False})
gymnasium.register("EchoChoice-v0", Echo, kwargs={"discrete": True})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", [False, True])
def test_the_environment_passes_check_env(noise):
    env = gymnasium.make(POINT_MASS, start_noise=noise).unwrapped
    check_env(env)
    assert env.reset(seed=1)[0].any() == noise


def test_full_thrust_and_full_braking_is_the_ceiling():
    env = gymnasium.make(POINT_MASS)
    env.reset()
    steps = [env.step(np.float32([push])) for push in [5] * 50 + [-1] * 50 + [0] * 900]
    np.testing.assert_allclose([*steps[0][0], steps[0][1]], [0.02, 0.2, 1 - 0.9998 - 0.001])
    np.testing.assert_allclose(steps[-1][0], [100, 0], atol=1e-9)
    assert sum(step[1] for step in steps) == pytest.approx(950.4, abs=0.1)
    assert [step[3] for step in steps].index(True) == 999 and not any(step[2] for step in steps)


@pytest.mark.parametrize(
    ("kind", "activation"), [("clip", "relu"), ("tanh", "hardtanh:-0.5:2"), ("clip", "mish")]
)
def test_the_compiled_form_matches_step_for_step(kind, activation):
    head = fr.Head(kind, -1, 1, log_std=[-0.5], std_weight=np.full((1, 5), 0.1), log_std_range=[-2, 0])
    policy = random_policy([7, 3, 5], 0, activation, head=head, normalizer=fr.Normalizer([50, 0], [50, 10]))
    noise = np.random.default_rng(0).normal(size=(1030, 18))
    noise[:, 0] = 1e4  # to the top speed and its penalty
    played = play_point_masses(policy, np.zeros((2, 18, 2)), noise)
    assert played.states[:, 0, 1].max() == 100
    for mass in (0, 1, 17):
        states, env = played.states[:, mass], gymnasium.make(POINT_MASS, disable_env_checker=True)
        np.testing.assert_allclose(
            played.draws[:, mass],
            policy.output(states)[:, 0] + policy.std(states)[:, 0] * noise[:, mass],
            atol=1e-9,
        )
        state = env.reset()[0]
        for step, action in enumerate(head.act(played.draws[:, mass, None])):
            np.testing.assert_allclose(states[step], state, atol=1e-9)
            state, reward, _, truncated, _ = env.step(action)
            np.testing.assert_allclose(
                [reward, *state], [played.rewards[step, mass], *played.next_states[step, mass]], atol=1e-9
            )
            assert truncated == played.truncated[step, mass]
            state = env.reset()[0] if truncated else state


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        ([0, 0, 0], [0, 0, 0], [2.25, 3, 4]),
        ([0, 1, 0], [0, 0, 0], [1.5, 0, 4]),
        ([0, 0, 0], [0, 1, 0], [2, 2, 4]),
    ],
)
def test_gae_by_hand(terminated, truncated, expected):
    """The errors r + 0.5 v' - v are 1.5, 2 (0 on termination) and 4; each carries a quarter back."""
    rewards, values, next_values = np.array([[1.5, 2, 3], [1, 2, 4], [2, 4, 10]])[:, None]
    experience = Experience(None, None, rewards, None, *np.array([[terminated], [truncated]], bool))
    assert ppo.estimate_advantages(experience, values, next_values, 0.5, 0.5).tolist() == [expected]


def test_the_losses_by_hand():
    """With zero weights the policy is N(0, 1) and the value 0. The ratios are e and 1, with advantages ±1."""
    agents = Trainer(TrainConfig(seeds="0")).agents.requires_grad_(False)
    for parameter in agents.parameters():
        parameter.zero_()
    at_zero = -0.5 * np.log(2 * np.pi)
    batch = ppo.Samples(
        inputs=torch.ones(1, 2, 2),
        draws=torch.tensor([[[0.0], [2.0]]]),
        log_probabilities=torch.tensor([[at_zero - 1, at_zero - 2]]),
        advantages=torch.tensor([[7.0, 3.0]]),
        returns=torch.tensor([[1.0, 3.0]]),
    )
    losses = [loss.item() for loss in ppo.compute_losses(agents, batch, clip=0.2)]
    assert losses == pytest.approx([-(1.2 - 1) / 2, 5, 0.5 - at_zero, (np.e - 2) / 2, 0.5], abs=1e-6)


@pytest.mark.parametrize(
    "activation", [name for name in USUAL_KINDS if name != "prelu"] + ["hardtanh:-0.2:0.4", "softplus:3"]
)
def test_checkpoints_hold_the_networks_that_were_trained(activation, tmp_path):
    trainers, states = [], np.random.default_rng(0).normal([50, 0], [200, 40], (30, 2))
    train(
        TrainConfig(seeds="3", activation=activation, init="he", **TINY | {"epochs": 1}),
        tmp_path,
        progress=trainers.append,
    )
    path, agents = tmp_path / "seed-3/epoch-0001.safetensors", trainers[0].agents.requires_grad_(False)
    inputs = torch.tensor((states[None] - [50, 0]) / [50, 10], dtype=torch.float32)
    np.testing.assert_allclose(fr.load_policy(path).output(states), agents.actor(inputs)[0], atol=1e-6)
    np.testing.assert_allclose(
        fr.load_policy(path, network="value").output(states), agents.critic(inputs)[0], atol=1e-4
    )


@pytest.mark.parametrize(
    ("init", "weight_std", "bias_std"),
    [("orthogonal", 0.1, 0), ("torch", 600**-0.5, 600**-0.5), ("he", 0.1, 0.01)],
)
def test_initialisations(init, weight_std, bias_std):
    ((policy, _),) = Trainer(TrainConfig(seeds="0", policy="2x200", init=init)).networks
    weight, bias = policy.layers[1]
    assert (weight.std(), bias.std()) == pytest.approx((weight_std, bias_std), rel=0.15)
    assert np.allclose(weight @ weight.T, 2 * np.eye(200), atol=1e-5) == (init == "orthogonal")


@pytest.mark.parametrize("head", [*GAUSSIANS, "softmax"])
def test_every_head_learns(head, tmp_path):
    env = "EchoChoice-v0" if head == "softmax" else "Echo-v0"
    train(
        TrainConfig(
            env, "1x16", "1x16", head, (0,), 30, 32, 16, minibatch=128, learning_rate=0.03, reward_scale=1
        ),
        tmp_path,
    )
    before, after = (fr.load_policy(tmp_path / f"seed-0/epoch-{epoch:04d}.safetensors") for epoch in (0, 30))
    scores = [fr.rollout(policy, env, 200).rewards.mean() for policy in (before, after)]
    assert scores[0] < -0.4 and scores[1] > -0.12
    assert (after.head.std_weight is not None, after.head.kind == "tanh") == ("state" in head, "tanh" in head)


def test_the_defaults_solve_the_point_mass(tmp_path):
    train(TrainConfig(seeds=(0, 1)), tmp_path)
    for seed in (0, 1):
        assert (
            fr.rollout(
                fr.load_policy(tmp_path / f"seed-{seed}/epoch-0100.safetensors"), POINT_MASS, 0
            ).rewards.sum()
            >= 930
        )
    loop = fr.closed_loop(fr.load_policy(tmp_path / "seed-0/epoch-0100.safetensors"), POINT_MASS)
    (rest,) = loop.equilibria
    assert rest.stable and rest.state == pytest.approx([100, 0], abs=2)
    np.testing.assert_allclose(loop.simulate(3).end - rest.state, 0, atol=1e-3)


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("env", [POINT_MASS, "CartPole-v1", "Pendulum-v1"])
def test_runs_repeat_resume_and_ignore_other_seeds(env, tmp_path, monkeypatch):
    config = TrainConfig(env, seeds=(0, 1, 2), **TINY)
    train(config, tmp_path / "whole")
    train(replace(config, seeds=(1,)), tmp_path / "alone")

    def interrupt(trainer):
        if trainer.epoch == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("fastregions.train.run_folder._SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "resumed", progress=interrupt)
    epochs = []
    train(config, tmp_path / "resumed", progress=lambda trainer: epochs.append(trainer.epoch))
    assert epochs == [3, 4] and files_of(tmp_path / "resumed") == files_of(tmp_path / "whole")
    alone, together, other = (
        fr.load_policy(tmp_path / name / "epoch-0004.safetensors").layers[0][0]
        for name in ("alone/seed-1", "whole/seed-1", "whole/seed-2")
    )
    np.testing.assert_allclose(alone, together, atol=1e-5)
    assert abs(together - other).max() > 0.1


def test_a_diverging_seed_is_reported_and_spoils_no_other(tmp_path, cli, monkeypatch):
    flags = ["--seeds", "0-1", "--no-maps", *(f"--{name}={value}" for name, value in TINY.items())]
    assert cli("train", "-o", tmp_path / "sound", *flags).status == 0
    train_epoch = Trainer.train_epoch

    def poisoned(trainer):
        if trainer.epoch == 2:
            trainer.agents.actor.layers[0].weight.data[0, 0, 0] = np.inf
        train_epoch(trainer)

    monkeypatch.setattr(Trainer, "train_epoch", poisoned)
    result = cli("train", "-o", tmp_path / "run", *flags)
    assert result.status == 1 and "seed 0 diverged in epoch 3" in result.err
    assert len(list(tmp_path.glob("run/seed-0/epoch-*"))) == 3
    assert files_of(tmp_path / "run/seed-1") == files_of(tmp_path / "sound/seed-1")


def test_a_run_holds_checkpoints_logs_and_maps(trained, cli, tmp_path):
    policy = fr.load_policy(trained / "seed-1/epoch-0003.safetensors")
    assert (policy.info.epoch, policy.info.env, policy.info.window, policy.hidden) == (
        3,
        POINT_MASS,
        fr.Window((-50, 150), (-20, 20)),
        (8, 8),
    )
    assert fr.load_policy(trained / "seed-1/epoch-0003.safetensors", network="value").hidden == (64, 64)
    log = list(csv.DictReader((trained / "seed-1/log.csv").read_text().splitlines()))
    assert len(log) == 4 and all(
        log[-1][name]
        for name in ("return", "policy_loss", "value_loss", "kl", "clip_fraction", "explained_variance")
    )
    assert cli("map", trained, "-o", tmp_path / "m.h5", "--resolution", "30x20", "--x", -10, 60).status == 0
    with fr.open_maps(trained / "seed-1/maps.h5") as first, fr.open_maps(tmp_path / "m-seed-1.h5") as second:
        assert first.epochs == second.epochs == [0, 1, 2, 3, 4]
        assert second[4].labels.shape == (20, 30) and second.window.x == (-10, 60)
        played = first[4].trajectories
        assert played.deterministic.tolist() == [False] * 10 + [True]
        assert np.array_equal(played.states, second[4].trajectories.states)
        np.testing.assert_allclose(
            played.actions[-1000:], first[4].policy.act(played.states[-1000:]), atol=1e-12
        )
        row = json.loads(cli("stats", trained / "seed-1/maps.h5", "--format", "json", "--epoch", 4).out)[0]
        assert row["return"] == pytest.approx(played.rewards[-1000:].sum())
        assert row["ratio"] == pytest.approx(row["visited"] / row["n_regions"]) and row["visited_std"] > 0


def test_settings_come_from_toml_and_flags(tmp_path, cli):
    (tmp_path / "c.toml").write_bytes(
        '\ufeffpolicy = [3, 2]\r\nlearning-rate = 1e-2\r\nepochs = 9\r\nseeds = "7"\r\n'.encode()
    )
    command = ["train", "-o", tmp_path / "run", "--no-maps", "--config"]
    assert cli(*command, tmp_path / "c.toml", "--epochs", 1).status == 0
    saved = (tmp_path / "run/config.toml").read_text()
    assert all(
        line in saved for line in ('policy = "3,2"', "learning_rate = 0.01", "epochs = 1\n", "seeds = [7]")
    )
    assert cli(*command, tmp_path / "run/config.toml").status == 0
    refused = cli(*command, tmp_path / "c.toml")
    assert refused.status == 1 and "other settings (epochs)" in refused.err
    assert cli(*command, tmp_path / "c.toml", "--epochs", 0, "--force").status == 0
    assert [path.name for path in tmp_path.glob("run/*/epoch*")] == ["epoch-0000.safetensors"]
    (tmp_path / "c.toml").write_text("gama = 0.5")
    assert "Did you mean 'gamma'" in cli(*command, tmp_path / "c.toml").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy", "2x"], "isn't a network shape"),
        (["--value", "0x4"], "isn't a network shape"),
        (["--seeds", "4-1"], "isn't a list of seeds"),
        (["--gamma", "1.5"], "from 0 to 1"),
        (["--env", "Nowhere-v0"], "can't make the environment"),
        (["--env", "FrozenLake-v1"], "flat Box"),
        (["--head", "softmax"], "doesn't fit"),
        (["--activation", "sine"], "isn't supported"),
        (["--activation", "prelu"], "leaky_relu:SLOPE"),
    ],
)
def test_bad_settings(flags, message, cli, tmp_path):
    result = cli("train", "-o", tmp_path / "run", *flags)
    assert result.status in (1, 2) and message in result.err and not (tmp_path / "run").exists()


def test_an_activation_that_torch_lacks_is_refused(monkeypatch):
    monkeypatch.setitem(KINDS, "ramp", KINDS["relu"])
    with pytest.raises(fr.SettingsError, match="torch has no activation 'ramp'"):
        Trainer(TrainConfig(activation="ramp"))


def test_shapes():
    assert [parse_shape(text) for text in ("2x16", "32,2,2", "8", "64,2x2")] == [
        (16, 16),
        (32, 2, 2),
        (8,),
        (64, 2, 2),
    ]


def test_adam_makes_the_steps_of_torchs_optimiser():
    generator = torch.Generator().manual_seed(0)
    ours = [torch.randn(shape, generator=generator) for shape in [(2, 16, 3), (2, 16, 1)]]
    theirs = [tensor.clone() for tensor in ours]
    optimizer, oracle = Adam(ours), torch.optim.Adam(theirs, eps=1e-5, fused=True)
    for learning_rate in (3e-3, 2e-3, 1e-3):
        gradients = [torch.randn(tensor.mT.shape, generator=generator).mT for tensor in ours]
        optimizer.learning_rate = oracle.param_groups[0]["lr"] = learning_rate
        optimizer.step(gradients)
        for tensor, gradient in zip(theirs, gradients):
            tensor.grad = gradient.contiguous()
        oracle.step()
    assert all(map(torch.equal, ours, theirs))


def test_training_does_not_import_torchs_compiler():
    script = f"""
import sys
from fastregions.train.trainer import TrainConfig, Trainer
Trainer(TrainConfig(seeds="0", **{TINY})).train_epoch()
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
