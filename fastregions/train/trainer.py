"""A training run in memory: its epochs, and the state from which it can resume."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from ..support.arrays import Array
from . import ppo
from .agents import Agents
from .collectors import make_collector, stack_experience
from .config import TrainConfig
from .training_task import describe_task

_ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")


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
        self._optimizer = torch.optim.Adam(self._parameters, eps=ppo.ADAM_EPSILON, fused=True)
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
        self._optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - self.epoch / config.epochs)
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
            for tensor in (*self._parameters, *self._moments("exp_avg"), *self._moments("exp_avg_sq")):
                tensor[torch.from_numpy(self.diverged_at > 0)] = 0.0

    def _moments(self, name: str) -> list[Tensor]:
        """One of Adam's moments for each parameter. It is zero for one that has had no gradient."""
        state = self._optimizer.state
        return [state.get(tensor, {}).get(name, torch.zeros_like(tensor)) for tensor in self._parameters]

    def save(self) -> dict[str, Array]:
        """Returns all that `restore` needs. Runs of earlier releases resume from these same arrays."""
        n_updates = int(self._optimizer.state.get(self._parameters[0], {}).get("step", 0))
        saved = {
            "counts": np.array([self.epoch, n_updates]),
            "parameters": _row_per_seed(self._parameters),
            "moments": np.stack([_row_per_seed(self._moments(name)) for name in _ADAM_MOMENTS]),
            "diverged_at": self.diverged_at,
            "log": self.log,
        }
        for index, collector in enumerate(self._collectors):
            saved |= {f"{index}/{name}": values for name, values in collector.save().items()}
        return saved

    @torch.no_grad()
    def restore(self, saved: Mapping[str, Array]) -> None:
        self.epoch, n_updates = saved["counts"].tolist()
        for parameter, values in zip(self._parameters, self._split_rows(saved["parameters"])):
            parameter.copy_(values)
            self._optimizer.state[parameter] = {"step": torch.tensor(float(n_updates))}
        for name, rows in zip(_ADAM_MOMENTS, saved["moments"]):
            for parameter, moment in zip(self._parameters, self._split_rows(rows)):
                self._optimizer.state[parameter][name] = moment
        self.diverged_at = saved["diverged_at"].copy()
        self.log = saved["log"].copy()
        for index, collector in enumerate(self._collectors):
            prefix = f"{index}/"
            collector.restore(
                {key.removeprefix(prefix): saved[key] for key in saved if key.startswith(prefix)}
            )
        self._export_networks()

    def _split_rows(self, rows: Array) -> list[Tensor]:
        """Undo `_row_per_seed`, giving a tensor with the shape of each parameter."""
        parts = torch.split(torch.tensor(rows), [tensor[0].numel() for tensor in self._parameters], dim=1)
        return [part.reshape_as(tensor).contiguous() for part, tensor in zip(parts, self._parameters)]


def _row_per_seed(tensors: Sequence[Tensor]) -> Array:
    """Flatten the tensors into one (seeds, numbers) array."""
    return torch.cat([tensor.detach().flatten(1) for tensor in tensors], dim=1).numpy()
