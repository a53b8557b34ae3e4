"""Each region's affine law, `output = K @ state + b`, worked out from its pattern alone."""

from typing import Any

import numpy as np

from ..errors import PolicyError, SettingsError
from ..policy.policy import Policy, describe_network
from ..support.arrays import Array, bands

_VALUES_AT_ONCE = 1 << 19


def affine_laws(policy: Policy, patterns: Array) -> tuple[Array, Array]:
    """The K (n, outputs, state_dim) and b (n, outputs) of n patterns, for raw states."""
    network = policy.network
    if not network.piecewise_linear:
        raise PolicyError(
            f"a {describe_network(policy)} network isn't affine on its sign cells, so they have no law. "
            "Use policy.jacobian for the local one."
        )
    gains = np.empty((len(patterns), network.n_outputs, network.n_inputs))
    offsets = np.empty(gains.shape[:2])
    rows_at_once = max(1, _VALUES_AT_ONCE // (network.n_outputs * max(network.widths)))
    for start, stop in bands(len(patterns), rows_at_once):
        gains[start:stop], offsets[start:stop] = _linearized(policy, patterns[start:stop])
    return gains, offsets


def laws_of_rows(policy: Policy, table: Array, regions: Any) -> tuple[Array, Array]:
    """The law of one row of a table of patterns, or the laws of a list or slice of its rows."""
    try:
        patterns = table[regions]
    except IndexError:
        raise SettingsError(f"no region {regions}: they run from 0 to {len(table) - 1}.") from None
    gains, offsets = affine_laws(policy, np.atleast_2d(patterns))
    return (gains[0], offsets[0]) if patterns.ndim == 1 else (gains, offsets)


def _linearized(policy: Policy, patterns: Array) -> tuple[Array, Array]:
    """Replace each activation by the linear piece that its bits choose, and compose with the normaliser."""
    network = policy.network
    bits = np.unpackbits(patterns, axis=1).view(bool)
    gains, offsets = network.linearize(
        len(bits), lambda number, activation: activation.piece(bits[:, network.bit_ranges[number]])
    )
    if policy.normalizer:
        gains = gains / policy.normalizer.std
        offsets -= gains @ policy.normalizer.mean
    return gains, offsets
