"""Where the tasks of a batch or study run: in local worker processes, or on a Dask cluster."""

import logging
import math
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

from loky import ProcessPoolExecutor
from loky.backend import resource_tracker

from ..errors import FastRegionsError, SettingsError, missing_extra
from ..support.option_tables import check_table, option
from ..support.threads import thread_count

_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_DIED = "the worker died twice, perhaps out of memory. Run the command again, with fewer --jobs."
_CONNECT_SECONDS, _QUIET_SECONDS = 20, 2
_log = logging.getLogger("fastregions")


class Task(Protocol):
    """Picklable work that resumes when it is run again."""

    def run(self, threads: int) -> Any: ...


AnyTask = TypeVar("AnyTask", bound=Task)


@dataclass(frozen=True)
class Workers:
    jobs: int | None = option(None, "Cores to use; all by default.", bounds=(1, math.inf))
    scheduler: str | None = option(None, "Run on this Dask scheduler instead.", metavar="ADDRESS")

    def __post_init__(self) -> None:
        check_table(self)


class Report(NamedTuple):
    result: Any = None
    error: str | None = None
    notices: Sequence[tuple[int, str]] = ()


def run_tasks(tasks: Sequence[AnyTask], workers: Workers) -> Iterator[tuple[AnyTask, Report]]:
    """Each task with its report, as they finish. Workers' notices are logged here."""
    reports = (
        _run_on_dask(tasks, workers.scheduler) if workers.scheduler else _run_locally(tasks, workers.jobs)
    )
    for task, report in reports:
        for level, message in report.notices:
            _log.log(level, "%s", message)
        yield task, report


class _Collector(logging.Handler):
    """Keeps one thread's notices, to be shown by the process that has the terminal."""

    def __init__(self) -> None:
        super().__init__()
        self.notices: dict[tuple[int, str], None] = {}
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.notices[record.levelno, record.getMessage()] = None


def _work(task: Task, threads: int) -> Report:
    log, collector = logging.getLogger("fastregions"), _Collector()
    log.setLevel(logging.INFO)
    log.addHandler(collector)
    try:
        return Report(task.run(threads), None, list(collector.notices))
    except FastRegionsError as error:
        return Report(error=str(error))
    except Exception as error:
        return Report(error=f"unexpected {type(error).__name__}: {error}")
    finally:
        log.removeHandler(collector)


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and don't outlive it: an orphan would hold its output's lock."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.05)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker started inside inherits the mask, so Ctrl-C can't make it print a traceback as it starts."""
    mask = getattr(signal, "pthread_sigmask", lambda how, signals: ())
    before = mask(getattr(signal, "SIG_BLOCK", 0), {signal.SIGINT})
    try:
        yield
    finally:
        mask(getattr(signal, "SIG_SETMASK", 0), before)


@cache
def _quieten_loky() -> None:
    """It warns when it renews a worker that has grown, and when it tidies up after a kill.

    Neither is a fault.
    """
    warnings.filterwarnings("ignore", module="loky")
    sys.warnoptions.append("ignore")  # which the helper that tidies up is started with
    try:
        resource_tracker.ensure_running()
        multiprocessing.resource_tracker.ensure_running()
    finally:
        sys.warnoptions.pop()


def _run_locally(tasks: Sequence[AnyTask], jobs: int | None) -> Iterator[tuple[AnyTask, Report]]:
    """`jobs` is the number of cores to use. With fewer tasks than that, each gets several threads."""
    _quieten_loky()
    cores = thread_count(jobs)
    threads = max(1, min(cores, thread_count()) // max(1, min(cores, len(tasks))))

    # One process to a pool, so that a death is pinned on the task that was running.
    def new_pool() -> Any:
        variables = dict.fromkeys(_BLAS_THREADS, "1") | {
            "FASTREGIONS_THREADS": str(threads),
            "PYTHONFAULTHANDLER": "",
        }
        return ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),), env=variables)

    waiting = [(task, False) for task in reversed(tasks)]
    idle = [new_pool() for _ in range(min(cores, len(tasks)))]
    running: dict[Future[Report], tuple[Any, AnyTask, bool]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                pool, (task, retried) = idle.pop(), waiting.pop()
                try:
                    with _interrupts_held():
                        running[pool.submit(_work, task, threads)] = pool, task, retried
                except RuntimeError:  # it died between tasks
                    idle.append(new_pool())
                    waiting.append((task, retried))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool, task, retried = running.pop(future)
                died = future.exception() is not None
                idle.append(new_pool() if died else pool)
                if died and not retried:
                    waiting.append((task, True))
                else:
                    yield task, Report(error=_DIED) if died else future.result()
    finally:
        for pool in idle + [pool for pool, _, _ in running.values()]:
            pool.shutdown(kill_workers=bool(running))


def _run_on_dask(tasks: Sequence[AnyTask], address: str) -> Iterator[tuple[AnyTask, Report]]:
    try:
        from distributed import Client  # noqa: PLC0415 (an extra)
    except ImportError:
        raise missing_extra("--scheduler", "dask") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # each transport fails in its own way
        remedy = (
            "Give its certificates in Dask's configuration."
            if address.startswith("tls:")
            else "Check the address."
        )
        raise SettingsError(f"{address}: can't reach a Dask scheduler there ({error}). {remedy}") from None
    with client:
        suspects = []
        for task, report in _finish_on(client, tasks):
            if report is None:
                suspects.append(task)
            else:
                yield task, report
        # Dask blames every task that was on a worker when it died. Alone, only the guilty die again.
        for suspect in suspects:
            for task, report in _finish_on(client, [suspect]):
                yield (
                    task,
                    report or Report(error="it kills the worker that runs it, perhaps for lack of memory."),
                )


def _finish_on(client: Any, tasks: Sequence[AnyTask]) -> Iterator[tuple[AnyTask, Report | None]]:
    """Each task as it ends, with no report if its worker died."""
    ended: SimpleQueue[Any] = SimpleQueue()
    # One thread each: Dask already runs as many tasks as a worker has cores.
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
                _log.warning(
                    "%s: the scheduler has no workers. Waiting for some to join.", client.scheduler.address
                )
            continue
        task = submitted.pop(future)
        try:
            report = future.result()
        except Exception as error:
            cause = type(error).__name__
            report = (
                None
                if cause == "KilledWorker"
                else Report(error=f"the cluster couldn't finish its run ({cause}: {error})")
            )
        yield task, report
