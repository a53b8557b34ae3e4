"""Interpret the syntax tree of TorchScript's source on symbolic values.

The source is never run by Python. It can call only its own functions, torch_operators.py and
script_builtins.py.
"""

import ast
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ....errors import PolicyError
from ....support.file_faults import following, parsing
from ...containers.pickles import PickledObject
from ...refusals import CANT_MAP
from .. import operations as ops
from ..input_shapes import RejectedStateError
from ..memory.memory_arguments import Arguments, Parameter
from ..nests import map_leaves, require_small
from ..symbolic import Opaque, Traced, Value, is_constant, unsupported
from ..torch_common.torch_operators import SAMPLING, TORCH
from ..torch_common.torch_recurrent import steps_taken
from .script_attributes import KEPT_REASONS, Attributes
from .script_builtins import ON_CONTAINERS, find_builtin
from .script_tensors import ScriptTensor, apply_operator, unwrapped

_MOST_STEPS = 200_000
_DEEPEST_CALL = 60
_CONVERSIONS = {"int": int, "float": float, "bool": bool}
Scope = dict[str, Any]


class NamedItems(list[Any]):
    """A named tuple."""

    def __init__(self, names: list[str], items: list[Any]) -> None:
        super().__init__(items)
        self._names = names

    @property
    def by_name(self) -> dict[str, Any]:
        return dict(zip(self._names, self, strict=True))


class _Instance(PickledObject):
    """An object that the forward pass itself made, such as `torch.no_grad()`."""


class _DottedName(NamedTuple):
    path: str


class _BoundMethod(NamedTuple):
    owner: PickledObject
    name: str


class _ReturnError(Exception):
    """Carries the value of a `return` statement out of the blocks around it."""


class Interpreter:
    """`read_source` reads a file of the archive, and `native_type` is the code of the weights' type.

    `has_sampled` says whether any pass drew random numbers. `n_recurrent_steps` counts the steps that
    recurrent layers took in the last pass.
    """

    def __init__(self, read_source: Callable[[str], bytes], constants: Any, native_type: int) -> None:
        self._read_source = read_source
        self._constants = constants
        self._native_type = native_type
        self._sources: dict[str, ast.Module] = {}
        self._steps = 0  # of all passes together
        self._depth = 0
        self.has_sampled = False

    def parameters(self, module: PickledObject) -> list[Parameter]:
        """What its forward takes after the state."""
        with following("code"):
            signature = _definition(self._find(module.pickled_class).body, "forward").args
            first_optional = len(signature.args) - len(signature.defaults)
            return [
                Parameter(
                    argument.arg,
                    _layouts(argument.annotation),
                    is_optional=place >= first_optional,
                    accepts_none=ast.unparse(argument.annotation).startswith("Optional"),
                )
                for place, argument in enumerate(signature.args[2:], 2)
            ]

    def written_sizes(self, module: PickledObject) -> list[int]:
        """The number of entries in each shape that its own code spells out, as in `view(x, [1, 10, 57])`."""
        with following("code"):
            lists = [
                node.elts for node in ast.walk(self._find(module.pickled_class)) if isinstance(node, ast.List)
            ]
        shapes: list[list[Any]] = [
            [part.value for part in parts if isinstance(part, ast.Constant)] for parts in lists
        ]
        return [
            math.prod(shape)
            for shape in shapes
            if 1 < len(shape) < 5 and all(type(size) is int for size in shape)
        ]

    def forward(self, module: PickledObject, attributes: Attributes, state: Traced, given: Arguments) -> Any:
        """Call the module once. `given` has its other arguments, with values in the place of tensors."""
        self._attributes = attributes
        self.n_recurrent_steps = 0
        with following("code"), np.errstate(all="ignore"):
            keywords = map_leaves(lambda _, value: self._argument(value), given)
            return self._with_hooks(module, [self._argument(state)], keywords)

    def _argument(self, value: Value) -> ScriptTensor | None:
        return None if value is None else ScriptTensor(value, self._native_type, is_contiguous=True)

    def _with_hooks(self, module: PickledObject, inputs: list[Any], keywords: Scope) -> Any:
        """The code calls the hooks of submodules, but leaves the module's own to its caller."""
        for hook in self._hooks(module, "__forward_pre_hooks__"):
            if (changed := self._call(hook, [inputs], {})) is not None:
                inputs = changed if isinstance(changed, list) else [changed]
        result = self._call(_BoundMethod(module, "forward"), inputs, keywords)
        for hook in self._hooks(module, "__forward_hooks__"):
            if (changed := self._call(hook, [inputs, result], {})) is not None:
                result = changed
        return result

    def _hooks(self, module: PickledObject, kind: str) -> list[_BoundMethod]:
        for statement in self._find(module.pickled_class).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=names) if name == kind:
                    return [_BoundMethod(module, hook) for hook in self._evaluate(names, {})]
        return []

    def _find(self, path: str) -> Any:
        """The definition of a class or function, by its dotted name."""
        module, _, name = path.rpartition(".")
        if module not in self._sources:
            source = self._read_source(f"code/{module.replace('.', '/')}.py")
            with parsing():
                self._sources[module] = ast.parse(source)
        return _definition(self._sources[module].body, name)

    def _call(self, callee: Any, args: list[Any], kwargs: Scope) -> Any:
        if isinstance(callee, _BoundMethod):
            method = _definition(self._find(callee.owner.pickled_class).body, callee.name)
            return self._run(method, [callee.owner, *args], kwargs)
        library, _, name = callee.path.rpartition(".")
        if library.startswith("__torch__"):
            return self._call_own(library, name, args, kwargs)
        if name == "RaiseException":
            raise RejectedStateError("its code raises an error on such a state.")
        if library in ("torch", "ops.prim", "ops.aten"):
            return self._operate(name, args, kwargs)
        if library == "ops.quantized":
            return self._operate(f"quantized.{name}", args, kwargs)
        if callee.path == "getattr":
            return self._attribute(*args, **kwargs)
        if callee.path in _CONVERSIONS:
            return _CONVERSIONS[name](_concrete(*args, **kwargs))
        if callee.path == "range":
            return range(*args, **kwargs)
        if callee.path == "print":
            return None
        raise unsupported(callee.path)

    def _call_own(self, library: str, name: str, args: list[Any], kwargs: Scope) -> Any:
        """Call a function or class that the file defines."""
        if name == "__new__":
            instance = _Instance.__new__(_Instance)
            instance.pickled_class = library
            return instance
        if args and getattr(args[0], "pickled_class", None) == library:  # This is how a hook is called.
            return self._call(_BoundMethod(args[0], name), args[1:], kwargs)
        definition = self._find(f"{library}.{name}")
        if isinstance(definition, ast.FunctionDef):
            return self._run(definition, args, kwargs)
        return NamedItems([field.target.id for field in definition.body], args)

    def _run(self, function: ast.FunctionDef, args: list[Any], kwargs: Scope) -> Any:
        names = [argument.arg for argument in function.args.args]
        defaults = zip(reversed(names), reversed(function.args.defaults))
        scope = {name: self._evaluate(default, {}) for name, default in defaults}
        scope.update(zip(names, args), **kwargs)
        if missing := [name for name in names if name not in scope]:
            raise PolicyError(
                f"its {function.name} takes {', '.join(missing)} beside the state. Save a module that takes "
                "the state alone, or export it to ONNX."
            )
        self._depth += 1
        try:
            self._execute(function.body, scope)
        except _ReturnError as returned:
            return returned.args[0]
        finally:
            self._depth -= 1

    def _operate(self, name: str, args: list[Any], kwargs: Scope) -> Any:
        builtin = find_builtin(name, args)
        if builtin not in ON_CONTAINERS.values():  # Any other function may visit every item of nested lists.
            require_small([args, kwargs])
        if builtin:
            return builtin(*args, **kwargs)
        if args and isinstance(args[0], list | dict) and name not in (*TORCH.translations, "quantized.cat"):
            raise unsupported(name)  # It may change the list, so its result isn't all that it affects.
        self.has_sampled |= name in SAMPLING
        self.n_recurrent_steps += steps_taken(name, unwrapped(args))
        return apply_operator(name, args, kwargs, self._native_type)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _DottedName):
            if owner.path == "CONSTANTS":  # They are called c0, c1 and so on.
                return self._attributes.get(
                    self._constants, name, self._constants[int(name.removeprefix("c"))]
                )
            return _DottedName(f"{owner.path}.{name}")
        if isinstance(owner, NamedItems):
            return owner.by_name[name]
        if name == "training":
            return False  # Like a live module, it is taken in evaluation mode.
        if name not in owner:
            return _BoundMethod(owner, name)
        if isinstance(owner, _Instance):
            return owner[name]
        return self._attributes.get(owner, name, owner[name])

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS or self._depth > _DEEPEST_CALL:
            raise PolicyError(
                f"its code doesn't come to an end within {_MOST_STEPS:,} steps. Export it to ONNX."
            )

    def _enter(self, manager: PickledObject) -> None:
        """Only a `with` block that leaves the arithmetic as it is can be followed."""
        module, _, name = manager.pickled_class.rpartition(".")
        if name == "autocast" and manager["_enabled"]:
            raise ops.rounding("half precision (autocast)")
        if name != "autocast" and not module.endswith(".torch.autograd.grad_mode"):
            raise unsupported(f"the context manager {name}")

    def _execute(self, body: list[ast.stmt], scope: Scope) -> None:
        self._count_step()
        for statement in body:
            match statement:
                case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if statement.value:
                    self._assign(target, self._evaluate(statement.value, scope), scope)
                case ast.Return(value=value):
                    raise _ReturnError(value and self._evaluate(value, scope))
                case ast.Expr(value=value):
                    self._evaluate(value, scope)
                case ast.If():
                    chosen = _concrete(self._evaluate(statement.test, scope))
                    self._execute(statement.body if chosen else statement.orelse, scope)
                case ast.For():
                    for item in self._evaluate(statement.iter, scope):
                        self._assign(statement.target, item, scope)
                        self._execute(statement.body, scope)
                case ast.While():
                    while _concrete(self._evaluate(statement.test, scope)):
                        self._execute(statement.body, scope)
                case ast.With():
                    for entry in statement.items:
                        self._enter(self._evaluate(entry.context_expr, scope))
                    self._execute(statement.body, scope)
                case ast.Pass() | ast.AnnAssign():
                    pass
                case _:
                    raise unsupported(f"a statement of the kind {type(statement).__name__}")

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope[target.id] = value
        elif isinstance(target, ast.Tuple):
            items = [value] * len(target.elts) if _is_opaque(value) else value
            for part, item in zip(target.elts, items, strict=True):
                self._assign(part, item, scope)
        elif not isinstance(target, ast.Attribute):
            raise unsupported(f"an assignment of the kind {type(target).__name__}")
        elif isinstance(owner := self._evaluate(target.value, scope), _Instance):
            owner[target.attr] = value
        else:
            self._attributes.set(owner, target.attr, value)

    def _evaluate(self, node: ast.expr | None, scope: Scope) -> Any:
        self._count_step()
        match node:
            case ast.Constant():
                return node.value
            case ast.Name(id="inf" | "nan"):
                return scope.get(node.id, float(node.id))
            case ast.Name():
                return scope.get(node.id, _DottedName(node.id))
            case ast.Attribute():
                return self._attribute(self._evaluate(node.value, scope), node.attr)
            case ast.Tuple() | ast.List():
                return [self._evaluate(part, scope) for part in node.elts]
            case ast.Dict():
                keys = [self._evaluate(key, scope) for key in node.keys]
                return dict(zip(keys, [self._evaluate(part, scope) for part in node.values]))
            case ast.UnaryOp(op=ast.USub()):
                return -self._evaluate(node.operand, scope)
            case ast.Subscript():
                items = self._evaluate(node.value, scope)
                return items if _is_opaque(items) else items[self._evaluate(node.slice, scope)]
            case ast.Call(func=ast.Name(id="annotate" | "unchecked_cast" | "uninitialized")):
                # These take a type, and then the value if there is one.
                return self._evaluate(node.args[1], scope) if len(node.args) > 1 else None
            case ast.Call():
                args = [self._evaluate(argument, scope) for argument in node.args]
                kwargs = {str(keyword.arg): self._evaluate(keyword.value, scope) for keyword in node.keywords}
                return self._call(self._evaluate(node.func, scope), args, kwargs)
        raise unsupported(f"an expression of the kind {type(node).__name__}")


def _definition(body: list[ast.stmt], name: str) -> Any:
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) and statement.name == name:
            return statement
    raise PolicyError(f"its code doesn't define {name}. Save a module that has a forward method.")


def _layouts(annotation: ast.expr | None) -> list[Any]:
    """The nests of tensors that fit a type, with None for each tensor. A list may have one or two."""
    match annotation:
        case ast.Name(id="Tensor"):
            return [None]
        case ast.Subscript(value=ast.Name(id="Optional"), slice=inner):
            return _layouts(inner)
        case ast.Subscript(value=ast.Name(id="List"), slice=inner):
            return [[layout] * count for layout in _layouts(inner)[:1] for count in (2, 1)]
        case ast.Subscript(value=ast.Name(id="Tuple"), slice=inner):
            parts = [_layouts(part) for part in (inner.elts if isinstance(inner, ast.Tuple) else [inner])]
            return [[part[0] for part in parts]] if all(parts) else []
        case ast.Subscript(value=ast.Name(id="Dict"), slice=ast.Tuple(elts=[_, inner])):
            return [{}] if _layouts(inner) else []  # Only what it returns can show the keys.
    return []


def _is_opaque(value: Any) -> bool:
    """An operator that we can't follow gives one `Opaque`, however many results it should have."""
    return isinstance(value, ScriptTensor) and isinstance(value.value, Opaque)


def _concrete(value: Any) -> Any:
    """The Python value of something that decides what the code does next."""
    require_small(value)
    value = unwrapped(value)
    if isinstance(value, Opaque) and value.reason in KEPT_REASONS:
        raise PolicyError(value.reason)
    if not is_constant(value):
        raise PolicyError(f"its forward pass branches on the state or its memory, {CANT_MAP}")
    return value.item() if isinstance(value, np.ndarray) else value
