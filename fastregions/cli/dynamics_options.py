"""The options that close the loop around a policy, for `control` and for `render`'s viewer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import control
from ..episodes.known_environments import PHYSICS
from ..errors import SettingsError
from ..support.limits import MAX_PIECES, MAX_STEPS
from ..support.option_tables import OptionTable, option, parse_numbers

LOOP_PANEL = "The closed loop"


@dataclass(frozen=True)
class DynamicsOptions(OptionTable):
    env: str | None = option(
        None, f"One of {', '.join(PHYSICS)}.", panel=LOOP_PANEL, metavar="ID", shown="the map's"
    )
    dynamics: Path | None = option(
        None, "A, B and c in npz or JSON; or a network.", panel=LOOP_PANEL, metavar="FILE"
    )
    activation: str | None = option(
        None, "That network's activation, if its file doesn't record it.", panel=LOOP_PANEL, metavar="NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env and self.dynamics:
            raise SettingsError("--env and --dynamics both give the dynamics. Use one of them.")

    def given_dynamics(self) -> Any:
        """The dynamics in the file, else the environment's name, else None."""
        return control.read_dynamics(self.dynamics, self.activation) if self.dynamics else self.env


@dataclass(frozen=True)
class LoopOptions(DynamicsOptions):
    resolution: int = option(
        128, "Simulate a grid of starts with this side.", panel=LOOP_PANEL, bounds=(1, 4096)
    )
    steps: int | None = option(
        None, "Steps to simulate.", panel=LOOP_PANEL, bounds=(1, MAX_STEPS), shown="an episode, or 1000"
    )
    goal: Sequence[float] | None = option(
        None,
        "The state to follow over a run.",
        panel=LOOP_PANEL,
        metavar="V,V,...",
        flag_type=str,
        parse=parse_numbers,
    )
    target: tuple[float, float, float, float] | None = option(
        None,
        "Find the states that are in this box after --horizon steps.",
        panel=LOOP_PANEL,
        metavar="LO HI LO HI",
    )
    horizon: int | None = option(None, "Steps until --target.", panel=LOOP_PANEL, bounds=(0, MAX_STEPS))
    max_pieces: int = option(
        MAX_PIECES, "The most pieces in an exact loop.", panel=LOOP_PANEL, bounds=(1, math.inf)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target and not (self.dynamics and self.horizon is not None):
            raise SettingsError("--target needs --dynamics FILE and --horizon N.")
