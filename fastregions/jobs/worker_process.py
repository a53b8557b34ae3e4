"""A process that runs tasks for this one, and the reports that come back from it."""

import gc
import logging
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, Protocol

from loky import ProcessPoolExecutor
from loky.backend import resource_tracker

from ..errors import FastRegionsError

_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# How many new objects start a garbage collection: while a worker imports, and afterwards.
_EARLY_GC_THRESHOLD, _USUAL_GC_THRESHOLD = 100_000, gc.get_threshold()[0]
_log = logging.getLogger("fastregions")


class WorkerTask(Protocol):
    """Picklable work that resumes when it is run again."""

    def run(self, threads: int) -> Any: ...


class TaskReport(NamedTuple):
    """What comes back from a worker: the task's result, or else why it failed."""

    result: Any = None
    error: str | None = None
    notices: Sequence[tuple[int, str]] = ()  # the level and text of each message that it logged


class WorkerProcess:
    """A pool of one process, so that if the process dies, we know which task it was running."""

    def __init__(self, threads: int) -> None:
        _quieten_loky()
        variables = dict.fromkeys(_BLAS_THREADS, "1")
        variables.update(FASTREGIONS_THREADS=str(threads), PYTHONFAULTHANDLER="")
        self._pool = ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),), env=variables)
        self._threads = threads

    def submit(self, task: WorkerTask) -> Future[TaskReport]:
        """The first task starts the process. If that has died, this or the future raises a RuntimeError."""
        with _interrupts_blocked():
            future: Future[TaskReport] = self._pool.submit(_run_in_worker, task, self._threads)
        return future

    def dismiss(self) -> None:
        """Let an idle worker exit. This doesn't wait for that, so many can exit at once."""
        self._pool.shutdown(wait=False)

    def kill(self) -> None:
        self._pool.shutdown(kill_workers=True)


def with_notices_logged(report: TaskReport) -> TaskReport:
    """Log here what the worker logged."""
    for level, message in report.notices:
        _log.log(level, message)  # `each_notice_once` tells notices apart by this argument.
    return report


class _NoticeCollector(logging.Handler):
    """Keeps one thread's notices, to be shown by the process that has the terminal."""

    def __init__(self) -> None:
        super().__init__()
        self.notices: dict[tuple[int, str], None] = {}  # an ordered set
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.notices[record.levelno, record.getMessage()] = None


def run_and_report(task: WorkerTask, threads: int) -> TaskReport:
    """This is what a worker runs."""
    collector = _NoticeCollector()
    _log.setLevel(logging.INFO)
    _log.addHandler(collector)
    try:
        return TaskReport(task.run(threads), None, list(collector.notices))
    except FastRegionsError as error:
        return TaskReport(error=str(error))
    except Exception as error:
        return TaskReport(error=f"unexpected {type(error).__name__}: {error}")
    finally:
        _log.removeHandler(collector)


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit when the parent does. An orphan would hold its output's lock."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.05)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    gc.set_threshold(_EARLY_GC_THRESHOLD)


def _run_in_worker(task: WorkerTask, threads: int) -> TaskReport:
    report = run_and_report(task, threads)
    _freeze_imports()
    return report


@cache
def _freeze_imports() -> None:
    """What the first task imported is never garbage. Searching it would slow later tasks, and the exit."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(_USUAL_GC_THRESHOLD)


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A worker that starts in this block inherits the mask, so Ctrl-C can't make it print a traceback."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@cache
def _quieten_loky() -> None:
    """Loky warns when it renews a worker that has grown, and tidies up after a kill. Neither is a fault."""
    warnings.filterwarnings("ignore", module="loky")
    sys.warnoptions.append("ignore")  # The processes that tidy up are started with these options.
    try:
        resource_tracker.ensure_running()
        multiprocessing.resource_tracker.ensure_running()
    finally:
        sys.warnoptions.pop()
