"""Each region's affine law, `output = K @ state + b`, worked out from its pattern alone."""

from typing import Any

import numpy as np

from ..errors import PolicyError, SettingsError
from ..policy.network import Network, Step
from ..policy.policy import Policy, describe_network
from ..support.arrays import Array, as_keys, bands, real_array

_VALUES_AT_ONCE = 1 << 18
_WORTH_SHARING = 1 << 13  # multiplications for each region
# Units that are off in every region are left out of a product, if it has this many weights and few are on.
_WORTH_SKIPPING, _MOST_LIVE_SHARE = 1 << 13, 0.75
# BLAS splits a longer sum into blocks. Leaving out its zeros would move those, and change the last digit.
_MOST_SUMMED_IN_ORDER = 256


def affine_laws(policy: Policy, patterns: Array) -> tuple[Array, Array]:
    """The K (n, outputs, state_dim) and b (n, outputs) of n patterns, for raw states."""
    network = policy.network
    if not network.piecewise_linear:
        raise PolicyError(
            f"this {describe_network(policy)} network isn't affine on its sign cells, so they have no law. "
            "Use policy.jacobian for the local one."
        )
    gains = np.empty((len(patterns), network.n_outputs, network.n_inputs))
    offsets = np.empty(gains.shape[:2])
    rows_at_once = max(1, _VALUES_AT_ONCE // (network.n_outputs * max(network.widths)))
    for start, stop in bands(len(patterns), rows_at_once):
        gains[start:stop], offsets[start:stop] = _linearized(network, patterns[start:stop])
        if policy.normalizer:
            gains[start:stop] /= policy.normalizer.std
            offsets[start:stop] -= gains[start:stop] @ policy.normalizer.mean
    return gains, offsets


def laws_of_rows(policy: Policy, table: Array, regions: Any) -> tuple[Array, Array]:
    """The law of one row of a table of patterns, or the laws of a list or slice of its rows."""
    patterns = table[regions if isinstance(regions, slice) else checked_regions(regions, len(table))]
    gains, offsets = affine_laws(policy, np.atleast_2d(patterns))
    return (gains[0], offsets[0]) if patterns.ndim == 1 else (gains, offsets)


def checked_regions(regions: Any, n_regions: int) -> Array:
    """A region's number, a list of them or a mask, as an index. Negative numbers don't count from the end."""
    chosen = real_array(regions, "regions", error=SettingsError)
    if np.asarray(regions).dtype == bool and chosen.shape == (n_regions,):
        return np.flatnonzero(chosen)
    if chosen.ndim > 1 or np.asarray(regions).dtype == bool:
        raise SettingsError(f"give a region's number, a list of them, or a mask of all {n_regions} regions.")
    if (chosen == -1).any():
        raise SettingsError(
            "-1 is no region: `locate` gives it for a state that lies in none. Leave those states out."
        )
    unknown = chosen[(chosen < 0) | (chosen >= n_regions) | (chosen % 1 != 0)]
    if unknown.size:
        raise SettingsError(f"no region {unknown[0]:.15g}: they run from 0 to {n_regions - 1}.")
    return chosen.astype(np.int64)


def _linearized(network: Network, patterns: Array) -> tuple[Array, Array]:
    """Backpropagate through the linear piece of each activation that the patterns choose.

    A gradient depends only on the bits of the layers that it has passed. Neighbouring regions often agree in
    those, so they form a group, and the gradients and offsets have one row for each group.
    """
    bits = np.unpackbits(patterns, axis=1).view(bool)
    bits_passed: list[Array] = []
    groups = np.zeros(len(bits), int)
    gradients = {len(network.steps): np.eye(network.n_outputs)[None]}
    offsets = np.zeros((1, network.n_outputs))
    for number, step in reversed(network.order):
        if number not in gradients:
            continue
        slopes = None
        if step.activation:
            own_bits = bits[:, network.bit_ranges[number]]
            bits_passed.append(own_bits)
            members, new_groups = _groups_of(bits_passed, network.n_outputs * _n_weights(step))
            parents, groups = groups[members], new_groups
            gradients = {source: gradient.take(parents, axis=0) for source, gradient in gradients.items()}
            offsets = offsets.take(parents, axis=0)

            slopes, intercepts = step.activation.piece(own_bits[members])
            if intercepts.any():
                offsets += (gradients[number] @ intercepts[..., None])[..., 0]
            gradients[number] *= slopes[:, None]
        rows = gradients.pop(number).reshape(-1, step.width)  # one matrix product, and not many small ones
        offsets += (rows @ step.bias).reshape(offsets.shape)
        for source, weight in step.terms:
            part = rows if weight is None else _product(rows, weight, slopes)
            part = part.reshape(*offsets.shape, -1)
            gradients[source] = gradients[source] + part if source in gradients else part
    return gradients[0].take(groups, axis=0), offsets.take(groups, axis=0)


def _n_weights(step: Step) -> int:
    return sum(weight.size for _, weight in step.terms if weight is not None)


def _groups_of(layers: list[Array], work_per_region: int) -> tuple[Array, Array]:
    """Group the regions whose bits agree in these layers, if that saves enough work.

    Returns one region of each group, and each region's group.
    """
    if work_per_region < _WORTH_SHARING:
        each_alone = np.arange(len(layers[0]))
        return each_alone, each_alone
    keys = as_keys(np.packbits(np.hstack(layers), axis=1))
    _, members, groups = np.unique(keys, return_index=True, return_inverse=True)
    return members, groups


def _product(rows: Array, weight: Array, slopes: Array | None) -> Array:
    """`rows @ weight`. If the rows have been multiplied by `slopes`, some columns may hold only zeros."""
    if slopes is not None and weight.size >= _WORTH_SKIPPING and len(weight) <= _MOST_SUMMED_IN_ORDER:
        is_live = slopes.any(axis=0)
        if is_live.mean() <= _MOST_LIVE_SHARE:
            rows, weight = rows.compress(is_live, axis=1), weight[is_live]
    return np.asarray(rows @ weight)
