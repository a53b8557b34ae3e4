"""Tables of numbers as people and spreadsheets save them. pandas parses them, once their layout is known."""

import io
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import DataError
from ...support.arrays import Array
from ...support.file_faults import parsing
from ...support.text import decode_text
from .cells import COMMENT, as_label, decimal_mark, looks_numeric, parse_number
from .table_layout import find_layout, split_rows

# From 3.1 its own parser rounds correctly, and is faster.
_IS_RECENT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_TO_THE_LAST_BIT: dict[str, Any] = {} if _IS_RECENT else {"float_precision": "round_trip"}


class Table:
    """Columns are numbered without those that are empty throughout, which are padding."""

    def __init__(self, data: bytes, path: Path) -> None:
        self._text = decode_text(data)
        if "\0" in self._text:
            raise DataError("it isn't a table of states. Give npy, npz or CSV.")
        self._layout = find_layout(self._text)
        # pandas uses all cores only on a path, so it gets the file itself where that needs no cleaning.
        is_clean = self._text.isascii() and len(self._text) == len(data) and b"\r" not in data
        self._source = path.absolute() if is_clean and b'"' not in data else self._text.encode()
        self._skipped: Any = self._layout.first_row
        self._frame = self._parse()
        self._skip_rows_of_text()
        filled = self._frame.notna().to_numpy().T
        self._rows: Array = np.asarray(filled.any(axis=0))
        self._columns = np.flatnonzero(filled.any(axis=1)).tolist()
        self.names, self.width = self._layout.names(self._columns), len(self._columns)
        if len(self._columns) and self._columns[-1] >= self._layout.width:
            self._refuse_long_row()

    def _parse(self, **settings: Any) -> pd.DataFrame:
        """Row for row with the file, blank ones included, so that a fault can be traced to its line."""
        layout = self._layout
        with parsing(), warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a column of mixed types is read again
            warnings.simplefilter("error", pd.errors.ParserWarning)
            try:
                frame: pd.DataFrame = pd.read_csv(
                    io.BytesIO(self._source) if isinstance(self._source, bytes) else self._source,
                    compression=None,
                    sep=layout.delimiter,
                    header=None,
                    names=range(layout.widest),
                    index_col=False,
                    skiprows=self._skipped,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    na_values=[""],
                    **(_TO_THE_LAST_BIT | settings),
                )
            except (pd.errors.ParserError, pd.errors.ParserWarning):
                if not self._widen():
                    raise
                frame = self._parse(**settings)
        return frame

    def _widen(self) -> bool:
        """Make room for a row with more cells than any of the first. Returns whether there was one."""
        widest = max(len(cells) for _, cells in split_rows(self._text, self._layout.delimiter))
        grew, self._layout = widest > self._layout.widest, self._layout._replace(widest=widest)
        return grew

    def _skip_rows_of_text(self) -> None:
        """Comments, and the header again where files were joined, would make every column text."""
        layout, frame = self._layout, self._frame
        unwanted = np.zeros(len(frame), bool)
        if not _is_numeric(frame[0]):
            unwanted |= frame[0].astype(str).str.match(COMMENT, na=False).to_numpy(bool)
        named = [(column, cell) for column, cell in enumerate(layout.last_heading) if cell]
        if named and not any(_is_numeric(frame[column]) for column, _ in named):
            unwanted |= np.all(
                [(frame[column].astype(str).str.strip() == cell).to_numpy(bool) for column, cell in named],
                axis=0,
            )
        if unwanted.any():
            self._skipped = [
                *range(layout.first_row),
                *(layout.first_row + np.flatnonzero(unwanted)).tolist(),
            ]
            self._frame = self._parse()

    def _line_of(self, row: int) -> tuple[int, list[str]]:
        """The line number and cells of a row of the frame."""
        skipped = range(self._skipped) if isinstance(self._skipped, int) else set(self._skipped)
        kept = (
            each
            for index, each in enumerate(split_rows(self._text, self._layout.delimiter))
            if index not in skipped
        )
        return next(islice(kept, row, None), (row + 1, []))

    def _refuse_long_row(self) -> None:
        line, cells = self._line_of(
            int(self._frame.iloc[:, self._layout.width :].notna().any(axis=1).argmax())
        )
        raise DataError(
            f"line {line} has {len(cells)} values where most have {self._layout.width}. Correct that row."
        )

    def numbers(self, columns: Sequence[int], blanks: Sequence[int] = ()) -> Array:
        """(rows, columns). They share a decimal mark, which no other column has a say in.

        An empty cell of one of `blanks` is 0.
        """
        wanted = [self._columns[column] for column in columns]
        frame, fills = self._frame[wanted], {self._columns[column]: 0 for column in blanks}
        if not all(_is_numeric(frame[column]) for column in wanted):
            sample = [
                cells[column] for cells in self._layout.sample for column in wanted if column < len(cells)
            ]
            frame = self._parse(decimal=",")[wanted] if decimal_mark(sample) == "," else frame
        if all(_is_numeric(frame[column]) for column in wanted):
            values = frame.fillna(fills).to_numpy(float)
            values = values if self._rows.all() else values[self._rows]
            if np.isfinite(values).all():
                return np.asarray(values)
        return self._cell_by_cell(
            columns, self._parse(dtype=str)[wanted].fillna(fills).fillna("").astype(str)
        )

    def _cell_by_cell(self, columns: Sequence[int], texts: pd.DataFrame) -> Array:
        """For digits in groups, typographic minus signs and the like; and to find the cell at fault."""
        cells = texts.to_numpy(object)[self._rows]
        mark = decimal_mark(cells.flat)
        values = np.array([parse_number(cell, mark) for cell in cells.flat]).reshape(cells.shape)
        for row, column in np.argwhere(~np.isfinite(values))[:1].tolist():
            where = f"'{self.names[columns[column]]}'" if self.names else columns[column] + 1
            raise DataError(
                f"line {self._line_of(np.flatnonzero(self._rows)[row])[0]}, column {where}: "
                f"'{cells[row, column][:40]}' "
                "isn't clearly a finite number. Write it like -1234.5, or remove the row."
            )
        return values

    def is_text(self, column: int) -> bool:
        cells = self._frame[self._columns[column]]
        if _is_numeric(cells):
            return bool(cells.dtype == bool)
        return not any(looks_numeric(str(cell)) for cell in cells.dropna().unique())

    def labels(self, column: int) -> Array:
        """Cells numbered in order of first appearance. A blank one continues the cell above."""
        codes, cells = pd.factorize(self._frame[self._columns[column]][self._rows].ffill().fillna(""))
        return np.asarray(pd.factorize(np.array([as_label(str(cell)) for cell in cells], object))[0][codes])


def _is_numeric(column: Any) -> bool:
    return bool(column.dtype.kind in "fiub")
