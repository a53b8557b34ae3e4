"""The policy and value networks of several seeds, stacked so that they train together.

The first axis of every tensor is the seed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal
from torch.nn import functional

from ..errors import SettingsError
from ..policy.activations import Activation
from ..policy.network import Layer, Network
from ..policy.policy import Policy
from .config import TrainConfig, parse_shape
from .initializers import INITIALIZERS
from .training_task import TrainingTask

LOG_STD_RANGE = (-20.0, 2.0)  # for a spread that depends on the state
_HIDDEN_GAIN = math.sqrt(2)
_ACTION_GAIN = 0.01
_VALUE_GAIN = 1.0
# The activations that `torch.nn.functional` doesn't have under our name.
_TORCH_ACTIVATIONS = {"gelu_tanh": partial(functional.gelu, approximate="tanh")}


def _torch_activation(name: str) -> Callable[..., Tensor]:
    # Torch's in-place form ends in "_". It is preferred, since allocating is much of a small network's time.
    function = getattr(functional, f"{name}_", None) or getattr(functional, name, None)
    function = _TORCH_ACTIVATIONS.get(name, function)
    if function is None:
        raise SettingsError(f"torch has no activation '{name}' to train with. Choose another --activation.")
    return function


class StackedLinear(nn.Module):
    """An `nn.Linear` for each seed.

    It takes (seeds, features, samples). With the samples last, even a layer of two units vectorises well.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        weights = np.array([weight for weight, _ in layers])
        biases = np.array([bias for _, bias in layers])
        self.weight = nn.Parameter(torch.tensor(weights, dtype=torch.float32))
        self.bias = nn.Parameter(torch.tensor(biases[..., None], dtype=torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.bmm(self.weight, inputs).add_(self.bias)


class StackedMlp(nn.Module):
    """A multilayer perceptron for each seed, from (seeds, samples, inputs) to (seeds, samples, outputs)."""

    def __init__(
        self, sizes: Sequence[int], last_gain: float, config: TrainConfig, rngs: Sequence[np.random.Generator]
    ) -> None:
        super().__init__()
        self.activation = Activation.parse(config.activation)
        self._activate = _torch_activation(self.activation.name)
        initialize = INITIALIZERS[config.init]
        gains = [_HIDDEN_GAIN] * (len(sizes) - 2) + [last_gain]
        self.layers = nn.ModuleList(
            StackedLinear([initialize(rng, width, fan_in, gain) for rng in rngs])
            for (fan_in, width), gain in zip(pairwise(sizes), gains)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden_layers, output_layer = self.layers.children()
        values = inputs.mT.contiguous()
        for layer in hidden_layers:
            values = self._activate(layer(values), *self.activation.parameters)
        outputs: Tensor = output_layer(values).mT
        return outputs

    def layers_of(self, index: int) -> list[Layer]:
        """One seed's (weight, bias) pairs."""
        arrays = [parameter.detach().numpy()[index].astype(float) for parameter in self.parameters()]
        weights, biases = arrays[::2], arrays[1::2]
        return [(weight, bias[:, 0]) for weight, bias in zip(weights, biases)]


class Agents(nn.Module):
    """An actor and a separate critic for each seed."""

    def __init__(self, task: TrainingTask, config: TrainConfig, rngs: Sequence[np.random.Generator]) -> None:
        super().__init__()
        self.task = task
        n_inputs = len(task.normalizer.mean)
        n_outputs = 2 * task.n_actions if task.std_follows_state else task.n_actions  # means, then log-stds
        self.actor = StackedMlp(
            [n_inputs, *parse_shape(config.policy), n_outputs], _ACTION_GAIN, config, rngs
        )
        self.critic = StackedMlp([n_inputs, *parse_shape(config.value), 1], _VALUE_GAIN, config, rngs)
        log_std = torch.full((len(rngs), 1, task.n_actions), config.log_std)
        self.log_std = nn.Parameter(log_std, requires_grad=not task.head.discrete)

    def in_saved_order(self) -> list[nn.Parameter]:
        """The parameters, in the order in which a run's resume file holds them."""
        return [*self.actor.parameters(), *self.critic.parameters(), self.log_std]

    def distribution(self, inputs: Tensor) -> Distribution:
        """The distribution of the draw before any squashing. tanh's correction cancels in PPO's ratio."""
        output = self.actor(inputs)
        per_action: Distribution
        if self.task.head.discrete:
            per_action = Categorical(logits=output[..., None, :], validate_args=False)
        elif self.task.std_follows_state:
            mean, log_std_offset = output.chunk(2, dim=-1)
            log_std = (self.log_std + log_std_offset).clamp(*LOG_STD_RANGE)
            per_action = Normal(mean, log_std.exp(), validate_args=False)
        else:
            per_action = Normal(output, self.log_std.exp(), validate_args=False)
        return Independent(per_action, 1, validate_args=False)

    def value(self, inputs: Tensor) -> Tensor:
        values: Tensor = self.critic(inputs).squeeze(-1)
        return values

    def export(self, index: int, seed: int, epoch: int) -> tuple[Policy, Policy]:
        """One seed's actor and critic, in the form that the rest of fastregions uses."""
        task = self.task
        layers = self.actor.layers_of(index)
        log_std = self.log_std.detach().numpy()[index, 0].astype(float)
        head = task.head
        if task.std_follows_state:  # The second half of the output layer becomes part of the head.
            weight, bias = layers[-1]
            mean_weight, std_weight = np.split(weight, 2)
            mean_bias, std_bias = np.split(bias, 2)
            layers[-1] = (mean_weight, mean_bias)
            limits = np.array(LOG_STD_RANGE)
            head = replace(head, std_weight=std_weight, log_std=std_bias + log_std, log_std_range=limits)
        elif not head.discrete:
            head = replace(head, log_std=log_std)

        def network(layers: list[Layer]) -> Network:
            return Network.stack(layers, [self.actor.activation] * (len(layers) - 1))

        actor = Policy(network(layers), task.normalizer, head, replace(task.info, epoch=epoch, seed=seed))
        return actor, Policy(network(self.critic.layers_of(index)), task.normalizer)
