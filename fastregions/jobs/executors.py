"""Run the tasks of a batch or study in local worker processes, or on a Dask cluster."""

import logging
import math
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

from loky import ProcessPoolExecutor
from loky.backend import resource_tracker

from ..errors import FastRegionsError, SettingsError, missing_extra
from ..support.option_tables import OptionTable, option
from ..support.threads import thread_count

_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_DIED = "its worker died twice, the second time with no other task running. It may need more memory."
_CONNECT_SECONDS = 20
_QUIET_SECONDS = 2  # After this long without a result, check whether the cluster has any workers.
_log = logging.getLogger("fastregions")


class WorkerTask(Protocol):
    """Picklable work that resumes when it is run again."""

    def run(self, threads: int) -> Any: ...


AnyTask = TypeVar("AnyTask", bound=WorkerTask)


@dataclass(frozen=True)
class Workers(OptionTable):
    jobs: int | None = option(None, "Cores to use; all by default.", bounds=(1, math.inf))
    scheduler: str | None = option(None, "Run on this Dask scheduler instead.", metavar="ADDRESS")


class TaskReport(NamedTuple):
    """What comes back from a worker: the task's result, or else why it failed."""

    result: Any = None
    error: str | None = None
    notices: Sequence[tuple[int, str]] = ()  # the level and text of each message that it logged


def run_tasks(tasks: Sequence[AnyTask], workers: Workers) -> Iterator[tuple[AnyTask, TaskReport]]:
    """Yield each task with its report as it finishes. A task whose worker dies is tried once more."""
    with ExitStack() as stack:
        if workers.scheduler:
            run = partial(_run_on_dask, client=stack.enter_context(_connect(workers.scheduler)))
        else:
            run = partial(_run_locally, cores=thread_count(workers.jobs))
        suspects = []
        for task, report in run(tasks):
            if report is None:
                suspects.append(task)
            else:
                yield task, _with_notices_logged(report)
        # A task can bring down others, by sharing a Dask worker or using up memory, so retry each alone.
        for suspect in suspects:
            for task, report in run([suspect]):
                yield task, _with_notices_logged(report or TaskReport(error=_DIED))


def _with_notices_logged(report: TaskReport) -> TaskReport:
    for level, message in report.notices:
        _log.log(level, "%s", message)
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


def _work(task: WorkerTask, threads: int) -> TaskReport:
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


def _new_worker(threads: int) -> Any:
    """A pool of one process, so that if the process dies, we know which task it was running."""
    variables = dict.fromkeys(_BLAS_THREADS, "1")
    variables.update(FASTREGIONS_THREADS=str(threads), PYTHONFAULTHANDLER="")
    return ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),), env=variables)


def _run_locally(tasks: Sequence[AnyTask], cores: int) -> Iterator[tuple[AnyTask, TaskReport | None]]:
    """Yield each task as it ends. Its report is None if its worker died."""
    _quieten_loky()
    n_workers = min(cores, len(tasks))
    threads = max(1, min(cores, thread_count()) // max(1, n_workers))  # Spare cores become threads.
    waiting = deque(tasks)
    idle = [_new_worker(threads) for _ in range(n_workers)]
    running: dict[Future[TaskReport], tuple[Any, AnyTask]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                worker = idle.pop()
                try:
                    with _interrupts_blocked():
                        future = worker.submit(_work, waiting[0], threads)
                        running[future] = worker, waiting.popleft()
                except RuntimeError:  # The worker died between tasks.
                    idle.append(_new_worker(threads))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, task = running.pop(future)
                died = future.exception() is not None
                idle.append(_new_worker(threads) if died else worker)
                yield task, None if died else future.result()
    finally:
        for worker in idle + [worker for worker, _ in running.values()]:
            worker.shutdown(kill_workers=bool(running))


def _connect(address: str) -> Any:
    try:
        from distributed import Client  # noqa: PLC0415 (an extra)
    except ImportError:
        raise missing_extra("--scheduler", "dask") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # Each transport fails in its own way.
        is_tls = address.startswith("tls:")
        remedy = "Give its certificates in Dask's configuration." if is_tls else "Check the address."
        raise SettingsError(
            f"can't reach a Dask scheduler there ({error}).", source=address, remedy=remedy
        ) from None


def _run_on_dask(tasks: Sequence[AnyTask], client: Any) -> Iterator[tuple[AnyTask, TaskReport | None]]:
    """Yield each task as it ends. Its report is None if its worker died."""
    from distributed import KilledWorker  # noqa: PLC0415 (an extra)

    ended: SimpleQueue[Any] = SimpleQueue()
    # Each gets one thread, because Dask already runs as many tasks as a worker has cores.
    submitted = {client.submit(_work, task, 1, pure=False): task for task in tasks}
    for future in submitted:
        future.add_done_callback(ended.put)
    warned = False
    while submitted:
        try:
            future = ended.get(timeout=_QUIET_SECONDS)
        except Empty:
            if not warned and client.status == "running" and not client.nthreads():
                warned = True
                address = client.scheduler.address
                _log.warning("%s: the scheduler has no workers. Waiting for some to join.", address)
            continue
        try:
            report = future.result()
        except KilledWorker:
            report = None
        except Exception as error:
            report = TaskReport(
                error=f"the cluster couldn't finish its run ({type(error).__name__}: {error})"
            )
        yield submitted.pop(future), report
