"""Arguments and options that many commands have, and the check on an output that they name."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import SettingsError
from ..support.atomic import refuse_existing, refuse_inputs
from ..support.option_tables import REQUIRED, option
from .flags import MisuseError

CheckpointArgument = Annotated[Path, typer.Argument(help="A saved policy.")]
MapFileArgument = Annotated[Path, typer.Argument(help="A map file.", metavar="FILE.h5")]
MapFilesArgument = Annotated[list[Path], typer.Argument(help="Map files.", metavar="FILE.h5...")]


def output_option(text: str, metavar: str, default: Any = REQUIRED) -> Any:
    return option(default, text, short="-o", metavar=metavar)


def force_option() -> Any:
    return option(False, "Replace existing output.")


def format_option(text: str = "CSV and JSON hold every measure.") -> Any:
    return option("table", text, choices=("table", "csv", "json"))


def threads_option() -> Any:
    return option(None, "Threads to use; one for each core by default.", bounds=(1, math.inf))


def check_outputs(
    outputs: Sequence[Path], inputs: Iterable[Path | None], force: bool, suffixes: Sequence[str] = ()
) -> None:
    """Before any work, refuse an output with the wrong suffix, one that is an input, or one that exists."""
    for path in outputs:
        if suffixes and path.suffix.lower() not in suffixes:
            raise MisuseError(
                f"its suffix doesn't name a format. Use one of: {', '.join(suffixes)}.", source=path
            )
    try:
        refuse_inputs(outputs, filter(None, inputs))
    except SettingsError as error:
        raise MisuseError(error.cause, source=error.source) from None
    for path in outputs:
        refuse_existing(path, force)
