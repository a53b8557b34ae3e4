"""What the commands that draw a figure share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..draw.style import FOR_A_PAPER
from ..support.option_tables import option
from .common_options import check_outputs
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


def check_figure(
    path: Path | None, flag: str, inputs: Sequence[Path | None], force: bool, labels: Any, *styling: Any
) -> None:
    """Check the path of an optional figure. Without one, refuse any labels or tables that would style it."""
    if path:
        check_outputs([path], inputs, force, FIGURE_SUFFIXES)
    elif labels or any(table != type(table)() for table in styling):
        raise MisuseError(f"the options for a paper style a figure, but there is none. Give {flag}.")


def is_vector(figure: Path) -> bool:
    return figure.suffix.lower() != ".png"
