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
MOST_TURNS = 21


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


def in_turns(time_ours: Callable[[], float], time_theirs: Callable[[], float], patience: float) -> Times:
    """Take turns until `patience` seconds are spent, so that a change in the machine's load affects both."""
    ours: list[float] = []
    theirs: list[float] = []
    while len(ours) < MOST_TURNS and sum(ours) + sum(theirs) < patience:
        ours.append(time_ours())
        theirs.append(time_theirs())
    return Times(median(ours), median(theirs), median(map(operator.truediv, ours, theirs)))
