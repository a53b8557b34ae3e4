"""The policy and value networks of several seeds, in one flat tensor."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..activations import Activation
from ..arrays import Array
from ..head import Head
from ..policy import Policy
from .config import TrainConfig, parse_shape
from .distributions import LOG_STD_RANGE, Categorical, Gaussian
from .mlp import Layers, StackedMlp
from .task import Task

RELU = Activation("relu")


class Agents:
    """A policy and a value network per seed. Row s of `parameters` holds all of seed s's."""

    def __init__(self, task: Task, config: TrainConfig, rngs: Sequence[np.random.Generator]) -> None:
        self.task = task
        self._state_dependent = "state" in task.head
        n_inputs, n_outputs = len(task.normalizer.mean), task.n_actions * (2 if self._state_dependent else 1)
        policy = list(pairwise([n_inputs, *parse_shape(config.policy), n_outputs]))
        value = list(pairwise([n_inputs, *parse_shape(config.value), 1]))
        self._n_policy_layers = len(policy)
        self._shapes = [shape for fan_in, width in policy + value for shape in ((width, fan_in), (width, 1))]
        self._shapes.append((task.n_actions, 1))
        gains = [*[math.sqrt(2)] * (len(policy) - 1), 0.01, *[math.sqrt(2)] * (len(value) - 1), 1.0]
        rows = []
        for rng in rngs:
            parts = []
            for (fan_in, width), gain in zip(policy + value, gains):
                parts += [gain * _orthogonal(rng, width, fan_in).ravel(), np.zeros(width)]
            rows.append(np.concatenate([*parts, np.full(task.n_actions, config.log_std)]))
        self.parameters = torch.tensor(np.array(rows), dtype=torch.float32)
        self.gradient = torch.zeros_like(self.parameters)
        actor, critic, self._log_std = self.unpack(self.parameters)
        actor_gradients, critic_gradients, self._log_std_gradient = self.unpack(self.gradient)
        self._actor, self._critic = StackedMlp(actor, actor_gradients), StackedMlp(critic, critic_gradients)

    def unpack(self, flat: Tensor) -> tuple[Layers, Layers, Tensor]:
        """Views of (policy layers, value layers, log-std)."""
        pieces = torch.split(flat, [rows * columns for rows, columns in self._shapes], dim=1)
        *parts, log_std = (piece.view(-1, *shape) for piece, shape in zip(pieces, self._shapes))
        layers = list(zip(parts[::2], parts[1::2]))
        return layers[: self._n_policy_layers], layers[self._n_policy_layers :], log_std

    def evaluate(self, inputs: Tensor, draws: Tensor) -> tuple[Gaussian | Categorical, Tensor]:
        """The action distribution at the draws, and the values."""
        kind = Categorical if self.task.head == "softmax" else Gaussian
        return kind(self._actor.forward(inputs), self._log_std, draws), self._critic.forward(inputs)[
            :, 0
        ].clone()

    def backward(self, by_output: Tensor, by_log_std: Tensor, by_value: Tensor) -> None:
        """Fill `gradient`, given the loss's derivatives at the last evaluation."""
        self._actor.backward(by_output)
        self._critic.backward(by_value)
        self._log_std_gradient.copy_(by_log_std)

    def export(self, seeds: Sequence[int], epoch: int) -> list[tuple[Policy, Policy]]:
        """Each seed's policy and value network, in the form that the rest of fastregions uses."""
        task, count = self.task, self.task.n_actions
        ends = np.cumsum([rows * columns for rows, columns in self._shapes])[:-1]
        exported = []
        for seed, row in zip(seeds, self.parameters.numpy().astype(float)):
            *parts, log_std = np.split(row, ends)
            layers = [(weight.reshape(len(bias), -1), bias) for weight, bias in zip(parts[::2], parts[1::2])]
            *hidden, (weight, bias) = layers[: self._n_policy_layers]
            head = Head("softmax")
            if task.head != "softmax":
                head = Head(
                    "tanh" if task.head.startswith("tanh") else "clip", task.low, task.high, log_std=log_std
                )
            if self._state_dependent:
                head = replace(
                    head,
                    std_weight=weight[count:],
                    log_std=bias[count:] + log_std,
                    log_std_range=np.array(LOG_STD_RANGE),
                )
            info = replace(task.info, epoch=epoch, seed=seed)
            policy = Policy(
                (*hidden, (weight[:count], bias[:count])), (RELU,) * len(hidden), task.normalizer, head, info
            )
            value = layers[self._n_policy_layers :]
            exported.append((policy, Policy(tuple(value), (RELU,) * (len(value) - 1), task.normalizer)))
        return exported


def _orthogonal(rng: np.random.Generator, rows: int, columns: int) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diag(r))
    return np.asarray(q if rows >= columns else q.T)
