"""Training, batches and start-up."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import COMMAND, Row, agent_path, network, process, seconds, timed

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
    config, folder = TrainConfig(), scratch / "run"
    train(replace(config, epochs=1), folder)
    # In turns of about equal length, so that a slow spell of the machine can't fall on one side alone.
    turns = [
        (timed(partial(train, config, folder, force=True), 1)[0], _sb3_steps_per_second(config, 60))
        for _ in range(2)
    ]
    elapsed, theirs = min(turn[0] for turn in turns), max(turn[1] for turn in turns)
    ours = len(config.seeds) * config.epochs * config.steps * config.rollouts / elapsed
    yield Row(
        "PPO, five seeds, one thread",
        f"{ours:,.0f} steps/s",
        f"SB3 {theirs:,.0f} steps/s",
        ours / theirs,
        "×",
        7,
        20,
    )
    mapping = timed(partial(map_run, config, folder, MapOptions(), lambda done: None), 1)[0]
    yield Row(
        "Mapping those 5 × 101 epochs, time",
        seconds(mapping),
        f"training {seconds(elapsed)}",
        mapping / elapsed,
        "×",
        1,
        None,
        True,
    )


def batches(scratch: Path, quick: bool) -> Iterator[Row]:
    policy, rng = network("2x64")[0], np.random.default_rng(0)
    for index in range(1000):
        folder = scratch / "in" / f"part{index // 100}" / f"run{index // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(
            folder / f"model_{index % 10}.npz",
            *(part + rng.normal(0, 0.01, part.shape) for layer in policy.layers for part in layer),
        )

    def batch(folder: Path, jobs: int) -> tuple[float, float]:
        shutil.rmtree(scratch / "out", ignore_errors=True)
        return process(
            [
                *COMMAND,
                "batch",
                folder,
                "-o",
                scratch / "out",
                "--jobs",
                jobs,
                "--activation",
                "relu",
                "--x",
                -1,
                1,
                "--y",
                -1,
                1,
            ]
        )

    few, many, single = batch(scratch / "in/part0", 2), batch(scratch / "in", 2), batch(scratch / "in", 1)
    yield Row(
        "`batch` of 1,000, time",
        seconds(many[0]),
        f"of 100: {seconds(few[0])}",
        many[0] / few[0],
        "×",
        11,
        None,
        True,
    )
    yield Row(
        "`batch` of 1,000, peak memory",
        f"{many[1]:.0f} MiB",
        f"of 100: {few[1]:.0f} MiB",
        many[1] / few[1],
        "×",
        1.2,
        None,
        True,
    )
    yield Row(
        "`batch` of 1,000 on two cores",
        seconds(many[0]),
        f"one core {seconds(single[0])}",
        single[0] / many[0],
        must=1.6,
    )


def start_up(scratch: Path, quick: bool) -> Iterator[Row]:
    source = agent_path("SAC") or Path(__file__).parents[1] / "tests/archive/checkpoint-v1.safetensors"
    command = [*COMMAND, "map", source, "-o", scratch / "m.h5", "--force"]
    first, *later = (process(command, NUMBA_CACHE_DIR=str(scratch / "cache"))[0] for _ in range(6))
    yield Row("First `map`, compiling", "", "", first, " s", None, 20, True)
    yield Row("Warm `map`, whole process", "", "", min(later), " s", None, 1, True)
    demo = min(process([*COMMAND, "demo", "-o", scratch / "demo", "--force"])[0] for _ in range(2))
    yield Row("Warm `demo`, whole process", "", "", demo, " s", None, 30, True)
