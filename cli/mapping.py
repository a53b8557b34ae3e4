"""`inspect`, `map` and `batch`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import FastRegionsError, PolicyError
from ..text import printable
from .console import print_rows, print_table, progress_bar
from .options import (
    Force,
    Format,
    Jobs,
    MisuseError,
    OutputFormat,
    Scheduler,
    load_options,
    map_options,
    option,
    with_options,
)

if TYPE_CHECKING:
    from ..batching.options import MapOptions
    from ..loading.options import LoadOptions


@with_options("options", load_options)
def inspect(
    checkpoint: Annotated[Path, typer.Argument(help="A saved policy.")],
    options: "LoadOptions",
    output_format: OutputFormat = Format.table,
) -> None:
    """Show what a checkpoint holds, and how each part was determined."""
    from ..default_window import default_window, describe_window
    from ..loading.load import load

    policy = load(checkpoint, options)
    try:
        window, window_evidence = default_window(policy)
        window_text = describe_window(window)
    except FastRegionsError as error:
        window_text, window_evidence = "none", str(error)
    normalizer = "none"
    if scaling := policy.normalizer:
        mean, std = (
            json.dumps([float(f"{value:.4g}") for value in part]) for part in (scaling.mean, scaling.std)
        )
        normalizer = f"mean {mean}, std {std}" + (f", clip ±{scaling.clip:g}" if scaling.clip else "")
    cells = "linear regions" if policy.piecewise_linear else "sign cells (sampled only)"
    evidence = policy.info.evidence | {"format": "the file's content", "window": window_evidence}
    facts = {
        "format": policy.info.evidence["format"],
        "layers": " → ".join(map(str, (policy.state_dim, *policy.hidden, len(policy.layers[-1][1])))),
        "activation": policy.activation,
        "parameters": f"{policy.n_parameters:,}",
        "pattern": f"{policy.n_bits:,} bits; {cells}",
        "normalizer": normalizer,
        "head": str(policy.head),
        "window": window_text,
        "epoch": str(policy.info.epoch),
    } | ({"environment": policy.info.env} if policy.info.env else {})
    if output_format != Format.table:
        print_rows(
            [{"part": part, "value": value, "from": evidence.get(part)} for part, value in facts.items()],
            output_format,
        )
        return
    for part, value in facts.items():
        print(f"{part:<12}{printable(value)}")
        if evidence.get(part):
            print(f"{'':<12}  from: {printable(evidence[part])}")


def _runs_to_map(sources: list[Path], output: Path | None) -> dict[Path, list[Path]]:
    """Each output file with its checkpoints. A folder stands for its run, or for those of its seeds."""
    from ..batching.discovery import may_be_policy
    from ..loading.names import natural_order, run_and_epoch

    if not any(source.is_dir() for source in sources):
        if output is None:
            raise MisuseError("name the map file with -o FILE.h5.")
        return {output: sources}
    if len(sources) > 1:
        raise MisuseError(
            "map takes checkpoints or one run's folder. For several folders, use `fastregions batch`."
        )
    folders = sorted(
        (path for path in sources[0].glob("seed-*") if path.is_dir()),
        key=lambda path: natural_order(path.name),
    )
    runs = {}
    for folder in folders or sources:
        files = sorted(
            path
            for path in folder.iterdir()
            if path.is_file() and path.name[0] != "." and may_be_policy(path)
        )
        if not (files := [path for path in files if run_and_epoch(path)[1] is not None] or files):
            raise PolicyError(
                f"{folder}: it holds no checkpoint. For a tree of folders, use `fastregions batch`."
            )
        target = output or folder / "maps.h5"
        runs[target.with_stem(f"{target.stem}-{folder.name}") if output and len(folders) > 1 else target] = (
            files
        )
    return runs


def print_mapped(rows: list[dict[str, Any]]) -> None:
    """One line for a file's last epoch."""
    last = rows[-1]
    kind = "regions" if last["cell_kind"] == "linear" else "sign cells"
    on_grid = f", {last['n_sampled_regions']:,} on the grid" if last["n_sampled_regions"] else ""
    how = f"exact{on_grid}" if last["method"] == "exact" else "sampled"
    epochs = f"{len(rows):,} epochs; epoch {last['epoch']} has " if len(rows) > 1 else ""
    print(f"{printable(last['map_file'])}: {epochs}{last['n_regions']:,} {kind} ({how})")


@with_options("options", map_options)
def map_command(
    sources: Annotated[
        list[Path],
        typer.Argument(help="Checkpoints of one run, or a run's folder.", metavar="CHECKPOINT...|RUN_DIR"),
    ],
    options: "MapOptions",
    output: Annotated[
        Path | None,
        option("The map file; for a run's folder, maps.h5 by default.", "--output", "-o", metavar="FILE.h5"),
    ] = None,
    threads: Annotated[int | None, option("All cores by default.", min=1)] = None,
    force: Force = False,
) -> None:
    """Map the regions of a policy, or of every epoch of a run, into an HDF5 file."""
    from ..batching.job import Job
    from ..store.atomic import refuse_existing

    runs = _runs_to_map(sources, output)
    for target, checkpoints in runs.items():
        if target.resolve() in map(Path.resolve, checkpoints):
            raise MisuseError(f"{target}: it is both an input and the output. Choose another output.")
        refuse_existing(target, force)
    for target, checkpoints in runs.items():
        with progress_bar("Mapping") as update:
            rows = Job(checkpoints, target, options, force).run(threads, update)
        print_mapped(rows)


@with_options("options", map_options)
def batch(
    inputs: Annotated[
        list[str], typer.Argument(help="Folders, files or quoted globs.", metavar="DIR|GLOB...")
    ],
    output: Annotated[Path, option("The folder for maps and summary.csv.", "--output", "-o", metavar="DIR")],
    options: "MapOptions",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Annotated[bool, option("Map again, even what is finished.", "--force")] = False,
) -> None:
    """Map every policy under some folders. Run it again to resume, or to add new epochs."""
    from ..batching.run import run_batch

    with progress_bar("Mapping") as update:
        rows = run_batch(inputs, output, options, jobs, scheduler, force, update)
    counts = Counter(row["status"] for row in rows)
    totals = {status: counts[status] for status in ("mapped", "unchanged", "failed")} | {
        "summary": str(output / "summary.csv")
    }
    print_table([totals], {key: key for key in totals})
    if counts["failed"]:
        raise typer.Exit(1)
