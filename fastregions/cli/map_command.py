"""`map`."""

from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import PolicyError
from ..jobs.job import Job
from ..jobs.map_options import MapOptions
from ..loading.containers.files import may_be_policy
from ..loading.load import files_of
from ..loading.names import natural_order, run_and_epoch
from ..support.atomic import refuse_existing
from ..support.text import printable
from .console import progress_bar
from .flags import Force, MisuseError, check_distinct, flag


def _runs_to_map(sources: list[Path], output: Path | None) -> dict[Path, list[Path]]:
    """Each output file with its checkpoints. A folder stands for its run, or for those of its seeds."""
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
        if output and len(folders) > 1:
            target = target.with_stem(f"{target.stem}-{folder.name}")
        runs[target] = files
    return runs


def print_mapped(rows: list[dict[str, Any]]) -> None:
    """One line for a file's last epoch."""
    last = rows[-1]
    kind = "regions" if last["cell_kind"] == "linear" else "sign cells"
    on_grid = f", {last['n_sampled_regions']:,} on the grid" if last["n_sampled_regions"] else ""
    how = f"exact{on_grid}" if last["method"] == "exact" else "sampled"
    counted, unit = ("maps", "step") if "unit" in last else ("epochs", "epoch")
    epochs = f"{len(rows):,} {counted}; {unit} {last['epoch']} has " if len(rows) > 1 else ""
    print(f"{printable(last['map_file'])}: {epochs}{last['n_regions']:,} {kind} ({how})")


def map_command(
    sources: Annotated[
        list[Path],
        typer.Argument(help="Checkpoints of one run, or a run's folder.", metavar="CHECKPOINT...|RUN_DIR"),
    ],
    options: MapOptions,
    output: Annotated[
        Path | None,
        flag("The map file; for a run's folder, maps.h5 by default.", "--output", "-o", metavar="FILE.h5"),
    ] = None,
    threads: Annotated[int | None, flag("All cores by default.", min=1)] = None,
    force: Force = False,
) -> None:
    """Map the regions of a policy, or of every epoch of a run, into an HDF5 file."""
    runs = _runs_to_map(sources, output)
    check_distinct(
        runs, chain(options.inputs(), *(files_of(path) for paths in runs.values() for path in paths))
    )
    for target in runs:
        refuse_existing(target, force)
    for target, checkpoints in runs.items():
        with progress_bar("Mapping") as update:
            rows = Job(checkpoints, target, options, force).run(threads, update)
        print_mapped(rows)
