"""The entry point. Commands import what they need when they run, so that `--help` is instant."""

import _thread
import atexit
import gc
import logging
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

from ..errors import FastRegionsError
from ..version import __version__
from . import mapping, rendering, statistics, training
from .console import Notices
from .options import MisuseError, option

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(training.demo)
app.command()(training.train)
app.command()(mapping.inspect)
app.command("map")(mapping.map_command)
app.command()(mapping.batch)
app.command()(statistics.stats)
app.command()(rendering.render)
app.command()(statistics.compare)
app.command()(training.study)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fastregions {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, option("Show the version.", "--version", callback=_show_version, is_eager=True)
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


def main(arguments: list[str] | None = None) -> None:
    log, notices = logging.getLogger("fastregions"), Notices()
    # Most objects come from imports, and sweeping them again and again slows a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.unraisablehook = _keep_interrupt
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    try:
        app(arguments, prog_name="fastregions")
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
