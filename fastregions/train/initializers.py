"""The table of ways to initialise a layer. Each function returns a (weight, bias) pair."""

from collections.abc import Callable

import numpy as np

from ..policy.network import Layer

_HE_BIAS_STD = 0.01


def _orthogonal(rng: np.random.Generator, width: int, fan_in: int, gain: float) -> Layer:
    """A random orthogonal matrix times the gain, and zero biases: the usual choice for PPO."""
    q, r = np.linalg.qr(rng.standard_normal((max(width, fan_in), min(width, fan_in))))
    q = q * np.sign(np.diag(r))
    return gain * (q if width >= fan_in else q.T), np.zeros(width)


def _torch_default(rng: np.random.Generator, width: int, fan_in: int, gain: float) -> Layer:
    """The default of `nn.Linear`, which ignores the gain."""
    bound = fan_in**-0.5
    return rng.uniform(-bound, bound, (width, fan_in)), rng.uniform(-bound, bound, width)


def _he(rng: np.random.Generator, width: int, fan_in: int, gain: float) -> Layer:
    """He initialisation, with small random biases."""
    return rng.normal(0, gain / fan_in**0.5, (width, fan_in)), rng.normal(0, _HE_BIAS_STD, width)


INITIALIZERS: dict[str, Callable[[np.random.Generator, int, int, float], Layer]] = {
    "orthogonal": _orthogonal,
    "torch": _torch_default,
    "he": _he,
}
