"""`stats` and `compare`."""

import json
import logging
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import draw
from ..draw.captions import stage_text
from ..draw.style import AxisLabels, MapStyle, Paper, Shading
from ..errors import SettingsError
from ..measure.differences import compare as compare_maps
from ..measure.layer_activity import LAYER_HEADINGS, LayerOptions, layer_measures
from ..measure.measure_table import HEADINGS
from ..measure.region_columns import COLUMNS, columns_of, scalar_columns
from ..measure.summary import Sampling, summarize_file
from ..policy.info import stage_columns
from ..regions.region_map import RegionMap
from ..store.reader import MapFile, open_maps
from ..support.atomic import claim
from ..support.progress import Progress, part_of
from ..support.text import Row, printable
from .console import Failures, progress_bar
from .figure_flags import Labels, read_labels, require_figure
from .flags import FIGURE_SUFFIXES, Force, Format, MisuseError, OutputFormat, check_output, flag
from .terminal_tables import Block, print_blocks, print_rows, print_table

_NUMBERS_AT_ONCE = 1 << 19
_log = logging.getLogger("fastregions")


def print_summaries(rows: Sequence[Row]) -> None:
    for file in dict.fromkeys(row["file"] for row in rows):
        own = [row for row in rows if row["file"] == file]
        kinds = {row["cell_kind"] for row in own}
        names = {"cell_kind": "cell kind"} if len(kinds) > 1 else {}
        if kinds == {"sign"}:
            names = {"n_regions": "sign cells"}
        print(f"{printable(file)} ({', '.join(sorted({row['method'] for row in own}))})")
        print_table(own, HEADINGS | names | {"epoch": own[0].get("unit", "epoch")})


def _region_blocks(file: Path, region_map: RegionMap, keys: list[str], progress: Progress) -> Iterator[Block]:
    """Laws can be far larger than the map, so they are worked out a block at a time."""
    table, network = scalar_columns(region_map), region_map.policy.network
    size = max(1, _NUMBERS_AT_ONCE // (len(keys) + network.n_outputs * (network.n_inputs + 1)))
    shared = {"file": str(file), "epoch": region_map.epoch, "cell_kind": region_map.cell_kind}
    for start in range(0, region_map.n_regions, size):
        rows = slice(start, min(start + size, region_map.n_regions))
        block = {
            key: table[key][rows].tolist() if key in table else [shared.get(key)] * (rows.stop - start)
            for key in keys
        }
        if region_map.cell_kind == "linear":
            block["K"], block["b"] = map(list, region_map.affine_law(rows))
        yield block
        progress(rows.stop / region_map.n_regions)


def _print_regions(
    files: list[Path], epochs: list[int] | None, output_format: str, progress: Progress
) -> Failures:
    failures, wanted, names = Failures(), [], set[str]()
    for file in files:  # the header comes first, and must serve them all
        with failures.attempt(file), open_maps(file) as maps:
            chosen = epochs or maps.epochs[-1:]
            names.update(*[columns_of(maps[epoch]) for epoch in chosen])
            wanted += [(file, epoch) for epoch in chosen]
    keys = ["file", "epoch", "cell_kind", *(name for name in COLUMNS if name in names)]

    def blocks() -> Iterator[Block]:
        for file, own in groupby(enumerate(wanted), key=lambda entry: entry[1][0]):
            with failures.attempt(file), open_maps(file) as maps:
                for done, (_, epoch) in own:
                    yield from _region_blocks(file, maps[epoch], keys, part_of(progress, done, len(wanted)))

    if wanted:
        print_blocks(blocks(), keys, output_format)
    return failures


def _layer_rows(
    maps: MapFile, epochs: Sequence[int], options: LayerOptions, progress: Progress
) -> Iterator[dict[str, Any]]:
    for done, region_map in enumerate((maps[epoch] for epoch in epochs), 1):
        if region_map.trajectories is None:
            raise SettingsError(f"{maps.path}: it has no episodes. Map again with --env or --trajectories.")
        for row in layer_measures(region_map.policy, region_map.trajectories, **vars(options)):
            yield stage_columns(region_map.policy.info) | row
        progress(done / len(epochs))


def stats(
    files: Annotated[list[Path], typer.Argument(help="Map files.", metavar="FILE.h5...")],
    sampling: Sampling,
    layer_options: LayerOptions,
    paper: Paper,
    output_format: OutputFormat = Format.table,
    epoch: Annotated[list[int] | None, flag("Only this epoch; may be repeated.")] = None,
    regions: Annotated[bool, flag("A row per region, of the last epoch by default.", "--regions")] = False,
    layers: Annotated[bool, flag("A row per epoch and layer, on the visited states.", "--layers")] = False,
    plot: Annotated[
        Path | None, flag("Draw generated, visited and ratio against epoch.", metavar="FILE.png|svg|pdf")
    ] = None,
    quick: Annotated[
        bool, flag("Leave out the whole-plane count and measures along paths.", "--quick")
    ] = False,
    labels: Labels = None,
    force: Force = False,
) -> None:
    """Print the statistics of map files, a row per epoch or per region."""
    if bool(plot) + regions + layers > 1:
        raise MisuseError(
            "--plot draws the rows per epoch, and --regions and --layers print others. Use one."
        )
    require_figure(plot, "--plot FILE.png", labels, paper)
    names = dict(zip(map(str, files), read_labels(labels, len(files)))) if labels else None
    if plot:
        check_output(plot, FIGURE_SUFFIXES, files, force)
    failures, rows = Failures(), []
    with progress_bar("Measuring") as update:
        if regions:
            failures = _print_regions(files, epoch, output_format, update)
        for done, file in enumerate([] if regions else files):
            with failures.attempt(file), open_maps(file) as maps:
                wanted, progress = epoch or maps.epochs, part_of(update, done, len(files))
                found = (
                    _layer_rows(maps, wanted, layer_options, progress)
                    if layers
                    else summarize_file(maps, wanted, quick, progress, sampling)
                )
                for row in found:
                    rows.append({"file": str(file)} | row)
    if output_format == Format.table and layers and rows:
        print_table(rows, {"file": "file", "epoch": rows[0].get("unit", "epoch")} | LAYER_HEADINGS)
    elif output_format == Format.table:
        print_summaries(rows)
    elif rows:
        print_rows(rows, output_format)
    if plot and rows:
        with claim(plot):
            draw.save_figure(draw.curves_figure(rows, names, paper), plot)
    if failures:
        raise typer.Exit(1)


def compare(
    first: Annotated[Path, typer.Argument(help="A map file.", metavar="A.h5")],
    second: Annotated[Path, typer.Argument(help="Another, or the same with --epochs.", metavar="B.h5")],
    paper: Paper,
    shading: Shading,
    axis_labels: AxisLabels,
    output: Annotated[
        Path | None,
        flag("Draw both, and where their actions differ.", "--output", "-o", metavar="FILE.png|svg|pdf"),
    ] = None,
    epochs: Annotated[
        tuple[int, int] | None, flag("Of A and of B; the last by default.", metavar="A B")
    ] = None,
    output_format: OutputFormat = Format.table,
    labels: Labels = None,
    force: Force = False,
) -> None:
    """Compare two maps: their statistics, their region sizes and their actions."""
    require_figure(output, "-o FILE.png", labels, paper, shading, axis_labels)
    names = read_labels(labels, 2) if labels else [str(first), str(second)]
    if output:
        check_output(output, FIGURE_SUFFIXES, [first, second], force)
    with open_maps(first) as a, open_maps(second) as b:
        chosen = epochs or (a.epochs[-1], b.epochs[-1])
        maps = a[chosen[0]], b[chosen[1]]
        result = compare_maps(*maps)
        if result["action_difference"] is None:
            _log.warning(
                "Actions aren't compared: the maps differ in their plane or action space, or don't overlap."
            )
        if output:
            panels = [
                draw.Panel(each, name, stage_text(each, len(file)))
                for each, name, file in zip(maps, names, (a, b))
            ]
            style = MapStyle(
                "action", shading=shading, axis_labels=axis_labels, vector=output.suffix.lower() != ".png"
            )
            with claim(output), progress_bar("Drawing") as update:
                figure = draw.comparison_figure(panels, result["action_difference"] is not None, style, paper)
                draw.save_figure(figure, output, update)
    sides = {"file": str(first)} | result["a"], {"file": str(second)} | result["b"]
    if output_format == Format.json:
        print(json.dumps(result | {"a": sides[0], "b": sides[1]}, indent=1))
        return
    rows = [{"measure": name, "A": sides[0][name], "B": sides[1][name]} for name in sides[0]]
    rows += [{"measure": name, "A to B": result[name]} for name in ("area_distance", "action_difference")]
    print_rows([row for row in rows if sum(value is not None for value in row.values()) > 1], output_format)
