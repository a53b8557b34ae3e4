"""`fastregions study`: run the experiments of train/study, and print their verdicts."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from ..jobs.executors import Workers
from ..support.option_tables import OptionTable, option
from ..support.text import printable
from ..train.study.experiments import SHIPPED, load_experiments
from .common_options import output_option
from .console import progress_bar
from .terminal_tables import print_table

_HEADINGS = {
    "experiment": "experiment",
    "claim": "finding",
    "all": "all seeds",
    "learned": "seeds that learned",
}


@dataclass(frozen=True, kw_only=True)
class StudyOptions(OptionTable):
    output: Path = output_option("The folder for runs, figures and the report.", "DIR")
    workers: Workers
    seeds: str | None = option(None, "Seeds in place of the study's own, like 0-4.")
    epochs: int | None = option(None, "Epochs in place of the study's own.", bounds=(1, math.inf))
    keep_maps: bool = option(False, "Also write each seed's maps.h5.")
    force: bool = option(False, "Train again, even what is finished.")


def study_command(
    name: Annotated[str, typer.Argument(help=f"{', '.join(SHIPPED)} or all.", metavar="NAME|FILE.toml")],
    options: StudyOptions,
) -> None:
    """Train and measure many networks, then report on each finding. Run it again to resume."""
    from ..train.study.study_runner import run_study  # noqa: PLC0415 (it loads matplotlib)

    overrides = {"seeds": options.seeds, "epochs": options.epochs}
    experiments = load_experiments(
        name, {key: value for key, value in overrides.items() if value is not None}
    )
    with progress_bar("Studying") as update:
        verdicts, is_complete = run_study(
            experiments, options.output, options.keep_maps, options.workers, options.force, update
        )
    print_table(verdicts, _HEADINGS)
    print(printable(options.output / "report.md"))
    if not is_complete:
        raise typer.Exit(1)
