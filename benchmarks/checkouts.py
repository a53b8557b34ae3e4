"""Check out an earlier revision, and time it in turns with this one."""

import operator
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

# The commit against which the targets for speeding up are set.
REFERENCE = "8bdf2c0"
THIS_CHECKOUT = Path(__file__).parents[1]


class Times(NamedTuple):
    """The medians over the turns. `ratio` is our time divided by theirs."""

    ours: float
    theirs: float
    ratio: float


def check_out(revision: str, folder: Path) -> Path:
    """Arrange the revision's files as they are when it is installed, and return the folder."""
    folder.mkdir(exist_ok=True)
    archive = subprocess.run(["git", "archive", revision], cwd=THIS_CHECKOUT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    for package in ("cli", "train"):
        if (folder / package).is_dir():  # Up to 8bdf2c0, these two lay beside the package.
            shutil.move(folder / package, folder / "fastregions")
    return folder


def in_turns(
    time_ours: Callable[[], float], time_theirs: Callable[[], float], most_turns: int, patience: float
) -> Times:
    """Take turns, so that a change in load affects both. None begins after `patience` seconds."""
    ours: list[float] = []
    theirs: list[float] = []
    while len(ours) < most_turns and sum(ours) + sum(theirs) < patience:
        ours.append(time_ours())
        theirs.append(time_theirs())
    return Times(median(ours), median(theirs), median(map(operator.truediv, ours, theirs)))
