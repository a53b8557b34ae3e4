"""The table of activations. The forward pass, the kernels, laws, records and the viewer all read it.

A formula is written once, on a namespace `m` of a few functions. NumPy's is below; the kernels pass
one that emits vector code, and the viewer one that emits JavaScript.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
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
    erfc=np.vectorize(math.erfc, otypes=[float]),
    minimum=np.minimum,
    maximum=np.maximum,
    if_positive=lambda test, then, otherwise: np.where(test > 0, then, otherwise),
)


class Hinge(NamedTuple):
    """One bit of a unit, which is set where `t = side * (z - at)` is above 0.

    In a piecewise-linear activation it adds `weight * t` where it is set, and `leak` times that elsewhere.
    """

    side: float = 1.0
    at: Any = 0.0
    weight: float = 1.0
    leak: Any = 0.0


class Bends(NamedTuple):
    """Bounds on the size of the second and third derivatives, which hold everywhere but at a kink."""

    second: Any = 0.0
    third: Any = 0.0
    monotone: Any = False  # whether it never falls
    kinked: bool = True  # at its hinges


def _smooth(second: float, third: float, monotone: bool = False) -> Callable[..., Bends]:
    return lambda: Bends(second, third, monotone, kinked=False)


class Kind(NamedTuple):
    """A smooth kind has a `slope`, and `bends`.

    A piecewise-linear one is the sum of its hinges, and of z if it `passes`.
    """

    value: Formula
    slope: Formula | None = None
    defaults: tuple[float, ...] = ()
    hinges: Callable[..., list[Hinge]] = lambda *parameters: [Hinge()]
    passes: bool = False
    bends: Callable[..., Bends] = lambda *parameters: Bends()


_GELU_SCALE, _GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _sigmoid(m: Any, z: Any) -> Any:
    return 1.0 / (1.0 + m.exp(m.minimum(-z, 700.0)))


def _sigmoid_slope(m: Any, z: Any) -> Any:
    return _sigmoid(m, z) * _sigmoid(m, -z)


def _elu(m: Any, z: Any, alpha: Any) -> Any:
    return m.if_positive(z, z, alpha * m.expm1(m.minimum(z, 0.0)))


def _elu_slope(m: Any, z: Any, alpha: Any) -> Any:
    return m.if_positive(z, 1.0, alpha * m.exp(m.minimum(z, 0.0)))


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


def _mish_gate(m: Any, z: Any) -> Any:
    """tanh(softplus(z)), with one exponential and no logarithm."""
    growth = m.exp(m.minimum(z, 40.0))
    ratio = growth * (growth + 2.0)
    return ratio / (ratio + 2.0)


def _mish_slope(m: Any, z: Any) -> Any:
    gate = _mish_gate(m, z)
    return gate + z * (1.0 - gate * gate) * _sigmoid(m, z)


_LEAKY = Kind(lambda m, z, leak: m.if_positive(z, z, leak * z), hinges=lambda leak: [Hinge(leak=leak)])

KINDS = {
    "relu": Kind(lambda m, z: m.maximum(z, 0.0)),
    "leaky_relu": _LEAKY._replace(defaults=(0.01,)),
    "prelu": _LEAKY._replace(defaults=(0.25,)),
    "relu6": Kind(
        lambda m, z: m.minimum(m.maximum(z, 0.0), 6.0), hinges=lambda: [Hinge(), Hinge(at=6.0, weight=-1.0)]
    ),
    "hardtanh": Kind(
        lambda m, z, low, high: m.minimum(m.maximum(z, low), high),
        defaults=(-1.0, 1.0),
        hinges=lambda low, high: [Hinge(at=high, weight=-1.0), Hinge(side=-1.0, at=low)],
        passes=True,
    ),
    "tanh": Kind(
        lambda m, z: m.tanh(z), lambda m, z: 4.0 * _sigmoid_slope(m, 2.0 * z), bends=_smooth(0.77, 2.0, True)
    ),
    "sigmoid": Kind(_sigmoid, _sigmoid_slope, bends=_smooth(0.097, 0.125, True)),
    "elu": Kind(_elu, _elu_slope, (1.0,), bends=lambda alpha: Bends(abs(alpha), abs(alpha), alpha >= 0)),
    "selu": Kind(
        lambda m, z: _SELU_SCALE * _elu(m, z, _SELU_ALPHA),
        lambda m, z: _SELU_SCALE * _elu_slope(m, z, _SELU_ALPHA),
        bends=lambda: Bends(1.76, 1.76, True),
    ),
    "silu": Kind(
        lambda m, z: z * _sigmoid(m, z),
        lambda m, z: _sigmoid(m, z) + z * _sigmoid_slope(m, z),
        bends=_smooth(0.5, 0.31),
    ),
    "gelu": Kind(
        lambda m, z: z * _normal_cdf(m, z),
        lambda m, z: _normal_cdf(m, z) + z * m.exp(-0.5 * z * z) / math.sqrt(2 * math.pi),
        bends=_smooth(0.8, 0.78),
    ),
    "gelu_tanh": Kind(
        lambda m, z: z * _sigmoid(m, _gelu_gate(z)), _gelu_tanh_slope, bends=_smooth(0.8, 0.78)
    ),
    "mish": Kind(lambda m, z: z * _mish_gate(m, z), _mish_slope, bends=_smooth(0.65, 0.59)),
    "softplus": Kind(
        _softplus,
        lambda m, z, beta: _sigmoid(m, beta * z),
        (1.0,),
        bends=lambda beta: Bends(beta / 4, 0.097 * beta * beta, True, kinked=False),
    ),
}
_SPELLINGS = {name.replace("_", ""): name for name in KINDS} | {"swish": "silu"}


@dataclass(frozen=True)
class Activation:
    """A kind from the table, with its parameters."""

    name: str
    parameters: tuple[Parameter, ...] = ()

    @classmethod
    def of(cls, name: str, *parameters: Any) -> "Activation":
        """Each parameter is a number or an array with one per unit. With none, the kind's usual ones."""
        if name not in KINDS:
            raise PolicyError(f"the activation '{name}' isn't supported. Choose from: {', '.join(KINDS)}.")
        arrays = [np.ravel(values).astype(float) for values in parameters or KINDS[name].defaults]
        if not _makes_sense(name, arrays):
            raise PolicyError(
                f"the activation {name} can't take those parameters. "
                "Write them like leaky_relu:0.2, elu:1, softplus:2 or hardtanh:-1:1."
            )
        settled = (
            values[0].item() if (values == values[0]).all() else tuple(values.tolist()) for values in arrays
        )
        return cls(name, tuple(settled))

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
            parameters = [math.nan]
        return cls.of(name, *parameters)

    def __str__(self) -> str:
        if self.parameters == self.kind.defaults or self.varies_by_unit:
            return self.name
        return ":".join([self.name, *map(repr, self.parameters)])

    @property
    def kind(self) -> Kind:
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

    @property
    def hinges(self) -> list[Hinge]:
        return self.kind.hinges(*self.arguments)

    def __call__(self, z: Array) -> Array:
        return np.asarray(self.kind.value(NUMPY, z, *self.arguments))

    def bits(self, z: Array) -> Array:
        """(n, hinges × units): each hinge's bit for all units in turn."""
        return np.hstack([hinge.side * (z - hinge.at) > 0 for hinge in self.hinges])

    def piece(self, bits: Array) -> tuple[Array, Array]:
        """The slope and intercept that `bits` select of a piecewise-linear activation."""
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


def _makes_sense(name: str, arrays: list[Array]) -> bool:
    sizes = {len(values) for values in arrays} - {1}
    if len(arrays) != len(KINDS[name].defaults) or len(sizes) > 1 or 0 in sizes:
        return False
    if name == "hardtanh":  # a limit at infinity is never reached
        low, high = arrays
        return bool(((low <= high) & (low < np.inf) & (high > -np.inf)).all())
    return all(np.isfinite(values).all() and (name != "softplus" or (values > 0).all()) for values in arrays)
