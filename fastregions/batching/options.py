"""The settings of a map, as `map`, `batch` and `train` share them."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..activations import Activation
from ..default_window import default_window, describe_window
from ..errors import DataError, SettingsError, naming
from ..limits import MAX_REGIONS, MAX_SIDE
from ..loading.files import reading
from ..loading.options import LoadOptions
from ..mapping import METHODS, Resolution, grid_size
from ..policy import Policy
from ..trajectories import EPISODES, Trajectories, recorded_env, rollout
from ..window import Range, Window, checked_range

_log = logging.getLogger("fastregions")


@dataclass(frozen=True)
class MapOptions:
    window: Window | None = None
    x: Range | None = None
    y: Range | None = None
    axes: tuple[int, int] | None = None
    at: Sequence[float] | None = None
    principal: bool = False
    resolution: Resolution = 1024
    method: str = "auto"
    env: str | None = None
    episodes: int = EPISODES
    trajectories: Path | None = None
    load: LoadOptions = field(default_factory=LoadOptions)
    max_regions: int = MAX_REGIONS
    max_side: int = MAX_SIDE

    def __post_init__(self) -> None:
        """Refuse what is wrong for every policy, before any is loaded."""
        if self.size is None and self.method == "sample":
            raise SettingsError("sampling needs a grid. Give a resolution.")
        for name in ("x", "y"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked_range(given, name))
        Window((0, 1), (0, 1), self.axes or (0, 1), self.at)
        if self.method not in METHODS:
            raise SettingsError(f"the method '{self.method}' isn't known. Choose from: {', '.join(METHODS)}.")
        if self.env and self.trajectories:
            raise SettingsError("--env and --trajectories both give episodes. Use one of them.")
        if (self.window is not None) + self.principal + (self.axes is not None or self.at is not None) > 1:
            raise SettingsError("choose the plane in one way: --axes and --at, or --through, or --principal.")
        for name in self.load.activation.split(",") if self.load.activation else ():
            Activation.parse(name)

    @property
    def size(self) -> tuple[int, int] | None:
        return grid_size(self.resolution, self.max_side)

    def settings(self) -> str:
        """What decides a map's content, besides the files that fingerprints cover."""
        episodes = None
        if self.trajectories:
            with naming(self.trajectories), reading(DataError):
                episodes = hashlib.sha256(Path(self.trajectories).read_bytes()).hexdigest()
        given = {name: getattr(self, name) for name in ("x", "y", "axes", "at", "principal", "method", "env")}
        given |= {
            name: getattr(self.load, name) for name in ("activation", "network", "head", "action_bounds")
        }
        given |= {
            "window": self.window and self.window.to_dict(),
            "resolution": self.size,
            "episodes": self.episodes != EPISODES and [self.episodes],
            "trajectories": episodes,
            "no_normalizer": self.load.normalizer is False,
        }
        # Defaults are left out, so that a later option doesn't make finished maps look different.
        chosen = {name: value for name, value in given.items() if value is not None and value is not False}
        return json.dumps(chosen, sort_keys=True, default=lambda values: np.asarray(values).tolist())

    def with_episodes(self, policy: Policy) -> tuple[Policy, Trajectories | None]:
        """The policy's episodes, if it has any, and the policy with the environment that they come from."""
        if self.trajectories:
            from ..loading.trajectory_files import load_trajectories

            return policy, load_trajectories(self.trajectories, policy)
        if self.env:
            policy = replace(policy, info=replace(policy.info, env=self.env))
        if env := self.env or recorded_env(policy):
            try:
                return policy, rollout(policy, env, self.episodes, policy.info.seed or 0)
            except SettingsError as error:
                if self.env:
                    raise
                _log.warning("Mapping without episodes: %s", error)
        return policy, None

    def window_for(self, policy: Policy) -> Window:
        window = self.window
        if window is None:
            trajectories = (
                self.with_episodes(policy)[1] if self.principal or self.env or self.trajectories else None
            )
            states = trajectories.states if trajectories else None
            if not self.principal:
                window, note = default_window(policy, self.x, self.y, self.axes, self.at, states)
                if note:
                    _log.info("Window: %s (%s).", describe_window(window), note)
                return window
            if states is None:
                raise SettingsError("--principal needs episodes. Give --env ID or --trajectories FILE.")
            window = Window.principal(states)
        return replace(window, x=self.x or window.x, y=self.y or window.y)
