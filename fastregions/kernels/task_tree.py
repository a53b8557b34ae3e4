"""Share a cutting tree among threads.

A task is the nodes from `path` on, within its ancestor at depth `floor`. One that fills its buffers hands
back the rest as new tasks, so no thread waits while there is work.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple, Protocol, TypeVar


class Task(NamedTuple):
    path: bytes
    floor: int


class _Unfinished(Protocol):
    @property
    def rest(self) -> list[Task]: ...


Result = TypeVar("Result", bound=_Unfinished)
ROOT = Task(b"", 0)


def results_after(first: Result, run: Callable[[Task], Result], threads: int) -> Iterator[Result]:
    """`first`, then those of all that it left, in any order. `run` must be safe on that many threads."""
    tasks = list(first.rest)
    yield first
    while tasks and threads == 1:
        result = run(tasks.pop())
        tasks += result.rest
        yield result
    if not tasks:
        return
    finished: SimpleQueue[Future[Result]] = SimpleQueue()
    pool, running = ThreadPoolExecutor(threads), 0
    try:
        while tasks or running:
            for task in tasks:
                pool.submit(run, task).add_done_callback(finished.put)
            running += len(tasks) - 1
            result = finished.get().result()
            tasks = result.rest
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
