"""Rows on stdout, as a table, CSV or JSON. They are printed in blocks, so any number fits in memory."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from rich.cells import cell_len

from ..support.text import Row, csv_lines, csv_text, printable

Block = Mapping[str, Sequence[Any]]  # columns, whose cells may be arrays


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else printable(value)


@np.errstate(all="ignore")
def _column_text(values: Sequence[Any]) -> list[str]:
    if not isinstance(values[0], np.ndarray):
        return list(map(cell_text, values))
    arrays = np.array(values)
    scales = 10 ** np.clip(3 - np.floor(np.log10(abs(arrays))), 0, 300)  # to four digits, all at once
    return list(map(_json_cell, np.round(arrays * scales) / scales))


def _width(cell: str) -> int:
    return len(cell) if cell.isascii() else cell_len(cell)


def _print_aligned(blocks: Iterable[Block], headings: Mapping[str, str]) -> None:
    """Plain columns, never cut to the terminal's width. They only widen from one block to the next."""
    widths = dict.fromkeys(headings, 0)
    for number, block in enumerate(blocks):
        columns = []
        for key, heading in headings.items():
            cells = [printable(heading)] * (number == 0) + _column_text(block[key])
            lengths = list(map(_width, cells))
            widths[key] = max(widths[key], *lengths)
            gaps = [" " * (widths[key] - length) for length in lengths]
            is_text = all(isinstance(value, str | np.ndarray) for value in block[key])
            columns.append([cell + gap if is_text else gap + cell for cell, gap in zip(cells, gaps)])
        print("\n".join("  ".join(line).rstrip() for line in zip(*columns)))


def _json_cell(value: Any) -> str:
    """msgspec writes the numbers of an array ten times as fast as `json`."""
    return (
        msgspec.json.encode(value.tolist()).decode() if isinstance(value, np.ndarray) else json.dumps(value)
    )


def _print_csv(blocks: Iterable[Block], keys: Sequence[str]) -> None:
    print(csv_text([], keys), end="")
    for block in blocks:
        # Arrays come last. They hold nothing to escape, and `csv` would look at each of their letters.
        plain = [key for key in keys if not isinstance(block[key][0], np.ndarray)]
        lines = csv_lines(zip(*(block[key] for key in plain))).splitlines()
        arrays = ([f'"{_json_cell(value)}"' for value in block[key]] for key in keys[len(plain) :])
        print("\n".join(map(",".join, zip(lines, *arrays))))


def _print_json(blocks: Iterable[Block], keys: Sequence[str]) -> None:
    opening, names = "[\n ", [json.dumps(key) + ": " for key in keys]
    for block in blocks:
        for values in zip(*(block[key] for key in keys)):
            cells = (name + _json_cell(value) for name, value in zip(names, values))
            sys.stdout.write(f"{opening}{{{', '.join(cells)}}}")
            opening = ",\n "
    print("[]" if opening.startswith("[") else "\n]")


def print_blocks(blocks: Iterable[Block], keys: Sequence[str], output_format: str) -> None:
    if output_format == "table":
        _print_aligned(blocks, {key: key for key in keys})
    else:
        (_print_csv if output_format == "csv" else _print_json)(blocks, keys)


def print_table(rows: Sequence[Row], headings: Mapping[str, str]) -> None:
    """`headings` chooses and names the columns. Those with no value at all are left out."""
    block = {key: [row.get(key) for row in rows] for key in headings}
    _print_aligned(
        [block], {key: headings[key] for key in headings if any(value is not None for value in block[key])}
    )


def print_rows(rows: Sequence[Row], output_format: str) -> None:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if output_format == "json":
        print(json.dumps(rows, indent=1))
    elif output_format == "csv":
        print(csv_text(rows, keys), end="")
    elif rows:
        print_table(rows, {key: key for key in keys})
