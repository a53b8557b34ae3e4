"""A policy's regions in a box, and those of them that its episodes visit."""

from typing import Any

import numpy as np

from .. import mapping
from ..episodes.trajectories import Trajectories
from ..policy.policy import Policy
from ..space.box import Box
from ..support.progress import Progress, unwatched
from .visits import distinct_per_episode


def box_visits(policy: Policy, box: Box, played: Trajectories | None, n_regions: float) -> dict[str, Any]:
    """Only states inside the box count. A box with a fixed axis holds almost none, so it gets no numbers."""
    if played is None or len(box.free_axes) < policy.state_dim:
        return dict.fromkeys(("visited", "visited_std", "ratio", "share_inside"))
    is_inside = box.contains(played.states)
    counts = distinct_per_episode(policy, played, is_inside, unwatched)
    return {
        "visited": float(np.mean(counts)),
        "visited_std": float(np.std(counts)),
        "ratio": float(np.mean(counts)) / n_regions,
        "share_inside": float(is_inside.mean()),
    }


def box_row(
    policy: Policy,
    box: Box,
    played: Trajectories | None,
    threads: int,
    max_regions: int,
    progress: Progress = unwatched,
) -> dict[str, Any]:
    n_regions = mapping.count_box(policy, box, threads, max_regions, progress)
    return {"n_regions": n_regions} | box_visits(policy, box, played, n_regions)
