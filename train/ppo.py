"""PPO for several seeds at once. Nothing is ever reduced across seeds, so they stay independent."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ..arrays import Array
from ..policy import Policy
from .agents import Agents
from .collectors import Experience, make_collector
from .config import TrainConfig
from .task import describe_task

LOG_COLUMNS = ("return", "policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "explained_variance")
_ADAM_BETAS, _ADAM_EPSILON = (0.9, 0.999), 1e-5


def advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    gamma: float,
    lam: float,
) -> Array:
    """GAE along the first axis. A time-out ends the sum, but still bootstraps from the next value."""
    result: Array = rewards + gamma * np.where(terminated, 0.0, next_values) - values
    carried = gamma * lam * ~(terminated | truncated)
    for step in range(len(result) - 2, -1, -1):
        result[step] += carried[step] * result[step + 1]
    return result


def loss_gradient(agents: Agents, config: TrainConfig, batch: Tensor) -> Tensor:
    """Fill `agents.gradient` for `policy_loss + value_weight * value_loss - entropy weight * entropy`.

    Returns each seed's policy loss, value loss, entropy, KL and clip fraction.
    """
    n_inputs, n_samples = len(agents.task.normalizer.mean), batch.shape[2]
    old_log_probability, advantage, returns = batch[:, -3:].unbind(1)
    advantage = advantage - advantage.mean(1, keepdim=True)
    advantage /= advantage.square().mean(1, keepdim=True).sqrt_().add_(1e-8)

    distribution, values = agents.evaluate(batch[:, :n_inputs].contiguous(), batch[:, n_inputs:-3])
    log_ratio = distribution.log_probability - old_log_probability
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
    gain, clipped_gain, error = ratio * advantage, clipped * advantage, values - returns

    # Where the clipped term is the smaller, the objective is flat.
    weights = gain.masked_fill(clipped_gain < gain, 0.0).div_(-n_samples)
    by_value = error * (2 * config.value_weight / n_samples)
    agents.backward(*distribution.gradients(weights[:, None], -config.entropy), by_value[:, None])

    terms = [-torch.minimum(gain, clipped_gain), error.square(), ratio - 1 - log_ratio, clipped != ratio]
    policy_loss, value_loss, kl, clip_fraction = torch.stack(terms).mean(2)
    return torch.stack([policy_loss, value_loss, distribution.entropy, kl, clip_fraction], dim=1)


class Trainer:
    """Random streams are drawn afresh from (seed, epoch), so resuming needs none of their state."""

    def __init__(self, config: TrainConfig) -> None:
        self.config, self.epoch = config, 0
        rngs = self._rngs()
        self.agents = Agents(describe_task(config), config, rngs)
        self._collectors = [make_collector(config, rng) for rng in rngs]
        self._moments = torch.zeros(2, *self.agents.parameters.shape)
        self._updates = 0
        self.diverged_at = np.zeros(len(rngs), np.int64)  # 0 while a seed is sound
        self.log = np.full((config.epochs, len(rngs), len(LOG_COLUMNS)), np.nan)
        self.networks = self.agents.export(config.seeds, 0)

    def _rngs(self) -> list[np.random.Generator]:
        return [np.random.default_rng([seed, 0, self.epoch]) for seed in self.config.seeds]

    @torch.inference_mode()
    @np.errstate(all="ignore")
    def train_epoch(self) -> None:
        self.epoch += 1
        rngs = self._rngs()
        gathered, returns = zip(
            *(
                each.collect(policy, rng)
                for each, (policy, _), rng in zip(self._collectors, self.networks, rngs)
            )
        )
        experience = Experience(
            *(np.stack(parts, axis=1) for parts in zip(*gathered))
        )  # (steps, seeds, rollouts)
        samples, explained = self._prepare(experience, [value for _, value in self.networks])
        statistics = self._update(samples, rngs)
        self.log[self.epoch - 1] = np.column_stack([returns, statistics, explained])
        broken = ~self.agents.parameters.isfinite().all(dim=1)
        self.diverged_at[broken.numpy() & (self.diverged_at == 0)] = self.epoch
        # A diverged seed keeps its row, so that shapes hold, but as harmless zeros.
        retired = torch.from_numpy(self.diverged_at > 0)
        self.agents.parameters[retired] = 0.0
        self._moments[:, retired] = 0.0
        self.networks = self.agents.export(self.config.seeds, self.epoch)

    def _prepare(self, experience: Experience, critics: list[Policy]) -> tuple[Tensor, Array]:
        """Samples as (seeds, rows, samples), and the share of the returns' variance that values explain.

        The rows are the inputs, the draws, then log-probability, advantage and return.
        """
        config, (steps, n_seeds, rollouts) = self.config, experience.rewards.shape

        def by_seed(values: Array) -> Tensor:
            flat = values.reshape(steps, n_seeds, rollouts, -1).transpose(1, 3, 0, 2)
            return torch.from_numpy(flat.astype(np.float32, order="C").reshape(n_seeds, -1, steps * rollouts))

        inputs, draws = by_seed(critics[0]._normalize(experience.states)), by_seed(experience.draws)
        # In pieces that stay in the processor's cache.
        pieces = list(
            map(self.agents.evaluate, *(torch.split(each, config.minibatch, 2) for each in (inputs, draws)))
        )
        log_probabilities = torch.cat([distribution.log_probability for distribution, _ in pieces], dim=1)
        flat_values = torch.cat([values for _, values in pieces], dim=1)
        values = flat_values.view(n_seeds, steps, rollouts).transpose(0, 1).double().numpy()
        next_values = np.roll(values, -1, axis=0)
        cut_off = experience.truncated.copy()
        cut_off[-1] = True
        for seed, critic in enumerate(critics):
            features = critic._forward(experience.next_states[:, seed][cut_off[:, seed]])
            next_values[:, seed][cut_off[:, seed]] = critic._last_layer(features)[:, 0]
        rewards = (experience.rewards + (config.reward_shift or 0.0)) * (config.reward_scale or 1.0)
        gains = advantages(
            rewards,
            values,
            next_values,
            experience.terminated,
            experience.truncated,
            config.gamma,
            config.gae_lambda,
        )
        advantage, returns = by_seed(gains), by_seed(gains + values)
        explained = 1 - advantage.numpy().var(axis=(1, 2)) / returns.numpy().var(axis=(1, 2))
        return torch.cat([inputs, draws, log_probabilities[:, None], advantage, returns], dim=1), explained

    def _update(self, samples: Tensor, rngs: list[np.random.Generator]) -> Array:
        """Returns each seed's mean policy loss, value loss, entropy, KL and clip fraction."""
        config, n_samples = self.config, samples.shape[2]
        rate = config.learning_rate * (1 - (self.epoch - 1) / config.epochs)
        statistics = []
        for _ in range(config.passes):
            shuffled = torch.from_numpy(
                np.array(
                    [
                        each.take(rng.permutation(n_samples), axis=1)
                        for each, rng in zip(samples.numpy(), rngs)
                    ]
                )
            )
            for batch in shuffled.tensor_split(max(1, n_samples // config.minibatch), dim=2):
                statistics.append(loss_gradient(self.agents, config, batch))
                self._adam_step(self.agents.gradient, rate)
        return np.asarray(torch.stack(statistics).numpy().mean(axis=0, dtype=float))

    def _adam_step(self, gradient: Tensor, rate: float) -> None:
        """Adam on gradients clipped seed by seed. torch.optim would add seconds of imports to every run."""
        gradient *= (self.config.max_grad_norm / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp_(max=1.0)
        self._updates += 1
        (mean, square), (first, second) = self._moments, _ADAM_BETAS
        # The floor keeps dead units' moments clear of denormal numbers, which are slow.
        mean.lerp_(gradient.add_(1e-15), 1 - first)
        square.lerp_(gradient.square_(), 1 - second)
        scale = (square / (1 - second**self._updates)).sqrt_().add_(_ADAM_EPSILON)
        self.agents.parameters.sub_((mean / scale).mul_(rate / (1 - first**self._updates)))

    def save(self) -> dict[str, Array]:
        saved = {
            "counts": np.array([self.epoch, self._updates]),
            "parameters": self.agents.parameters.numpy(),
            "moments": self._moments.numpy(),
            "diverged_at": self.diverged_at,
            "log": self.log,
        }
        for index, collector in enumerate(self._collectors):
            saved |= {f"{index}/{name}": values for name, values in collector.save().items()}
        return saved

    def restore(self, saved: Mapping[str, Array]) -> None:
        self.epoch, self._updates = saved["counts"].tolist()
        self.agents.parameters.copy_(torch.tensor(saved["parameters"]))
        self._moments.copy_(torch.tensor(saved["moments"]))
        self.diverged_at, self.log = saved["diverged_at"].copy(), saved["log"].copy()
        for index, collector in enumerate(self._collectors):
            prefix = f"{index}/"
            collector.restore(
                {name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)}
            )
        self.networks = self.agents.export(self.config.seeds, self.epoch)
