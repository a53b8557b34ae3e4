"""ONNX graphs of multilayer perceptrons."""

import logging
import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..activations import Activation
from ..errors import PolicyError, missing_extra
from ..limits import require_checkpoint_size
from ..policy import Policy
from . import symbolic
from .assembly import assemble, choose_output, finish
from .options import LoadOptions
from .refusals import layer_kind
from .symbolic import Opaque, Traced, Value

_SIMPLE = {"Relu": "relu", "Tanh": "tanh", "Exp": "exp", "Softmax": "softmax", "LogSoftmax": "log_softmax"}
_SIMPLE |= {"ArgMax": "argmax", "Swish": "silu"}
# Linear in their first input, or in all inputs: ONNX's reference runtime computes these for us.
_RESHAPES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
_LINEAR_IN_FIRST = _RESHAPES | {"Slice", "Gather", "Split", "Expand", "Neg", "ReduceMean", "ReduceSum"}
_LINEAR_IN_ALL = {"Add", "Sub", "Sum", "Concat"}
_ON_CONSTANTS = {
    "Constant",
    "ConstantOfShape",
    "Shape",
    "Cast",
    "CastLike",
    "Mul",
    "Div",
    "Sqrt",
    "Exp",
    "Log",
}
_ON_CONSTANTS |= {"Pow", "Equal", "Where", "Reciprocal", "Clip", "MatMul", "Max", "Min", "Mod"}
_ON_CONSTANTS |= _LINEAR_IN_FIRST | _LINEAR_IN_ALL
_SCALAR_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Mul": np.multiply,
    "Div": np.divide,
    "Add": np.add,
    "Pow": np.power,
    "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf),
    "Sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
}
_LARGEST_INPUT = 8192
_log = logging.getLogger("fastregions")


def load_onnx(data: bytes, path: Path, options: LoadOptions) -> Policy:
    try:
        import onnx
    except ImportError:
        raise missing_extra("reading ONNX", "onnx") from None
    model = onnx.load_model_from_string(data)
    graph = model.graph
    require_checkpoint_size(
        sum(4 * int(np.prod(t.dims, dtype=object)) for t in graph.initializer), options.max_bytes
    )
    try:  # onnx itself refuses locations outside the folder
        onnx.external_data_helper.load_external_data_for_model(model, str(path.parent))
    except onnx.checker.ValidationError as error:
        raise PolicyError(f"its weights are in another file, which must lie beside it: {error}") from None
    values: dict[str, Value] = {
        tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer
    }
    inputs = [entry for entry in graph.input if entry.name not in values]
    if len(inputs) != 1:
        raise PolicyError(
            f"it takes {len(inputs)} inputs (recurrence, perhaps). Export a network of the state alone."
        )
    shape = [dimension.dim_value or 1 for dimension in inputs[0].type.tensor_type.shape.dim]
    batch = shape[0] if len(shape) > 1 else 1
    shape = [1, *shape[1:]] if len(shape) > 1 else shape
    if not 0 < np.prod(shape, dtype=object) <= _LARGEST_INPUT:
        kind = (
            "convolution"
            if any(node.op_type == "Conv" for node in graph.node)
            else f"an input of shape {shape}"
        )
        raise PolicyError(symbolic.unsupported(kind).reason)
    values[inputs[0].name] = Traced.identity(shape)
    walk = _Walk(model, values, batch, options.max_bytes)
    with np.errstate(all="ignore"):
        for node in graph.node:
            walk.visit(node)
    outputs = [values[entry.name] for entry in graph.output]
    policy = finish(assemble(outputs[choose_output(outputs, options.network)]), options, "ONNX", "the graph")
    if policy.head.kind in ("linear", "tanh") and not (options.head or options.action_bounds):
        _log.info(
            "%s: actions are the graph's output. If they are clipped or rescaled afterwards, as in "
            "Stable-Baselines3, give --action-bounds LOW HIGH.",
            path,
        )
    return policy


class _Walk:
    def __init__(self, model: Any, values: dict[str, Value], batch: int, max_bytes: int) -> None:
        self.values, self.batch, self.max_bytes = values, batch, max_bytes
        self.opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._model = model
        self.makers = {name: node for node in model.graph.node for name in node.output}

    @cached_property
    def shapes(self) -> dict[str, list[int]]:
        """For a batch of one. A mean may be broadcast to the shape of a spread that we can't follow."""
        from onnx.shape_inference import infer_shapes

        graph = infer_shapes(self._model, data_prop=True).graph
        known = {
            entry.name: [size.dim_value for size in entry.type.tensor_type.shape.dim]
            for entry in graph.value_info
        }
        return {name: [1, *shape[1:]] for name, shape in known.items() if len(shape) > 1 and all(shape[1:])}

    def visit(self, node: Any) -> None:
        operands = [self.values[name] if name else None for name in node.input]
        result = self._composite(node) or self._evaluate(node, operands)
        results = result if isinstance(result, list) else [result] * len(node.output)
        self.values.update(zip(node.output, results))

    def _runner(self, node: Any) -> Callable[..., list[Any]]:
        from onnx.reference import ReferenceEvaluator

        evaluator = ReferenceEvaluator(_as_graph(node), opsets=self.opsets)
        return lambda *operands: list(evaluator.run(None, dict(zip(node.input, operands))))

    def _evaluate(self, node: Any, operands: list[Value]) -> Value:
        from onnx.helper import get_attribute_value

        kind = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        if layer_kind(kind):
            return symbolic.unsupported(kind)
        if kind == "Shape" and isinstance(operands[0], Opaque) and node.input[0] in self.shapes:
            operands = [np.broadcast_to(0.0, self.shapes[node.input[0]])]
        if opaque := [operand for operand in operands if isinstance(operand, Opaque)]:
            return opaque[0]
        if kind == "Shape" and isinstance(operands[0], Traced):
            operands = [operands[0].terms[0]]
        if kind in ("ConstantOfShape", "Expand") and not isinstance(operands[-1], Traced):
            require_checkpoint_size(8 * int(np.prod(operands[-1], dtype=object)), self.max_bytes // 64)
        if kind.startswith("Random") or kind == "Multinomial":
            return Opaque("it samples its action. Export it with deterministic=True.")
        if not any(isinstance(operand, Traced) for operand in operands):
            return self._runner(node)(*operands) if kind in _ON_CONSTANTS else symbolic.unsupported(kind)
        if any(isinstance(operand, Traced) and operand.is_choice for operand in operands):
            return (
                operands[0] if kind in _RESHAPES | {"Cast"} else symbolic.unsupported(f"{kind} after ArgMax")
            )
        operands = [
            o.astype(float) if isinstance(o, np.ndarray) and o.dtype.kind not in "iub" else o
            for o in operands
        ]
        attributes = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
        if kind in _LINEAR_IN_ALL:
            run = self._runner(node)
            return symbolic.linear(lambda *given: run(*given)[0], operands)
        if kind in _LINEAR_IN_FIRST and not any(isinstance(operand, Traced) for operand in operands[1:]):
            if kind == "Reshape" and len(operands[1]) and operands[1][0] == self.batch > 1:
                operands[1] = np.r_[1, operands[1][1:]]
            run = self._runner(node)
            return [
                symbolic.linear(lambda first, index=index: run(first, *operands[1:])[index], operands[:1])
                for index in range(len(node.output))
            ]
        return _operate(kind, operands, attributes)

    def _made_by(self, name: str, kind: str) -> Any:
        node = self.makers.get(name)
        return node if node is not None and node.op_type == kind else None

    def _composite(self, node: Any) -> Value:
        """Recognise what exporters spell out in several nodes: SiLU, GELU and normalised logits."""
        total = self._made_by(node.input[1], "ReduceLogSumExp") if node.op_type == "Sub" else None
        if total and total.input[0] == node.input[0] and isinstance(self.values[node.input[0]], Traced):
            return symbolic.nonlinear("log_softmax", self.values[node.input[0]])
        if node.op_type != "Mul":
            return None
        sources: dict[str, Traced] = {}
        function = self._elementwise(node.output[0], sources, 12)
        if function is None or len(sources) != 1:
            return None
        probe = np.linspace(-4, 4, 33)
        for name in ("silu", "gelu", "gelu_tanh"):
            if np.allclose(function(probe), Activation.parse(name)(probe), rtol=0, atol=2e-6):
                return symbolic.nonlinear(name, sources.popitem()[1])
        return None

    def _elementwise(self, name: str, sources: dict[str, Traced], depth: int) -> Callable[[Any], Any] | None:
        """The scalar function that computes `name` from the dense layer before it, if there is one."""
        value, node = self.values.get(name), self.makers.get(name)
        if isinstance(value, np.ndarray):
            return (lambda x: value.astype(float).item()) if value.size == 1 else None
        operation = _SCALAR_OPERATIONS.get(node.op_type) if node is not None else None
        has_bias = node is not None and any(np.size(self.values.get(part, 0)) > 1 for part in node.input)
        if node is None or operation is None or has_bias:
            if isinstance(value, Traced):
                sources[name] = value
            return (lambda x: x) if isinstance(value, Traced) else None
        parts = [self._elementwise(part, sources, depth - 1) if depth else None for part in node.input]
        known = [part for part in parts if part]
        return (lambda x: operation(*(part(x) for part in known))) if len(known) == len(parts) else None


def _as_graph(node: Any) -> Any:
    from onnx import helper

    inputs, outputs = (
        [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]
        for names in (node.input, node.output)
    )
    return helper.make_graph([node], "node", inputs, outputs)


def _operate(kind: str, operands: list[Value], attributes: dict[str, Any]) -> Value:
    first, second, third = symbolic.first_three(operands)
    if kind == "Gemm":

        def multiply(a: Any, b: Any) -> Any:
            a, b = (a.T if attributes.get("transA") else a), (b.T if attributes.get("transB") else b)
            return attributes.get("alpha", 1.0) * (a @ b)

        result = symbolic.product(multiply, first, second, dense=True)
        if third is None or isinstance(result, Opaque):
            return result
        return symbolic.linear(lambda a, c: a + attributes.get("beta", 1.0) * c, [result, third])
    if kind in ("MatMul", "Mul"):
        return symbolic.product(
            np.matmul if kind == "MatMul" else np.multiply, first, second, kind == "MatMul"
        )
    if kind == "Div":
        return symbolic.quotient(first, second)
    if kind in ("Max", "Min") and len(operands) == 2:
        traced, limit = (first, second) if isinstance(first, Traced) else (second, first)
        return symbolic.clip(traced, *((limit, None) if kind == "Max" else (None, limit)))
    if not isinstance(first, Traced):
        return first if kind == "CastLike" else symbolic.unsupported(kind)
    if kind in ("Softmax", "LogSoftmax", "ArgMax") and max(first.shape) != first.terms[0].size:
        return symbolic.unsupported(f"{kind} over several groups")
    if kind in _SIMPLE and attributes.get("alpha", 1.0) == 1.0:
        return symbolic.nonlinear(_SIMPLE[kind], first)
    if kind in ("LeakyRelu", "Elu"):
        alpha = float(str(np.float32(attributes.get("alpha", 0.01 if kind == "LeakyRelu" else 1.0))))
        return symbolic.nonlinear(f"{kind}:{alpha}", first)
    if kind == "PRelu" and isinstance(second, np.ndarray) and len(np.unique(second)) == 1:
        return symbolic.nonlinear(f"leaky_relu:{second.flat[0]}", first)
    if kind == "Gelu":
        return symbolic.nonlinear("gelu_tanh" if attributes.get("approximate") == b"tanh" else "gelu", first)
    if kind == "Clip":
        return symbolic.clip(first, attributes.get("min", second), attributes.get("max", third))
    if kind == "BatchNormalization" and not attributes.get("training_mode"):
        return symbolic.batch_norm(
            first, second, third, operands[3], operands[4], attributes.get("epsilon", 1e-5)
        )
    if kind in ("Dropout", "CastLike") or (kind == "Cast" and attributes["to"] in (1, 10, 11, 16)):
        return first  # a cast between float types
    return symbolic.unsupported(kind)
