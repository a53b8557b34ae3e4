"""Open an ONNX file, and follow its graph node by node. onnx_operators.py translates each operator."""

import math
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from ...errors import PolicyError
from ...support.file_faults import damaged, parsing
from ...support.limits import require_checkpoint_size
from ..load_options import LoadOptions, Reader
from ..refusals import is_recurrent
from .input_shapes import follow_with_any_width
from .onnx_inputs import input_values, inputs_and_nodes, state_inputs
from .onnx_operators import onnx_translator
from .outputs import SAMPLED, choose_output, graph_reader, inputs_are_joined
from .symbolic import Opaque, Traced, Value, is_constant, unsupported
from .translation import for_each_output

# Where all their inputs are constants, ONNX's reference runtime computes these, in the graph's own types.
_FOLDED = {
    *("Constant", "ConstantOfShape", "Shape", "Size", "Cast", "CastLike", "Equal", "Where", "Clip"),
    *("Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "Exp", "Log", "Pow", "Reciprocal", "Max", "Min", "Mod"),
    *("MatMul", "Gemm", "Sum", "ReduceMean", "ReduceSum", "ReduceProd", "Identity", "Reshape", "Flatten"),
    *("Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather", "Split", "Concat", "Expand", "Tile"),
}


def open_onnx(data: bytes, path: Path, options: LoadOptions) -> Reader:
    with parsing():
        model = onnx.load_model_from_string(data)
    graph = model.graph
    n_numbers = sum(int(np.prod(tensor.dims, dtype=object)) for tensor in graph.initializer)
    require_checkpoint_size(4 * n_numbers, options.max_bytes)
    with parsing():
        try:  # onnx itself refuses locations outside the folder
            onnx.external_data_helper.load_external_data_for_model(model, str(path.parent))
        except onnx.checker.ValidationError as error:
            raise PolicyError(f"its weights are in another file, which must lie beside it: {error}") from None
        weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    if not (names := [str(entry.name) for entry in graph.output]):
        raise damaged("it has no output")
    outputs = _follow_graph(model, weights, names, options)
    index, assumptions = choose_output(outputs, names, options.network)
    inputs, nodes = inputs_and_nodes(graph, [names[index]])
    states = state_inputs(inputs)
    # An input that only the other outputs read is no part of the state.
    if states != state_inputs(inputs_and_nodes(graph, names)[0]):
        (outputs[index],) = _follow_graph(model, weights, [names[index]], options)
    if len(states) > 1:
        assumptions.append(inputs_are_joined([f"{part.name} ({math.prod(part.shape())})" for part in states]))
    if any(str(node.op_type).startswith(("Random", "Multinomial")) for node in nodes):
        assumptions.append(SAMPLED)
    return graph_reader(outputs[index], "ONNX", assumptions)


def _follow_graph(model: Any, weights: dict[str, Any], names: list[str], options: LoadOptions) -> list[Value]:
    """The values of the named outputs, once a shape is found for the state."""
    inputs, nodes = inputs_and_nodes(model.graph, names)
    for node in nodes:
        if is_recurrent(str(node.op_type)):
            raise unsupported(str(node.op_type))
    if not (states := state_inputs(inputs)):
        return [None] * len(names)
    first = states[0]

    def follow(shapes: list[list[int]], batch: int = first.batch) -> list[Value]:
        walk = _GraphWalk(model, weights | input_values(inputs, shapes), batch, options.max_bytes)
        for node in nodes:
            with parsing(), np.errstate(all="ignore"):
                walk.visit(node)
        return [walk.value(name) for name in names]

    if len(states) > 1:
        return follow([part.shape() for part in states])
    declared = first.declared or [0, 0]
    batch_axis = [1] if len(declared) > 1 else []
    if options.input_shape and 0 in declared[len(batch_axis) :]:
        return follow([[*batch_axis, *options.input_shape]])
    if declared[-1] == 0:
        widths = (size for node in nodes for name in node.input for size in np.shape(weights.get(name, 0)))
        return follow_with_any_width(lambda width: follow([first.shape(width)]), widths)
    try:
        return follow([first.shape()])
    except PolicyError:
        if first.batch != 1:
            with suppress(PolicyError):  # Its first axis may be no batch, as in a column vector.
                return follow([declared], batch=1)
        raise


class _GraphWalk:
    """One pass through the nodes with one state, in a graph that was exported for `batch` states."""

    def __init__(self, model: Any, values: dict[str, Value], batch: int, max_bytes: int) -> None:
        self._model = model
        self._values = values
        self._batch = batch
        self._max_bytes = max_bytes
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._opset = self._opsets.get("", 1)
        self._translator = onnx_translator(self._opset)

    def value(self, name: str) -> Value:
        if name and name not in self._values:
            raise damaged(f"nothing makes its value '{name}'")
        return self._values[name] if name else None

    def visit(self, node: Any) -> None:
        if node.domain in ("", "ai.onnx"):
            kind = str(node.op_type)
            self._check(node)
        else:
            kind = f"{node.domain}.{node.op_type}"
        result = self._evaluate(node, kind, [self.value(name) for name in node.input])
        self._values.update(zip(node.output, for_each_output(result, kind, len(node.output))))

    def _check(self, node: Any) -> None:
        """Have ONNX check the attributes and the number of inputs against the operator's definition."""
        if not onnx.defs.has(node.op_type, self._opset):
            raise unsupported(str(node.op_type))
        context = onnx.checker.C.CheckerContext()
        context.ir_version = self._model.ir_version
        context.opset_imports = self._opsets
        if not any(attribute.HasField("g") for attribute in node.attribute):  # It can't check a subgraph.
            onnx.checker.check_node(node, context)

    def _evaluate(self, node: Any, kind: str, operands: list[Value]) -> Value:
        if kind == "Shape" and isinstance(operands[0], Traced):
            operands = [operands[0].constant]
        elif kind == "Shape" and isinstance(operands[0], Opaque) and node.input[0] in self._inferred_shapes:
            operands = [np.broadcast_to(0.0, self._inferred_shapes[node.input[0]])]
        if kind in ("ConstantOfShape", "Expand", "Tile") and is_constant(operands[-1]):
            require_checkpoint_size(8 * int(np.prod(operands[-1], dtype=object)), self._max_bytes // 64)
        if kind in _FOLDED and is_constant(operands):
            return self._fold(node, operands)
        if kind != "CastLike":  # Its constant may be folded later, in the graph's own type.
            operands = [_in_float64(operand) for operand in operands]
        if len(operands) == 2 and self._starts_with_batch(kind, *operands):
            operands[1] = np.r_[1, operands[1][1:]]
        attributes: dict[str, Any] = {"num_outputs": len(node.output)} if kind == "Split" else {}
        for attribute in node.attribute:
            value = helper.get_attribute_value(attribute)
            attributes[attribute.name] = value.decode() if isinstance(value, bytes) else value
        return self._translator.follow(kind, operands, attributes)

    def _starts_with_batch(self, kind: str, data: Value, shape: Value) -> bool:
        """Whether this node's target shape starts with the size of the exported batch."""
        if not isinstance(data, Traced) or not isinstance(shape, np.ndarray) or not shape.size:
            return False
        if kind == "Reshape":
            return bool(shape.flat[0] == self._batch)
        return kind == "Expand" and shape.size == len(data.shape) > 1 and data.shape[0] == 1

    @cached_property
    def _inferred_shapes(self) -> dict[str, list[int]]:
        """Shapes for a batch of one. A mean may be broadcast to that of a spread that we can't follow."""
        shapes = {}
        for entry in onnx.shape_inference.infer_shapes(self._model, data_prop=True).graph.value_info:
            sizes = [size.dim_value for size in entry.type.tensor_type.shape.dim[1:]]
            if sizes and min(sizes) > 0:
                shapes[entry.name] = [1, *sizes]
        return shapes

    def _fold(self, node: Any, operands: list[Value]) -> list[Any]:
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]
            for names in (node.input, node.output)
        )
        evaluator = ReferenceEvaluator(
            helper.make_graph([node], "node", inputs, outputs), opsets=self._opsets
        )
        return list(evaluator.run(None, dict(zip(node.input, operands))))


def _in_float64(operand: Value) -> Value:
    is_float = isinstance(operand, np.ndarray) and operand.dtype.kind not in "iub"
    return operand.astype(float) if is_float else operand
