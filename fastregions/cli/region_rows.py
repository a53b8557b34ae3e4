"""`fastregions stats --regions`: print a row for each region of some map files."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ..errors import DataError
from ..jobs.subjects import is_map_file
from ..measure.region_columns import COLUMNS, columns_of, scalar_columns
from ..regions.region_map import RegionMap
from ..store.reader import MapFile, open_maps
from ..support.arrays import bands
from ..support.progress import Progress, part_of
from ..support.threads import map_in_order, thread_count
from .console import FailedFiles
from .terminal_tables import Block, print_blocks

_NUMBERS_AT_ONCE = 1 << 19
_MOST_THREADS = 3  # They keep up with the one that prints. More would only hold more blocks in memory.
_SWITCH_SECONDS = 2e-5


def print_regions(
    files: list[Path],
    chosen_epochs: list[int] | None,
    output_format: str,
    failed: FailedFiles,
    progress: Progress,
) -> None:
    """The files are read twice, because one header must serve them all."""
    readable: list[tuple[Path, list[int]]] = []
    names: set[str] = set()
    for file in files:
        with failed.attempt(file), _open_map_file(file) as maps:
            epochs = chosen_epochs or [maps.epochs[-1]]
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
        print_blocks(blocks(), keys, output_format)
    if "K" in names and output_format == "table":
        print("\nIn each region, the network's output before the head is K @ state + b.")


def _open_map_file(file: Path) -> MapFile:
    if file.is_file() and not is_map_file(file):
        remedy = "Make one with `fastregions map`."
        raise DataError("it isn't a map file, which --regions needs.", source=file, remedy=remedy)
    return open_maps(file)


def _region_blocks(file: Path, region_map: RegionMap, keys: list[str], progress: Progress) -> Iterator[Block]:
    """The rows of one map. Its laws can be far larger than the map, so they are found a block at a time."""
    columns = scalar_columns(region_map)
    network = region_map.policy.network
    numbers_per_row = len(keys) + network.n_outputs * (network.n_inputs + 1)
    constants = {"file": str(file), "epoch": region_map.epoch, "cell_kind": region_map.cell_kind}

    def block_of(rows: tuple[int, int]) -> Block:
        start, stop = rows
        block: dict[str, Any] = {}
        for key in keys:
            if key in columns:
                block[key] = columns[key][start:stop].tolist()
            else:  # It is a constant, or a column that this map doesn't have.
                block[key] = [constants.get(key)] * (stop - start)
        if region_map.cell_kind == "linear":
            block["K"], block["b"] = region_map.affine_law(slice(start, stop))
        return block

    all_rows = list(bands(region_map.n_regions, max(1, _NUMBERS_AT_ONCE // numbers_per_row)))
    threads = min(thread_count(), _MOST_THREADS, len(all_rows))
    with _sharing_cores() if threads > 1 else nullcontext():
        for done, block in enumerate(map_in_order(block_of, all_rows, threads), 1):
            yield block
            progress(done / len(all_rows))


@contextmanager
def _sharing_cores() -> Iterator[None]:
    """Let threads find the next blocks' laws while this one turns numbers into text, and so holds the GIL.

    They need the GIL after each NumPy call, and by default would wait 5 ms for it. The threads of BLAS
    would only compete with them.
    """
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        sys.setswitchinterval(usual_interval)
