"""Live torch modules: watch one forward pass, then check the result against the module itself."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ...errors import PolicyError
from ...policy.head import split_choices
from ...policy.policy import Policy, output_and_features
from ..load_options import LoadOptions, Reader, assuming
from ..refusals import CANT_MAP
from .assembly import assemble, finish
from .convolution import TOO_LARGE
from .outputs import choose_output
from .symbolic import LARGEST_VALUE, Traced, Value
from .torch_tracer import Tracer, as_array, tensors_in

_WIDEST_TRIED = 512


def trace_module(module: nn.Module, options: LoadOptions) -> Reader:
    module, output = _own_copy(module, options.network)
    for name, part in module.named_modules():
        if isinstance(part, nn.RNNBase | nn.RNNCellBase):
            raise PolicyError(f"'{name}' ({type(part).__name__}) uses recurrence, {CANT_MAP}")
    state = _example_state(module, options.input_shape)
    with _quietly(), Tracer(state) as tracer:
        result = module(state)
    outputs = [tracer.value(tensor) for tensor in tensors_in(result)]
    if not outputs:
        raise PolicyError("its forward returns no tensor. Pass the submodule that computes the action.")
    names = _output_names(result)
    if output and not output.isdecimal() and output not in names:
        known = ", ".join([*(name for name, _ in module.named_children()), *filter(None, names)])
        raise PolicyError(f"it has no submodule or output '{output}'. Choose from: {known}.")
    index, doubt = choose_output(outputs, names, output)
    policy = assemble(outputs[index], _spread(module, result, outputs) if index == 0 else None)
    if doubt and not isinstance(result, torch.distributions.Distribution):
        policy = assuming(policy, doubt)
    _verify(policy, module, state, index, outputs[index].sources[-1].kind)
    return partial(finish, policy, "torch module", "its forward pass")


def _output_names(result: Any) -> list[str]:
    """For each of its tensors: its key in a dict or a named tuple, or nothing."""
    parts = result._asdict() if hasattr(result, "_asdict") else result
    if not isinstance(parts, dict):
        return [""] * len(tensors_in(result))
    return [str(key) for key, part in parts.items() for _ in tensors_in(part)]


@contextmanager
def _quietly() -> Iterator[None]:
    """Leave no gradients, and torch's random stream as it was."""
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        yield


class _CopyingAnyTensor(TorchFunctionMode):
    """torch refuses to copy results that a module has kept from its last forward pass."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return function(*args, **(kwargs or {}))


def _own_copy(module: nn.Module, network: str | None) -> tuple[nn.Module, str | None]:
    """A copy of the module or submodule, ready to run; and `network`, if it names an output instead."""
    with _CopyingAnyTensor():
        module = copy.deepcopy(getattr(module, "_orig_mod", module)).cpu().eval()
    if isinstance(module, nn.DataParallel):
        module = module.module
    if network is not None and not network.isdecimal():
        with suppress(AttributeError):
            module, network = module.get_submodule(network), None
    if next(module.parameters(), torch.zeros(())).dtype in (torch.float16, torch.bfloat16):
        module = module.float()
    return module, network


def _example_state(module: nn.Module, shape: tuple[int, ...] | None) -> torch.Tensor:
    """A batch of one state that the module accepts."""
    dtype, failures = next(module.parameters(), torch.zeros(())).dtype, []

    def accepts(*shape: int) -> bool:
        try:
            with torch.no_grad():
                module(torch.full((1, *shape), 0.25, dtype=dtype))
        except Exception as error:
            failures.append(error)
            return False
        return True

    slides = any(each.ndim > 2 for each in module.parameters()) or any(
        "Pool" in type(part).__name__ for part in module.modules()
    )
    if shape and math.prod(shape) > LARGEST_VALUE:
        raise PolicyError(
            TOO_LARGE.reason if slides else f"its input is over the limit of {LARGEST_VALUE:,} values."
        )
    hinted = [matrix.shape[1] for matrix in module.parameters() if matrix.ndim == 2]
    hinted += [vector.numel() for vector in module.buffers()]
    with _quietly():
        if shape:
            fitting = [shape] * accepts(*shape)
        elif not slides and (width := next(filter(accepts, dict.fromkeys(hinted)), None)):
            fitting = [(width,)]
        else:  # no weight need show the size of a state that is convolved, split or pooled
            first = next(filter(accepts, range(1, _WIDEST_TRIED + 1)), 0)
            fitting = [(width,) for width in range(first, 2 * first + 1) if first and accepts(width)]
    if len(fitting) > 1:
        sizes = ", ".join(str(width) for (width,) in fitting[:4]) + ", ..." * (len(fitting) > 4)
        raise PolicyError(
            f"it accepts states of several sizes ({sizes}). Give the right one with input_shape=."
        )
    if not fitting:
        raise PolicyError(
            f"can't run it on a batch of states ({failures[0]}). Pass a module whose forward takes "
            "states alone, "
            "or name a submodule with network=. If a state isn't a vector, as for a convolution, "
            "give input_shape=."
        )
    return torch.full((1, *fitting[0]), 0.25, dtype=dtype)


def _spread(module: nn.Module, result: Any, outputs: list[Value]) -> Value:
    """The second output, if it is a Gaussian's spread rather than, say, a value."""
    if len(outputs) < 2:
        return None
    second = outputs[1]
    named = [value for name, value in module.named_parameters() if "std" in name or "sigma" in name]
    if isinstance(second, np.ndarray):
        is_log = any(np.array_equal(as_array(value).ravel(), second.ravel()) for value in named)
        if is_log and not isinstance(result, torch.distributions.Distribution):
            return second
        return np.log(second) if (second > 0).all() else None
    if isinstance(second, Traced) and (
        named or second.size > 1 or second.sources[-1].kind in ("clip", "exp")
    ):
        return second
    return None


def _verify(policy: Policy, module: nn.Module, example: torch.Tensor, index: int, last: str) -> None:
    """A trace sees one path through the code, so compare on states near and far.

    `last` is its last node's kind.
    """
    rng = np.random.default_rng(0)
    states = rng.standard_normal((256, policy.state_dim)) * np.geomspace(1e-2, 1e3, 256)[:, None]
    if policy.normalizer:
        states = states * policy.normalizer.std + policy.normalizer.mean
    given = torch.as_tensor(states, dtype=example.dtype)
    output, features = output_and_features(policy, as_array(given))
    with _quietly():
        results = (tensors_in(module(row.reshape(example.shape)))[index] for row in given)
        theirs = np.array([as_array(result).ravel() for result in results])
    if last == "argmax":  # by what each choice is worth, so that a tie doesn't count
        groups = split_choices(policy.head, output)
        ours = np.stack([group.max(axis=1) for group in groups], axis=1)
        starts = np.cumsum([0, *(group.shape[1] for group in groups[:-1])])
        theirs = np.take_along_axis(output, starts + theirs.astype(int), 1)
    elif policy.head.discrete:
        ours, theirs = policy.head.probabilities(output), np.exp(theirs) if last == "log_softmax" else theirs
    else:
        ours = policy.head.act(output)
    # The module rounds in its own precision, in proportion to the values that it sums.
    network = policy.network
    weights = [
        np.eye(network.n_outputs) if weight is None else weight for _, weight in network.steps[-1].terms
    ]
    size = (abs(features) @ abs(np.hstack(weights)).T).max(axis=1, keepdims=True) + abs(ours).max(
        axis=1, keepdims=True
    )
    if ours.shape != theirs.shape or not (abs(ours - theirs) <= 1e-3 * size + 1e-5).all():
        raise PolicyError(
            "the layers that were traced don't reproduce its forward pass, which may branch on the state "
            "or compute outside torch. Write it in torch operations alone, with no branch."
        )
