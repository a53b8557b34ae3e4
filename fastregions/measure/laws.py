"""Each region's affine law, from its pattern alone."""

import numpy as np

from ..arrays import Array
from ..errors import PolicyError
from ..policy import Policy

_VALUES_AT_ONCE = 1 << 21


def affine_laws(policy: Policy, patterns: Array) -> tuple[Array, Array]:
    """K (n, outputs, state_dim) and b (n, outputs), in raw state units."""
    if not policy.piecewise_linear:
        raise PolicyError(
            f"a {policy.activation} network isn't affine on its sign cells, so they have no law or gain. "
            "Use the action instead."
        )
    step = max(1, _VALUES_AT_ONCE // (len(policy.layers[-1][1]) * max(policy.state_dim, *policy.hidden, 1)))
    parts = [_laws(policy, patterns[start : start + step]) for start in range(0, max(len(patterns), 1), step)]
    return np.concatenate([gains for gains, _ in parts]), np.concatenate([offsets for _, offsets in parts])


def _laws(policy: Policy, patterns: Array) -> tuple[Array, Array]:
    bits = np.unpackbits(patterns, axis=1, count=policy.n_bits).astype(bool)
    weight, bias = policy.layers[-1]
    gains, offsets = np.tile(weight, (len(bits), 1, 1)), np.tile(bias, (len(bits), 1))
    end = sum(policy.hidden)
    # From the output back, since policies have fewer outputs than hidden units.
    for (weight, bias), activation in zip(policy.layers[-2::-1], policy.activations[::-1]):
        gains *= np.where(bits[:, None, end - len(bias) : end], 1.0, activation.parameter)
        offsets += gains @ bias
        gains = (gains.reshape(-1, len(bias)) @ weight).reshape(*offsets.shape, weight.shape[1])
        end -= len(bias)
    if clip := policy.input_clip:
        over, under = np.split(bits[:, None, sum(policy.hidden) :], 2, axis=2)
        offsets += clip * (gains * (over * 1.0 - under)).sum(axis=2)
        gains *= ~(over | under)
    if policy.normalizer:
        gains /= policy.normalizer.std
        offsets -= gains @ policy.normalizer.mean
    return gains, offsets
