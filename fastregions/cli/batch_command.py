"""`batch`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ..jobs.batch import run_batch
from ..jobs.executors import Workers
from ..jobs.map_options import MapOptions
from .console import progress_bar
from .flags import flag
from .terminal_tables import print_table


def batch(
    inputs: Annotated[
        list[str], typer.Argument(help="Folders, files or quoted globs.", metavar="DIR|GLOB...")
    ],
    output: Annotated[Path, flag("The folder for maps and summary.csv.", "--output", "-o", metavar="DIR")],
    options: MapOptions,
    workers: Workers,
    force: Annotated[bool, flag("Map again, even what is finished.", "--force")] = False,
    same_window: Annotated[
        bool, flag("One window for all, and the same episode starts.", "--same-window")
    ] = False,
) -> None:
    """Map every policy under some folders. Run it again to resume, or to add new epochs."""
    with progress_bar("Mapping") as update:
        rows = run_batch(inputs, output, options, workers, force, same_window, update)
    counts = Counter(row["status"] for row in rows)
    totals = {status: counts[status] for status in ("mapped", "unchanged", "failed")} | {
        "summary": str(output / "summary.csv")
    }
    print_table([totals], {key: key for key in totals})
    if counts["failed"]:
        raise typer.Exit(1)
