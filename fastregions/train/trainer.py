"""A training run in memory: its epochs, and the state from which it can resume."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ..support.arrays import Array
from . import ppo
from .adam import Adam
from .agents import Agents
from .collectors import make_collector, stack_experience
from .config import TrainConfig
from .training_task import describe_task


@contextmanager
def _small_tensor_settings() -> Iterator[None]:
    """Use one thread, which is quickest here and repeats on any number of cores. Turn off slow denormals."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


class Trainer:
    """Trains all the seeds of a configuration together, an epoch at a time."""

    LOG_COLUMNS = ("return", *ppo.Losses._fields, "explained_variance")

    def __init__(self, config: TrainConfig) -> None:
        self.config = config
        self.epoch = 0
        rngs = self._epoch_rngs()
        self.agents = Agents(describe_task(config), config, rngs)
        self._parameters = self.agents.in_saved_order()
        self._optimizer = Adam(tensor for tensor in self.agents.parameters() if tensor.requires_grad)
        self._collectors = [make_collector(config, rng) for rng in rngs]
        self.diverged_at = np.zeros(len(rngs), np.int64)  # each seed's epoch of divergence, or 0
        self.log = np.full((config.epochs, len(rngs), len(self.LOG_COLUMNS)), np.nan)
        self._export_networks()

    def _epoch_rngs(self) -> list[np.random.Generator]:
        """A generator for each seed. Each epoch has new ones, so resuming needs none of their state."""
        return [np.random.default_rng([seed, 0, self.epoch]) for seed in self.config.seeds]

    def _export_networks(self) -> None:
        """Keep each seed's (actor, critic) as NumPy policies, to collect experience with and to save."""
        seeds = self.config.seeds
        self.networks = [self.agents.export(index, seed, self.epoch) for index, seed in enumerate(seeds)]

    @np.errstate(all="ignore")  # A diverging seed overflows, and is reported once instead.
    def train_epoch(self) -> None:
        config = self.config
        self._optimizer.learning_rate = config.learning_rate * (1 - self.epoch / config.epochs)
        self.epoch += 1
        rngs = self._epoch_rngs()

        experiences = []
        returns = []
        for collector, (policy, _), rng in zip(self._collectors, self.networks, rngs):
            experience, mean_return = collector.collect(policy, rng)
            experiences.append(experience)
            returns.append(mean_return)

        with _small_tensor_settings():
            samples = ppo.make_samples(self.agents, stack_experience(experiences), config)
            losses = ppo.update(self.agents, self._optimizer, samples, config, rngs)
            unexplained = samples.advantages.var(1, correction=0) / samples.returns.var(1, correction=0)
            self._retire_diverged()
        self.log[self.epoch - 1] = np.column_stack([returns, *losses, 1 - unexplained])
        self._export_networks()

    @torch.no_grad()
    def _retire_diverged(self) -> None:
        """Fill any diverged seed with harmless zeros. It keeps its place, so that no shape changes."""
        is_broken = ~np.isfinite(_row_per_seed(self._parameters)).all(axis=1)
        self.diverged_at[is_broken & (self.diverged_at == 0)] = self.epoch
        if self.diverged_at.any():
            for tensor in chain(self._parameters, *self._moments()):
                tensor[torch.from_numpy(self.diverged_at > 0)] = 0.0

    def _moments(self) -> list[list[Tensor]]:
        """Adam's first moments and its second, like `_parameters`. One that isn't trained has zeros."""
        both = (self._optimizer.first_moments, self._optimizer.second_moments)
        return [
            [moments.get(tensor, torch.zeros_like(tensor)) for tensor in self._parameters] for moments in both
        ]

    def save(self) -> dict[str, Array]:
        """Returns all that `restore` needs. Runs of earlier releases resume from these same arrays."""
        n_updates = int(self._optimizer.step_counts[self._parameters[0]])
        saved = {
            "counts": np.array([self.epoch, n_updates]),
            "parameters": _row_per_seed(self._parameters),
            "moments": np.stack([_row_per_seed(moments) for moments in self._moments()]),
            "diverged_at": self.diverged_at,
            "log": self.log,
        }
        for index, collector in enumerate(self._collectors):
            saved |= {f"{index}/{name}": values for name, values in collector.save().items()}
        return saved

    @torch.no_grad()
    def restore(self, saved: Mapping[str, Array]) -> None:
        self.epoch, n_updates = saved["counts"].tolist()
        _fill_from_rows(self._parameters, saved["parameters"])
        for moments, rows in zip(self._moments(), saved["moments"], strict=True):
            _fill_from_rows(moments, rows)
        for count in self._optimizer.step_counts.values():
            count.fill_(n_updates)
        self.diverged_at = saved["diverged_at"].copy()
        self.log = saved["log"].copy()
        for index, collector in enumerate(self._collectors):
            prefix = f"{index}/"
            collector.restore(
                {key.removeprefix(prefix): saved[key] for key in saved if key.startswith(prefix)}
            )
        self._export_networks()


def _row_per_seed(tensors: Sequence[Tensor]) -> Array:
    """Flatten the tensors into one (seeds, numbers) array."""
    return torch.cat([tensor.detach().flatten(1) for tensor in tensors], dim=1).numpy()


def _fill_from_rows(tensors: Sequence[Tensor], rows: Array) -> None:
    """Undo `_row_per_seed`."""
    parts = torch.split(torch.tensor(rows), [tensor[0].numel() for tensor in tensors], dim=1)
    for tensor, part in zip(tensors, parts):
        tensor.copy_(part.reshape_as(tensor))
