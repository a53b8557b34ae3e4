"""Keep the threads of NumPy's BLAS asleep, just before a kernel needs all the cores.

After even a small matrix product, those threads spin for a tenth of a second in wait for the next one.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The limit holds for the whole process. If two calls overlapped, the second would restore the first's limit.
_limiting = threading.Lock()


@cache
def _blas_libraries() -> Any:
    """Finding them takes milliseconds, so it is done once."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas_libraries().limit(limits=1):
            yield
    finally:
        _limiting.release()
