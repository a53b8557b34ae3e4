"""Parse one cell of a table, with numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable

# A comment starts with #. A spreadsheet's #DIV/0! or #N/A is a bad value, not a comment.
COMMENT = r"#(?!([A-Z/0]+[!?]|N/A|##+)$)"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
_THOUSANDS_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_THOUSANDS_GAP = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}(?!\d))")  # noqa: RUF001
_SWAP_COMMAS_AND_POINTS = str.maketrans(",.", ".,")
_BOOLEANS = {"true": 1.0, "false": 0.0}


def _tidy(cell: str) -> str:
    return _THOUSANDS_GAP.sub("", cell.strip().replace("−", "-"))


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return bool(_NUMBER.fullmatch(re.sub(r"[.,]", "", _tidy(cell))) or _NOT_FINITE.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Returns "," or "." from the first cell that leaves no doubt: 1,5 and 0,123 do, but 1,234 doesn't."""
    for cell in (_tidy(cell) for cell in cells if "," in cell or "." in cell):
        if not looks_numeric(cell):
            continue
        if "," in cell and not _THOUSANDS_COMMAS.fullmatch(cell):
            return ","
        if "." in cell and not _THOUSANDS_COMMAS.fullmatch(cell.translate(_SWAP_COMMAS_AND_POINTS)):
            return "."
    return None


def parse_number(cell: str, mark: str | None) -> float:
    """Returns a cell's value under the decimal mark `mark`, or NaN if it isn't clearly a number."""
    text = _tidy(cell)
    if mark == ",":
        text = text.translate(_SWAP_COMMAS_AND_POINTS)
    if mark and _THOUSANDS_COMMAS.fullmatch(text):
        text = text.replace(",", "")
    return float(text) if _NUMBER.fullmatch(text) else _BOOLEANS.get(text.lower(), math.nan)


def as_label(cell: str) -> str:
    """Returns a form of the cell in which `1` equals `1.0`, and `A` equals `a`."""
    return re.sub(r"(?<=\d)\.0*$", "", _tidy(cell)).lower()
