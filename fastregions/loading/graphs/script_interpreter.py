"""Interpret the syntax tree of TorchScript's source on symbolic values.

The source is never run by Python. It can call only its own functions, torch_operators.py and
script_builtins.py.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...errors import PolicyError
from ...support.file_faults import damaged, following, parsing
from ..containers.pickles import LazyArray, PickledObject, resolve_array
from ..refusals import CANT_MAP
from .script_builtins import ON_LISTS, find_builtin
from .symbolic import Opaque, Traced, Value, is_constant, unsupported
from .torch_operators import SAMPLING, VIEWS, as_constant, follow_operator

_MOST_STEPS = 200_000
_DEEPEST_CALL = 60
_PARTLY_CHANGED = Opaque(f"it changes a part of a tensor in place, {CANT_MAP}")
_CONVERSIONS = {"int": int, "float": float, "bool": bool}
Scope = dict[str, Any]


@dataclass(eq=False)
class ScriptTensor:
    """A value that an operator may change in place. `aliases` lists all tensors that share its memory."""

    value: Value
    aliases: list["ScriptTensor"] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.aliases.append(self)

    def overwrite(self, value: Value) -> None:
        old_value = self.value
        for alias in self.aliases:
            alias.value = value if alias.value is old_value else _PARTLY_CHANGED


class _DottedName(NamedTuple):
    path: str


class _BoundMethod(NamedTuple):
    owner: PickledObject
    name: str


class _ReturnError(Exception):
    """Carries the value of a `return` statement out of the blocks around it."""


class Interpreter:
    """`read_source` reads a file of the archive. `has_sampled` says whether any pass drew random numbers."""

    def __init__(self, read_source: Callable[[str], bytes], constants: Any) -> None:
        self._read_source = read_source
        self._constants = constants
        self._sources: dict[str, ast.Module] = {}
        self._steps = 0  # of all passes together
        self._depth = 0
        self.has_sampled = False

    def forward(self, module: PickledObject, state: Traced) -> Any:
        self._attributes: dict[tuple[int, str], Any] = {}  # Each pass starts from the saved values.
        with following("code"), np.errstate(all="ignore"):
            return self._call(_BoundMethod(module, "forward"), [ScriptTensor(state)], {})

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
            definition = self._find(callee.path)
            if isinstance(definition, ast.FunctionDef):
                return self._run(definition, args, kwargs)
            # It is a class: a named tuple, or a context manager such as no_grad.
            return tuple(args) if args else PickledObject.__new__(PickledObject)
        if name == "RaiseException":
            raise PolicyError("its code raises an error on such a state.")
        if library in ("torch", "ops.prim", "ops.aten"):
            return self._operate(name, args, kwargs)
        if callee.path == "getattr":
            return self._attribute(*args, **kwargs)
        if callee.path in _CONVERSIONS:
            return _CONVERSIONS[name](_concrete(*args, **kwargs))
        if callee.path == "range":
            return range(*args, **kwargs)
        raise unsupported(callee.path)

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
        if args and isinstance(args[0], list | tuple) and name in ON_LISTS:
            return ON_LISTS[name](*args, **kwargs)
        is_in_place = name.endswith("_") and not name.startswith("__")
        if is_in_place:
            name = name.removesuffix("_")
        self.has_sampled |= name in SAMPLING
        values = _unwrapped(args)
        keywords = {key: _unwrapped(argument) for key, argument in kwargs.items()}
        builtin = find_builtin(name, values)
        result = builtin(*values, **keywords) if builtin else follow_operator(name, values, keywords)
        if is_in_place:
            args[0].overwrite(result)
            return args[0]
        is_view = name in VIEWS and isinstance(args[0], ScriptTensor)
        return _wrapped(result, args[0] if is_view else None)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _DottedName):
            if owner.path == "CONSTANTS":  # They are called c0, c1 and so on.
                return _loaded(self._constants[int(name.removeprefix("c"))])
            return _DottedName(f"{owner.path}.{name}")
        if name == "training":
            return False  # Like a live module, it is taken in evaluation mode.
        if name not in owner:
            return _BoundMethod(owner, name)
        if (id(owner), name) not in self._attributes:
            self._attributes[id(owner), name] = _loaded(owner[name])
        return self._attributes[id(owner), name]

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS or self._depth > _DEEPEST_CALL:
            raise damaged("its code doesn't come to an end")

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
        else:
            raise PolicyError(f"it keeps a memory between calls, as recurrence does, {CANT_MAP}")

    def _evaluate(self, node: ast.expr | None, scope: Scope) -> Any:
        self._count_step()
        match node:
            case ast.Constant():
                return node.value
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


def _is_opaque(value: Any) -> bool:
    """An operator that we can't follow gives one `Opaque`, however many results it should have."""
    return isinstance(value, ScriptTensor) and isinstance(value.value, Opaque)


def _concrete(value: Any) -> Any:
    """The Python value of something that decides what the code does next."""
    value = _unwrapped(value)
    if not is_constant(value):
        raise PolicyError(f"its forward pass branches on the state, {CANT_MAP}")
    return value.item() if isinstance(value, np.ndarray) else value


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_unwrapped(part) for part in value]
    return value.value if isinstance(value, ScriptTensor) else value


def _wrapped(value: Any, view_of: ScriptTensor | None) -> Any:
    if isinstance(value, list):
        return [_wrapped(part, view_of) for part in value]
    if isinstance(value, Traced | Opaque | np.ndarray):
        return ScriptTensor(value, view_of.aliases if view_of else [])
    return value


def _loaded(value: Any) -> Any:
    if isinstance(value, LazyArray):
        return ScriptTensor(as_constant(resolve_array(value)))
    return [_loaded(part) for part in value] if isinstance(value, list | tuple) else value
