"""Action distributions on (seeds, actions, samples) batches, with the derivatives that PPO needs."""

import math

import torch
from torch import Tensor

LOG_STD_RANGE = (-20.0, 2.0)  # for a spread that depends on the state
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Gaussian:
    """Of the draw before any squashing: tanh's correction is the same under both policies of PPO's ratio.

    If `output` has two rows per action, the second half is added to `log_std`.
    """

    def __init__(self, output: Tensor, log_std: Tensor, draws: Tensor) -> None:
        self._free: Tensor | None = None
        if output.shape[1] > draws.shape[1]:
            output, spread = output.chunk(2, dim=1)
            unclamped = spread + log_std
            log_std = unclamped.clamp(*LOG_STD_RANGE)
            self._free = log_std == unclamped
        self._precision = torch.exp(-log_std)
        self._z = (draws - output) * self._precision
        self._z_squared = self._z.square()
        self.log_probability = (-0.5 * self._z_squared - (log_std + _LOG_ROOT_TWO_PI)).sum(1)
        self.entropy = (log_std + (0.5 + _LOG_ROOT_TWO_PI)).sum(1).mean(1)

    def gradients(self, weights: Tensor, entropy_weight: float) -> tuple[Tensor, Tensor]:
        """Of `sum(weights * log_probability) + entropy_weight * entropy`, by the output and by `log_std`."""
        by_mean = weights * self._z * self._precision
        by_spread = weights * (self._z_squared - 1) + entropy_weight / weights.shape[2]
        if self._free is not None:
            by_spread *= self._free
            by_mean = torch.cat([by_mean, by_spread], dim=1)
        return by_mean, by_spread.sum(2, keepdim=True)


class Categorical:
    def __init__(self, logits: Tensor, log_std: Tensor, draws: Tensor) -> None:
        self._unused, self._choices = torch.zeros_like(log_std), draws.long()
        shifted = logits - logits.amax(1, keepdim=True)
        self._logs = shifted - shifted.exp().sum(1, keepdim=True).log()
        self._probabilities = self._logs.exp()
        self._entropies = -(self._probabilities * self._logs).sum(1, keepdim=True)
        self.log_probability = self._logs.gather(1, self._choices)[:, 0]
        self.entropy = self._entropies[:, 0].mean(1)

    def gradients(self, weights: Tensor, entropy_weight: float) -> tuple[Tensor, Tensor]:
        shared = weights + entropy_weight / weights.shape[2] * (self._logs + self._entropies)
        return (-self._probabilities * shared).scatter_add_(1, self._choices, weights), self._unused
