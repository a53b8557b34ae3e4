"""Limits set above real use, so that a slip is refused at once."""

import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..errors import LimitError

if sys.platform != "win32":
    import resource

MAX_SIDE = 131_072
MAX_REGIONS = 20_000_000
MAX_CHECKPOINT_BYTES = 2 * 1024**3
MAX_EPISODES = MAX_STEPS = 100_000
DESCENTS = 20_000  # for an estimate of a box's regions
MAX_PIECES = 5_000_000
_NEVER_REFUSED = 32 * 2**20  # bytes
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache  # reading these files would add a tenth to a 4096² map's time
def _group_limit(own_groups: Path, groups: Path) -> float:
    """The memory limit of a container or SLURM job: the lowest of this process's cgroup and its parents."""
    limits = [math.inf]
    with suppress(OSError):
        for line in own_groups.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:  # cgroup v2
                root, name = groups, "memory.max"
            elif "memory" in controllers.split(","):  # cgroup v1
                root, name = groups / "memory", "memory.limit_in_bytes"
            else:
                continue
            inner = Path(group.lstrip("/"))
            for folder in (inner, *inner.parents):
                with suppress(OSError, ValueError):  # absent, or "max"
                    limits.append(int((root / folder / name).read_text()))
    return min(limits)


def _address_space_left() -> float:
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return math.inf
    with suppress(OSError):
        limit -= int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    return limit


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse at once what would not fit in memory, instead of letting the system kill the process later."""
    if n_bytes < _NEVER_REFUSED or sys.platform == "win32":
        return
    memory, whose = min(
        (os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "this machine has"),
        (_group_limit(_OWN_GROUPS, _GROUPS), "this job's control group allows"),
        (_address_space_left(), "ulimit -v leaves"),
    )
    if n_bytes > 0.9 * memory:
        raise LimitError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, and {whose} {memory / 2**30:,.1f} GiB "
            f"of memory. {remedy}"
        )


def require_checkpoint_size(n_bytes: int, limit: int) -> None:
    if n_bytes > limit:
        raise LimitError(
            f"it unpacks to {n_bytes:,} bytes, over the limit of {limit:,}. "
            "If you trust the file, raise the limit with --max-bytes (max_bytes= in Python)."
        )
