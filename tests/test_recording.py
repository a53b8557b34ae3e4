"""Maps made while training: nothing about the training changes, and nothing finished is lost."""

import os
import random
import shutil
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from support import SQUARE, datasets, random_policy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fastregions as fr

AGENTS = {
    "SAC": {
        "learning_starts": 20,
        "batch_size": 16,
        "policy_kwargs": {"net_arch": [8, 8]},
        "buffer_size": 200,
    },
    "PPO": {"n_steps": 40, "batch_size": 20, "n_epochs": 2},
}


@pytest.mark.parametrize("name", AGENTS)
def test_the_callback_changes_no_weight_and_logs_its_maps(name, tmp_path, cli):
    def train(callback, **options):
        model = getattr(sb3, name)("MlpPolicy", "MountainCarContinuous-v0", seed=0, **AGENTS[name], **options)
        return model.learn(120, callback), (random.random(), np.random.random(), torch.rand(1).item())

    plain, draws = train(None)
    callback = fr.sb3_callback(
        tmp_path / "m.h5", every=50, resolution=32, env="MountainCarContinuous-v0", episodes=0
    )
    recorded, same_draws = train(callback, tensorboard_log=str(tmp_path / "log"))
    assert draws == same_draws
    assert all(map(torch.equal, plain.policy.state_dict().values(), recorded.policy.state_dict().values()))
    events = EventAccumulator(str(tmp_path / f"log/{name}_1")).Reload()
    with fr.open_maps(tmp_path / "m.h5") as maps:
        assert maps.epochs == [0, 50, 100, 120]
        assert [(each.step, each.value) for each in events.Scalars("regions/count")] == [
            (n, maps[n].n_regions) for n in maps
        ]
        np.testing.assert_allclose(
            maps[120].policy.act([[-0.5, 0]]), plain.predict([[-0.5, 0]], deterministic=True)[0], atol=1e-6
        )
    assert events.Images("regions/map")[-1].width == 32
    assert cli("stats", tmp_path / "m.h5", "--quick").out.splitlines()[1].split()[0] == "step"
    recorded.learn(40, callback, reset_num_timesteps=False)
    assert fr.open_maps(tmp_path / "m.h5").epochs[-2:] == [150, 160]
    recorded.learn(40, callback)  # SB3 counts from 0 again
    recorded.learn(
        40,
        fr.sb3_callback(tmp_path / "m.h5", 50, 32, env="MountainCarContinuous-v0", episodes=0, append=True),
    )
    frame = fr.to_dataframe(tmp_path / "m.h5", quick=True)
    assert frame.epoch.tolist() == [0, 50, 100, 120, 150, 160, 200, 240] and set(frame.seed) == {0}
    assert frame.n_regions[0] == events.Scalars("regions/count")[0].value


@pytest.mark.parametrize("name", AGENTS)
def test_a_critics_episodes_are_played_by_its_actor(name, tmp_path):
    model = getattr(sb3, name)("MlpPolicy", "Pendulum-v1", seed=0, **AGENTS[name])
    model.save(tmp_path / "a.zip")
    actor, critic = (fr.load_policy(tmp_path / "a.zip", network=network) for network in (None, "critic"))
    own = fr.rollout(actor, "Pendulum-v1", 1)
    expected = np.c_[own.states, own.actions][:, : critic.state_dim]
    np.testing.assert_array_equal(fr.rollout(critic, "Pendulum-v1", 1).states, expected)
    live = fr.rollout(fr.load_policy(model, network="critic"), "Pendulum-v1", 1)
    np.testing.assert_allclose(live.states[:5], expected[:5], atol=1e-5)
    window = fr.Window((-1, 1), (-1, 1), at=[0] * critic.state_dim)
    fr.save_maps(tmp_path / "m.h5", fr.map_regions(critic, window, 8))
    with fr.open_maps(tmp_path / "m.h5") as maps, pytest.raises(fr.SettingsError, match="critic can't play"):
        fr.rollout(maps[0].policy, "Pendulum-v1")


LOOP = """
import sys, torch, fastregions as fr
torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(2, 9), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Linear(9, 1))
with fr.MapRecorder(sys.argv[1], fr.Window((-1, 1), (-1, 1)), 40, append=True) as recorder:
    for epoch in range(int(sys.argv[2]), 10**6):
        net(torch.randn(8, 2)).square().mean().backward()
        for parameter in net.parameters():  # SGD by hand, since torch.optim takes seconds to import
            parameter.data -= 0.1 * parameter.grad
        print(epoch, recorder.add(net, epoch).n_regions, net.training, flush=True)
"""


def test_a_killed_loop_loses_no_finished_epoch(tmp_path):
    counts = {}
    for stop in (signal.SIGKILL, signal.SIGTERM):
        command = [sys.executable, "-c", LOOP, tmp_path / "m.h5", str(len(counts))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            lines = [process.stdout.readline() for _ in range(7)]
            process.send_signal(stop)
            lines += process.stdout.readlines()
        counts |= {int(epoch): int(count) for epoch, count, mode in map(str.split, lines) if mode == "True"}
        with fr.open_maps(tmp_path / "m.h5") as maps:
            assert len(counts) >= 7 and all(
                len(maps[epoch].polygons) == count for epoch, count in counts.items()
            )
    fr.MapRecorder(tmp_path / "m.h5", SQUARE, 40, append=True).close()
    assert os.listdir(tmp_path) == ["m.h5"]


def test_readers_keep_their_file_and_adding_copies_nothing(tmp_path, monkeypatch):
    copies, copy, made = [], shutil.copyfile, {}
    monkeypatch.setattr(shutil, "copyfile", lambda *paths: copies.append(copy(*paths)))
    with fr.MapRecorder(tmp_path / "m.h5", SQUARE, 16) as recorder:
        for turn, epoch in enumerate([*range(12), 3]):
            made[epoch] = recorder.add(random_policy([5], turn), epoch)
            assert len(copies) == (turn > 0) + (turn > 7)
            if turn == 6:
                reader = h5py.File(tmp_path / "m.h5")
    with reader:
        assert len(reader["epochs"]) == 7 and np.array_equal(reader["epochs/000006/labels"], made[6].labels)
    fr.save_maps(tmp_path / "whole.h5", made)
    recorded, saved = datasets(tmp_path / "m.h5"), datasets(tmp_path / "whole.h5")
    assert recorded == saved and sorted(os.listdir(tmp_path)) == ["m.h5", "whole.h5"]


def test_what_a_recorder_refuses(tmp_path):
    with fr.MapRecorder(tmp_path / "m.h5", SQUARE, None) as recorder:
        recorder.add(random_policy([3]), 0)
        with pytest.raises(fr.SettingsError, match="3 dimensions"):
            recorder.add(random_policy([3], inputs=3), 1)
        recorder.add(random_policy([3]), 2)
    assert fr.open_maps(tmp_path / "m.h5").epochs == [0, 2]
    with pytest.raises(fr.SettingsError, match="closed"):
        recorder.add(random_policy([3]), 3)
    for options, message in (
        ({}, "exists already. Use append=True"),
        ({"append": True}, r"other settings \(resolution\)"),
        ({"color": 1}, "no option"),
    ):
        with pytest.raises(fr.FastRegionsError, match=message):
            fr.MapRecorder(tmp_path / "m.h5", SQUARE, 8, **options)
