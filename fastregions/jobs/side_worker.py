"""A second process that takes some work off a command's hands, so that two cores are busy."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from ..errors import FastRegionsError
from ..support.progress import Progress, unwatched
from ..support.threads import thread_count
from .worker_process import TaskReport, WorkerProcess, WorkerTask, with_notices_logged

Item = TypeVar("Item")
Result = TypeVar("Result")


class SideTask(Protocol):
    """Picklable work with a picklable result."""

    def run(self, threads: int, progress: Progress = unwatched) -> Any: ...


class _Imports(NamedTuple):
    modules: Sequence[str]

    def run(self, threads: int) -> None:
        for name in self.modules:
            import_module(name)


class SideWorker:
    """Use it in a `with` block, and make it early: it imports `modules` while it waits for its task.

    If there is only one core, or if the process dies, the task is run in this process instead.
    """

    def __init__(self, modules: Sequence[str]) -> None:
        self._process = None
        if thread_count() > 1:
            self._process = WorkerProcess(threads=1)
            self._process.submit(_Imports(modules))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if self._process and error_type:
            self._process.kill()
        elif self._process:
            self._process.dismiss()

    def start(self, task: SideTask) -> Callable[[Progress], Any]:
        """Start a task. Returns a function that waits for its result, and raises any error.

        That function reports progress only if it has to run the task in this process.
        """
        future = self._submit(task)

        def finish(progress: Progress) -> Any:
            if future is None or future.exception():
                return task.run(thread_count(), progress)
            report = with_notices_logged(future.result())
            if report.error:
                raise FastRegionsError(report.error)
            return report.result

        return finish

    def map(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        task_for: Callable[[list[Item]], WorkerTask],
    ) -> Iterator[Result]:
        """Like `map`. This process takes items from the front, and the other from the back, until they meet.

        The task that `task_for` makes of some items must return the list of what `work` would. If it fails,
        those items are done here, so that any error is raised as usual.
        """
        waiting = deque(items)
        shares: list[tuple[list[Item], Future[TaskReport] | None]] = []
        future = None
        while waiting:
            # With a third of the rest, the other process is done before this one runs out of items.
            if self._process and len(waiting) >= 3 and (future is None or future.done()):
                share = [waiting.pop() for _ in range(len(waiting) // 3)][::-1]
                future = self._submit(task_for(share))
                shares.append((share, future))
            yield work(waiting.popleft())
        for share, future in reversed(shares):
            if future is None or future.exception() or future.result().error:
                yield from map(work, share)
            else:
                yield from with_notices_logged(future.result()).result

    def _submit(self, task: WorkerTask) -> Future[TaskReport] | None:
        if self._process:
            with suppress(RuntimeError):  # It has died.
                return self._process.submit(task)
        return None
