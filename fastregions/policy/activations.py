"""The table of activations. The forward pass, the kernels, the stored record and the viewer all read it.

To add an activation, add an entry to `KINDS`. The docstring of `ActivationKind` says what it needs.
Then run `pytest tests/test_networks.py tests/test_tiles.py -k NAME`, which checks its slope and its bounds.

A formula is written once, as a function of a namespace `m` and the pre-activation `z`. It may use
+, -, *, / and `abs`, and the functions that `NUMPY` lists below, but not **. The kernels pass a namespace
that emits vector instructions instead, and the viewer passes one that emits JavaScript.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..errors import PolicyError
from ..support.arrays import Array

Formula = Callable[..., Any]  # of (m, z, *parameters)
Parameter = float | tuple[float, ...]  # one for the layer, or one for each unit

NUMPY = SimpleNamespace(
    exp=np.exp,
    expm1=np.expm1,
    log1p=np.log1p,
    tanh=np.tanh,
    sin=np.sin,
    cos=np.cos,
    sqrt=np.sqrt,
    reciprocal=np.errstate(divide="ignore", over="ignore")(lambda z: np.divide(1.0, z)),
    erfc=np.vectorize(math.erfc, otypes=[float]),
    minimum=np.minimum,
    maximum=np.maximum,
    if_positive=lambda test, then, otherwise: np.where(test > 0, then, otherwise),
)


class Hinge(NamedTuple):
    """One bit of a unit's pattern. The bit is set where `t = side * (z - at)` is above 0.

    A piecewise-linear activation is a sum over its hinges. Each adds `weight * t` where its bit is set,
    and `leak * weight * t` elsewhere. The defaults describe ReLU.
    """

    side: float = 1.0
    at: Any = 0.0
    weight: float = 1.0
    leak: Any = 0.0


class Bends(NamedTuple):
    """How far a smooth activation is from a cubic. The tile sampler's proofs rest on these, so round them up.

    ELU, for example, is alpha * (exp(z) - 1) below 0, and z above. So its fourth derivative is at most
    |alpha|, and at 0 its first three derivatives jump by 1 - alpha, -alpha and -alpha.

    Attributes:
        fourth: A formula of (m, low, high, *parameters). It bounds the absolute value of the fourth
            derivative between `low` and `high`, apart from any jump at 0. It may be infinite.
        monotone: A function of the parameters that says whether the activation never decreases.
        jumps: A function of the parameters that gives the jumps of the first three derivatives at 0.
    """

    fourth: Formula
    monotone: Callable[..., Any] = lambda *parameters: False
    jumps: Callable[..., tuple[Any, Any, Any]] = lambda *parameters: (0.0, 0.0, 0.0)


def _always(*_parameters: Any) -> bool:
    return True


def _at_most(fourth: float) -> Bends:
    return Bends(lambda m, low, high: fourth)


def _nearest_to_zero(m: Any, low: Any, high: Any) -> Any:
    """The least |z| between `low` and `high`."""
    return m.maximum(m.maximum(low, -high), 0.0)


def _all_finite(*parameters: Array) -> bool:
    return all(np.isfinite(values).all() for values in parameters)


@dataclass(frozen=True)
class ActivationKind:
    """One entry of the table. A piecewise-linear kind gives `hinges`. Any other gives `slope` and `bends`.

    Attributes:
        value: The formula of the activation.
        slope: The formula of its derivative.
        defaults: The usual values of its parameters. Formulas take the parameters after `z`.
        hinges: A function of the parameters that gives a unit's bits. If a smooth kind has none, it gets
            one bit, which is set for z > 0.
        passes: Whether a piecewise-linear activation is z itself plus the sum over its hinges.
        bends: The bounds on its curvature.
        allows: A function of the parameters, each an array, that says whether they make sense.
        periodic: Whether its hinge tests its value instead of z, so that z and z + 2π have the same bit.
        is_usual: Whether people use it between dense layers. Only then is it tried as a guess for a file.
    """

    value: Formula
    slope: Formula | None = None
    defaults: tuple[float, ...] = ()
    hinges: Callable[..., list[Hinge]] | None = None
    passes: bool = False
    bends: Bends | None = None
    allows: Callable[..., Any] = _all_finite
    periodic: bool = False
    is_usual: bool = True

    def __post_init__(self) -> None:
        # The kernels never look at `value` to find these out, so a default would give wrong maps.
        if (self.slope is None) != (self.bends is None) or (self.slope is None and self.hinges is None):
            raise TypeError("An activation needs both `slope` and `bends`, or `hinges` and neither of those.")


_GELU_SCALE, _GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _sigmoid(m: Any, z: Any) -> Any:
    return 1.0 / (1.0 + m.exp(m.minimum(-z, 700.0)))  # exp overflows at 710


def _sigmoid_slope(m: Any, z: Any) -> Any:
    return _sigmoid(m, z) * _sigmoid(m, -z)


def _elu(m: Any, z: Any, alpha: Any) -> Any:
    return m.if_positive(z, z, alpha * m.expm1(m.minimum(z, 0.0)))


def _elu_slope(m: Any, z: Any, alpha: Any) -> Any:
    return m.if_positive(z, 1.0, alpha * m.exp(m.minimum(z, 0.0)))


def _elu_fourth(m: Any, low: Any, high: Any, alpha: Any) -> Any:
    return m.if_positive(low, 0.0, abs(alpha) * m.exp(m.minimum(high, 0.0)))


def _sigmoid_fourth(m: Any, low: Any, high: Any) -> Any:
    return m.minimum(m.exp(-_nearest_to_zero(m, low, high)), 0.128)


def _normal_cdf(m: Any, z: Any) -> Any:
    return 0.5 * m.erfc(z * -math.sqrt(0.5))


def _gelu_gate(z: Any) -> Any:
    return _GELU_SCALE * (z + _GELU_CUBIC * z * z * z)


def _gelu_tanh_slope(m: Any, z: Any) -> Any:
    gate_slope = _GELU_SCALE * (1.0 + 3 * _GELU_CUBIC * z * z)
    return _sigmoid(m, _gelu_gate(z)) + z * _sigmoid_slope(m, _gelu_gate(z)) * gate_slope


def _softplus(m: Any, z: Any, beta: Any) -> Any:
    sharpened = beta * z
    return (m.maximum(sharpened, 0.0) + m.log1p(m.exp(m.minimum(sharpened, -sharpened)))) / beta


def _exp(m: Any, z: Any) -> Any:
    """Exact from -700 to 700, which is as far as the kernels' `exp` goes, and still convex beyond."""
    return m.if_positive(z - 700.0, math.inf, m.exp(m.minimum(m.maximum(z, -700.0), 700.0)))


def _sqrt(m: Any, z: Any) -> Any:
    return m.sqrt(m.maximum(z, 0.0))  # Rounding may leave a variance just below 0.


def _sqrt_fourth(m: Any, low: Any, _high: Any) -> Any:
    return 15 / 16 * abs(m.reciprocal(low * low * low * _sqrt(m, low)))


def _reciprocal_fourth(m: Any, low: Any, high: Any) -> Any:
    largest = m.reciprocal(_nearest_to_zero(m, low, high))
    return 24.0 * largest * largest * largest * largest * largest


def _mish_gate(m: Any, z: Any) -> Any:
    """tanh(softplus(z)), with one exponential and no logarithm."""
    growth = m.exp(m.minimum(z, 40.0))
    ratio = growth * (growth + 2.0)
    return ratio / (ratio + 2.0)


def _mish_slope(m: Any, z: Any) -> Any:
    gate = _mish_gate(m, z)
    return gate + z * (1.0 - gate * gate) * _sigmoid(m, z)


_LEAKY = ActivationKind(
    lambda m, z, leak: m.if_positive(z, z, leak * z), hinges=lambda leak: [Hinge(leak=leak)]
)

KINDS = {
    "relu": ActivationKind(lambda m, z: m.maximum(z, 0.0), hinges=lambda: [Hinge()]),
    "leaky_relu": replace(_LEAKY, defaults=(0.01,)),
    "prelu": replace(_LEAKY, defaults=(0.25,)),
    "relu6": ActivationKind(
        lambda m, z: m.minimum(m.maximum(z, 0.0), 6.0), hinges=lambda: [Hinge(), Hinge(at=6.0, weight=-1.0)]
    ),
    "hardtanh": ActivationKind(
        lambda m, z, low, high: m.minimum(m.maximum(z, low), high),
        defaults=(-1.0, 1.0),
        hinges=lambda low, high: [Hinge(at=high, weight=-1.0), Hinge(side=-1.0, at=low)],
        passes=True,
        # An infinite limit is one that is never reached.
        allows=lambda low, high: ((low <= high) & (low < np.inf) & (high > -np.inf)).all(),
    ),
    "tanh": ActivationKind(
        lambda m, z: m.tanh(z),
        lambda m, z: 4.0 * _sigmoid_slope(m, 2.0 * z),
        bends=Bends(lambda m, low, high: 32.0 * _sigmoid_fourth(m, 2.0 * low, 2.0 * high), _always),
    ),
    "sigmoid": ActivationKind(_sigmoid, _sigmoid_slope, bends=Bends(_sigmoid_fourth, _always)),
    "elu": ActivationKind(
        _elu,
        _elu_slope,
        (1.0,),
        bends=Bends(_elu_fourth, lambda alpha: alpha >= 0, lambda alpha: (1 - alpha, -alpha, -alpha)),
    ),
    "selu": ActivationKind(
        lambda m, z: _SELU_SCALE * _elu(m, z, _SELU_ALPHA),
        lambda m, z: _SELU_SCALE * _elu_slope(m, z, _SELU_ALPHA),
        bends=Bends(
            lambda m, low, high: _elu_fourth(m, low, high, 1.76), _always, lambda: (-0.71, -1.76, -1.76)
        ),
    ),
    "silu": ActivationKind(
        lambda m, z: z * _sigmoid(m, z),
        lambda m, z: _sigmoid(m, z) + z * _sigmoid_slope(m, z),
        bends=_at_most(0.5),
    ),
    "gelu": ActivationKind(
        lambda m, z: z * _normal_cdf(m, z),
        lambda m, z: _normal_cdf(m, z) + z * m.exp(-0.5 * z * z) / math.sqrt(2 * math.pi),
        bends=_at_most(1.61),
    ),
    "gelu_tanh": ActivationKind(
        lambda m, z: z * _sigmoid(m, _gelu_gate(z)), _gelu_tanh_slope, bends=_at_most(1.61)
    ),
    "mish": ActivationKind(lambda m, z: z * _mish_gate(m, z), _mish_slope, bends=_at_most(1.11)),
    "softplus": ActivationKind(
        _softplus,
        lambda m, z, beta: _sigmoid(m, beta * z),
        (1.0,),
        bends=Bends(lambda m, low, high, beta: beta * beta * beta / 8.0, _always),
        allows=lambda beta: (np.isfinite(beta) & (beta > 0)).all(),
    ),
    # Its fourth derivative has the size 24 / (1 + |z|)⁵, and its second jumps from 2 to -2.
    "softsign": ActivationKind(
        lambda m, z: z / (1.0 + abs(z)),
        lambda m, z: 1.0 / (1.0 + abs(z)) / (1.0 + abs(z)),
        bends=Bends(lambda m, low, high: 24.0, _always, lambda: (0.0, -4.0, 0.0)),
    ),
    "abs": ActivationKind(lambda m, z: abs(z), hinges=lambda: [Hinge(leak=-1.0)], is_usual=False),
    "sin": ActivationKind(
        lambda m, z: m.sin(z), lambda m, z: m.cos(z), bends=_at_most(1.0), periodic=True, is_usual=False
    ),
    "cos": ActivationKind(
        lambda m, z: m.cos(z), lambda m, z: -m.sin(z), bends=_at_most(1.0), periodic=True, is_usual=False
    ),
    "exp": ActivationKind(
        _exp, _exp, bends=Bends(lambda m, low, high: _exp(m, high), _always), is_usual=False
    ),
    "sqrt": ActivationKind(
        _sqrt,
        lambda m, z: m.if_positive(z, 0.5 * m.reciprocal(_sqrt(m, z)), 0.0),
        bends=Bends(_sqrt_fourth, _always),
        is_usual=False,
    ),
    # A quotient is a product with this.
    "reciprocal": ActivationKind(
        lambda m, z: m.reciprocal(z),
        lambda m, z: -m.reciprocal(z * z),
        bends=Bends(_reciprocal_fourth),
        is_usual=False,
    ),
}
USUAL_KINDS = [name for name, kind in KINDS.items() if kind.is_usual]
_SPELLINGS = {name.replace("_", ""): name for name in KINDS} | {"swish": "silu"}


@dataclass(frozen=True)
class Activation:
    """A kind from the table, with its parameters."""

    name: str
    parameters: tuple[Parameter, ...] = ()

    @classmethod
    def of(cls, name: str, *parameters: Any) -> "Activation":
        """Each parameter is a number, or an array with one for each unit. Give none for the defaults."""
        if name not in KINDS:
            raise PolicyError(f"the activation '{name}' isn't supported. Choose from: {', '.join(KINDS)}.")
        arrays = [np.ravel(values).astype(float) for values in parameters or KINDS[name].defaults]
        if not _parameters_fit(KINDS[name], arrays):
            given = ", ".join(np.array2string(values.squeeze(), threshold=4) for values in arrays)
            usual = ":".join([name, *(f"{value:g}" for value in KINDS[name].defaults)])
            raise PolicyError(
                f"the activation {name} can't take those parameters ({given}). Its usual form is {usual}."
            )
        return cls(name, tuple(map(_as_parameter, arrays)))

    @classmethod
    def parse(cls, text: object) -> "Activation":
        """Read `relu`, `LeakyReLU`, `leaky_relu:0.2`, `hardtanh:-2:2` and the like."""
        if isinstance(text, Activation):
            return text
        spelling, *numbers = str(text).rstrip(":").split(":")
        name = _SPELLINGS.get(spelling.strip().lower().replace("_", "").replace("-", ""), str(text))
        try:
            parameters = [float(number) for number in numbers]
        except ValueError:
            parameters = [math.nan]  # which `of` refuses, with examples of how to write them
        return cls.of(name, *parameters)

    def __str__(self) -> str:
        if self.parameters == self.kind.defaults or self.varies_by_unit:
            return self.name
        return ":".join([self.name, *map(repr, self.parameters)])

    @property
    def kind(self) -> ActivationKind:
        return KINDS[self.name]

    @property
    def varies_by_unit(self) -> bool:
        return any(isinstance(values, tuple) for values in self.parameters)

    @property
    def arguments(self) -> list[Any]:
        """The parameters as formulas take them."""
        return [np.array(values) if isinstance(values, tuple) else values for values in self.parameters]

    @property
    def piecewise_linear(self) -> bool:
        return self.kind.slope is None

    @cached_property
    def hinges(self) -> list[Hinge]:
        return self.kind.hinges(*self.arguments) if self.kind.hinges else [Hinge()]

    def is_monotone(self, width: int) -> Any:
        """Whether it never decreases, for a layer of that width or for each of its units."""
        if self.kind.bends:
            return self.kind.bends.monotone(*self.arguments)
        kinks = [np.broadcast_to(hinge.at, width) for hinge in self.hinges]
        beside = np.nextafter(kinks, np.reshape([-np.inf, np.inf], (2, 1, 1))).reshape(-1, width)
        with np.errstate(invalid="ignore"):  # A kink may be at infinity.
            return (self.slope(beside) >= 0).all(axis=0)

    def __call__(self, z: Array) -> Array:
        return np.asarray(self.kind.value(NUMPY, z, *self.arguments))

    def tested(self, z: Array) -> Array:
        """What the hinges are compared with."""
        return self(z) if self.kind.periodic else z

    def beyond_kinks(self, z: Array) -> Array:
        """Returns (n, hinges × units) distances: the first hinge's for every unit, and then the next's."""
        tested = self.tested(z)
        return np.hstack([hinge.side * (tested - hinge.at) for hinge in self.hinges])

    def gaps(self, z: Array) -> Array:
        """How far each unit's z is from the nearest value at which one of its bits changes."""
        if self.kind.periodic:
            return np.asarray(np.arcsin(abs(self(z))))
        return np.asarray(np.min([abs(z - hinge.at) for hinge in self.hinges], axis=0))

    def bits(self, z: Array) -> Array:
        return self.beyond_kinks(z) > 0

    def piece(self, bits: Array) -> tuple[Array, Array]:
        """The slope and intercept of the linear piece that each unit is on, given its `bits`."""
        slope: Any = float(self.kind.passes)
        intercept: Any = 0.0
        for hinge, is_set in zip(self.hinges, np.hsplit(bits, len(self.hinges))):
            gain = np.where(is_set, hinge.weight * hinge.side, hinge.weight * hinge.side * hinge.leak)
            slope = slope + gain
            if np.any(hinge.at):
                intercept = intercept - gain * np.where(gain == 0, 0.0, hinge.at)  # `at` may be infinite
        return np.asarray(slope), np.asarray(intercept)

    def slope(self, z: Array) -> Array:
        if self.kind.slope is None:
            return self.piece(self.bits(z))[0]
        return np.asarray(self.kind.slope(NUMPY, z, *self.arguments))


def _parameters_fit(kind: ActivationKind, arrays: list[Array]) -> bool:
    widths = {len(values) for values in arrays} - {1}
    if len(arrays) != len(kind.defaults) or len(widths) > 1 or 0 in widths:
        return False
    return bool(kind.allows(*arrays))


def _as_parameter(values: Array) -> Parameter:
    """A single number if all units share it."""
    if (values == values[0]).all():
        return float(values[0])
    return tuple(values.tolist())
