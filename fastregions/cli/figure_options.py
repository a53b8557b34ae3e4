"""What the commands that draw a figure share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..draw.style import FOR_A_PAPER
from ..errors import SettingsError
from ..support.option_tables import option
from .flags import MisuseError

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def labels_option() -> Any:
    text = "Names to show in place of the files'. Repeat the flag if one has a comma."
    return option(None, text, metavar="A,B,...", panel=FOR_A_PAPER)


def read_labels(given: list[str] | None, files: Sequence[Path], n_panels: int | None = None) -> list[str]:
    """A label for each file, or else for each panel. By default they are the files' names."""
    if not given:
        return [str(file) for file in files]
    split_at_commas = [part.strip() for text in given for part in text.split(",")]
    for labels in (split_at_commas, given):
        if len(labels) in (len(files), n_panels):
            return labels
    noun = "file" if len(files) == 1 else "files"
    cause = f"--labels has {len(split_at_commas)} for {len(files)} {noun}."
    if n_panels in (None, len(files)):
        raise MisuseError(cause, remedy="Give one for each.")
    raise MisuseError(cause, remedy=f"Give one for each, or for each of the {n_panels} panels.")


def refuse_styling(figure_flag: str, labels: list[str] | None, *tables: Any) -> None:
    """For a command that was asked for no figure: refuse labels, and tables that aren't at their defaults."""
    if labels or any(table != type(table)() for table in tables):
        raise SettingsError(f"the options for a paper style a figure, but there is none. Give {figure_flag}.")


def is_vector(figure: Path) -> bool:
    return figure.suffix.lower() != ".png"
