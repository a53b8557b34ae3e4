"""`fastregions stats`: print a row for each epoch, layer or region of some map files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import typer

from .. import draw
from ..draw.style import Paper
from ..errors import SettingsError
from ..measure.layer_activity import LAYER_HEADINGS, LayerOptions, layer_measures
from ..measure.measure_table import HEADINGS
from ..measure.region_columns import COLUMNS, columns_of, scalar_columns
from ..measure.summary import Sampling, summarize_file
from ..policy.info import stage_columns
from ..regions.region_map import RegionMap
from ..store.reader import MapFile, open_maps
from ..support.arrays import bands
from ..support.atomic import claim
from ..support.option_tables import OptionTable, option
from ..support.progress import Progress, part_of
from ..support.text import Row, printable
from .common_options import MapFilesArgument, force_option, format_option
from .console import FailedFiles, progress_bar
from .figure_options import check_figure, labels_option, read_labels
from .terminal_tables import Block, print_blocks, print_rows, print_table

_NUMBERS_AT_ONCE = 1 << 19


@dataclass(frozen=True, kw_only=True)
class StatsOptions(OptionTable):
    sampling: Sampling
    layer_options: LayerOptions
    paper: Paper
    format: str = format_option()
    epoch: list[int] | None = option(None, "Only this epoch; may be repeated.")
    regions: bool = option(False, "A row per region, of the last epoch by default.")
    layers: bool = option(False, "A row per epoch and layer, on the visited states.")
    plot: Path | None = option(
        None, "Draw generated, visited and ratio against epoch.", metavar="FILE.png|svg|pdf"
    )
    quick: bool = option(False, "Leave out the whole-plane count and measures along paths.")
    labels: list[str] | None = labels_option()
    force: bool = force_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if [self.plot is not None, self.regions, self.layers].count(True) > 1:
            raise SettingsError(
                "--plot draws the rows per epoch, and --regions and --layers print others. Use one."
            )


def stats_command(files: MapFilesArgument, options: StatsOptions) -> None:
    """Print the statistics of map files, a row per epoch or per region."""
    check_figure(options.plot, "--plot FILE.png", files, options.force, options.labels, options.paper)
    labels = dict(zip(map(str, files), read_labels(options.labels, files))) if options.labels else None
    failed = FailedFiles()
    rows: list[Row] = []
    with progress_bar("Measuring") as update:
        if options.regions:
            _print_regions(files, options, failed, update)
        else:
            for done, file in enumerate(files):
                with failed.attempt(file), open_maps(file) as maps:
                    for row in _measure(maps, options, part_of(update, done, len(files))):
                        rows.append({"file": str(file), **row})
    if options.format == "table" and not options.layers:
        _print_summaries(rows)
    elif rows:
        headings = {"file": "file", "epoch": rows[0].get("unit", "epoch"), **LAYER_HEADINGS}
        print_rows(rows, options.format, headings)
    if options.plot and rows:
        with claim(options.plot):
            draw.save_figure(draw.curves_figure(rows, labels, options.paper), options.plot)
    if failed:
        raise typer.Exit(1)


def _measure(maps: MapFile, options: StatsOptions, progress: Progress) -> Iterator[Row]:
    """A row for each epoch, or with --layers for each layer of each epoch."""
    epochs = options.epoch or maps.epochs
    if not options.layers:
        yield from summarize_file(maps, epochs, options.quick, progress, options.sampling)
        return
    for done, epoch in enumerate(epochs, 1):
        region_map = maps[epoch]
        if region_map.trajectories is None:
            raise SettingsError(
                "it has no episodes. Map again with --env or --trajectories.", source=maps.path
            )
        for row in layer_measures(region_map.policy, region_map.trajectories, **vars(options.layer_options)):
            yield stage_columns(region_map.policy.info) | row
        progress(done / len(epochs))


def _print_summaries(all_rows: Sequence[Row]) -> None:
    """Print a table for each file, under its name."""
    for file in dict.fromkeys(row["file"] for row in all_rows):
        rows = [row for row in all_rows if row["file"] == file]
        headings = HEADINGS | {"epoch": rows[0].get("unit", "epoch")}
        cell_kinds = {row["cell_kind"] for row in rows}
        if len(cell_kinds) > 1:
            headings["cell_kind"] = "cell kind"
        elif cell_kinds == {"sign"}:
            headings["n_regions"] = "sign cells"
        methods = sorted({row["method"] for row in rows})
        print(f"{printable(file)} ({', '.join(methods)})")
        print_table(rows, headings)


def _print_regions(files: list[Path], options: StatsOptions, failed: FailedFiles, progress: Progress) -> None:
    """Print a row for each region. The files are read twice, because one header must serve them all."""
    readable: list[tuple[Path, list[int]]] = []
    names: set[str] = set()
    for file in files:
        with failed.attempt(file), open_maps(file) as maps:
            epochs = options.epoch or [maps.epochs[-1]]
            names.update(*[columns_of(maps[epoch]) for epoch in epochs])
            readable.append((file, epochs))
    keys = ["file", "epoch", "cell_kind", *(name for name in COLUMNS if name in names)]

    def blocks() -> Iterator[Block]:
        for files_done, (file, epochs) in enumerate(readable):
            file_progress = part_of(progress, files_done, len(readable))
            with failed.attempt(file), open_maps(file) as maps:
                for done, epoch in enumerate(epochs):
                    yield from _region_blocks(
                        file, maps[epoch], keys, part_of(file_progress, done, len(epochs))
                    )

    if readable:
        print_blocks(blocks(), keys, options.format)


def _region_blocks(file: Path, region_map: RegionMap, keys: list[str], progress: Progress) -> Iterator[Block]:
    """The rows of one map. Its laws can be far larger than the map, so they are found a block at a time."""
    columns = scalar_columns(region_map)
    network = region_map.policy.network
    numbers_per_row = len(keys) + network.n_outputs * (network.n_inputs + 1)
    constants = {"file": str(file), "epoch": region_map.epoch, "cell_kind": region_map.cell_kind}
    for start, stop in bands(region_map.n_regions, max(1, _NUMBERS_AT_ONCE // numbers_per_row)):
        block = {}
        for key in keys:
            if key in columns:
                block[key] = columns[key][start:stop].tolist()
            else:  # It is a constant, or a column that this map doesn't have.
                block[key] = [constants.get(key)] * (stop - start)
        if region_map.cell_kind == "linear":
            block["K"], block["b"] = map(list, region_map.affine_law(slice(start, stop)))
        yield block
        progress(stop / region_map.n_regions)
