"""Share a binary tree of cuts among threads.

A node is named by its *path*: a byte for each split above it, 0 for the negative side and 1 for the positive.
A task walks a subtree depth first. When its buffers fill, it hands back what is left as new subtrees, which
any idle thread may take.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple, Protocol, TypeVar


class Subtree(NamedTuple):
    """The nodes from `path` on, in depth-first order, that lie under its ancestor at depth `root_depth`."""

    path: bytes
    root_depth: int


class _PartialWalk(Protocol):
    @property
    def rest(self) -> list[Subtree]: ...


Result = TypeVar("Result", bound=_PartialWalk)
WHOLE_TREE = Subtree(b"", 0)


def remaining_subtrees(path: bytes, root_depth: int) -> list[Subtree]:
    """What is left of a walk that stopped at `path`: the largest unvisited branch, and all the others."""
    fork = path.find(0, root_depth)  # the highest split whose positive side is still to come
    if fork < 0:
        return [Subtree(path, root_depth)]
    return [Subtree(path[:fork] + b"\1", fork + 1), Subtree(path, fork + 1)]


def results_after(
    first: Result,
    run: Callable[[Subtree], Result],
    threads: int,
    report_idleness: Callable[[bool], None] = lambda is_any_idle: None,
) -> Iterator[Result]:
    """Yield `first`, and then, in any order, the result of `run` on every subtree in a result's `rest`.

    `run` must be safe to call from that many threads. `report_idleness` is told whether any of them is
    without work, so that it can have the tasks end early and share theirs.
    """
    subtrees = list(first.rest)
    yield first
    while subtrees and threads == 1:
        result = run(subtrees.pop())
        subtrees += result.rest
        yield result
    if not subtrees:
        return
    finished: SimpleQueue[Future[Result]] = SimpleQueue()
    pool = ThreadPoolExecutor(threads)
    n_running = 0
    try:
        while subtrees or n_running:
            report_idleness(n_running + len(subtrees) < threads)
            for subtree in subtrees:
                pool.submit(run, subtree).add_done_callback(finished.put)
                n_running += 1
            result = finished.get().result()
            n_running -= 1
            subtrees = result.rest
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
