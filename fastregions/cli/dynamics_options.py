"""The flags that close a loop."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import control
from ..episodes.physics import PHYSICS
from ..errors import SettingsError
from ..support.option_tables import check_table, option

LOOP_PANEL = "The closed loop"


@dataclass(frozen=True)
class DynamicsOptions:
    env: str | None = option(
        None, f"One of {', '.join(PHYSICS)}.", panel=LOOP_PANEL, metavar="ID", shown="the map's"
    )
    dynamics: Path | None = option(
        None, "A, B and c in npz or JSON; or a network.", panel=LOOP_PANEL, metavar="FILE"
    )
    activation: str | None = option(
        None, "Of that network, if it isn't recorded.", panel=LOOP_PANEL, metavar="NAME"
    )

    def __post_init__(self) -> None:
        check_table(self)
        if self.env and self.dynamics:
            raise SettingsError("--env and --dynamics both give the dynamics. Use one of them.")

    def given_dynamics(self) -> Any:
        """None if the flags give none."""
        return control.read_dynamics(self.dynamics, self.activation) if self.dynamics else self.env
