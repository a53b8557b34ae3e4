"""Flags that the commands with a figure share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from ..draw.style import FOR_A_PAPER
from .flags import MisuseError, flag

Labels = Annotated[
    list[str] | None,
    flag(
        "In place of the files' names. Repeat it if one has a comma.",
        metavar="A,B,...",
        rich_help_panel=FOR_A_PAPER,
    ),
]


def read_labels(given: list[str], n_files: int, n_panels: int | None = None) -> list[str]:
    """One for each file, or one for each panel."""
    parts = [part.strip() for text in given for part in text.split(",")]
    for labels in (parts, given):
        if len(labels) in (n_files, n_panels):
            return labels
    panels = f", or for each of the {n_panels} panels" * (n_panels not in (None, n_files))
    raise MisuseError(
        f"--labels has {len(parts)} for {n_files} file{'s' * (n_files > 1)}. Give one for each{panels}."
    )


def require_figure(figure: Path | None, how: str, labels: Sequence[str] | None, *tables: Any) -> None:
    """Refuse a figure's options when there is to be none."""
    if figure is None and (labels or any(table != type(table)() for table in tables)):
        raise MisuseError(f"the options for a paper style a figure, but there is none. Give {how}.")
