"""The exact method, within its limits. The cutting itself is in `kernels/exact`."""

from ..errors import LimitError
from ..kernels.exact.piece_driver import on_rectangle, unscale
from ..kernels.exact.square_driver import cut_in_batches, gather, low_estimate
from ..kernels.stack_layout import stacked_with_output
from ..kernels.stacked_network import StackedNetwork
from ..policy.policy import Policy
from ..regions.intervals import intervals_of, rectangles_of
from ..space.window import Window
from ..support.arrays import Array
from ..support.limits import require_memory
from ..support.option_tables import checked_limit
from ..support.polygons import Polygons
from ..support.progress import Progress, unwatched
from ..support.threads import thread_count
from .planes import window_plane
from .precision import require_cuttable

_REGIONS_BEFORE_ESTIMATE = 100_000
_BITS_TO_ESTIMATE_AT_ONCE = 2000  # in so large a network, even the first regions take long to find
_BYTES_PER_REGION = 160  # besides its pattern
_REMEDY = "Use --method sample or a smaller window"


def cut_square(
    network: StackedNetwork,
    threads: int | None,
    max_regions: int,
    progress: Progress = unwatched,
    n_values: int = 0,
) -> tuple[Polygons, Array]:
    """The regions of the square [-1, 1]² and their patterns, in the order of the patterns."""
    max_regions = checked_limit("max_regions", max_regions)
    estimate_after = _REGIONS_BEFORE_ESTIMATE if network.n_bits < _BITS_TO_ESTIMATE_AT_ONCE else 2
    batches = []
    n_regions = 0
    share_done = 0.0
    for batch in cut_in_batches(network, threads, n_values):
        batches.append(batch)
        n_before = n_regions
        n_regions += len(batch.patterns)
        if n_regions > max_regions:
            raise _too_many(f"more than {max_regions:,} regions")
        if n_before < estimate_after <= n_regions:
            _refuse_if_hopeless(network, max_regions, thread_count(threads))
        if progress is not unwatched:
            share_done += batch.polygons.areas.sum() / 4
            progress(share_done)
    return gather(network, batches, threads)


def output_pieces(
    policy: Policy, window: Window, threads: int, max_regions: int, progress: Progress = unwatched
) -> tuple[Polygons, Array]:
    """A window's regions as pieces whose values are the network's output, and their patterns."""
    plane = window_plane(policy, window)
    stack, divisors = stacked_with_output(policy.network, plane)
    require_cuttable(policy.network, stack, plane, "Only its sampled map can be trusted.")
    pieces, patterns = cut_square(stack, threads, max_regions, progress, len(divisors))
    unscale(pieces, divisors)
    return pieces, patterns


def on_window(in_square: Polygons, window: Window) -> Polygons:
    """Stretch polygons that tile the square over a window, and drop any values."""
    polygons = on_rectangle(in_square, window.x, window.y)
    return rectangles_of(intervals_of(polygons, window)) if window.is_line else polygons


def _refuse_if_hopeless(network: StackedNetwork, max_regions: int, threads: int) -> None:
    """Spare the user a long wait for a refusal that is certain to come."""
    estimate = low_estimate(network, max_regions, threads)
    if estimate > 1.25 * max_regions:
        raise _too_many(f"an estimated {estimate:,.0f} regions or more, against a limit of {max_regions:,}")
    n_bytes = estimate * (network.n_bits / 8 + _BYTES_PER_REGION)
    require_memory(n_bytes, f"too many regions: {estimate:,.0f} or more", f"{_REMEDY}.")


def _too_many(how_many: str) -> LimitError:
    return LimitError(
        f"too many regions: the window holds {how_many}. "
        f"{_REMEDY}, or raise the limit with --max-regions (max_regions= in Python)."
    )
