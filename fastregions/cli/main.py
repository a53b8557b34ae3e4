"""The entry point."""

import _thread
import atexit
import gc
import logging
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from ..errors import FastRegionsError
from ..version import __version__
from .console import Notices, prepare_stdout
from .flags import MisuseError, flag, with_tables

# Each command's module and function.
_COMMANDS = {
    "demo": ("train_command", "demo"),
    "train": ("train_command", "train"),
    "inspect": ("inspect_command", "inspect"),
    "map": ("map_command", "map_command"),
    "batch": ("batch_command", "batch"),
    "slices": ("slices_command", "slices"),
    "count": ("count_command", "count"),
    "stats": ("stats_command", "stats"),
    "render": ("render_command", "render"),
    "compare": ("stats_command", "compare"),
    "control": ("control_command", "control_command"),
    "export": ("control_command", "export"),
    "study": ("train_command", "study"),
}


def build_app(wanted: str | None = None) -> typer.Typer:
    """With the command `wanted` alone, if there is one, so that it doesn't wait for the others' imports."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module, function = _COMMANDS[str(name)]
        app.command(name)(with_tables(getattr(import_module(f".{module}", __package__), function)))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fastregions {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, flag("Show the version.", "--version", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """See how a reinforcement-learning policy divides its state space."""


def _keep_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finaliser. Deliver it again, once outside."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    again = threading.Timer(0.01, _thread.interrupt_main)
    again.daemon = True
    with suppress(RuntimeError):  # already exiting
        again.start()


def _flush_results() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        sys.stdout = None  # or Python would try again as it exits, and complain
        if not isinstance(error, BrokenPipeError):
            raise


def _with_axes_paired(arguments: list[str]) -> list[str]:
    """A flag takes a fixed number of values, and `--axes` takes two."""
    paired = []
    for before, argument in zip(["", *arguments], arguments):
        if argument.lower() == "--axes=auto":
            paired += ["--axes", "auto", "auto"]
        else:
            paired += [argument] * (1 + ((before, argument.lower()) == ("--axes", "auto")))
    return paired


def main(arguments: list[str] | None = None) -> None:
    log, notices = logging.getLogger("fastregions"), Notices()
    # Most objects come from imports, and sweeping them again and again slows a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.unraisablehook = _keep_interrupt
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    prepare_stdout()
    try:
        arguments = sys.argv[1:] if arguments is None else arguments
        try:
            build_app(next(iter(arguments), None))(_with_axes_paired(arguments), prog_name="fastregions")
        finally:
            _flush_results()
    except FastRegionsError as error:
        log.error("%s", error)
        sys.exit(2 if isinstance(error, MisuseError) else 1)
    except MemoryError:
        log.error("out of memory. Use a smaller window or resolution, or --method sample.")
        sys.exit(1)
    except OSError as error:
        log.error(
            "%s: %s. Check the path, its permissions and the free space.",
            error.filename or "output",
            error.strerror,
        )
        sys.exit(1)
    finally:
        log.removeHandler(notices)
