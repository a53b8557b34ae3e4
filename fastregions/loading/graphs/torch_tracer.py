"""Watch the operators of one forward pass of a live torch module, and follow each symbolically."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...support.arrays import Array
from ...support.file_faults import following
from .symbolic import Opaque, Traced, Value
from .torch_operators import FROM_SHAPE, as_constant, follow_operator
from .translation import for_each_output

_RANDOM_PREFIXES = ("rand", "normal", "multinomial", "bernoulli", "uniform", "exponential")
_SAMPLE = Opaque("it samples its action. Pass a module that returns the mean, or the mean and log-std.")


def tensors_in(result: Any) -> list[torch.Tensor]:
    """The tensors in any nest of containers. A distribution stands for its parameters."""
    if isinstance(result, torch.distributions.Independent):
        return tensors_in(result.base_dist)
    if isinstance(result, torch.distributions.Normal):
        return [result.loc, result.scale]
    if isinstance(result, torch.distributions.Categorical):
        return [vars(result)["logits" if "logits" in vars(result) else "probs"]]
    if isinstance(result, dict | list | tuple):
        parts = result.values() if isinstance(result, dict) else result
        return [tensor for part in parts for tensor in tensors_in(part)]
    return [result] if isinstance(result, torch.Tensor) else []


def as_array(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach()
    return as_constant((tensor.double() if tensor.is_floating_point() else tensor).numpy())


class Tracer(TorchDispatchMode):
    """While it is entered, it keeps a symbolic value for every tensor that depends on `state`."""

    def __init__(self, state: torch.Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # Each tensor is kept alive here, so that no other can take its id.
        self._seen: dict[int, tuple[torch.Tensor, Value]] = {id(state): (state, Traced.input(state.shape))}

    def value(self, argument: Any) -> Value:
        """An operator's argument in the form that TorchScript would give it."""
        if isinstance(argument, list | tuple):
            return [self.value(part) for part in argument]
        if isinstance(argument, torch.dtype):
            return 6 if argument.is_floating_point else 4  # the codes of float32 and int64
        if not isinstance(argument, torch.Tensor):
            return argument
        return self._seen[id(argument)][1] if id(argument) in self._seen else as_array(argument)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = function.overloadpacket.__name__.rstrip("_")
        reads_state = any(id(tensor) in self._seen for tensor in tensors_in([args, kwargs]))
        if name.startswith(_RANDOM_PREFIXES):
            value = _SAMPLE
        elif reads_state and name not in FROM_SHAPE:
            # This comes before torch runs the operator, which may change its arguments in place.
            keywords = {key: self.value(part) for key, part in kwargs.items() if key != "out"}
            with following(name):
                value = follow_operator(name, self.value(args), keywords)
        else:
            return function(*args, **kwargs)
        result = function(*args, **kwargs)
        tensors = tensors_in(result)
        for tensor, output in zip(tensors, for_each_output(value, name, len(tensors))):
            self._seen[id(tensor)] = tensor, output
        return result
