"""A table's delimiter, header and first row of data, judged from its start."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ...errors import DataError
from ...support.file_faults import parsing
from .cells import COMMENT, looks_numeric

_UNIT = re.compile(r"[(\[].*|\W*|(k?g|[ckm]?m|m?s|N|Nm|rad|deg|1)([/·*].+)?")
_DELIMITERS = "\t;|, "  # the comma comes late, since it may be a decimal mark
_SAMPLE_ROWS, _SAMPLE_LETTERS = 200, 1 << 22
Cells = list[str]


class Layout(NamedTuple):
    delimiter: str
    first_row: int
    headings: list[Cells]  # the rows above the data that aren't blank
    sample: list[Cells]  # the first rows of data
    width: int  # of most rows
    widest: int

    @property
    def last_heading(self) -> Cells:
        return self.headings[-1] if self.headings else []

    def names(self, columns: list[int]) -> list[str] | None:
        """From the nearest row that names those columns. Titles and a row of units are passed over."""
        found = []
        for cells in reversed(self.headings):
            cells = [cell.lstrip("# ") for cell in (cells[1:] if cells[0] == "#" else cells)]
            names = [cells[column] if column < len(cells) else "" for column in columns]
            if sum(map(bool, names)) >= max(2, len(columns) - 1):
                found.append([f"s{name}" if name.isdecimal() else name for name in names])
        return next(
            (names for names in found if not all(map(_UNIT.fullmatch, names))), found[-1] if found else None
        )


def split_rows(text: str, delimiter: str) -> Iterator[tuple[int, Cells]]:
    """Each row with its line number."""
    lines = (line[0] for line in re.finditer(r".*\n|.+", text))  # StringIO would copy the whole text first
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with parsing():
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]


def _is_comment(cells: Cells) -> bool:
    return bool(cells and re.match(COMMENT, cells[0]))


def _count_numbers(cells: Cells) -> int:
    return 0 if _is_comment(cells) else sum(map(looks_numeric, cells))


def _first_rows(text: str, delimiter: str) -> list[Cells]:
    """Enough to hold some data, however many rows of titles and comments come first."""
    rows, with_numbers = [], 0
    for _, cells in islice(split_rows(text[:_SAMPLE_LETTERS], delimiter), 5 * _SAMPLE_ROWS):
        rows.append(cells)
        if (
            with_numbers := with_numbers + any(letter.isdecimal() for letter in "".join(cells))
        ) > _SAMPLE_ROWS:
            break
    return rows


def find_layout(text: str) -> Layout:
    samples = {delimiter: _first_rows(text, delimiter) for delimiter in _DELIMITERS}
    counts = {delimiter: list(map(_count_numbers, rows)) for delimiter, rows in samples.items()}
    delimiter = max(_DELIMITERS, key=lambda each: sum(count >= 2 for count in counts[each]))
    rows, numbers = samples[delimiter], counts[delimiter]
    if max(numbers, default=0) < 2:
        raise DataError("it holds no rows of numbers. Give one state per row, with a column per dimension.")
    usual = Counter(count for count in numbers if count >= 2).most_common(1)[0][0]
    first = next(index for index, count in enumerate(numbers) if count >= max(2, usual / 2))
    # A row just above, as long as the data's and with a number in it, is damaged data rather than a title.
    for index in reversed([index for index in range(first) if any(rows[index])]):
        if not numbers[index] or len(rows[index]) != len(rows[first]):
            break
        first = index
    sample = [cells for cells in rows[first:] if any(cells) and not _is_comment(cells)]
    has_header = any(sum(map(bool, cells)) >= max(2, usual - 1) for cells in rows[:first])
    if not has_header and _is_numbered_header(sample):
        first, sample = first + 1, sample[1:]
    width = Counter(map(len, sample)).most_common(1)[0][0]
    return Layout(
        delimiter, first, [cells for cells in rows[:first] if any(cells)], sample, width, max(map(len, rows))
    )


def _is_numbered_header(rows: list[Cells]) -> bool:
    """pandas calls columns 0, 1, ... by default, and would have written the state (0, 1) as 0.0, 1.0."""
    filled = [cell for cell in rows[0] if cell]
    is_numbered = filled == [str(index) for index in range(len(filled))]
    return (
        is_numbered
        and len(rows) > 1
        and all("." in cell for cells in rows[1:] for cell in cells[-len(filled) :])
    )
