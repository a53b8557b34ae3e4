"""Progress callbacks. Slow functions take one, and call it with the share of their work that is done."""

from collections.abc import Callable

Progress = Callable[[float], None]


def unwatched(done: float) -> None:
    """The default callback, which does nothing."""


def share_of(progress: Progress, before: float, size: float, total: float) -> Progress:
    """The callback for a part of the work that has `size`, and starts when `before` of `total` is done."""
    return lambda done: progress((before + size * done) / total)


def part_of(progress: Progress, index: int, count: int) -> Progress:
    """The callback for part `index` of `count` equal parts."""
    return share_of(progress, index, 1, count)
