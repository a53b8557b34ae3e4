"""Notices and progress, which go to stderr. Users' text is never read as markup."""

import codecs
import io
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from ..errors import FastRegionsError
from ..support.text import printable

_PLAIN_PROGRESS_SECONDS = 5
_IN_ASCII = {"→": "->", "±": "+/-", "×": "x", "÷": "/", "²": "^2"}


class Notices(logging.Handler):
    """Shows each of the library's messages once."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._seen:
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
    columns = (
        TextColumn(title),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda done, note="": bar.update(task, completed=done, description=note)


def _plain_spelling(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    letters = error.object[error.start : error.end]
    return "".join(_IN_ASCII.get(letter) or ascii(letter)[1:-1] for letter in letters), error.end


def prepare_stdout() -> None:
    """Let it take any text, whatever its encoding, and have it report a write that falls short."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("fastregions", _plain_spelling)
        sys.stdout.reconfigure(errors="fastregions")
        if isinstance(sys.stdout.buffer, io.FileIO) and sys.stdout is sys.__stdout__:  # PYTHONUNBUFFERED
            sys.stdout = open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, "fastregions", closefd=False)  # noqa: SIM115


class Failures(set[Path]):
    """The files that couldn't be read. Each is reported, and the others go on."""

    @contextmanager
    def attempt(self, file: Path) -> Iterator[None]:
        try:
            yield
        except FastRegionsError as error:
            logging.getLogger("fastregions").error("%s", error)
            self.add(file)
