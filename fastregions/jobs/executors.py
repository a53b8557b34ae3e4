"""Run the tasks of a batch or study in local worker processes, or on a Dask cluster."""

import logging
import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from ..errors import SettingsError, missing_extra
from ..support.option_tables import OptionTable, option
from ..support.threads import thread_count
from .worker_process import TaskReport, WorkerProcess, WorkerTask, run_and_report, with_notices_logged

_DIED = "its worker died twice, the second time with no other task running. It may need more memory."
_CONNECT_SECONDS = 20
_QUIET_SECONDS = 2  # After this long without a result, check whether the cluster has any workers.
_log = logging.getLogger("fastregions")


AnyTask = TypeVar("AnyTask", bound=WorkerTask)


@dataclass(frozen=True)
class Workers(OptionTable):
    jobs: int | None = option(None, "Cores to use; all by default.", bounds=(1, math.inf))
    scheduler: str | None = option(None, "Run on this Dask scheduler instead.", metavar="ADDRESS")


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
                yield task, with_notices_logged(report)
        # A task can bring down others, by sharing a Dask worker or using up memory, so retry each alone.
        for suspect in suspects:
            for task, report in run([suspect]):
                yield task, with_notices_logged(report or TaskReport(error=_DIED))


def _run_locally(tasks: Sequence[AnyTask], cores: int) -> Iterator[tuple[AnyTask, TaskReport | None]]:
    """Yield each task as it ends. Its report is None if its worker died."""
    n_workers = min(cores, len(tasks))
    threads = max(1, min(cores, thread_count()) // max(1, n_workers))  # Spare cores become threads.
    waiting = deque(tasks)
    idle = [WorkerProcess(threads) for _ in range(n_workers)]
    running: dict[Future[TaskReport], tuple[WorkerProcess, AnyTask]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                worker = idle.pop()
                try:
                    future = worker.submit(waiting[0])
                    running[future] = worker, waiting.popleft()
                except RuntimeError:  # The worker died between tasks.
                    idle.append(WorkerProcess(threads))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, task = running.pop(future)
                died = future.exception() is not None
                idle.append(WorkerProcess(threads) if died else worker)
                yield task, None if died else future.result()
    finally:
        for worker in idle:
            worker.dismiss()
        for worker, _ in running.values():
            worker.kill()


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
    submitted = {client.submit(run_and_report, task, 1, pure=False): task for task in tasks}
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
