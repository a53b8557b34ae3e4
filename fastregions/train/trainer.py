"""A run in memory: epochs of collecting and updating, and the state that resumes them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from ..support.arrays import Array
from . import ppo
from .agents import Agents
from .collectors import Experience, make_collector
from .config import TrainConfig
from .task import describe_task

_MOMENTS = ("exp_avg", "exp_avg_sq")


@contextmanager
def _small_tensor_settings() -> Iterator[None]:
    """One thread, which is quickest here and repeats on any core count; and no denormals, which are slow."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


class Trainer:
    """Random streams are drawn afresh from (seed, epoch), so resuming needs none of their state."""

    LOG_COLUMNS = ("return", *ppo.Losses._fields, "explained_variance")

    def __init__(self, config: TrainConfig) -> None:
        self.config, self.epoch = config, 0
        rngs = self._rngs()
        self.agents = Agents(describe_task(config), config, rngs)
        self._parameters = self.agents.in_saved_order()
        self._optimizer = torch.optim.Adam(self._parameters, eps=ppo.ADAM_EPSILON, fused=True)
        self._collectors = [make_collector(config, rng) for rng in rngs]
        self.diverged_at = np.zeros(len(rngs), np.int64)  # 0 while a seed is sound
        self.log = np.full((config.epochs, len(rngs), len(self.LOG_COLUMNS)), np.nan)
        self._export()

    def _rngs(self) -> list[np.random.Generator]:
        return [np.random.default_rng([seed, 0, self.epoch]) for seed in self.config.seeds]

    def _export(self) -> None:
        self.networks = [
            self.agents.export(index, seed, self.epoch) for index, seed in enumerate(self.config.seeds)
        ]

    @np.errstate(all="ignore")
    def train_epoch(self) -> None:
        config = self.config
        self._optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - self.epoch / config.epochs)
        self.epoch += 1
        rngs, policies = self._rngs(), [policy for policy, _ in self.networks]
        gathered, returns = zip(
            *(each.collect(policy, rng) for each, policy, rng in zip(self._collectors, policies, rngs))
        )
        experience = Experience(*map(np.stack, zip(*gathered)))
        with _small_tensor_settings():
            samples = ppo.make_samples(self.agents, experience, config)
            losses = ppo.update(self.agents, self._optimizer, samples, config, rngs)
            explained_variance = 1 - samples.advantages.var(1, correction=0) / samples.returns.var(
                1, correction=0
            )
            self._retire_diverged()
        self.log[self.epoch - 1] = np.column_stack([returns, *losses, explained_variance])
        self._export()

    @torch.no_grad()
    def _retire_diverged(self) -> None:
        """A diverged seed keeps its place, so that shapes hold, but as harmless zeros."""
        broken = ~np.isfinite(_rows(self._parameters)).all(axis=1)
        self.diverged_at[broken & (self.diverged_at == 0)] = self.epoch
        if self.diverged_at.any():
            for tensor in (*self._parameters, *self._moments("exp_avg"), *self._moments("exp_avg_sq")):
                tensor[torch.from_numpy(self.diverged_at > 0)] = 0.0

    def _moments(self, name: str) -> list[Tensor]:
        """Adam has none for a parameter that has had no gradient."""
        return [
            self._optimizer.state.get(each, {}).get(name, torch.zeros_like(each)) for each in self._parameters
        ]

    def save(self) -> dict[str, Array]:
        updates = int(self._optimizer.state.get(self._parameters[0], {}).get("step", 0))
        saved = {
            "counts": np.array([self.epoch, updates]),
            "parameters": _rows(self._parameters),
            "moments": np.stack([_rows(self._moments(name)) for name in _MOMENTS]),
            "diverged_at": self.diverged_at,
            "log": self.log,
        }
        for index, collector in enumerate(self._collectors):
            saved |= {f"{index}/{name}": values for name, values in collector.save().items()}
        return saved

    @torch.no_grad()
    def restore(self, saved: Mapping[str, Array]) -> None:
        self.epoch, updates = saved["counts"].tolist()
        sizes = [each[0].numel() for each in self._parameters]
        stored = (
            torch.split(torch.tensor(rows), sizes, dim=1) for rows in (saved["parameters"], *saved["moments"])
        )
        for parameter, values, *moments in zip(self._parameters, *stored):
            parameter.copy_(values.view_as(parameter))
            shaped = (moment.reshape_as(parameter).contiguous() for moment in moments)
            self._optimizer.state[parameter] = {
                "step": torch.tensor(float(updates)),
                **dict(zip(_MOMENTS, shaped)),
            }
        self.diverged_at, self.log = saved["diverged_at"].copy(), saved["log"].copy()
        for index, collector in enumerate(self._collectors):
            prefix = f"{index}/"
            collector.restore(
                {name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)}
            )
        self._export()


def _rows(tensors: Sequence[Tensor]) -> Array:
    """All of each seed's numbers in one row."""
    return torch.cat([tensor.detach().flatten(1) for tensor in tensors], dim=1).numpy()
