"""Print rows on stdout as a table, CSV or JSON.

`print_rows` takes rows that are in memory. `print_blocks` takes them a block at a time, so any number fits.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import orjson
from rich.cells import cell_len

from ..support.arrays import Array, bands
from ..support.text import Row, csv_lines, csv_text, printable

# Some rows, as a column for each key. A column is a list of values, or an array whose rows are the cells.
Block = Mapping[str, Sequence[Any] | Array]
_ROUNDED_AT_ONCE = 1 << 15  # few enough numbers to stay in the processor's cache
_POWERS_OF_TEN = 10 ** np.arange(301.0)


def print_rows(rows: Sequence[Row], output_format: str, headings: Mapping[str, str] | None = None) -> None:
    """CSV and JSON have every column, and a table has those of `headings`. No rows print nothing."""
    if not rows:
        return
    if output_format == "json":
        print(json.dumps(rows, indent=1))
    elif output_format == "csv":
        print(csv_text(rows, _keys_of(rows)), end="")
    else:
        print_table(rows, headings)


def print_table(rows: Sequence[Row], headings: Mapping[str, str] | None = None) -> None:
    """`headings` chooses the columns and names them. A column with no value at all is left out."""
    headings = headings or {key: key for key in _keys_of(rows)}
    block = {key: [row.get(key) for row in rows] for key in headings}
    filled = [key for key in headings if any(value is not None for value in block[key])]
    _print_aligned([block], {key: headings[key] for key in filled})


def print_blocks(blocks: Iterable[Block], keys: Sequence[str], output_format: str) -> None:
    """The keys whose cells are arrays must come last."""
    if output_format == "json":
        _print_json(blocks, keys)
    elif output_format == "csv":
        _print_csv(blocks, keys)
    else:
        _print_aligned(blocks, {key: key for key in keys})


def cell_text(value: Any) -> str:
    """A value as a table shows it."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else printable(value)


def _keys_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _print_aligned(blocks: Iterable[Block], headings: Mapping[str, str]) -> None:
    """Align text left and numbers right. Columns are never cut to fit, and only widen from block to block."""
    widths = dict.fromkeys(headings, 0)
    for number, block in enumerate(blocks):
        columns = []
        for key, heading in headings.items():
            values = block[key]
            if isinstance(values, np.ndarray):
                cells = list(_array_cells(_four_digits(values)))
            else:
                cells = list(map(cell_text, values))
            if number == 0:
                cells.insert(0, printable(heading))
            is_text = isinstance(values, np.ndarray) or all(isinstance(value, str) for value in values)
            padded, widths[key] = _padded(cells, widths[key], str.ljust if is_text else str.rjust)
            columns.append(padded)
        sys.stdout.writelines("  ".join(line).rstrip() + "\n" for line in zip(*columns))


def _padded(cells: list[str], least_width: int, pad: Callable[[str, int], str]) -> tuple[Iterator[str], int]:
    """The cells at one width on the screen, and that width."""
    if all(map(str.isascii, cells)):
        width = max(least_width, *map(len, cells))
        return map(pad, cells, repeat(width)), width
    width = max(least_width, *map(cell_len, cells))
    return (pad(cell, width + len(cell) - cell_len(cell)) for cell in cells), width


@np.errstate(all="ignore")
def _four_digits(arrays: Array) -> Array:
    """Round to four significant digits."""
    rounded = np.empty(arrays.shape)
    for start, stop in bands(len(arrays), max(1, _ROUNDED_AT_ONCE // arrays[0].size)):
        values = arrays[start:stop]
        exponents = np.floor(np.log(abs(values)) / np.log(10))  # twice as quick as log10
        scales = _POWERS_OF_TEN.take(3 - exponents.astype(np.int32), mode="clip")
        rounded[start:stop] = np.rint(values * scales) / scales
    return rounded


def _array_cells(arrays: Array) -> Iterator[str]:
    """Each row as JSON. orjson reads an array's own memory, and so makes no Python object of each number."""
    for row in np.ascontiguousarray(arrays):
        text = orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY)
        yield text.replace(b"+", b"").decode()  # Only some of its versions write the + of 1e+16.


def _json_cells(values: Sequence[Any] | Array) -> Iterable[str]:
    if isinstance(values, np.ndarray):
        return _array_cells(values)
    # One call serves the whole column. A line break inside a string is escaped, so it splits nothing.
    return json.dumps(values, separators=("\n", ":"))[1:-1].split("\n")


def _print_csv(blocks: Iterable[Block], keys: Sequence[str]) -> None:
    print(csv_text([], keys), end="")
    for block in blocks:
        # Arrays bypass the `csv` module. They hold nothing to escape, and it would look at every character.
        arrays = {key: values for key in keys if isinstance(values := block[key], np.ndarray)}
        lines = csv_lines(zip(*(block[key] for key in keys if key not in arrays))).splitlines()
        template = "%s" + ',"%s"' * len(arrays) + "\n"
        sys.stdout.writelines(template % cells for cells in zip(lines, *map(_array_cells, arrays.values())))


def _print_json(blocks: Iterable[Block], keys: Sequence[str]) -> None:
    template = "%s\n {" + ", ".join(f"{json.dumps(key)}: %s" for key in keys) + "}"
    is_first = True
    for block in blocks:
        for cells in zip(*(_json_cells(block[key]) for key in keys)):
            sys.stdout.write(template % ("[" if is_first else ",", *cells))
            is_first = False
    print("[]" if is_first else "\n]")
