"""Check that float64 is precise enough to map a network, and then lay the network out for its kernel.

The kernels for piecewise-linear networks count a value below its tolerance as zero. In a very deep or badly
scaled network that tolerance can hide real bits, which merges regions. Such a network is first *surveyed* at
random states, called probes. docs/kernels.md has the rules.
"""

import logging

import numpy as np

from ..errors import LimitError
from ..kernels.sampling.step_layout import GridInputs, stepped
from ..kernels.sampling.stepped_network import SteppedNetwork
from ..kernels.stack_layout import stacked
from ..kernels.stacked_network import StackedNetwork
from ..policy.network import Network
from ..policy.normalizer import normalized
from ..policy.policy import Policy
from ..policy.rounding import fragile_share, merged_share, residues
from ..space.window import Window, curved_surface, require_fit
from ..support.arrays import Array
from .blas_threads import one_blas_thread
from .planes import window_plane
from .surface_inputs import surface_inputs

PROBES = 256
# A stack needs no survey if it is this shallow, and its sums have no terms of wildly different sizes.
_MOST_LAYERS = 8
_LEAST_EVENNESS = 2.0**-400
_NEGLIGIBLE = 1e-8  # If a greater share of the states lies in merged regions, there is a warning.
_TOLERABLE = 1e-4  # If the share is greater still, the network is refused.
# A state is fragile if enlarged rounding errors change its pattern. In deep networks with BatchNorm, float64
# gets the pattern wrong at about one fragile state in a hundred.
_MOST_FRAGILE = 0.005
_log = logging.getLogger("fastregions")


def for_cutting(network: Network, plane: Array) -> StackedNetwork:
    """The network on `plane`, for the exact method."""
    stack = stacked(network, plane)
    require_cuttable(network, stack, plane, "Use --method sample.")
    return stack


def for_sampling(policy: Policy, window: Window) -> StackedNetwork | SteppedNetwork:
    """The network for the row sampler, if that applies and its tolerance hides nothing, or else for tiles."""
    network = policy.network
    stack = None
    if surface := curved_surface(window):
        require_fit(window, policy.state_dim)
        inputs = surface_inputs(policy, surface)
        low, high = np.array([window.x, window.y]).T
        points = np.random.default_rng(0).uniform(low, high, (4 * PROBES, 2))
        probes = normalized(policy.normalizer, surface.states(points))
    else:
        inputs = GridInputs(window_plane(policy, window))
        if network.piecewise_linear:
            stack = stacked(network, inputs.plane)
            if not needs_survey(network, stack):
                return stack
        probes = _probes_on(inputs.plane, 4 * PROBES)

    with one_blas_thread():
        if stack is not None and merged_share(network, probes[:PROBES]) <= _NEGLIGIBLE:
            return stack
        if stack is not None or network.depth > _MOST_LAYERS or _has_inner_waves(network):
            _refuse_if_fragile(network, probes)
        return stepped(network, inputs, residues(network, probes[:PROBES]))


def _refuse_if_fragile(network: Network, probes: Array) -> None:
    if fragile_share(network, probes) > _MOST_FRAGILE:
        raise LimitError(
            "float64 can't decide this network's patterns: it overflows, or is so deep that rounding errors "
            "grow until they flip bits. Map its first layers, as a network of their own."
        )


def _has_inner_waves(network: Network) -> bool:
    """A sine never saturates, so even a few steep layers of them can magnify rounding without limit."""
    return any(
        step.activation and step.activation.kind.periodic and any(step.sources) for step in network.steps
    )


def needs_survey(network: Network, stack: StackedNetwork) -> bool:
    saturates = any(len(step.activation.hinges) > 1 for step in network.steps if step.activation)
    is_uneven = stack.evenness < _LEAST_EVENNESS  # Some sum has terms of wildly different sizes.
    return saturates or len(stack.layers) > _MOST_LAYERS or is_uneven


def require_cuttable(network: Network, stack: StackedNetwork, plane: Array, remedy: str) -> None:
    """Warn or refuse if cutting `stack` would merge regions on the plane of a window or a box."""
    if needs_survey(network, stack):
        require_exactness(network, _probes_on(plane, PROBES), remedy)


def require_exactness(network: Network, probes: Array, remedy: str) -> None:
    """Warn or refuse if too many of the normalised states `probes` lie in merged regions."""
    merged = merged_share(network, probes)
    if merged > _TOLERABLE:
        raise LimitError(
            f"the network is too deep or ill-scaled for its boundaries to be cut in float64. {remedy}"
        )
    if merged > _NEGLIGIBLE:
        _log.warning(
            "Rounding grows in this network, so about %.0e of its states lie in merged regions.", merged
        )


def require_countable(network: Network) -> None:
    """Refuse a network so deep that nearly every sign would be in doubt, and so be decided slowly."""
    if len(network.bit_ranges) <= _MOST_LAYERS:
        return
    probes = np.random.default_rng(0).uniform(-1, 1, (PROBES, network.n_inputs))
    if merged_share(network, probes) > _TOLERABLE:
        raise LimitError(
            "the network is too deep or ill-scaled for its regions to be counted in a reasonable time. "
            "Count its first layers, as a network of their own."
        )


def _probes_on(plane: Array, count: int) -> Array:
    """Random normalised states of a plane, whose last column is their homogeneous coordinate."""
    points = np.random.default_rng(0).uniform(-1, 1, (count, len(plane) - 1)) @ plane[:-1] + plane[-1]
    return np.asarray(points[:, :-1] / points[:, -1:])
