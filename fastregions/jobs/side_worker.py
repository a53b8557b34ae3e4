"""A second process that takes one task off a command's hands, so that two cores are busy."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import NamedTuple, Protocol, Self

from ..errors import FastRegionsError
from ..support.progress import Progress, unwatched
from ..support.threads import thread_count
from .worker_process import TaskReport, WorkerProcess, with_notices_logged


class SideTask(Protocol):
    """Picklable work that writes its results to files."""

    def run(self, threads: int, progress: Progress = unwatched) -> None: ...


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

    @contextmanager
    def running(self, task: SideTask, progress: Progress) -> Iterator[None]:
        """Run the task while the block runs. When the block ends, wait for the task and raise any error.

        `progress` is called only after the block, and only if the task has to be run in this process.
        """
        future: Future[TaskReport] | None = None
        if self._process:
            with suppress(RuntimeError):  # It has died.
                future = self._process.submit(task)
        yield
        if future is None or future.exception():
            task.run(thread_count(), progress)
        elif error := with_notices_logged(future.result()).error:
            raise FastRegionsError(error)
