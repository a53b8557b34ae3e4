"""A ReLU network for several seeds at once, with its backward pass written out.

Batches are (seeds, features, samples): with samples last, even a layer of two units fills the vector
lanes. Under autograd, most of an update went to allocating activations; here they are reused.
"""

import torch
from torch import Tensor

Layers = list[tuple[Tensor, Tensor]]


class StackedMlp:
    """`layers` and `gradients` are (weight, bias) views into the agents' flat tensors."""

    def __init__(self, layers: Layers, gradients: Layers) -> None:
        self._layers, self._gradients = layers, gradients
        self._buffers: dict[int, list[tuple[Tensor, Tensor]]] = {}
        self._values: list[Tensor] = []

    def _buffers_for(self, n_samples: int) -> list[tuple[Tensor, Tensor]]:
        """Each layer's values, and the loss's gradient with respect to them."""
        if n_samples not in self._buffers:
            shapes = [(*weight.shape[:2], n_samples) for weight, _ in self._layers]
            self._buffers[n_samples] = [(torch.empty(shape), torch.empty(shape)) for shape in shapes]
        return self._buffers[n_samples]

    def forward(self, inputs: Tensor) -> Tensor:
        """The output, which the next call overwrites."""
        self._values = [inputs]
        for (weight, bias), (values, _) in zip(self._layers, self._buffers_for(inputs.shape[2])):
            torch.bmm(weight, self._values[-1], out=values).add_(bias)
            self._values.append(values if len(self._values) == len(self._layers) else values.relu_())
        return self._values[-1]

    def backward(self, gradient: Tensor) -> None:
        """Write the parameters' gradients, given that of the last forward pass's output."""
        buffers = self._buffers_for(gradient.shape[2])
        for index in reversed(range(len(self._layers))):
            inputs, (weight_gradient, bias_gradient) = self._values[index], self._gradients[index]
            weight_gradient.copy_(torch.bmm(gradient, inputs.mT))
            bias_gradient.copy_(gradient.sum(2, keepdim=True))
            if index:
                weight, earlier = self._layers[index][0].mT, buffers[index - 1][1]
                # With one output the product is an outer one, at which BLAS is slow.
                (torch.mul if weight.shape[2] == 1 else torch.bmm)(weight, gradient, out=earlier)
                gradient = _relu_backward(earlier, inputs, 0, grad_input=earlier)


_relu_backward = torch.ops.aten.threshold_backward.grad_input
