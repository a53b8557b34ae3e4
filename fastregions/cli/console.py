"""The terminal: notices and progress on stderr, and a stdout that takes any text.

Text from users, such as a file's name, is never read as Rich's markup.
"""

import codecs
import io
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import FastRegionsError
from ..support.text import printable

_PLAIN_PROGRESS_SECONDS = 5
_IN_ASCII = str.maketrans({"→": "->", "±": "+/-", "×": "x", "÷": "/", "²": "^2"})


class NoticePrinter(logging.Handler):
    """Prints the library's log on stderr, and never repeats a message."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._seen:
            self._seen.add(message)
            prefix = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}.get(record.levelno, "")
            print(prefix + printable(message), file=sys.stderr)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Yields `update(share done, note="")`. Without a terminal, long work prints a line now and then."""
    if not sys.stderr.isatty():
        shown_at = time.monotonic()

        def log(done: float, note: str = "") -> None:
            nonlocal shown_at
            if time.monotonic() - shown_at > _PLAIN_PROGRESS_SECONDS:
                shown_at = time.monotonic()
                print(f"{title}: {done:.0%} {note}".rstrip(), file=sys.stderr)

        yield log
        return
    from rich import console, progress  # noqa: PLC0415 (it is slow to import, and only a terminal needs it)

    columns = (
        progress.TextColumn(title),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
    )
    stderr = console.Console(stderr=True)
    with progress.Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda done, note="": bar.update(task, completed=done, description=note)


def _spell_in_ascii(error: UnicodeError) -> tuple[str, int]:
    """The codec error handler for characters that stdout's encoding lacks."""
    assert isinstance(error, UnicodeEncodeError)
    letters = error.object[error.start : error.end]
    return letters.translate(_IN_ASCII).encode("ascii", "backslashreplace").decode(), error.end


def prepare_stdout() -> None:
    """Let stdout take any text, whatever its encoding, and make it report a write that falls short."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("fastregions", _spell_in_ascii)
        sys.stdout.reconfigure(errors="fastregions")
        # With PYTHONUNBUFFERED, Python ignores a short write. A line-buffered stream reports it.
        if isinstance(sys.stdout.buffer, io.FileIO) and sys.stdout is sys.__stdout__:
            sys.stdout = open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, "fastregions", closefd=False)  # noqa: SIM115


class FailedFiles(set[Path]):
    """The input files that failed. `attempt` reports a failure, and lets the command go on to the others."""

    @contextmanager
    def attempt(self, file: Path) -> Iterator[None]:
        try:
            yield
        except FastRegionsError as error:
            logging.getLogger("fastregions").error("%s", error)
            self.add(file)
