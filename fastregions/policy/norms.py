"""The table of norms: the functions that act on all the units of a step together.

Each divides the units by one number that depends on them all. To add one, give it an entry in `NORMS` and in
`viewer/js/policy/norms.js`. In `kernels/sampling/`, its value and its bound go in `norm_steps.py`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..support.arrays import Array


class Scaled(NamedTuple):
    """A norm's result before its gain and shift. The last axis runs over the units."""

    values: Array
    divisor: Array  # one for each row


class NormKind(NamedTuple):
    """One entry of the table.

    Attributes:
        scale: Its value, as a function of (z, epsilon).
        pull_back: Its derivative, as a function of (the gradient by its value, that value, epsilon).
        carry: A function of (the size of z's rounding errors, its value) that gives the size of the value's.
        n_learned: The number of parameters that it learns for each unit.
    """

    scale: Callable[[Array, float], Scaled]
    pull_back: Callable[[Array, Scaled, float], Array]
    carry: Callable[[Array, Scaled], Array]
    n_learned: int = 0


def _mean(values: Array) -> Array:
    return np.asarray(values.mean(axis=-1, keepdims=True))


def _sum(values: Array) -> Array:
    return np.asarray(values.sum(axis=-1, keepdims=True))


def _divided(z: Array, divisor: Array) -> Scaled:
    divisor = np.where(divisor == 0, 1.0, divisor)  # with no epsilon, zeros stay zeros
    return Scaled(z / divisor, divisor)


def _rms(z: Array, epsilon: float) -> Scaled:
    return _divided(z, np.sqrt(_mean(z * z) + epsilon))


def _rms_back(gradient: Array, scaled: Scaled, _epsilon: float) -> Array:
    return np.asarray((gradient - scaled.values * _mean(gradient * scaled.values)) / scaled.divisor)


def _centred(values: Array) -> Array:
    return np.asarray(values - _mean(values))


def _unit_length(z: Array, epsilon: float) -> Scaled:
    return _divided(z, np.maximum(np.sqrt(_sum(z * z)), epsilon))


def _unit_length_back(gradient: Array, scaled: Scaled, epsilon: float) -> Array:
    """A vector that is shorter than epsilon is divided by a constant."""
    along = np.where(scaled.divisor > epsilon, _sum(gradient * scaled.values), 0.0)
    return np.asarray((gradient - scaled.values * along) / scaled.divisor)


def _softmax(z: Array, _epsilon: float) -> Scaled:
    growth = np.exp(np.maximum(z - z.max(axis=-1, keepdims=True), -700.0))  # The kernels' exp stops there.
    return _divided(growth, _sum(growth))


def _softmax_back(gradient: Array, scaled: Scaled, _epsilon: float) -> Array:
    return np.asarray(scaled.values * (gradient - _sum(gradient * scaled.values)))


def _carry_through_spread(size: Array, scaled: Scaled) -> Array:
    return np.asarray(np.hypot(size, _mean(size)) / scaled.divisor)


def _carry_through_length(size: Array, scaled: Scaled) -> Array:
    shares = abs(scaled.values)
    return np.asarray(np.hypot(size, shares * _sum(shares * size)) / scaled.divisor)


def _carry_through_softmax(size: Array, scaled: Scaled) -> Array:
    return np.asarray(scaled.values * np.hypot(1.0, np.hypot(size, _sum(scaled.values * size))))


LAYER_NORM, RMS_NORM, UNIT_LENGTH, SOFTMAX = "LayerNorm", "RMSNorm", "unit length", "softmax"
NORMS = {
    # (z - mean) / sqrt(variance + epsilon)
    LAYER_NORM: NormKind(
        lambda z, epsilon: _rms(_centred(z), epsilon),
        lambda gradient, scaled, epsilon: _centred(_rms_back(gradient, scaled, epsilon)),
        _carry_through_spread,
        n_learned=2,
    ),
    # z / sqrt(mean(z²) + epsilon)
    RMS_NORM: NormKind(_rms, _rms_back, _carry_through_spread, n_learned=1),
    # z / max(|z|, epsilon), as torch's `F.normalize` has it
    UNIT_LENGTH: NormKind(_unit_length, _unit_length_back, _carry_through_length),
    # exp(z) / sum(exp(z))
    SOFTMAX: NormKind(_softmax, _softmax_back, _carry_through_softmax),
}
