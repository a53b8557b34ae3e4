"""`batch`: map every policy under some folders, and write a summary."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import SettingsError
from ..support.atomic import clear_leftovers, refuse_inputs, write_file, writing
from ..support.option_tables import fill_table, table_fields
from ..support.progress import Progress, unwatched
from ..support.text import csv_text
from .batch_window import earlier_window, shared_window
from .discovery import find_runs
from .executors import Workers, run_tasks
from .job import COLUMNS, Job, Row
from .map_options import MapOptions

PathLike = str | os.PathLike[str]
_log = logging.getLogger("fastregions")


def batch(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    same_window: bool = False,
    **options: Any,
) -> list[Row]:
    """Map every policy under some folders, a map file to a run. Call it again to resume.

    Args:
        inputs: Folders, files and globs.
        output: The folder for the map files and `summary.csv`.
        jobs: Cores to use on this machine; all by default.
        scheduler: The address of a Dask scheduler to run on instead.
        force: Map again, even what is finished or was made with other settings.
        same_window: Map all on one window, and start their episodes from the same states.
        options: `window`; any flag of `fastregions map`, such as `x`, `axes`, `resolution` (1024), `method`,
            `env` or `max_regions`; and the arguments of `load_policy`.

    Returns:
        The rows of `summary.csv`. A policy that fails doesn't raise: its row has the status "failed".
    """
    if unknown := options.keys() - {entry.name for entry in table_fields(MapOptions)}:
        raise SettingsError(f"batch has no option {', '.join(sorted(unknown))}. See help(fastregions.batch).")
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    table, workers = fill_table(MapOptions, options), Workers(jobs, scheduler)
    return run_batch(paths, Path(output), table, workers, force, same_window)


def run_batch(
    inputs: Sequence[PathLike],
    output: Path,
    options: MapOptions,
    workers: Workers,
    force: bool,
    same_window: bool,
    progress: Progress = unwatched,
) -> list[Row]:
    runs = find_runs(inputs, output) if inputs else {}
    refuse_inputs(
        [output / name for name in (Path("summary.csv"), *runs)], [*options.inputs(), *chain(*runs.values())]
    )
    options.settings()  # an unreadable trajectory file would fail every run
    with writing(output):
        output.mkdir(parents=True, exist_ok=True)
        clear_leftovers(output, "summary.csv")
    # Workers may run in another folder, so they get absolute paths; the summary shows them as given.
    shown = {str(path.absolute()): str(path) for paths in runs.values() for path in paths}
    options = _with_absolute_paths(options)
    window = None
    if same_window:
        options = replace(options, seed=options.seed or 0)
        window = None if force else earlier_window(output, options)
        window = window or shared_window(runs.values(), options)
    tasks = [
        Job(
            [path.absolute() for path in paths],
            (output / target).absolute(),
            options,
            force,
            in_batch=True,
            shared_window=window,
        )
        for target, paths in runs.items()
    ]
    finished: dict[Path, list[Row]] = {}
    done = 0
    for task, report in run_tasks(tasks, workers):
        failed: Row = dict.fromkeys(COLUMNS) | {"status": "failed", "error": report.error}
        rows = [failed | {"source": str(path)} for path in task.sources] if report.error else report.result
        for row in rows:
            row["source"] = shown[row["source"]]
            row["map_file"] = row["map_file"] and str(task.output.relative_to(output.absolute()))
            if row["status"] == "failed":
                _log.error("%s: %s", row["source"], row["error"])
        finished[task.output], done = rows, done + len(task.sources)
        progress(done / len(shown))
    summary = [row for task in tasks for row in finished[task.output]]
    if not summary:
        raise SettingsError(f"found no policy in {', '.join(map(str, inputs))}. Check the folders or globs.")
    write_file(output / "summary.csv", csv_text(summary, COLUMNS))
    return summary


def _with_absolute_paths(options: MapOptions) -> MapOptions:
    for name in ("normalizer", "check"):
        if isinstance(path := getattr(options.load, name), str | os.PathLike):
            absolute: dict[str, Any] = {name: Path(path).absolute()}
            options = replace(options, load=replace(options.load, **absolute))
    return replace(options, trajectories=options.trajectories and Path(options.trajectories).absolute())
