"""Proximal policy optimisation (PPO) with the clipped objective, for several seeds at once.

Nothing is ever averaged across seeds, so they stay independent.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..policy.normalizer import normalized
from ..support.arrays import Array
from .adam import Adam
from .agents import Agents
from .collectors import Experience
from .config import TrainConfig


class Samples(NamedTuple):
    """What an update learns from. Each tensor is (seeds, samples, ...)."""

    inputs: Tensor
    draws: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor


class Losses(NamedTuple):
    """The terms of the loss, and two diagnostics. Each tensor is (seeds,)."""

    policy_loss: Tensor
    value_loss: Tensor
    entropy: Tensor
    kl: Tensor
    clip_fraction: Tensor


def estimate_advantages(
    experience: Experience, values: Array, next_values: Array, gamma: float, gae_lambda: float
) -> Array:
    """Generalised advantage estimation (GAE), on arrays of (seeds, steps, rollouts).

    A time-out ends the sum, but still bootstraps from the next value.
    """
    bootstrap = np.where(experience.terminated, 0.0, next_values)
    advantages: Array = experience.rewards + gamma * bootstrap - values  # so far, each step's TD error
    carried = np.where(experience.terminated | experience.truncated, 0.0, gamma * gae_lambda)
    for step in reversed(range(advantages.shape[1] - 1)):
        advantages[:, step] += carried[:, step] * advantages[:, step + 1]
    return advantages


@torch.no_grad()
def make_samples(agents: Agents, experience: Experience, config: TrainConfig) -> Samples:
    """Compute advantages and returns. The arrays of `experience` are (seeds, steps, rollouts, ...)."""
    n_seeds, n_steps, n_rollouts = experience.rewards.shape

    def as_samples(values: Array) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).flatten(1, 2)

    def inputs_for(states: Array) -> Tensor:
        return as_samples(normalized(agents.task.normalizer, states))

    def values_of(inputs: Tensor) -> Array:
        # A minibatch at a time stays in the processor's cache.
        values = [agents.value(batch) for batch in torch.split(inputs, config.minibatch, dim=1)]
        return torch.cat(values, dim=1).double().numpy().reshape(n_seeds, -1, n_rollouts)

    inputs = inputs_for(experience.states)
    draws = as_samples(experience.draws)
    values = values_of(inputs)
    # The next state's value is the next step's value, except where an episode or the rollout was cut off.
    next_values = np.roll(values, -1, axis=1)
    cut_off = experience.truncated.any(axis=(0, 2)) | (np.arange(n_steps) == n_steps - 1)
    next_values[:, cut_off] = values_of(inputs_for(experience.next_states[:, cut_off]))

    rewards = (experience.rewards + (config.reward_shift or 0.0)) * (config.reward_scale or 1.0)
    advantages = estimate_advantages(
        experience._replace(rewards=rewards), values, next_values, config.gamma, config.gae_lambda
    )
    log_probabilities = agents.distribution(inputs).log_prob(draws)
    return Samples(inputs, draws, log_probabilities, as_samples(advantages), as_samples(advantages + values))


def compute_losses(agents: Agents, batch: Samples, clip: float) -> Losses:
    # Advantages are normalised within the minibatch.
    advantages = batch.advantages - batch.advantages.mean(1, keepdim=True)
    advantages = advantages / (advantages.square().mean(1, keepdim=True).sqrt() + 1e-8)

    distribution = agents.distribution(batch.inputs)
    log_ratio = distribution.log_prob(batch.draws) - batch.log_probabilities
    ratio = log_ratio.exp()
    clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
    with torch.no_grad():
        kl = (ratio - 1 - log_ratio).mean(1)  # an estimate of the KL divergence that is never negative
        clip_fraction = (clipped_ratio != ratio).float().mean(1)
    return Losses(
        policy_loss=-torch.minimum(ratio * advantages, clipped_ratio * advantages).mean(1),
        value_loss=(agents.value(batch.inputs) - batch.returns).square().mean(1),
        entropy=distribution.entropy().mean(1),
        kl=kl,
        clip_fraction=clip_fraction,
    )


def clip_gradients(gradients: Sequence[Tensor], max_norm: float) -> list[Tensor]:
    """Do what `clip_grad_norm_` does, but for each seed separately."""
    norms = torch.linalg.vector_norm(torch.cat([gradient.flatten(1) for gradient in gradients], dim=1), dim=1)
    scale = (max_norm / (norms + 1e-6)).clamp(max=1.0)[:, None, None]
    return [gradient * scale for gradient in gradients]


def _shuffled(tensor: Tensor, orders: list[Tensor]) -> Tensor:
    """Put each seed's samples in that seed's order."""
    return torch.stack([samples.index_select(0, order) for samples, order in zip(tensor, orders)])


def update(
    agents: Agents,
    optimizer: Adam,
    samples: Samples,
    config: TrainConfig,
    rngs: list[np.random.Generator],
) -> Losses:
    """Make several passes over an epoch's samples, in minibatches. Returns the mean losses."""
    n_samples = samples.returns.shape[1]
    n_batches = max(1, n_samples // config.minibatch)
    history = []
    for _ in range(config.passes):
        orders = [torch.from_numpy(rng.permutation(n_samples)) for rng in rngs]
        split_tensors = [_shuffled(tensor, orders).tensor_split(n_batches, dim=1) for tensor in samples]
        for minibatch in zip(*split_tensors):
            losses = compute_losses(agents, Samples(*minibatch), config.clip)
            loss = losses.policy_loss + config.value_weight * losses.value_loss
            if config.entropy:
                loss = loss - config.entropy * losses.entropy

            gradients = torch.autograd.grad(loss.sum(), optimizer.parameters)
            optimizer.step(clip_gradients(gradients, config.max_grad_norm))
            history.append(torch.stack(losses).detach())
    return Losses(*torch.stack(history).double().mean(0))
