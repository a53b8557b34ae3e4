"""`count_regions`: count the regions of a box or of the whole plane, without mapping them."""

from ..errors import PolicyError
from ..policy.policy import Policy, require_policy
from ..space.box import Box
from ..support.limits import MAX_REGIONS
from ..support.option_tables import checked_limit
from ..support.threads import thread_count
from .box_regions import count_box
from .rational_counts import count_plane


def count_regions(
    policy: Policy, box: Box | None = None, *, threads: int | None = None, max_regions: int = MAX_REGIONS
) -> int:
    """Count the regions of a box, or of the whole unbounded plane.

    A box's regions aren't kept, so its count needs little memory.

    The count of the plane equals that of rational arithmetic on the policy's numbers, however thin or far
    away a region is. A box's count leaves out slivers as `map_regions` does, unless the box is so vast, or
    some weights so tiny, that real detail would be lost. Then it is rational too.

    Args:
        policy: A piecewise-linear policy.
        box: A `Box` with up to six free axes. Without one, states must be 2-D, or 1-D for the whole line.
        threads: By default, all cores. The result doesn't depend on it.
        max_regions: Beyond this many, it raises LimitError.

    Returns:
        The number of regions.
    """
    require_policy(policy)
    max_regions = checked_limit("max_regions", max_regions)
    if box is not None:
        return count_box(policy, box, thread_count(threads), max_regions)
    if policy.state_dim > 2 or not policy.piecewise_linear:
        raise PolicyError(
            "regions of the whole plane can be counted only for 1-D or 2-D states and ReLU or another "
            "piecewise-linear activation. Give a Box, or use map_regions with a window."
        )
    return count_plane(policy, thread_count(threads), max_regions)
