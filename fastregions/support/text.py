"""Text on its way in from users' files, and out to terminals and CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..errors import DataError

Row = Mapping[str, Any]


def decode_text(data: bytes) -> str:
    """Decode a file as editors and spreadsheets save them."""
    import charset_normalizer  # noqa: PLC0415 (every command imports this file, and few read text)

    decoded = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if decoded is None:
        raise DataError("it isn't text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(decoded)


def printable(text: object) -> str:
    """Spell out control characters, which could otherwise drive a terminal."""
    if (whole := format(text)).isprintable():  # `format` shows a fixed path as it was typed.
        return whole
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in whole)


def count_text(count: int, is_exact: bool) -> str:
    """A number of regions in words. Sampling misses those that own no pixel, so it gives "at least 8,246"."""
    return f"{count:,}" if is_exact else f"at least {count:,}"


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    """CSV in which text stays text: a cell that a spreadsheet would run as a formula gets a leading '."""

    def as_text(value: str) -> str:
        return f"'{printable(value)}" if value.startswith(("=", "+", "-", "@")) else printable(value)

    out = io.StringIO()
    cells = ([as_text(value) if isinstance(value, str) else value for value in row] for row in rows)
    csv.writer(out, lineterminator="\n").writerows(cells)
    return out.getvalue()


def csv_text(rows: Iterable[Row], columns: Sequence[str]) -> str:
    return csv_lines([columns]) + csv_lines(map(row.get, columns) for row in rows)
