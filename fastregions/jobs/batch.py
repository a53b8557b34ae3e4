"""Map every policy under some folders, and write a summary. `fr.batch` and the command both run this."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import FastRegionsError, SettingsError, cause_and_remedy
from ..support.atomic import clear_leftovers, refuse_inputs, write_file, writing
from ..support.fixed_paths import fixed_path
from ..support.option_tables import REQUIRED, OptionTable, fill_table, option, with_fixed_paths
from ..support.progress import Progress, unwatched
from ..support.text import csv_text
from .batch_window import earlier_window, shared_window
from .discovery import find_runs
from .earlier_attempts import MapCounts
from .executors import Workers, run_tasks
from .job import CheckpointResult, Job
from .map_options import MapOptions, files_named_in

SUMMARY_FILE = "summary.csv"
_COLUMNS = ("source", "epoch", "status", "error", "map_file", *MapCounts._fields, "count_is_exact")
PathLike = str | os.PathLike[str]
_log = logging.getLogger("fastregions")


@dataclass(frozen=True, kw_only=True)
class BatchOptions(OptionTable):
    output: Path = option(REQUIRED, "The folder for maps and summary.csv.", short="-o", metavar="DIR")
    map_options: MapOptions
    workers: Workers
    force: bool = option(False, "Map again, even what is finished.")
    same_window: bool = option(False, "Give all runs one window, and start their episodes alike.")


def batch(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    same_window: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """Map every policy under some folders, into one map file for each run. Call it again to resume.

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
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    given = dict(
        options,
        output=fixed_path(output),
        jobs=jobs,
        scheduler=scheduler,
        force=force,
        same_window=same_window,
    )
    return run_batch(paths, fill_table(BatchOptions, given))


def run_batch(
    inputs: Sequence[PathLike], options: BatchOptions, progress: Progress = unwatched
) -> list[dict[str, Any]]:
    """Map the runs, write the summary, and return its rows."""
    options = with_fixed_paths(options)
    folder = options.output
    runs = find_runs(inputs, folder) if inputs else {}
    checkpoints = list(chain(*runs.values()))
    outputs = [folder / name for name in (Path(SUMMARY_FILE), *runs)]
    refuse_inputs(outputs, files_named_in(options.map_options, options.map_options.load) + checkpoints)
    options.map_options.settings()  # This refuses an unreadable trajectory file now, and not in every run.
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        clear_leftovers(folder, SUMMARY_FILE)

    as_given = {path.absolute(): path for path in checkpoints}
    jobs = _make_jobs(runs, options)
    rows: dict[Path, list[dict[str, Any]]] = {job.output: [] for job in jobs}
    done = 0
    longest_first = sorted(jobs, key=lambda job: -len(job.sources))  # A long run mustn't be left to one core.
    for job, report in run_tasks(longest_first, options.workers):
        results = report.result
        if report.error:
            error = FastRegionsError(report.error)
            results = [CheckpointResult(source, "failed", error=error) for source in job.sources]
        for result in results:
            row = _summary_row(result, as_given[result.source], folder)
            rows[job.output].append(row)
            if result.error:
                _log.error("%s: %s", row["source"], row["error"])
        done += len(job.sources)
        progress(done / len(as_given))

    summary = list(chain(*rows.values()))
    if not summary:
        raise SettingsError(f"found no policy in {', '.join(map(str, inputs))}. Check the folders or globs.")
    write_file(folder / SUMMARY_FILE, csv_text(summary, _COLUMNS))
    return summary


def _make_jobs(runs: dict[Path, list[Path]], options: BatchOptions) -> list[Job]:
    """A job for each run. Its paths are absolute, because a worker may run in another folder."""
    map_options = options.map_options
    runs = {name: [path.absolute() for path in checkpoints] for name, checkpoints in runs.items()}
    window = None
    if options.same_window:
        map_options = replace(map_options, seed=map_options.seed or 0)
        if not options.force:
            window = earlier_window(options.output, map_options)
        if window is None:
            window = shared_window(runs.values(), map_options)
    jobs = []
    for name, sources in runs.items():
        output = options.output / name
        jobs.append(Job(sources, output, map_options, options.force, in_batch=True, shared_window=window))
    return jobs


def _summary_row(result: CheckpointResult, source_as_given: Path, folder: Path) -> dict[str, Any]:
    row: dict[str, Any] = dict.fromkeys(_COLUMNS)
    row.update(source=str(source_as_given), epoch=result.epoch, status=result.status)
    if result.unit != "epoch":
        row["unit"] = result.unit
    if result.map_file and result.counts:
        row.update(result.counts._asdict(), count_is_exact=result.counts.count_is_exact)
        row["map_file"] = str(result.map_file.relative_to(folder))
    if error := result.error:  # The row names its checkpoint already, so the message needn't.
        row["error"] = cause_and_remedy(error) if error.source == str(result.source) else str(error)
    return row
