"""Live torch modules: watch one forward pass, then check the result against the module itself."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import PolicyError
from ..policy import Policy
from . import symbolic
from .assembly import assemble, choose_output, finish
from .options import LoadOptions
from .refusals import ONLY_MLPS
from .symbolic import Opaque, Traced, Value

_REFUSED = {
    nn.modules.conv._ConvNd: "convolution",
    nn.RNNBase: "recurrence",
    nn.RNNCellBase: "recurrence",
}
_SIMPLE = {"relu": "relu", "tanh": "tanh", "silu": "silu", "exp": "exp", "argmax": "argmax"}
_SIMPLE |= {"_softmax": "softmax", "_log_softmax": "log_softmax"}
_RESHAPES = {"view", "_unsafe_view", "reshape", "squeeze", "unsqueeze", "expand", "t", "transpose", "permute"}
_LINEAR_IN_FIRST = _RESHAPES | {
    "slice",
    "select",
    "split",
    "split_with_sizes",
    "unbind",
    "neg",
    "mean",
    "sum",
    "index",
}
_UNCHANGED = {"clone", "detach", "alias", "lift_fresh", "_to_copy"}
_CONSTANT = {"ones_like", "zeros_like", "empty_like", "full_like", "new_ones", "new_zeros", "new_full"}
_RANDOM = ("rand", "normal", "multinomial", "bernoulli", "uniform", "exponential")


def load_module(module: nn.Module, options: LoadOptions) -> Policy:
    with _CopyingAnyTensor():
        module = copy.deepcopy(getattr(module, "_orig_mod", module))  # leave the user's own as it is
    module = module.cpu().eval()
    if isinstance(module, nn.DataParallel):
        module = module.module
    network = options.network
    if network is not None and not network.isdecimal():
        try:
            module, network = module.get_submodule(network), None
        except AttributeError:
            names = ", ".join(name for name, _ in module.named_children())
            raise PolicyError(f"it has no submodule '{network}'. Choose from: {names}.") from None
    for name, part in module.named_modules():
        for kind, description in _REFUSED.items():
            if isinstance(part, kind):
                raise PolicyError(f"'{name}' ({type(part).__name__}) uses {description}. {ONLY_MLPS}")
    if next(module.parameters(), torch.zeros(())).dtype in (torch.float16, torch.bfloat16):
        module = module.float()
    state = _example_state(module)
    with torch.no_grad(), torch.random.fork_rng(devices=[]), _Tracer(state) as tracer:
        result = module(state)
    outputs = [tracer.value(tensor) for tensor in _tensors(result)]
    if not outputs:
        raise PolicyError("its forward returns no tensor. Pass the submodule that computes the action.")
    index = choose_output(outputs, network)
    policy = assemble(outputs[index], _spread(module, result, outputs) if index == 0 else None)
    _verify(policy, module, state, index, outputs[index])
    return finish(policy, options, "torch module", "its forward pass")


class _CopyingAnyTensor(TorchFunctionMode):
    """torch refuses to copy results that a module has kept from its last forward pass."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return function(*args, **(kwargs or {}))


def _example_state(module: nn.Module) -> torch.Tensor:
    """A batch of one state that the module accepts."""
    dtype = next(module.parameters(), torch.zeros(())).dtype
    widths = [matrix.shape[1] for matrix in module.parameters() if matrix.ndim == 2]
    failure: object = "it has no dense layer"
    for width in dict.fromkeys([*widths, *(vector.numel() for vector in module.buffers())]):
        state = torch.full((1, width), 0.25, dtype=dtype)
        try:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                module(state.clone())
        except Exception as error:
            failure = error if isinstance(failure, str) else failure
        else:
            return state
    raise PolicyError(
        f"can't run it on a batch of states ({failure}). "
        "Pass a module whose forward takes states alone, or name a submodule with network=."
    )


def _tensors(result: Any) -> list[torch.Tensor]:
    if isinstance(result, torch.distributions.Independent):
        return _tensors(result.base_dist)
    if isinstance(result, torch.distributions.Normal):
        return [result.loc, result.scale]
    if isinstance(result, torch.distributions.Categorical):
        return [result._param]
    if isinstance(result, dict | list | tuple):
        return [
            found
            for part in (result.values() if isinstance(result, dict) else result)
            for found in _tensors(part)
        ]
    return [result] if isinstance(result, torch.Tensor) else []


def _spread(module: nn.Module, result: Any, outputs: list[Value]) -> Value:
    """The second output, if it is a Gaussian's spread rather than, say, a value."""
    if len(outputs) < 2:
        return None
    second = outputs[1]
    named = [value for name, value in module.named_parameters() if "std" in name or "sigma" in name]
    if isinstance(second, np.ndarray):
        is_log = any(np.array_equal(_constant(value).ravel(), second.ravel()) for value in named)
        if is_log and not isinstance(result, torch.distributions.Distribution):
            return second
        return np.log(second) if (second > 0).all() else None
    if isinstance(second, Traced) and (
        named or second.terms[0].size > 1 or len(second.steps) > len(outputs[0].steps)
    ):
        return second
    return None


def _verify(policy: Policy, module: nn.Module, example: torch.Tensor, index: int, traced: Traced) -> None:
    """A trace sees one path through the code, so compare on states near and far."""
    rng = np.random.default_rng(0)
    states = rng.standard_normal((256, policy.state_dim)) * np.geomspace(1e-2, 1e3, 256)[:, None]
    if policy.normalizer:
        states = states * policy.normalizer.std + policy.normalizer.mean
    given = torch.as_tensor(states, dtype=example.dtype)
    states, last = _constant(given), traced.steps[-1].kind if traced.steps else ""
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        theirs = np.array([_constant(_tensors(module(row[None]))[index]).ravel() for row in given])
    output = policy.output(states)
    if last == "argmax":
        ours, theirs = output.max(axis=1, keepdims=True), np.take_along_axis(output, theirs.astype(int), 1)
    elif policy.head.discrete:
        ours, theirs = policy.head.probabilities(output), np.exp(theirs) if last == "log_softmax" else theirs
    else:
        ours = policy.head.act(output)
    # The module rounds in its own precision, in proportion to the values that it sums.
    size = abs(policy._features(states)) @ abs(policy.layers[-1][0]).T + abs(ours).max(axis=1, keepdims=True)
    if (
        ours.shape != theirs.shape
        or not (abs(ours - theirs) <= 1e-3 * size.max(axis=1, keepdims=True) + 1e-5).all()
    ):
        raise PolicyError(
            "the layers that were traced don't reproduce its forward pass, which may branch on the state "
            f"or compute outside torch. {ONLY_MLPS}"
        )


def _constant(tensor: torch.Tensor) -> Any:
    return tensor.detach().double().numpy().copy()


class _Tracer(TorchDispatchMode):
    def __init__(self, state: torch.Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # Tensors are kept alive here, so that their ids stay theirs.
        self._seen: dict[int, tuple[torch.Tensor, Value]] = {id(state): (state, Traced.identity(state.shape))}
        self._totals: dict[int, Value] = {}

    def value(self, argument: Any) -> Value:
        if isinstance(argument, list | tuple):
            return [self.value(part) for part in argument]
        if not isinstance(argument, torch.Tensor):
            return argument
        return self._seen[id(argument)][1] if id(argument) in self._seen else _constant(argument)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = function.overloadpacket.__name__.rstrip("_")
        tracked = [self._seen[id(t)][1] for t in _tensors([args, kwargs]) if id(t) in self._seen]
        operands = self.value(args) if tracked else []  # before an in-place operation changes them
        result = function(*args, **kwargs)
        made: Value
        if name.startswith(_RANDOM):
            made = Opaque(
                "it samples its action. Pass a module that returns the mean, or the mean and log-std."
            )
        elif not tracked or name in _CONSTANT:
            return result
        elif name == "sub" and self._totals.get(id(args[1]), False) is operands[0]:
            made = symbolic.nonlinear("log_softmax", operands[0])
        elif opaque := [value for value in tracked if isinstance(value, Opaque)]:
            made = opaque[0]
        elif any(value.is_choice for value in tracked):
            made = (
                operands[0]
                if name in _RESHAPES | _UNCHANGED
                else symbolic.unsupported(f"{name} after argmax")
            )
        elif name in _LINEAR_IN_FIRST and len(tracked) == 1 and isinstance(operands[0], Traced):
            made = [
                symbolic.linear(_replay(function, args, kwargs, i), operands[:1])
                for i in range(len(_tensors(result)))
            ]
        elif name in _UNCHANGED and (result.is_floating_point() or not args[0].is_floating_point()):
            made = operands[0]
        else:
            made = _operate(name, operands, kwargs)
        if name == "logsumexp":
            self._totals[id(result)] = operands[0]
        for position, tensor in enumerate(_tensors(result)):
            self._seen[id(tensor)] = tensor, made[position] if isinstance(made, list) else made
        return result


def _replay(function: Any, args: Any, kwargs: Any, index: int) -> Callable[[Any], Any]:
    return lambda values: _constant(_tensors(function(torch.tensor(values), *args[1:], **kwargs))[index])


def _operate(name: str, operands: list[Value], kwargs: dict[str, Any]) -> Value:
    first, second, third = symbolic.first_three(operands)
    if name == "addmm" and not kwargs:
        result = symbolic.product(np.matmul, second, third, dense=True)
        return result if isinstance(result, Opaque) else symbolic.linear(np.add, [first, result])
    if name in ("mm", "bmm", "mv", "mul"):
        return symbolic.product(np.multiply if name == "mul" else np.matmul, first, second, name != "mul")
    if name in ("add", "sub", "rsub"):
        scale = kwargs.get("alpha", 1) * (1 if name == "add" else -1)
        return symbolic.linear(
            lambda a, b: a + scale * b, [second, first] if name == "rsub" else [first, second]
        )
    if name == "div" and not kwargs:
        return symbolic.quotient(first, second)
    if name in ("cat", "stack"):
        join = np.concatenate if name == "cat" else np.stack
        return symbolic.linear(lambda *parts: join(parts, second or 0), first)
    if not isinstance(first, Traced):
        return symbolic.unsupported(name)
    if name in _SIMPLE:
        return symbolic.nonlinear(_SIMPLE[name], first)
    if name in ("leaky_relu", "elu") and all(scale == 1 for scale in operands[2:]):
        return symbolic.nonlinear(name if second is None else f"{name}:{second}", first)
    if name == "_prelu_kernel" and len(np.unique(second)) == 1:
        return symbolic.nonlinear(f"leaky_relu:{second.flat[0]}", first)
    if name == "gelu":
        return symbolic.nonlinear("gelu_tanh" if kwargs.get("approximate") == "tanh" else "gelu", first)
    if name == "hardtanh":
        return symbolic.clip(first, -1 if second is None else second, 1 if third is None else third)
    if name in ("clamp", "clamp_min", "maximum"):
        return symbolic.clip(first, second, third)
    if name in ("clamp_max", "minimum"):
        return symbolic.clip(first, None, second)
    if name == "native_batch_norm" and not operands[5]:
        return symbolic.batch_norm(first, second, third, operands[3], operands[4], operands[7])
    return symbolic.unsupported(name)
