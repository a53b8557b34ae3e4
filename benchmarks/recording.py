"""Benchmarks of recording: its cost as the file grows, and its share of a Stable-Baselines3 PPO run."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from common import SQUARE, Row, random_policy, seconds

import fastregions as fr


def recording(scratch: Path, quick: bool) -> Iterator[Row]:
    policy = random_policy([2, 32, 32, 1])
    times = []
    with fr.MapRecorder(scratch / "m.h5", SQUARE) as recorder:
        for epoch in range(1005):
            started = time.perf_counter()
            recorder.add(policy, epoch)
            times.append(time.perf_counter() - started)
    early = median(times[4:15])
    late = median(times[994:])
    peer = f"the 10th {seconds(early)}"
    yield Row("The 1,000th `add`, time", seconds(late), peer, late / early, must=1.5, at_most=True)
    for activation in ("Tanh", "ReLU"):
        spent, whole = _train(scratch / activation, activation, 5 if quick else 15)
        training = whole - spent
        work = f"Recording PPO's 2x64 {activation} every 2,048 steps, added time"
        peer = f"training {seconds(training)}"
        yield Row(work, seconds(spent), peer, 100 * spent / training, "%", must=5, at_most=True)


def _train(folder: Path, activation: str, rollouts: int) -> tuple[float, float]:
    """Train with the callback, and return the seconds spent inside it and in all.

    One run gives both, because two runs would differ by more than the callback costs.
    """
    import torch
    from stable_baselines3 import PPO

    settings = {
        "policy_kwargs": {"activation_fn": getattr(torch.nn, activation)},
        "tensorboard_log": str(folder),
    }
    model = PPO("MlpPolicy", "MountainCar-v0", seed=0, **settings)
    model.learn(1, fr.sb3_callback(folder / "warm.h5"))
    callback = fr.sb3_callback(folder / "m.h5", 2048)
    spent = []
    for name in ("on_training_start", "on_step", "on_training_end"):
        setattr(callback, name, _timing(getattr(callback, name), spent))
    started = time.perf_counter()
    model.learn(2048 * rollouts, callback)
    return sum(spent), time.perf_counter() - started


def _timing(method, spent: list[float]):
    """Wrap `method` so that each call appends its seconds to `spent`."""

    def timed(*arguments):
        started = time.perf_counter()
        result = method(*arguments)
        spent.append(time.perf_counter() - started)
        return result

    return timed
