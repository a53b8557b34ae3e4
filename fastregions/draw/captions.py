"""The captions and labels that figures and the viewer share."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..episodes.known_environments import state_names
from ..regions.region_map import RegionMap, stage_of
from ..space.window import lies_on, state_as_text
from ..support.text import printable

if TYPE_CHECKING:
    from ..control.loop import ClosedLoop

TRAJECTORY = "trajectory"
PROJECTED_TRAJECTORY = "trajectory, projected"
_CELL_NAMES = {"linear": "region", "sign": "sign cell"}  # by `RegionMap.cell_kind`
_MOST_LISTED = 12
_PATH_PART = re.compile(r"[^/\\]*[/\\]|[^/\\]+")  # a folder with its slash, or the file's name


def cell_name(region_map: RegionMap) -> str:
    return _CELL_NAMES[region_map.cell_kind]


def cells_name(cell_kinds: Iterable[str]) -> str:
    """The plural name for cells of these kinds, such as "regions or sign cells"."""
    return " or ".join(f"{_CELL_NAMES[kind]}s" for kind in sorted(set(cell_kinds)))


def count_text(region_map: RegionMap) -> str:
    """The map's count in words, such as "1,204 sampled regions"."""
    name = cell_name(region_map) if region_map.n_regions == 1 else cells_name([region_map.cell_kind])
    if region_map.method == "sample":
        name = f"sampled {name}"
    return f"{region_map.n_regions:,} {name}"


def stage_text(region_map: RegionMap, epochs_in_file: int = 1) -> str:
    """Text such as "epoch 3". It is empty for a lone policy, which is stored as epoch 0."""
    return stage_of(region_map) if region_map.epoch or epochs_in_file > 1 else ""


def joined(*parts: str, by: str = ", ") -> str:
    """Join the parts that aren't empty."""
    return by.join(part for part in parts if part)


def short_list(values: Sequence[str]) -> str:
    if len(values) <= _MOST_LISTED:
        return ", ".join(values)
    return f"{', '.join(values[:_MOST_LISTED])} and {len(values) - _MOST_LISTED} more"


def slice_text(subject: "RegionMap | ClosedLoop") -> str:
    """Say which slice or surface a picture shows. The text is empty if its axes are the whole state."""
    window = subject.window
    values = state_as_text(window)
    if window.observe:
        return f"Surface: the state at (x, y) is ({short_list(values)})"
    if window.basis is not None:
        return f"Slice: a tilted plane through ({short_list(values)})"
    names = state_names(subject.policy)
    held = [f"{names[axis]} = {value}" for axis, value in enumerate(values) if axis not in window.axes]
    return f"Slice at {short_list(held)}" if held else ""


def trajectory_name(region_map: RegionMap) -> str:
    episodes = region_map.trajectories
    if episodes is None or lies_on(region_map.window, episodes.states):
        return TRAJECTORY
    return PROJECTED_TRAJECTORY


def distinct_names(paths: Sequence[str], length: int) -> list[str]:
    """Shorten paths that are longer than `length`, but only by the folders that all of them share."""
    names = [printable(path) for path in paths]
    if max(map(len, names)) <= length:
        return names
    parts_by_name = {name: _PATH_PART.findall(name) or [""] for name in names}
    if len(parts_by_name) == 1:  # There is nothing to tell it apart from, so keep its end.
        return [f"…{name[-(length - 1) :]}" if len(parts_by_name[name]) > 1 else name for name in names]
    shared_folders = set.intersection(*(set(parts[:-1]) for parts in parts_by_name.values()))
    shortened = {}
    for name, (*folders, file_name) in parts_by_name.items():
        folders = ["…/" if folder in shared_folders else folder for folder in folders]
        shortened[name] = re.sub("(…/)+", "…/", "".join(folders) + file_name)
    still_distinct = len(set(shortened.values())) == len(shortened)
    return [shortened[name] for name in names] if still_distinct else names
