"""Benchmarks of whole workflows: training against Stable-Baselines3, large batches, and start-up."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from checkouts import in_turns
from common import COMMAND, Row, agent_path, network, process, seconds, timed
from inputs import nudged, save_npz

from fastregions.jobs.map_options import MapOptions
from fastregions.train.config import TrainConfig
from fastregions.train.run_folder import map_run, train


def _sb3_steps_per_second(config: TrainConfig, epochs: int) -> float:
    import gymnasium
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in our training
    model = PPO(
        "MlpPolicy",
        DummyVecEnv([partial(gymnasium.make, config.env)] * config.rollouts),
        learning_rate=config.learning_rate,
        n_steps=config.steps,
        batch_size=config.minibatch,
        n_epochs=config.passes,
        policy_kwargs={"net_arch": {"pi": [16, 16], "vf": [64, 64]}, "activation_fn": torch.nn.ReLU},
    )
    steps = epochs * config.steps * config.rollouts
    elapsed = timed(lambda: model.learn(steps), 1)[0]
    torch.set_num_threads(threads)
    return steps / elapsed


def training(scratch: Path, quick: bool) -> Iterator[Row]:
    config = TrainConfig()
    folder = scratch / "run"
    train(replace(config, epochs=1), folder)
    # Take turns of about equal length, so that a slow spell of the machine can't fall on one side alone.
    our_seconds, their_rates = [], []
    for _ in range(2):
        our_seconds.append(timed(partial(train, config, folder, force=True), 1)[0])
        their_rates.append(_sb3_steps_per_second(config, 60))
    elapsed = min(our_seconds)
    ours = len(config.seeds) * config.epochs * config.steps * config.rollouts / elapsed
    theirs = max(their_rates)
    work = "PPO, five seeds, one thread"
    yield Row(work, f"{ours:,.0f} steps/s", f"SB3 {theirs:,.0f} steps/s", ours / theirs, must=7, goal=20)

    mapping = timed(partial(map_run, config, folder, MapOptions(), lambda done: None), 1)[0]
    work = "Mapping those 5 × 101 epochs, time"
    yield Row(work, seconds(mapping), f"training {seconds(elapsed)}", mapping / elapsed, must=1, at_most=True)


def batches(scratch: Path, quick: bool) -> Iterator[Row]:
    policy, _ = network("2x64")
    rng = np.random.default_rng(0)
    for index in range(1000):
        folder = scratch / "in" / f"part{index // 100}" / f"run{index // 10}"
        save_npz(folder / f"model_{index % 10}.npz", nudged(policy, rng))

    def batch(folder: Path, jobs: int) -> tuple[float, float]:
        """Returns the seconds and the peak MiB."""
        shutil.rmtree(scratch / "out", ignore_errors=True)
        flags = ["--jobs", jobs, "--activation", "relu", "--x", -1, 1, "--y", -1, 1]
        return process([*COMMAND, "batch", folder, "-o", scratch / "out", *flags])

    few_time, few_memory = batch(scratch / "in/part0", 2)
    time, memory = batch(scratch / "in", 2)
    peer = f"of 100: {seconds(few_time)}"
    yield Row("`batch` of 1,000, time", seconds(time), peer, time / few_time, must=11, at_most=True)
    work = "`batch` of 1,000, peak memory"
    peer = f"of 100: {few_memory:.0f} MiB"
    yield Row(work, f"{memory:.0f} MiB", peer, memory / few_memory, must=1.2, at_most=True)
    times = in_turns(
        lambda: batch(scratch / "in", 2)[0], lambda: batch(scratch / "in", 1)[0], most_turns=3, patience=100
    )
    peer = f"one core {seconds(times.theirs)}"
    yield Row("`batch` of 1,000 on two cores", seconds(times.ours), peer, 1 / times.ratio, must=1.7, goal=1.9)


def start_up(scratch: Path, quick: bool) -> Iterator[Row]:
    source = agent_path("SAC") or Path(__file__).parents[1] / "tests/archive/checkpoint-v1.safetensors"
    command = [*COMMAND, "map", source, "-o", scratch / "m.h5", "--force"]
    elapsed = min(process(command)[0] for _ in range(6))
    yield Row("Warm `map`, whole process", "", "", elapsed, " s", goal=1, at_most=True)
