"""Hold back log messages that would only repeat themselves, or confuse."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

_log = logging.getLogger("fastregions")


def each_notice_once() -> AbstractContextManager[None]:
    """In this thread, show only the first message of each format string, whichever file it names."""
    seen = set()

    def is_new(record: logging.LogRecord) -> bool:
        repeated = record.msg in seen
        seen.add(record.msg)
        return not repeated

    return _filtered(is_new)


def no_notices() -> AbstractContextManager[None]:
    """In this thread, show no messages. This is for trying out settings that the user didn't give."""
    return _filtered(lambda record: False)


@contextmanager
def _filtered(allows: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    thread = threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        return record.thread != thread or allows(record)

    _log.filters.insert(0, passes)  # The innermost runs first, so a silenced message doesn't count as seen.
    try:
        yield
    finally:
        _log.removeFilter(passes)
