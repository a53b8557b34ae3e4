"""Text on its way in from users' files, and out to terminals and CSV."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]


def decode_text(data: bytes) -> str:
    """Decode a file as editors and spreadsheets save them, with every line ending as a newline."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))


def printable(text: object) -> str:
    """Spell out control characters, which could otherwise drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def csv_text(rows: Iterable[Row], columns: Sequence[str]) -> str:
    """CSV in which text stays text: a cell that a spreadsheet would run as a formula gets a leading '."""

    def cell(value: Any) -> Any:
        if isinstance(value, list):
            return json.dumps(value)
        if isinstance(value, str):
            value = printable(value)
            return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value
        return value

    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([cell(row.get(column)) for column in columns] for row in rows)
    return out.getvalue()
