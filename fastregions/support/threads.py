"""Threads for `nogil` kernels.

A pool lives for one call. Nothing is shared between calls or left behind, which makes mapping
safe from several threads, after fork and beside torch.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from .option_tables import checked_number

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(requested: int | None = None) -> int:
    """The number requested. Without one, the environment variables decide, and then the available cores."""
    if requested is not None:
        return int(checked_number("threads", requested, 1, math.inf))
    for name in ("FASTREGIONS_THREADS", "NUMBA_NUM_THREADS"):
        value = os.environ.get(name, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_order(work: Callable[[Item], Result], tasks: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, on threads, holding only a few results at a time."""
    if threads == 1:
        yield from map(work, tasks)
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
