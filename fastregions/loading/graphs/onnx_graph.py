"""ONNX graphs, followed node by node."""

import math
from collections.abc import Callable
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
from . import arithmetic, symbolic
from .input_shapes import follow_with_any_width
from .onnx_inputs import input_values, state_inputs, used_inputs
from .onnx_operators import is_float_cast, is_guarded_softplus, operate
from .outputs import SAMPLED, choose_output, graph_reader
from .symbolic import NOISE, Opaque, Traced, Value

# Linear in their first input, or in all inputs: ONNX's reference runtime computes these for us.
_RESHAPES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
_LINEAR_IN_FIRST = _RESHAPES | {"Slice", "Gather", "Split", "Expand", "Tile", "ReduceMean", "ReduceSum"}
_LINEAR_IN_ALL = {"Sum", "Concat"}
_ON_CONSTANTS = {
    *("Constant", "ConstantOfShape", "Shape", "Cast", "CastLike", "Equal", "Where", "Clip", "MatMul", "Gemm"),
    *("Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "Exp", "Log", "Pow", "Reciprocal", "Max", "Min", "Mod"),
    *("ReduceProd", "Size"),
    *_LINEAR_IN_FIRST,
    *_LINEAR_IN_ALL,
}
_REDUCTIONS = {"ReduceMean": "mean", "ReduceSum": "sum", "ReduceLogSumExp": "logsumexp"}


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
    place, doubt = choose_output(outputs, names, options.network)
    inputs, nodes = used_inputs(graph, [names[place]])
    states = state_inputs(inputs)
    if states != state_inputs(used_inputs(graph, names)[0]):  # an input that only the others read is no state
        outputs[place] = _follow_graph(model, weights, [names[place]], options)[0]
    joined = " then ".join(f"{each.name} ({math.prod(each.shape())})" for each in states)
    return graph_reader(
        outputs[place],
        "ONNX",
        doubt,
        f"A state is its inputs end to end: {joined}. Confirm this with --check FILE." * (len(states) > 1),
        SAMPLED * any(str(node.op_type).startswith(("Random", "Multinomial")) for node in nodes),
    )


def _follow_graph(model: Any, weights: dict[str, Any], names: list[str], options: LoadOptions) -> list[Value]:
    inputs, nodes = used_inputs(model.graph, names)
    if recurrent := next((node.op_type for node in nodes if is_recurrent(str(node.op_type))), None):
        raise PolicyError(symbolic.unsupported(recurrent).reason)
    if not (states := state_inputs(inputs)):
        return [None] * len(names)

    def follow(shapes: list[list[int]], batch: int = states[0].batch) -> list[Value]:
        walk = _Walk(model, weights | input_values(inputs, shapes), batch, options.max_bytes)
        with np.errstate(all="ignore"):
            for node in nodes:
                walk.visit(node)
        return [walk.value(name) for name in names]

    first, *others = states
    if not others and 0 in (first.declared[1:] or first.declared or [0]):
        if options.input_shape:
            return follow([[1] * (len(first.declared) != 1) + list(options.input_shape)])
        if 0 in first.declared[-1:] or not first.declared:
            widths = (
                size for node in nodes for name in node.input for size in np.shape(weights.get(name, 0))
            )
            return follow_with_any_width(lambda width: follow([first.shape(width)]), widths)
    try:
        return follow([each.shape() for each in states])
    except PolicyError as error:
        if others or first.batch == 1:
            raise
        with suppress(PolicyError):  # its first axis may be no batch, as in a column vector
            return follow([first.declared], batch=1)
        raise error from None


class _Walk:
    def __init__(self, model: Any, values: dict[str, Value], batch: int, max_bytes: int) -> None:
        self._model, self._values, self._batch, self._max_bytes = model, values, batch, max_bytes
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}

    def value(self, name: str) -> Value:
        if name and name not in self._values:
            raise damaged(f"nothing makes its value '{name}'")
        return self._values.get(name) if name else None

    def visit(self, node: Any) -> None:
        kind = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        operands = [self.value(name) for name in node.input]
        result = self._evaluate(node, str(kind), operands, self._attributes(node))
        self._values.update(
            zip(node.output, result if isinstance(result, list) else [result] * len(node.output))
        )

    def _attributes(self, node: Any) -> dict[str, Any]:
        """Once ONNX has checked them, and the number of inputs, against the operator's definition."""
        with parsing():
            if node.domain in ("", "ai.onnx") and onnx.defs.has(node.op_type, self._opsets.get("", 1)):
                context = onnx.checker.C.CheckerContext()
                context.ir_version, context.opset_imports = self._model.ir_version, self._opsets
                if not any(attribute.HasField("g") for attribute in node.attribute):
                    onnx.checker.check_node(node, context)
            elif node.domain in ("", "ai.onnx"):
                raise PolicyError(symbolic.unsupported(str(node.op_type)).reason)
            return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}

    @cached_property
    def _shapes(self) -> dict[str, list[int]]:
        """For a batch of one. A mean may be broadcast to the shape of a spread that we can't follow."""
        with parsing():
            graph = onnx.shape_inference.infer_shapes(self._model, data_prop=True).graph
        known = {
            entry.name: [size.dim_value for size in entry.type.tensor_type.shape.dim]
            for entry in graph.value_info
        }
        return {
            name: [1, *shape[1:]] for name, shape in known.items() if len(shape) > 1 and min(shape[1:]) > 0
        }

    def _runner(self, node: Any) -> Callable[..., list[Any]]:
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]
            for names in (node.input, node.output)
        )
        with parsing():
            evaluator = ReferenceEvaluator(
                helper.make_graph([node], "node", inputs, outputs), opsets=self._opsets
            )

        def run(*operands: Value) -> list[Any]:
            with parsing():
                return list(evaluator.run(None, dict(zip(node.input, operands))))

        return run

    def _evaluate(self, node: Any, kind: str, operands: list[Value], given: dict[str, Any]) -> Value:
        first, second, _ = symbolic.first_three(operands)
        if kind.startswith("Random"):
            return NOISE if "Normal" in kind and not given.get("mean") else Opaque(NOISE.reason)
        if first is NOISE and kind in _RESHAPES | {"Expand"}:
            return NOISE
        if "broadcast" in given and "axis" in given and isinstance(second, np.ndarray):  # before opset 7
            trailing = len(getattr(first, "shape", ())) - given["axis"] - second.ndim
            operands = [first, second.reshape(second.shape + (1,) * min(trailing, 8))]
        if kind in ("Softmax", "LogSoftmax") and self._opsets.get("", 1) < 13 and isinstance(first, Traced):
            rank = len(first.shape)  # they took in all axes from this one on
            given = {"axis": list(range(given.get("axis", 1) % max(rank, 1), rank))}
        if kind == "Shape" and isinstance(first, Traced):
            operands = [first.terms[0]]
        elif kind == "Shape" and isinstance(first, Opaque) and node.input[0] in self._shapes:
            operands = [np.broadcast_to(0.0, self._shapes[node.input[0]])]
        if kind in ("ConstantOfShape", "Expand", "Tile") and isinstance(operands[-1], np.ndarray):
            require_checkpoint_size(8 * int(np.prod(operands[-1], dtype=object)), self._max_bytes // 64)
        if not any(isinstance(operand, Traced | Opaque) for operand in operands):
            return self._runner(node)(*operands) if kind in _ON_CONSTANTS else symbolic.unsupported(kind)
        if is_float_cast(kind, given):
            return first
        if any(isinstance(operand, Traced) and operand.is_choice for operand in operands):
            if kind == "Concat":
                return symbolic.join_choices(operands)
            return first if kind in _RESHAPES | {"Cast"} else symbolic.unsupported(f"{kind} after ArgMax")
        with parsing():
            operands = [_widened(operand) for operand in operands]
        if kind.lower() in arithmetic.ELEMENTWISE:
            return arithmetic.apply(kind.lower(), *operands)
        if kind == "Greater" and isinstance(first, Traced):
            return Opaque(symbolic.unsupported(kind).reason, symbolic.Recipe("greater", tuple(operands)))
        if kind == "Where" and is_guarded_softplus(*operands):
            return operands[2]
        if kind in _REDUCTIONS and (isinstance(first, Opaque) or kind not in _LINEAR_IN_FIRST):
            return arithmetic.apply(_REDUCTIONS[kind], first, given.get("axes", second))
        return symbolic.first_opaque(operands) or self._follow(node, kind, operands, given)

    def _follow(self, node: Any, kind: str, operands: list[Value], given: dict[str, Any]) -> Value:
        first, *settings = operands
        if kind in _LINEAR_IN_ALL:
            run = self._runner(node)
            return symbolic.linear(lambda *parts: run(*parts)[0], operands)
        is_linear = kind in _LINEAR_IN_FIRST or (
            kind == "Pad" and not any(map(np.any, [given.get("value"), *settings[1:2]]))
        )
        if not is_linear or any(isinstance(setting, Traced) for setting in settings):
            return operate(kind, operands, given)
        if (
            kind == "Reshape"
            and settings
            and np.ravel(settings[0])[:1].tolist() == [self._batch]
            and self._batch > 1
        ):
            settings[0] = np.r_[1, settings[0][1:]]
        if kind == "Expand" and np.size(settings[0]) == len(first.shape) > 1 and first.shape[0] == 1:
            settings[0] = np.r_[1, settings[0][1:]]  # the batch that it was exported with
        run = self._runner(node)
        return [
            symbolic.linear(lambda values, index=index: run(values, *settings)[index], [first])
            for index in range(len(node.output))
        ]


def _widened(operand: Value) -> Value:
    is_float = isinstance(operand, np.ndarray) and operand.dtype.kind not in "iub"
    return operand.astype(float) if is_float else operand
