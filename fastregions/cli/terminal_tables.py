"""Print rows on stdout as a table, CSV or JSON.

`print_rows` takes rows that are in memory. `print_blocks` takes them a block at a time, so any number fits.
"""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from rich.cells import cell_len

from ..support.text import Row, csv_lines, csv_text, printable

Block = Mapping[str, Sequence[Any]]  # some rows, as a column for each key; a cell may be an array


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
            cells = _column_text(block[key])
            if number == 0:
                cells.insert(0, printable(heading))
            lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
            widths[key] = max(widths[key], *lengths)
            gaps = [" " * (widths[key] - length) for length in lengths]
            is_text = all(isinstance(value, str | np.ndarray) for value in block[key])
            columns.append([cell + gap if is_text else gap + cell for cell, gap in zip(cells, gaps)])
        print("\n".join("  ".join(line).rstrip() for line in zip(*columns)))


@np.errstate(all="ignore")
def _column_text(values: Sequence[Any]) -> list[str]:
    if not isinstance(values[0], np.ndarray):
        return list(map(cell_text, values))
    # Round the whole column of arrays at once, to four significant digits.
    arrays = np.array(values)
    scales = 10 ** np.clip(3 - np.floor(np.log10(abs(arrays))), 0, 300)
    return list(map(_json_cell, np.round(arrays * scales) / scales))


def _json_cell(value: Any) -> str:
    if isinstance(value, np.ndarray):  # msgspec writes its numbers ten times as fast as `json`.
        return msgspec.json.encode(value.tolist()).decode()
    return json.dumps(value)


def _print_csv(blocks: Iterable[Block], keys: Sequence[str]) -> None:
    print(csv_text([], keys), end="")
    for block in blocks:
        # Arrays bypass the `csv` module. They hold nothing to escape, and it would look at every character.
        array_keys = [key for key in keys if isinstance(block[key][0], np.ndarray)]
        lines = csv_lines(zip(*(block[key] for key in keys if key not in array_keys))).splitlines()
        arrays = ([f'"{_json_cell(value)}"' for value in block[key]] for key in array_keys)
        print("\n".join(map(",".join, zip(lines, *arrays))))


def _print_json(blocks: Iterable[Block], keys: Sequence[str]) -> None:
    prefixes = [f"{json.dumps(key)}: " for key in keys]
    is_first = True
    for block in blocks:
        for values in zip(*(block[key] for key in keys)):
            members = ", ".join(prefix + _json_cell(value) for prefix, value in zip(prefixes, values))
            opening = "[" if is_first else ","
            sys.stdout.write(opening + "\n {" + members + "}")
            is_first = False
    print("[]" if is_first else "\n]")
