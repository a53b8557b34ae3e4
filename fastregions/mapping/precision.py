"""Choose a kernel that float64 can serve on these states, or refuse."""

import logging

import numpy as np

from ..errors import LimitError
from ..kernels.sampling.step_layout import Inputs, stepped, surface_inputs
from ..kernels.sampling.stepped_network import SteppedNetwork
from ..kernels.stack_layout import stacked
from ..kernels.stacked_network import StackedNetwork
from ..policy.network import Network
from ..policy.normalizer import normalized
from ..policy.policy import Policy
from ..policy.rounding import Survey, fragile_share, survey
from ..space.window import Window, curved_surface, require_fit
from ..support.arrays import Array
from .planes import window_plane

PROBES = 256
# A stack this shallow, whose sums have no terms of wildly different sizes, needs no survey.
_SHALLOW, _EVEN = 8, 2.0**-400
# Shares of the states that may lie in merged regions: in silence, and with a warning.
_NEGLIGIBLE, _TOLERABLE = 1e-8, 1e-4
# In deep networks with BatchNorm, float64 errs at about a hundredth of the fragile states.
_MOST_FRAGILE = 0.005
_log = logging.getLogger("fastregions")


def needs_survey(network: Network, stack: StackedNetwork) -> bool:
    saturates = any(step.n_bits > step.width for step in network.steps)
    return saturates or len(stack.layers) > _SHALLOW or stack.evenness[0] < _EVEN


def _probes(plane: Array, count: int = PROBES) -> Array:
    points = np.random.default_rng(0).uniform(-1, 1, (count, len(plane) - 1)) @ plane[:-1] + plane[-1]
    return np.asarray(points[:, :-1] / points[:, -1:])


def require_exactness(found: Survey, remedy: str) -> None:
    if found.merged > _TOLERABLE:
        raise LimitError(
            f"the network is too deep or ill-scaled for its boundaries to be cut in float64. {remedy}"
        )
    if found.merged > _NEGLIGIBLE:
        _log.warning(
            "Rounding grows in this network, so about %.0e of its states lie in merged regions.", found.merged
        )


def for_cutting(network: Network, plane: Array) -> StackedNetwork:
    stack = stacked(network, plane)
    require_cuttable(network, stack, plane, "Use --method sample.")
    return stack


def require_cuttable(network: Network, stack: StackedNetwork, plane: Array, remedy: str) -> None:
    if needs_survey(network, stack):
        require_exactness(survey(network, _probes(plane)), remedy)


def for_sampling(policy: Policy, window: Window) -> StackedNetwork | SteppedNetwork:
    """The kernel for straight boundaries where its tolerance hides nothing, else the one for any."""
    network, stack = policy.network, None
    if surface := curved_surface(window):
        require_fit(window, policy.state_dim)
        inputs = surface_inputs(policy, surface)
        low, high = np.array([window.x, window.y]).T
        points = np.random.default_rng(0).uniform(low, high, (4 * PROBES, 2))
        probes = normalized(policy.normalizer, surface.states(points))
    else:
        inputs = Inputs(window_plane(policy, window))
        stack = stacked(network, inputs.plane) if network.piecewise_linear else None
        if stack and not needs_survey(network, stack):
            return stack
        probes = _probes(inputs.plane, 4 * PROBES)
    found = survey(network, probes[:PROBES])
    if stack and found.merged <= _NEGLIGIBLE:
        return stack
    is_suspect = stack or len(network.bit_ranges) > _SHALLOW
    if is_suspect and fragile_share(network, probes) > _MOST_FRAGILE:
        raise LimitError(
            "float64 can't decide this network's patterns: it overflows, or is so deep that rounding errors "
            "grow until they flip bits. Map its first layers, as a network of their own."
        )
    return stepped(network, inputs, found.residues)
