"""The words on a picture. Figures and the viewer share them."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..episodes.known_environments import state_names
from ..regions.region_map import RegionMap, stage_of
from ..space.window import lies_on
from ..support.text import printable

if TYPE_CHECKING:
    from ..control.loop import ClosedLoop

PROJECTED = "trajectory, projected"
_MOST_VALUES = 12
_PATH_PART = re.compile(r"[^/\\]*[/\\]|[^/\\]+")


def cell_name(region_map: RegionMap) -> str:
    return "region" if region_map.cell_kind == "linear" else "sign cell"


def cells_name(kinds: Iterable[str]) -> str:
    """What the cells of maps of these kinds are called together."""
    return " or ".join("sign cells" if kind == "sign" else "regions" for kind in sorted(set(kinds)))


def count_text(region_map: RegionMap) -> str:
    count, sampled = region_map.n_regions, " sampled" if region_map.method == "sample" else ""
    return f"{count:,}{sampled} {cell_name(region_map)}{'s' * (count != 1)}"


def stage_text(region_map: RegionMap, epochs_in_file: int = 1) -> str:
    """Empty for a lone policy, whose epoch 0 means only that it has none."""
    return stage_of(region_map) if region_map.epoch or epochs_in_file > 1 else ""


def joined(*parts: str, by: str = ", ") -> str:
    return by.join(part for part in parts if part)


def listed(values: Sequence[str]) -> str:
    rest = len(values) - _MOST_VALUES
    return ", ".join(values[:_MOST_VALUES]) + f" and {rest} more" * (rest > 0)


def slice_text(shown: "RegionMap | ClosedLoop") -> str:
    """Which states the picture shows. Empty if its axes are the whole state."""
    window, names = shown.window, state_names(shown.policy)
    held = [f"{value:.4g}" for value in window.at or ()]
    if window.observe:
        values = [each or held[axis] for axis, each in enumerate(window.observe)]
        return f"Surface: the state at (x, y) is ({listed(values)})"
    if window.basis is not None:
        return f"Slice: a tilted plane through ({listed(held)})"
    others = [f"{names[axis]} = {value}" for axis, value in enumerate(held) if axis not in window.axes]
    return f"Slice at {listed(others)}" if others else ""


def trajectory_name(region_map: RegionMap) -> str:
    played = region_map.trajectories
    return "trajectory" if played is None or lies_on(region_map.window, played.states) else PROJECTED


def distinct_names(paths: Sequence[str], length: int) -> list[str]:
    """Shortened towards `length`, but only by folders that all of them have."""
    names = [printable(path) for path in paths]
    if max(map(len, names)) <= length:
        return names
    parts = {name: _PATH_PART.findall(name) or [""] for name in names}
    if len(parts) == 1:
        return [f"…{name[1 - length :]}" if len(parts[name]) > 1 else name for name in names]
    shared = set.intersection(*(set(each[:-1]) for each in parts.values()))
    short = {
        name: re.sub(
            "(…/)+", "…/", "".join("…/" if part in shared else part for part in each[:-1]) + each[-1]
        )
        for name, each in parts.items()
    }
    return [short[name] for name in names] if len(set(short.values())) == len(short) else names
