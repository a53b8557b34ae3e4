"""The settings of a map, as `map`, `batch` and `train` share them."""

import hashlib
import json
import logging
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..episodes.known_environments import ENVIRONMENTS, known_environment, warn_of_impossible_states
from ..errors import DataError, SettingsError, naming
from ..loading.containers.files import read_bytes
from ..loading.load_options import LoadOptions
from ..mapping.request import METHODS, Resolution, grid_size
from ..measure.visits import misses_episodes
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..space.choice import WindowRequest, choose_window, describe_window
from ..space.window import Window
from ..support.file_faults import raising
from ..support.limits import MAX_CHECKPOINT_BYTES, MAX_REGIONS, MAX_SIDE
from ..support.option_tables import option, table_fields, table_values
from .episode_options import EpisodeOptions

_LIMITS = "Limits"
_log = logging.getLogger("fastregions")


def parse_resolution(text: str) -> tuple[int, int] | None:
    if text.lower() == "none":
        return None
    if not (found := re.fullmatch(r"(-?\d{1,18})(?:[xX×](-?\d{1,18}))?", text.strip())):
        raise SettingsError(
            f"the resolution '{text}' isn't a size. Write it like 4096 or 1920x1080, or none."
        )
    return int(found[1]), int(found[2] or found[1])


@dataclass(frozen=True)
class MapOptions(EpisodeOptions):
    resolution: Resolution = option(
        1024, "Pixels: N, WxH, or none.", metavar="N|WxH", typed=str, parse=parse_resolution, shown="1024"
    )
    method: str = option("auto", "auto is exact for piecewise-linear networks, else sample.", choices=METHODS)
    plane: WindowRequest = field(default_factory=WindowRequest)
    load: LoadOptions = field(default_factory=LoadOptions)
    max_regions: int = option(
        MAX_REGIONS, "Exact regions in a map.", panel=_LIMITS, bounds=(1, math.inf), decides=False
    )
    max_side: int = option(MAX_SIDE, "Pixels a side.", panel=_LIMITS, bounds=(1, math.inf), decides=False)

    def __post_init__(self) -> None:
        """Refuse what is wrong for every policy, before any is loaded."""
        super().__post_init__()
        if self.size is None and self.method == "sample":
            raise SettingsError("sampling needs a grid. Give a resolution.")
        _ = self.load.given_activations

    @property
    def size(self) -> tuple[int, int] | None:
        return grid_size(self.resolution, self.max_side)

    def settings(self) -> dict[str, Any]:
        """What decides a map's content, besides the files that fingerprints cover, in JSON's types.

        Defaults are left out, so that a later option doesn't make finished maps look different.
        """
        values, given = table_values(self), {}
        for entry in table_fields(type(self)):
            decides = "option" in entry.metadata and entry.metadata["option"].decides
            if decides and values[entry.name] is not None and values[entry.name] != entry.default:
                given[entry.name] = values[entry.name]
        # These are spelt as the first release spelt them.
        given |= {
            "method": self.method,
            "resolution": self.size,
            "window": self.plane.window and self.plane.window.to_dict(),
            "episodes": [self.episodes] if "episodes" in given else None,
            "trajectories": self.trajectories and _hash_of(Path(self.trajectories)),
            "check": _hash_of(Path(check))
            if isinstance(check := self.load.check, str | os.PathLike)
            else check,
        }
        given = {name: value for name, value in given.items() if value is not None}
        return dict(
            json.loads(json.dumps(given, sort_keys=True, default=lambda each: np.asarray(each).tolist()))
        )

    def inputs(self) -> list[Path]:
        """The files that it names."""
        return [
            Path(each)
            for each in (self.trajectories, self.load.normalizer, self.load.check)
            if isinstance(each, str | os.PathLike)
        ]

    def window_for(self, policy: Policy) -> Window:
        window, note = self.window_and_note(policy)
        if note:
            _log.info("Window: %s (%s).", describe_window(window), note)
        return window

    def window_and_note(self, policy: Policy) -> tuple[Window, str]:
        policy = self.described(policy)
        known = known_environment(policy)
        if self.plane.phase_plane and not known:
            raise SettingsError(
                f"--phase-plane needs --env with one of {', '.join(ENVIRONMENTS)}, and a policy for it. "
                'For any other, give the surface with --observe, like "cos(x), sin(x), y".'
            )
        phase_plane = known.phase_window if known and (self.plane.phase_plane or self.plane.observe) else None
        return choose_window(policy, self.plane, lambda: self.visits_of(policy), phase_plane)

    def advise_on_slice(self, region_map: RegionMap) -> None:
        """Say so if the window shows states that the episodes are never near."""
        if warn_of_impossible_states(region_map.policy, region_map.window):
            return
        if not self.plane.is_at_a_visit and misses_episodes(region_map):
            _log.warning(
                "This slice misses the episodes: no visited state is in any of its regions. "
                "Use --at visited, or --axes auto."
            )


def _hash_of(path: Path) -> str:
    with naming(path), raising(DataError):
        return hashlib.sha256(read_bytes(path, MAX_CHECKPOINT_BYTES)).hexdigest()
