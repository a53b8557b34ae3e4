"""What each ONNX operator does to a value that depends on the state."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...support.file_faults import parsing
from . import arithmetic, symbolic
from .convolution import Sliding, follow_average_pool, follow_convolution
from .symbolic import Opaque, Traced, Value

Attributes = dict[str, Any]
_FLOAT_TYPES = (1, 10, 11, 16)


def _as_written(number: float) -> float:
    """The float32 nearest to 0.2 stands for 0.2."""
    return float(str(np.float32(number)))


def _activation(name: str, **defaults: float) -> Callable[..., Value]:
    """An activation whose attributes, if it has any, must have these values."""

    def follow(given: Attributes, operand: Traced) -> Value:
        usual = all(abs(given.get(key, value) - value) < 1e-6 for key, value in defaults.items())
        return (
            symbolic.activate(operand, name)
            if usual
            else symbolic.unsupported(f"{name} with other constants")
        )

    return follow


def _over_options(kind: str, usual_axis: int) -> Callable[..., Value]:
    def follow(given: Attributes, operand: Traced) -> Value:
        if not arithmetic.covers_all(given.get("axis", usual_axis), operand):
            return symbolic.unsupported(f"{kind} over several groups, or along another axis")
        return symbolic.step(kind, operand)

    return follow


def _norm(centred: bool) -> Callable[..., Value]:
    def follow(given: Attributes, operand: Traced, gain: Value, shift: Value = None) -> Value:
        if np.prod(operand.shape[: given.get("axis", -1)]) != 1:
            return symbolic.unsupported("a norm over only part of a layer")
        result = symbolic.normalize(operand, centred, _as_written(given.get("epsilon", 1e-5)), gain, shift)
        return [result, *[symbolic.unsupported("a norm's own statistics")] * 2]

    return follow


def _sliding(given: Attributes, operand: Traced, kernel: Any) -> Sliding:
    with parsing():
        ones, pads = [1] * len(kernel), given.get("pads", [0, 0] * len(kernel))
        sides = list(zip(pads[: len(kernel)], pads[len(kernel) :], strict=True))
        sliding = Sliding(kernel, given.get("strides", ones), given.get("dilations", ones), sides)
        if (automatic := given.get("auto_pad", b"")).startswith(b"SAME"):
            return sliding.padded_to_fit(operand.shape[2:], automatic == b"SAME_LOWER")
        return sliding


def _conv(given: Attributes, operand: Traced, weight: Value, bias: Value = None) -> Value:
    return follow_convolution(
        operand, weight, bias, _sliding(given, operand, weight.shape[2:]), given.get("group", 1)
    )


def _average_pool(given: Attributes, operand: Traced) -> Value:
    sliding = _sliding(given, operand, given.get("kernel_shape", operand.shape[2:]))
    flags = bool(given.get("count_include_pad")), bool(given.get("ceil_mode"))
    return follow_average_pool(operand, sliding, *flags)


def _batch_norm(given: Attributes, operand: Traced, *statistics: Value) -> Value:
    if given.get("training_mode"):
        return symbolic.IN_TRAINING
    weight, bias, mean, variance = statistics
    return symbolic.batch_norm(operand, weight, bias, mean, variance, given.get("epsilon", 1e-5))


# Each takes the attributes, the one input that depends on the state, and the constant inputs after it.
_OF_FIRST_INPUT: dict[str, Callable[..., Value]] = {
    "Relu": _activation("relu"),
    "Mish": _activation("mish"),
    "Swish": _activation("silu", alpha=1.0),
    "Selu": _activation("selu", alpha=1.67326319, gamma=1.05070102),
    "LeakyRelu": lambda given, z: symbolic.activate(z, "leaky_relu", _as_written(given.get("alpha", 0.01))),
    "Elu": lambda given, z: symbolic.activate(z, "elu", _as_written(given.get("alpha", 1.0))),
    "Gelu": lambda given, z: symbolic.activate(
        z, "gelu_tanh" if given.get("approximate") == b"tanh" else "gelu"
    ),
    "PRelu": lambda given, z, slopes: symbolic.prelu(z, slopes),
    "Abs": lambda given, z: symbolic.activate(z, "leaky_relu", -1.0),
    "Clip": lambda given, z, low=None, high=None: symbolic.clip(
        z, given.get("min", low), given.get("max", high)
    ),
    "Softmax": _over_options("softmax", -1),
    "LogSoftmax": _over_options("log_softmax", -1),
    "ArgMax": _over_options("argmax", 0),
    "Multinomial": lambda given, z: symbolic.step("argmax", symbolic.step("log_softmax", z)),
    "LayerNormalization": _norm(centred=True),
    "RMSNormalization": _norm(centred=False),
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "AveragePool": _average_pool,
    "GlobalAveragePool": _average_pool,
    "Dropout": lambda given, z, *settings: z,
}


def _gemm(given: Attributes, left: Value, right: Value, bias: Value) -> Value:
    def multiply(a: Any, b: Any) -> Any:
        a, b = (a.T if given.get("transA") else a), (b.T if given.get("transB") else b)
        return given.get("alpha", 1.0) * (a @ b)

    def add(product: Any, c: Any) -> Any:
        return product + given.get("beta", 1.0) * c

    if not isinstance(left, Traced) and not isinstance(right, Traced):
        return symbolic.unsupported("Gemm of constants")
    result = symbolic.product(multiply, left, right, dense=True)
    return result if bias is None or isinstance(result, Opaque) else symbolic.linear(add, [result, bias])


def is_float_cast(kind: str, given: Attributes) -> bool:
    return kind in ("Identity", "CastLike") or (kind == "Cast" and given.get("to") in _FLOAT_TYPES)


def is_guarded_softplus(test: Value, then: Value, otherwise: Value) -> bool:
    """torch exports `z if z > 20 else softplus(z)`, which is softplus to nine digits."""
    guard, made = (getattr(each, "recipe", None) or symbolic.Recipe("", ()) for each in (test, otherwise))
    if (guard.operation, made.operation) != ("greater", "softplus"):
        return False
    (tested, limit), (argument,) = guard.operands, made.operands
    return tested is then is argument and isinstance(limit, np.ndarray) and bool((limit >= 20).all())


def operate(kind: str, operands: list[Value], given: Attributes) -> Value:
    """No operand is Opaque, and at least one is Traced."""
    first, second, third = symbolic.first_three(operands)
    if kind == "Gemm":
        return _gemm(given, first, second, third)
    if kind == "MatMul":
        return symbolic.product(np.matmul, first, second, dense=True)
    if kind in ("Max", "Min") and len(operands) == 2:
        traced, limit = (first, second) if isinstance(first, Traced) else (second, first)
        return symbolic.clip(traced, *((limit, None) if kind == "Max" else (None, limit)))
    if kind not in _OF_FIRST_INPUT or any(isinstance(operand, Traced) for operand in operands[1:]):
        return symbolic.unsupported(kind)
    return _OF_FIRST_INPUT[kind](given, *operands)
