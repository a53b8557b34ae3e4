"""`fastregions batch`. Its options and its work are in jobs/batch.py, which `fr.batch` shares."""

from collections import Counter
from typing import Annotated

import typer

from ..jobs.batch import SUMMARY_FILE, BatchOptions, run_batch
from .console import progress_bar
from .terminal_tables import print_table


def batch_command(
    inputs: Annotated[
        list[str], typer.Argument(help="Folders, files or quoted globs.", metavar="DIR|GLOB...")
    ],
    options: BatchOptions,
) -> None:
    """Map every policy under some folders. Run it again to resume, or to add new epochs."""
    with progress_bar("Mapping") as update:
        rows = run_batch(inputs, options, update)
    counts = Counter(row["status"] for row in rows)
    totals = {status: counts[status] for status in ("mapped", "unchanged", "failed")}
    print_table([{**totals, "summary": str(options.output / SUMMARY_FILE)}])
    if counts["failed"]:
        raise typer.Exit(1)
