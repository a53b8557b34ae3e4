"""What becomes of a closed loop's starts: where each ends, how long that takes, and its return."""

from dataclasses import dataclass

import numpy as np

from ..episodes.physics import Termination
from ..support.arrays import Array

# The values of `Outcomes.basin` that aren't an equilibrium's index.
MOVING, TERMINATED, DIVERGED, ELSEWHERE = -1, -2, -3, -4
TERMINATED_NAMES = {"goal": "reached the goal", "failure": "failed", None: "terminated"}


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """What became of the start at each pixel's centre. Arrays are (height, width), with y rising by row.

    Attributes:
        x, y: The pixel centres.
        end: (height, width, state_dim) the last state.
        basin: The index of the equilibrium that it settled at; or -1 if it was still moving when its
            episode was truncated, -2 if its episode terminated, -3 if it diverged, and -4 if it came to
            rest elsewhere.
        time: The steps until it was near its end for good, or its episode terminated; else NaN.
        returns: The sum of its rewards, or None if the dynamics give none.
        steps: The time limit.
        termination: What it means that an episode terminated: "goal", "failure", or None if nothing says.
    """

    x: Array
    y: Array
    end: Array
    basin: Array
    time: Array
    returns: Array | None
    steps: int
    termination: Termination | None

    @property
    def shares(self) -> dict[int, float]:
        """Each value of `basin`, with its share of the window."""
        codes, counts = np.unique(self.basin, return_counts=True)
        return dict(zip(codes.tolist(), (counts / self.basin.size).tolist()))

    @property
    def end_names(self) -> dict[int, str]:
        """The words for each negative value of `basin`."""
        return {
            MOVING: "still moving at the time limit",
            TERMINATED: TERMINATED_NAMES[self.termination],
            DIVERGED: "diverged",
            ELSEWHERE: "at rest elsewhere",
        }
