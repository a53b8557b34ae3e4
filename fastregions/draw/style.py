"""How maps and figures are shown. Each option here is also a flag."""

import math
import re
from dataclasses import dataclass, field

from ..episodes.known_environments import axis_names
from ..errors import SettingsError
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..space.window import Range, Window
from ..support.option_tables import check_table, option
from .color_modes import MODES, Coloring

_OVERLAYS = "Overlays"
FOR_A_PAPER = "For a paper"
_PER_INCH = {"": 1, "in": 1, "cm": 2.54, "mm": 25.4}
ANIMATION_DPI = 100
_SIDES = (1, 50)  # inches


def _parse_size(text: str) -> tuple[float, float]:
    number = r"\s*(\d+\.?\d*|\.\d+)\s*"
    if not (found := re.fullmatch(f"{number}[x×,]{number}(in|cm|mm|)", text.lower().strip())):
        raise SettingsError(f"give a width and a height, like 7x3.5 in inches or 18x9cm; not '{text}'.")
    width, height = (float(side) / _PER_INCH[found[3]] for side in found.group(1, 2))
    if not _SIDES[0] <= min(width, height) <= max(width, height) <= _SIDES[1]:
        raise SettingsError(
            f"each side must be from {_SIDES[0]} to {_SIDES[1]} inches, not {width:.3g} by {height:.3g}. "
            "The pixels are inches × --dpi."
        )
    return width, height


@dataclass(frozen=True)
class Paper:
    title: str | None = option(None, "Above the figure, in place of a lone file's name.", panel=FOR_A_PAPER)
    size: tuple[float, float] | None = option(
        None,
        "Of the whole figure, in inches.",
        panel=FOR_A_PAPER,
        metavar="WxH[cm]",
        typed=str,
        parse=_parse_size,
    )
    dpi: int = option(
        150,
        f"Pixels per inch; {ANIMATION_DPI} for an animation, unless it is given.",
        panel=FOR_A_PAPER,
        bounds=(20, 1200),
    )

    def __post_init__(self) -> None:
        check_table(self)


@dataclass(frozen=True)
class Shading:
    cmap: str | None = option(None, "A matplotlib colour map.", panel=FOR_A_PAPER, metavar="NAME")
    clim: Range | None = option(None, "The ends of the colour scale.", panel=FOR_A_PAPER, metavar="LO HI")

    def __post_init__(self) -> None:
        if self.clim and not -math.inf < self.clim[0] < self.clim[1] < math.inf:
            raise SettingsError(
                f"--clim {self.clim[0]:g} {self.clim[1]:g} is no range. Give two finite numbers, "
                f"the lower first."
            )

    def applied_to(self, colors: Coloring) -> Coloring:
        if self.clim and colors.categories:
            raise SettingsError(
                "discrete actions have a colour each, and no scale for --clim to set. Leave it out, "
                "or colour by probability."
            )
        if self.clim and not colors.has_scale:
            raise SettingsError(f"'{colors.label}' has no scale for --clim to set. Choose another --color.")
        return colors._replace(colormap=self.cmap or colors.colormap, limits=self.clim or colors.limits)


@dataclass(frozen=True)
class AxisLabels:
    xlabel: str | None = option(None, "The axis's name and unit.", panel=FOR_A_PAPER)
    ylabel: str | None = option(None, "The axis's name and unit.", panel=FOR_A_PAPER)

    def names(self, policy: Policy, window: Window) -> tuple[str, str]:
        x, y = axis_names(policy, window)
        return x if self.xlabel is None else self.xlabel, y if self.ylabel is None else self.ylabel


@dataclass(frozen=True)
class MapStyle:
    color: str = option("pattern", "What the colours show.", choices=tuple(MODES))
    component: int = option(0, "Which of several actions to show.", bounds=(0, math.inf))
    x: Range | None = option(None, "Zoom to this range.", metavar="LO HI")
    y: Range | None = option(None, "Zoom to this range.", metavar="LO HI")
    boundaries: bool | None = option(None, "By default, for exact maps.", panel=_OVERLAYS)
    by_layer: bool = option(False, "Colour boundaries by layer.", panel=_OVERLAYS)
    trajectories: bool = option(True, "With start, goal and end.", panel=_OVERLAYS)
    saturation: bool = option(False, "Where the action is at its limit.", panel=_OVERLAYS)
    decisions: bool = option(False, "Where a discrete action changes.", panel=_OVERLAYS)
    shading: Shading = field(default_factory=Shading)
    axis_labels: AxisLabels = field(default_factory=AxisLabels)
    limits: tuple[float, float] | None = None
    vector: bool = False
    colorbar: bool = True

    def __post_init__(self) -> None:
        check_table(self)

    def coloring(self, region_map: RegionMap) -> Coloring:
        colors = self.shading.applied_to(MODES[self.color].coloring(region_map, self.component))
        return colors._replace(limits=self.limits or colors.limits)
