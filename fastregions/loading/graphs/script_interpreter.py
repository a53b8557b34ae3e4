"""Follow TorchScript's source as syntax. It is never run, and can name only what is listed here."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...errors import PolicyError
from ...support.file_faults import damaged, following, parsing
from ..containers.pickles import LateArray, Record, plain
from ..refusals import CANT_MAP
from .script_operators import SAMPLING, VIEWS, operate
from .symbolic import Opaque, Traced, Value, unsupported

_MOST_STEPS, _DEEPEST = 200_000, 60
_CHANGED = Opaque(f"it changes a part of a tensor in place, {CANT_MAP}")
Scope = dict[str, Any]


@dataclass(eq=False)
class Tensor:
    """A value that an operation may change in place, and the tensors that share its memory."""

    value: Value
    family: list["Tensor"] = field(default_factory=list)

    def overwrite(self, value: Value) -> None:
        before, self.value = self.value, value
        for other in self.family:
            if other is not self:
                other.value = value if other.value is before else _CHANGED


class _Name(NamedTuple):
    path: str


class _Method(NamedTuple):
    owner: Record
    name: str


class _ReturnError(Exception):
    """No fault: it carries a function's result out of its blocks."""


def definitions(read_source: Callable[[str], bytes]) -> Callable[[str], Any]:
    """A function that finds a class or function by its dotted name, and parses each file once."""

    @cache
    def parsed(module: str) -> list[ast.stmt]:
        source = read_source(f"code/{module.replace('.', '/')}.py")
        with parsing():
            return ast.parse(source).body

    def find(path: str) -> Any:
        module, _, name = path.rpartition(".")
        return _defined(parsed(module), name)

    return find


def _defined(body: list[ast.stmt], name: str) -> Any:
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) and statement.name == name:
            return statement
    raise PolicyError(f"its code doesn't define {name}. Save a module that has a forward method.")


def unwrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [unwrapped(part) for part in value]
    return value.value if isinstance(value, Tensor) else value


class Interpreter:
    def __init__(self, find: Callable[[str], Any], constants: Any) -> None:
        self._find, self._constants = find, constants
        self._steps = self._depth = 0
        self._attributes: dict[tuple[int, str], Any] = {}
        self.has_sampled = False

    def forward(self, module: Record, state: Traced) -> Any:
        with following("code"), np.errstate(all="ignore"):
            return self._call(_Method(module, "forward"), [Tensor(state)], {})

    def _call(self, callee: Any, args: list[Any], kwargs: Scope) -> Any:
        if isinstance(callee, _Method):
            return self._run(
                _defined(self._find(callee.owner.pickled_class).body, callee.name),
                [callee.owner, *args],
                kwargs,
            )
        library, _, name = callee.path.rpartition(".")
        if library.startswith("__torch__"):
            definition = self._find(callee.path)
            if isinstance(definition, ast.FunctionDef):
                return self._run(definition, args, kwargs)
            return tuple(args) if args else Record.__new__(Record)  # a named tuple, or the like of no_grad
        if name == "RaiseException":
            raise PolicyError("its code raises an error on such a state.")
        if library in ("torch", "ops.prim", "ops.aten"):
            return self._operate(name, args, kwargs)
        if callee.path == "getattr":
            return self._attribute(*args)
        if callee.path in ("int", "float", "bool"):
            return {"int": int, "float": float, "bool": bool}[name](self._known(*args))
        if callee.path == "range":
            return range(*args)
        raise PolicyError(unsupported(callee.path).reason)

    def _run(self, function: ast.FunctionDef, args: list[Any], kwargs: Scope) -> Any:
        names = [argument.arg for argument in function.args.args]
        defaults = zip(names[::-1], function.args.defaults[::-1])
        scope = (
            {name: self._evaluate(default, {}) for name, default in defaults}
            | dict(zip(names, args))
            | kwargs
        )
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
        in_place = name.endswith("_") and not name.startswith("__")
        name = name.removesuffix("_") if in_place else name
        self.has_sampled |= name in SAMPLING
        if args and isinstance(args[0], list | tuple) and name in ("len", "slice", "append"):
            return operate(name, args, {})  # of the list itself, and not of its tensors' values
        result = operate(name, unwrapped(args), {key: unwrapped(each) for key, each in kwargs.items()})
        if in_place:
            args[0].overwrite(result)
            return args[0]
        family = []
        if name in VIEWS and isinstance(args[0], Tensor):
            family = args[0].family
            family += [] if family else [args[0]]
        made = [_wrapped(each, family) for each in (result if isinstance(result, list) else [result])]
        return made if isinstance(result, list) else made[0]

    def _known(self, value: Any) -> Any:
        """A value that decides what the code does."""
        value = unwrapped(value)
        if isinstance(value, Traced | Opaque):
            raise PolicyError(f"its forward pass branches on the state, {CANT_MAP}")
        return value.item() if isinstance(value, np.ndarray) else value

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _Name):
            is_constant = owner.path == "CONSTANTS"
            return _loaded(self._constants[int(name[1:])]) if is_constant else _Name(f"{owner.path}.{name}")
        if name == "training":
            return False  # as for a live module, it is taken in evaluation mode
        if name not in owner:
            return _Method(owner, name)
        if (id(owner), name) not in self._attributes:
            self._attributes[id(owner), name] = _loaded(owner[name])
        return self._attributes[id(owner), name]

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS or self._depth > _DEEPEST:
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
                    chosen = self._known(self._evaluate(statement.test, scope))
                    self._execute(statement.body if chosen else statement.orelse, scope)
                case ast.For():
                    for item in self._evaluate(statement.iter, scope):
                        self._assign(statement.target, item, scope)
                        self._execute(statement.body, scope)
                case ast.While():
                    while self._known(self._evaluate(statement.test, scope)):
                        self._execute(statement.body, scope)
                case ast.With():
                    self._execute(statement.body, scope)
                case ast.Pass() | ast.AnnAssign():
                    pass
                case _:
                    raise PolicyError(
                        unsupported(f"a statement of the kind {type(statement).__name__}").reason
                    )

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope[target.id] = value
        elif isinstance(target, ast.Tuple):
            is_opaque = isinstance(value, Tensor) and isinstance(value.value, Opaque)
            for part, item in zip(
                target.elts, [value] * len(target.elts) if is_opaque else value, strict=True
            ):
                self._assign(part, item, scope)
        else:
            raise PolicyError(f"it keeps a memory between calls, as recurrence does, {CANT_MAP}")

    def _evaluate(self, node: ast.expr, scope: Scope) -> Any:
        self._count_step()
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return scope.get(node.id, _Name(node.id))
            case ast.Attribute():
                return self._attribute(self._evaluate(node.value, scope), node.attr)
            case ast.Tuple() | ast.List():
                return [self._evaluate(part, scope) for part in node.elts]
            case ast.Dict():
                return {
                    self._evaluate(key, scope): self._evaluate(part, scope)
                    for key, part in zip(node.keys, node.values)
                    if key
                }
            case ast.UnaryOp(op=ast.USub()):
                return -self._evaluate(node.operand, scope)
            case ast.Subscript():
                items = self._evaluate(node.value, scope)
                is_opaque = isinstance(items, Tensor) and isinstance(items.value, Opaque)
                return items if is_opaque else items[self._evaluate(node.slice, scope)]
            case ast.Call(func=ast.Name(id="annotate" | "unchecked_cast" | "uninitialized")):
                return self._evaluate(node.args[1], scope) if node.args[1:] else None
            case ast.Call():
                kwargs = {str(each.arg): self._evaluate(each.value, scope) for each in node.keywords}
                return self._call(
                    self._evaluate(node.func, scope),
                    [self._evaluate(each, scope) for each in node.args],
                    kwargs,
                )
        raise PolicyError(unsupported(f"an expression of the kind {type(node).__name__}").reason)


def _wrapped(value: Any, family: list[Tensor]) -> Any:
    if not isinstance(value, Traced | Opaque | np.ndarray):
        return value
    family.append(tensor := Tensor(value, family))
    return tensor


def _loaded(value: Any) -> Any:
    if isinstance(value, LateArray):
        return Tensor(plain(value).astype(float))
    return [_loaded(part) for part in value] if isinstance(value, list | tuple) else value
