"""The policy and value networks of several seeds. Every tensor's first axis is the seed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal
from torch.nn import functional

from ..policy.activations import Activation
from ..policy.head import Head
from ..policy.network import Layer, Network
from ..policy.policy import Policy
from .config import TrainConfig, parse_shape
from .initializers import INITIALIZERS
from .task import Task

LOG_STD_RANGE = (-20.0, 2.0)  # for a spread that depends on the state
_HIDDEN_GAIN, _ACTION_GAIN, _VALUE_GAIN = math.sqrt(2), 0.01, 1.0


class StackedLinear(nn.Module):
    """An `nn.Linear` for each seed, on (seeds, features, samples): that way even two units fill a vector."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        weights, biases = (torch.tensor(np.array(part), dtype=torch.float32) for part in zip(*layers))
        self.weight, self.bias = nn.Parameter(weights), nn.Parameter(biases[..., None])

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.bmm(self.weight, inputs).add_(self.bias)


class StackedMlp(nn.Module):
    def __init__(
        self, sizes: Sequence[int], last_gain: float, config: TrainConfig, rngs: Sequence[np.random.Generator]
    ) -> None:
        super().__init__()
        start, gains = INITIALIZERS[config.init], [*[_HIDDEN_GAIN] * (len(sizes) - 2), last_gain]
        self.activation = Activation.parse(config.activation)
        self.layers = nn.ModuleList(
            StackedLinear([start(rng, width, fan_in, gain) for rng in rngs])
            for (fan_in, width), gain in zip(pairwise(sizes), gains)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """From (seeds, samples, inputs) to (seeds, samples, outputs)."""
        *hidden, last = self.layers.children()
        values = inputs.mT.contiguous()
        for layer in hidden:
            values = self._activate(layer(values))
        outputs: Tensor = last(values).mT
        return outputs

    def _activate(self, z: Tensor) -> Tensor:
        if self.activation.name == "gelu_tanh":
            return functional.gelu(z, approximate="tanh")
        # In place where torch can, since allocating is much of a small network's time.
        function = getattr(functional, f"{self.activation.name}_", None) or getattr(
            functional, self.activation.name
        )
        activated: Tensor = function(z, *self.activation.parameters)
        return activated

    def layers_of(self, seed: int) -> list[Layer]:
        arrays = [parameter.detach().numpy()[seed].astype(float) for parameter in self.parameters()]
        return [(weight, bias[:, 0]) for weight, bias in zip(arrays[::2], arrays[1::2])]


class Agents(nn.Module):
    def __init__(self, task: Task, config: TrainConfig, rngs: Sequence[np.random.Generator]) -> None:
        super().__init__()
        self.task, self.spread_follows_state = task, "state" in task.head
        n_inputs, n_outputs = (
            len(task.normalizer.mean),
            task.n_actions * (2 if self.spread_follows_state else 1),
        )
        self.actor = StackedMlp(
            [n_inputs, *parse_shape(config.policy), n_outputs], _ACTION_GAIN, config, rngs
        )
        self.critic = StackedMlp([n_inputs, *parse_shape(config.value), 1], _VALUE_GAIN, config, rngs)
        self.log_std = nn.Parameter(torch.full((len(rngs), 1, task.n_actions), config.log_std))

    def in_saved_order(self) -> list[nn.Parameter]:
        return [*self.actor.parameters(), *self.critic.parameters(), self.log_std]

    def distribution(self, inputs: Tensor) -> Distribution:
        """Of the draw before any squashing: tanh's correction cancels in PPO's ratio."""
        output = self.actor(inputs)
        if self.task.head == "softmax":
            return Independent(
                Categorical(logits=output[..., None, :], validate_args=False), 1, validate_args=False
            )
        log_std: Tensor = self.log_std
        if self.spread_follows_state:
            output, spread = output.chunk(2, dim=-1)
            log_std = (log_std + spread).clamp(*LOG_STD_RANGE)
        return Independent(Normal(output, log_std.exp(), validate_args=False), 1, validate_args=False)

    def value(self, inputs: Tensor) -> Tensor:
        values: Tensor = self.critic(inputs).squeeze(-1)
        return values

    def export(self, index: int, seed: int, epoch: int) -> tuple[Policy, Policy]:
        """One seed's policy and value network, in the form that the rest of fastregions uses."""
        task, count, activation = self.task, self.task.n_actions, self.actor.activation
        *hidden, (weight, bias) = self.actor.layers_of(index)
        log_std = self.log_std.detach().numpy()[index, 0].astype(float)
        head = Head("softmax")
        if task.head != "softmax":
            head = Head(
                "tanh" if task.head.startswith("tanh") else "clip", task.low, task.high, log_std=log_std
            )
        if self.spread_follows_state:
            limits = np.array(LOG_STD_RANGE)
            head = replace(
                head, std_weight=weight[count:], log_std=bias[count:] + log_std, log_std_range=limits
            )
        layers, value_layers = [*hidden, (weight[:count], bias[:count])], self.critic.layers_of(index)
        info = replace(task.info, epoch=epoch, seed=seed)
        return (
            Policy(Network.stack(layers, [activation] * len(hidden)), task.normalizer, head, info),
            Policy(Network.stack(value_layers, [activation] * (len(value_layers) - 1)), task.normalizer),
        )
