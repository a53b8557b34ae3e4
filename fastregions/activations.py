"""Hidden-layer activations."""

import math
from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .errors import PolicyError

# The kernels know an activation by its position here.
NAMES = ("relu", "leaky_relu", "tanh", "elu", "silu", "gelu", "gelu_tanh")
_DEFAULT_PARAMETER = {"leaky_relu": 0.01, "elu": 1.0}
_SPELLINGS = {name.replace("_", ""): name for name in NAMES} | {"swish": "silu"}
GELU_SCALE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


@dataclass(frozen=True)
class Activation:
    name: str
    parameter: float = 0.0  # leaky ReLU's slope, or ELU's alpha

    @classmethod
    def parse(cls, text: object) -> "Activation":
        """Read `relu`, `LeakyReLU`, `leaky_relu:0.2` and the like."""
        spelling, _, number = str(text).partition(":")
        name = _SPELLINGS.get(spelling.strip().lower().replace("_", "").replace("-", ""))
        if name is None:
            raise PolicyError(f"the activation '{text}' isn't supported. Choose from: {', '.join(NAMES)}.")
        if not number:
            return cls(name, _DEFAULT_PARAMETER.get(name, 0.0))
        try:
            parameter = float(number)
        except ValueError:
            parameter = math.nan
        if name not in _DEFAULT_PARAMETER or not math.isfinite(parameter):
            raise PolicyError(f"can't read the activation '{text}'. Write it like leaky_relu:0.2 or elu:1.")
        return cls(name, parameter)

    def __str__(self) -> str:
        usual = self.parameter == _DEFAULT_PARAMETER.get(self.name, 0.0)
        return self.name if usual else f"{self.name}:{self.parameter!r}"

    @property
    def piecewise_linear(self) -> bool:
        return self.name in ("relu", "leaky_relu")

    def __call__(self, z: Array) -> Array:
        result: Array
        if self.name == "relu":
            result = np.maximum(z, 0.0)
        elif self.name == "leaky_relu":
            result = np.where(z > 0, z, self.parameter * z)
        elif self.name == "tanh":
            result = np.tanh(z)
        elif self.name == "elu":
            result = np.where(z > 0, z, self.parameter * np.expm1(np.minimum(z, 0.0)))
        elif self.name == "silu":
            result = 0.5 * z * (1 + np.tanh(0.5 * z))
        elif self.name == "gelu":
            result = 0.5 * z * np.vectorize(math.erfc, otypes=[float])(-z / math.sqrt(2))
        else:
            result = 0.5 * z * (1 + np.tanh(GELU_SCALE * (z + GELU_CUBIC * z**3)))
        return result
