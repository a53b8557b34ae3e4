"""PPO for several seeds at once. Nothing is ever reduced across seeds, so they stay independent."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..policy.normalizer import normalized
from ..support.arrays import Array
from .agents import Agents
from .collectors import Experience
from .config import TrainConfig

ADAM_EPSILON = 1e-5


class Samples(NamedTuple):
    """Each is (seeds, samples, ...)."""

    inputs: Tensor
    draws: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor


class Losses(NamedTuple):
    """Each is (seeds,)."""

    policy_loss: Tensor
    value_loss: Tensor
    entropy: Tensor
    kl: Tensor
    clip_fraction: Tensor


def estimate_advantages(
    experience: Experience, values: Array, next_values: Array, gamma: float, gae_lambda: float
) -> Array:
    """GAE over (seeds, steps, rollouts).

    A time-out ends the sum, but still bootstraps from the next value.
    """
    advantages: Array = (
        experience.rewards + gamma * np.where(experience.terminated, 0.0, next_values) - values
    )
    carried = gamma * gae_lambda * ~(experience.terminated | experience.truncated)
    for step in reversed(range(advantages.shape[1] - 1)):
        advantages[:, step] += carried[:, step] * advantages[:, step + 1]
    return advantages


@torch.no_grad()
def make_samples(agents: Agents, experience: Experience, config: TrainConfig) -> Samples:
    """`experience` is (seeds, steps, rollouts, ...), with raw states and rewards."""
    shape = experience.rewards.shape

    def as_samples(values: Array) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).flatten(1, 2)

    def inputs_for(states: Array) -> Tensor:
        return as_samples(normalized(agents.task.normalizer, states))

    def values_of(inputs: Tensor) -> Array:
        pieces = [
            agents.value(piece) for piece in torch.split(inputs, config.minibatch, dim=1)
        ]  # these stay in the cache
        return torch.cat(pieces, dim=1).double().numpy()

    inputs, draws = inputs_for(experience.states), as_samples(experience.draws)
    values = values_of(inputs).reshape(shape)
    # The next state's value is the next step's, unless the episode or the rollout was cut off there.
    next_values, cut_off = np.roll(values, -1, axis=1), np.array(experience.truncated.any(axis=(0, 2)))
    cut_off[-1] = True
    next_values[:, cut_off] = values_of(inputs_for(experience.next_states[:, cut_off])).reshape(
        shape[0], -1, shape[2]
    )

    rewards = (experience.rewards + (config.reward_shift or 0.0)) * (config.reward_scale or 1.0)
    advantages = estimate_advantages(
        experience._replace(rewards=rewards), values, next_values, config.gamma, config.gae_lambda
    )
    log_probabilities = agents.distribution(inputs).log_prob(draws)
    return Samples(inputs, draws, log_probabilities, as_samples(advantages), as_samples(advantages + values))


def compute_losses(agents: Agents, batch: Samples, clip: float) -> Losses:
    advantages = batch.advantages - batch.advantages.mean(1, keepdim=True)
    advantages = advantages / (advantages.square().mean(1, keepdim=True).sqrt() + 1e-8)

    distribution = agents.distribution(batch.inputs)
    log_ratio = distribution.log_prob(batch.draws) - batch.log_probabilities
    ratio = log_ratio.exp()
    clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
    with torch.no_grad():
        kl, clip_fraction = (ratio - 1 - log_ratio).mean(1), (clipped_ratio != ratio).float().mean(1)
    return Losses(
        policy_loss=-torch.minimum(ratio * advantages, clipped_ratio * advantages).mean(1),
        value_loss=(agents.value(batch.inputs) - batch.returns).square().mean(1),
        entropy=distribution.entropy().mean(1),
        kl=kl,
        clip_fraction=clip_fraction,
    )


def clip_gradients(agents: Agents, max_norm: float) -> None:
    """`clip_grad_norm_`, but seed by seed."""
    gradients = [parameter.grad for parameter in agents.parameters() if parameter.grad is not None]
    norms = torch.linalg.vector_norm(torch.cat([gradient.flatten(1) for gradient in gradients], dim=1), dim=1)
    scale = (max_norm / (norms + 1e-6)).clamp(max=1.0)[:, None, None]
    for gradient in gradients:
        gradient.mul_(scale)


def _shuffled(tensor: Tensor, orders: list[Tensor]) -> Tensor:
    return torch.stack([own.index_select(0, order) for own, order in zip(tensor, orders)])


def update(
    agents: Agents,
    optimizer: torch.optim.Optimizer,
    samples: Samples,
    config: TrainConfig,
    rngs: list[np.random.Generator],
) -> Losses:
    """Several passes over an epoch's samples, in minibatches. Returns the mean losses."""
    n_samples = samples.returns.shape[1]
    n_batches, history = max(1, n_samples // config.minibatch), []
    for _ in range(config.passes):
        orders = [torch.from_numpy(rng.permutation(n_samples)) for rng in rngs]
        pieces = (_shuffled(tensor, orders).tensor_split(n_batches, dim=1) for tensor in samples)
        for batch in map(Samples, *pieces):
            losses = compute_losses(agents, batch, config.clip)
            loss = losses.policy_loss + config.value_weight * losses.value_loss
            if config.entropy:
                loss = loss - config.entropy * losses.entropy

            optimizer.zero_grad()
            loss.sum().backward()  # type: ignore[no-untyped-call]
            clip_gradients(agents, config.max_grad_norm)
            optimizer.step()
            history.append(torch.stack(losses).detach())
    return Losses(*torch.stack(history).double().mean(0))
