"""Arithmetic expressions in x and y, from which a surface is made, and the reading of `--observe`.

Python's parser reads the text, and only the syntax listed here is accepted. No text is ever run.
"""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import SettingsError
from ..support.arrays import Array

Observed = tuple[str | None, ...]  # an expression for each value of the state, or None where it is held

_NUMPY_FUNCTIONS = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "sqrt", "abs", "sign", "floor")
FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in _NUMPY_FUNCTIONS},
    **{"asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2},
    **{"min": np.minimum, "max": np.maximum},
}
_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Pow: "power", ast.Mod: "mod"}
# There is no division: a / b is stored as a * reciprocal(b).
OPERATIONS = FUNCTIONS | {name: getattr(np, name) for name in [*_OPERATORS.values(), "reciprocal"]}
_CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "e": math.e}
_SYNONYMS = {function.__name__: name for name, function in FUNCTIONS.items()} | {"ln": "log"}
_MOST_PARTS = 200
_MOST_LETTERS = 100_000
_MOST_STATE_VALUES = 1 << 16
_TOO_LONG = f"an expression may have at most {_MOST_PARTS} numbers, names and operators. Shorten it."
_ALLOWED = f"Use x, y, numbers, pi, e, + - * / ** % and {', '.join(FUNCTIONS)}."


@dataclass(frozen=True)
class Expression:
    """A node of an expression's tree. Call it on arrays of x and y to evaluate it."""

    operation: str  # "x", "y", "number", or a key of OPERATIONS
    operands: tuple["Expression", ...] = ()
    number: float = 0.0

    def fold(self, combine: Callable[..., Any]) -> Any:
        """Call `combine(node, *results_of_its_operands)` from the leaves up. Returns the root's result."""
        return combine(self, *(operand.fold(combine) for operand in self.operands))

    @np.errstate(all="ignore")
    def __call__(self, x: Array, y: Array) -> Array:
        def value(part: Expression, *operands: Any) -> Any:
            if operands:
                return OPERATIONS[part.operation](*operands)
            return {"x": x, "y": y}.get(part.operation, part.number)

        return np.broadcast_to(self.fold(value), np.shape(x))

    @property
    def variables(self) -> set[str]:
        if self.operation in ("x", "y"):
            return {self.operation}
        return {variable for operand in self.operands for variable in operand.variables}

    @property
    def divisors(self) -> list["Expression"]:
        """The expressions at whose zeros this one is infinite."""
        divisors = [divisor for operand in self.operands for divisor in operand.divisors]
        is_negative_power = self.operation == "power" and self.operands[1].number < 0
        if self.operation in ("reciprocal", "log") or is_negative_power:
            divisors.append(self.operands[0])
        elif self.operation == "tan":
            divisors.append(Expression("cos", self.operands))
        return divisors

    @property
    def affine(self) -> Array | None:
        """(a, b, c) if the expression is a x + b y + c, else None."""
        coefficients: Array | None = self.fold(_affine_coefficients)
        return coefficients


@np.errstate(all="ignore")
def _affine_coefficients(node: Expression, *operands: Any) -> Any:
    if not operands:
        return np.array({"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0)}.get(node.operation, (0, 0, node.number)))
    if any(operand is None for operand in operands):
        return None
    if node.operation in ("add", "subtract"):
        return OPERATIONS[node.operation](*operands)
    if node.operation == "multiply":  # A product is affine if either factor is a constant.
        for factor, other in (operands, operands[::-1]):
            if not factor[:2].any():
                return factor[2] * other
    return None


def _applied(operation: str, *operands: Expression) -> Expression:
    """The operation on these operands, worked out at once if they are all numbers (constant folding)."""
    expression = Expression(operation, operands)
    if all(operand.operation == "number" for operand in operands):
        return _number(float(expression(np.zeros(()), np.zeros(()))))
    return expression


def _number(value: float) -> Expression:
    return Expression("number", number=value)


def _name_of(node: ast.expr) -> str | None:
    """The name that a node holds, without a prefix such as `np.`. None if it holds anything else."""
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("np" | "numpy" | "math" | "torch"), name):
            return _SYNONYMS.get(name, name)
    return None


def _convert(node: ast.expr) -> Expression:
    """Turn Python's syntax tree into an Expression. Raises ValueError for syntax that isn't allowed."""
    match node:
        case ast.Constant(int() | float() as value) if not isinstance(value, bool) and abs(value) < 1e308:
            return _number(float(value))
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            factor = _number(-1.0 if isinstance(sign, ast.USub) else 1.0)
            return _applied("multiply", factor, _convert(operand))
        case ast.BinOp(left, ast.Div(), right):
            return _applied("multiply", _convert(left), _applied("reciprocal", _convert(right)))
        case ast.BinOp(_, ast.BitXor(), _):
            raise ValueError("^ is no power. Write **, as in x**2.")
        case ast.BinOp(left, symbol, right) if type(symbol) in _OPERATORS:
            return _applied(_OPERATORS[type(symbol)], _convert(left), _convert(right))
        case ast.Call(function, arguments, []) if (name := _name_of(function)) in FUNCTIONS:
            if len(arguments) != FUNCTIONS[name].nin:
                raise ValueError(f"{name} takes {FUNCTIONS[name].nin} argument(s), not {len(arguments)}.")
            return _applied(name, *map(_convert, arguments))
    name = _name_of(node)
    if name in ("x", "y"):
        return Expression(name)
    if name in _CONSTANTS:
        return _number(_CONSTANTS[name])
    culprit = node.func if isinstance(node, ast.Call) and not node.keywords else node
    raise ValueError(f"'{ast.unparse(culprit)}' isn't known. {_ALLOWED}")


def _syntax_of(text: str) -> ast.expr:
    """Python's syntax tree of the text, in lower case and with any typeset minus made a plain one."""
    if len(text) > _MOST_LETTERS:
        raise SettingsError(_TOO_LONG)
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            return ast.parse(text.lower().replace("−", "-").strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise SettingsError(
            f"can't read '{text[:200]}' as an expression. Check its brackets, and write 2*x rather than 2x."
        ) from None
    except (MemoryError, RecursionError):
        raise SettingsError(_TOO_LONG) from None


def _standard_text(node: ast.expr) -> str:
    """The expression in one standard spelling, so that equal windows compare equal."""
    if sum(isinstance(part, ast.expr) for part in ast.walk(node)) > _MOST_PARTS:
        raise SettingsError(_TOO_LONG)
    return ast.unparse(node)


@lru_cache(maxsize=1024)
def parse(text: str) -> Expression:
    """Parse one of the texts that `parse_observed` returned."""
    syntax = _syntax_of(text)
    try:
        return _convert(syntax)
    except ValueError as error:
        raise SettingsError(f"in the expression '{text}', {error}") from None


def parse_observed(given: Any) -> Observed:
    """Read a list of expressions, a dict of them by state axis, or either of those as one string.

    The result ends at the last axis that has an expression.
    """
    if isinstance(given, str):
        given = _split_expressions(given)
    try:
        entries = given.items() if isinstance(given, Mapping) else enumerate(given)
        texts = {operator.index(axis): text for axis, text in entries}
    except TypeError:
        texts = {}
    if not texts or min(texts) < 0 or max(texts) >= _MOST_STATE_VALUES:
        raise SettingsError(
            'observe must be a list such as ["cos(x)", "sin(x)", "y"], or a dict such as {0: "x", 3: "y"}, '
            "with indices from 0."
        )
    in_order = (texts.get(axis) for axis in range(max(texts) + 1))
    observed = tuple(None if text is None else _standard_text(_syntax_of(str(text))) for text in in_order)
    variables = {variable for text in observed if text for variable in parse(text).variables}
    for name in ("x", "y"):
        if name not in variables:
            raise SettingsError(f"no observation depends on {name}, so they span no surface. Use x and y.")
    return observed


def _split_expressions(text: str) -> list[str] | dict[Any, str]:
    """Split "cos(x), y" into a list, or "0: x, 3: y" into a dict. Brackets and quotes are ignored."""
    inner = text.strip()
    if inner[:1] + inner[-1:] in ("[]", "{}"):
        inner = inner[1:-1]
    inner = inner.replace(";", ",").replace('"', "").replace("'", "")
    match _syntax_of("{" + inner + "}" if ":" in inner else inner):
        case ast.Dict(keys, values):
            axes = [getattr(key, "value", None) for key in keys]
            if len(set(axes)) < len(axes):
                raise SettingsError(f"'{text}' gives an index twice. Give each once.")
            return dict(zip(axes, map(_standard_text, values)))
        case ast.Tuple(parts):
            return list(map(_standard_text, parts))
    return [inner]
