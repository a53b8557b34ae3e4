"""Recognise activations, norms and log-softmax where a graph spells them out in several operations.

Each result remembers its recipe. Where one can't be followed, as `z * sigmoid(z)` can't, we compare the
recipe with what it might mean. Besides `FORMULAS`, a recipe's operation may be:

    mean, sum, logsumexp  (value, axes)
    var, std              (value, axes, correction)
    greater               (left, right)
    where                 (test, then, otherwise)
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...policy.activations import KINDS, NUMPY, Activation
from ...policy.network import Norm
from ...support.arrays import Array
from .symbolic import Recipe, Traced, Value, covers_all, is_choice, is_constant, linear, new_node

_ROOTS = {"sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1.0}
# What each elementwise operation does to numbers.
FORMULAS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floor_divide": np.floor_divide,
    "pow": np.power,
    "neg": np.negative,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "erf": lambda z: 1 - NUMPY.erfc(z),
    **{name: lambda z, power=power: z**power for name, power in _ROOTS.items()},
    **{name: Activation.of(name) for name in KINDS},
}
_PROBE = np.r_[np.linspace(-4, 4, 33), -30, -9, 9, 30]  # where a curve is compared with an activation
_LONGEST_IDIOM = 16


def recognise(recipe: Recipe) -> Value:
    """The `Traced` that the recipe stands for, or None."""
    match recipe:
        case ("sub", (logits, total)) if _is_log_sum_exp(total, logits):
            return new_node("log_softmax", logits)
        case ("where", (test, then, otherwise)) if _is_guarded_softplus(test, then, otherwise):
            return otherwise
    return _as_norm(recipe) or _as_activation(recipe)


def _recipe(value: Value) -> Recipe:
    return Recipe() if is_constant(value) else value.recipe


def _is_affine(value: Value) -> bool:
    return isinstance(value, Traced) and not is_choice(value)


def _number(value: Value) -> float | None:
    is_number = value is not None and is_constant(value) and np.size(value) == 1
    return float(np.ravel(value)[0]) if is_number else None


def _is_log_sum_exp(total: Value, logits: Value) -> bool:
    match _recipe(total):
        case ("logsumexp", (summed, axes)):
            return summed is logits and _is_affine(logits) and covers_all(axes, logits)
    return False


def _is_guarded_softplus(test: Value, then: Value, otherwise: Value) -> bool:
    """torch exports `z if z > 20 else softplus(z)`, which is softplus to nine digits."""
    match _recipe(test), _recipe(otherwise):
        case ("greater", (tested, limit)), ("softplus", (argument,)):
            return tested is then is argument and is_constant(limit) and bool(np.all(limit >= 20))
    return False


def _as_activation(recipe: Recipe) -> Traced | None:
    """Try each value that went into the recipe as the argument of each smooth activation."""
    ancestors = list(recipe.operands)
    for value in ancestors:  # a breadth-first search, so the list grows as we go
        operation, operands = _recipe(value)
        if operation in FORMULAS and len(ancestors) <= 2 * _LONGEST_IDIOM:
            ancestors += [part for part in operands if not any(part is seen for seen in ancestors)]
    for argument in filter(_is_affine, ancestors):
        if (curve := _on_probe(recipe, argument, _LONGEST_IDIOM)) is None:
            continue
        for activation in map(Activation.of, KINDS):
            if not activation.piecewise_linear and np.allclose(curve, activation(_PROBE), 1e-6, 2e-6):
                return new_node("activation", argument, activation=activation)
    return None


@np.errstate(all="ignore")
def _on_probe(recipe: Recipe, argument: Traced, depth: int) -> Any:
    """The recipe's result with the probe as `argument`, or None if it reads any other tensor."""
    if recipe.operation not in FORMULAS or depth == 0:
        return None
    parts = []
    for operand in recipe.operands:
        part = _PROBE if operand is argument else _number(operand)
        if part is None:
            part = _on_probe(_recipe(operand), argument, depth - 1)
        if part is None:
            return None
        parts.append(np.asarray(part))
    return FORMULAS[recipe.operation](*parts)


class _MeanSquare(NamedTuple):
    """`(factor * mean(of²) + epsilon) ** power`"""

    of: Traced
    factor: float = 1.0
    epsilon: float = 0.0
    power: float = 1.0


def _base_of_square(value: Value) -> Traced | None:
    """The value that this one is the square of."""
    match _recipe(value):
        case ("pow", (base, exponent)) if _number(exponent) == 2:
            return base if isinstance(base, Traced) else None
        case ("mul", (left, right)) if left is right:
            return left if isinstance(left, Traced) else None
    return None


def _mean_square(value: Value, depth: int = _LONGEST_IDIOM) -> _MeanSquare | None:
    operation, operands = _recipe(value)
    if operation in ("mean", "sum"):
        base = _base_of_square(operands[0])
        if base and covers_all(operands[1], base):
            return _MeanSquare(base, 1.0 if operation == "mean" else base.size)
    if operation in ("var", "std"):
        base, axes, correction = operands
        if _is_affine(base) and covers_all(axes, base) and base.size > correction:
            centred = linear(lambda values: values - values.mean(), [base])
            factor = base.size / (base.size - correction)
            return _MeanSquare(centred, factor, power=1.0 if operation == "var" else 0.5)
    if operation not in FORMULAS or depth == 0:
        return None
    if operation in ("add", "mul") and _number(operands[0]) is not None:
        operands = operands[::-1]
    inner = _mean_square(operands[0], depth - 1)
    number = _ROOTS.get(operation, _number(operands[-1]))
    if inner is None or number is None:
        return None
    if operation in ("pow", *_ROOTS):
        return inner._replace(power=inner.power * number)
    if operation == "add" and inner.power == 1 and number >= 0:
        return inner._replace(epsilon=inner.epsilon + number)
    if operation in ("mul", "div") and inner.power == 1 and number > 0:
        scale = number if operation == "mul" else 1 / number
        return inner._replace(factor=inner.factor * scale, epsilon=inner.epsilon * scale)
    return None


def _as_norm(recipe: Recipe) -> Traced | None:
    """A value that is divided by its own root mean square."""
    match recipe:
        case ("div", (Traced() as scaled, divisor)):
            power = 0.5
        case ("mul", (Traced() as scaled, divisor) | (divisor, Traced() as scaled)):
            power = -0.5
        case _:
            return None
    spread = _mean_square(divisor)
    if not spread or spread.power != power or (gain := _gain(scaled, spread.of)) is None:
        return None
    rows = spread.of.terms.reshape(-1, spread.of.size)
    centred = bool((abs(rows.sum(axis=1)) <= 1e-12 * abs(rows).sum(axis=1)).all())
    norm = Norm(centred, spread.epsilon / spread.factor, gain / spread.factor**0.5, np.zeros(len(gain)))
    return new_node("norm", spread.of, norm=norm)


def _gain(scaled: Traced, plain: Traced) -> Array | None:
    """The factor of each entry, by least squares, if `scaled` is `plain` times such factors."""
    if scaled.sources != plain.sources or scaled.shape != plain.shape or is_choice(plain):
        return None
    target = scaled.terms
    terms = plain.terms
    squares = (terms**2).sum(axis=0)
    gain = (target * terms).sum(axis=0) / np.where(squares > 0, squares, 1.0)
    return np.ravel(gain) if abs(target - gain * terms).max() <= 1e-9 * abs(target).max() else None
