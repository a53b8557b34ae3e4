"""The state of the Adam optimiser, around torch's own update.

`torch.optim.Adam` makes the same update, but it first imports torch's compiler, which takes seconds.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Each of its dicts has an entry for every parameter."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)
        self.learning_rate = 0.0
        self.first_moments = {tensor: torch.zeros_like(tensor) for tensor in self.parameters}
        self.second_moments = {tensor: torch.zeros_like(tensor) for tensor in self.parameters}
        self.step_counts = {tensor: torch.zeros((), dtype=torch.float32) for tensor in self.parameters}

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """Update the parameters, given the gradient of each."""
        adam(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],  # The fused update ignores strides.
            exp_avgs=list(self.first_moments.values()),
            exp_avg_sqs=list(self.second_moments.values()),
            max_exp_avg_sqs=[],
            state_steps=list(self.step_counts.values()),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=0.0,
            eps=1e-5,
            maximize=False,
        )
