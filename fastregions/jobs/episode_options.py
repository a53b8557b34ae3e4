"""The options that say where a policy's episodes come from, and name its states and actions."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import mapping
from ..episodes.gym_episodes import EPISODES, recorded_env
from ..episodes.trajectories import Trajectories
from ..errors import SettingsError
from ..loading.trajectory_files import load_trajectories
from ..policy.policy import Policy
from ..space.window_choice import Visits
from ..support.limits import MAX_EPISODES
from ..support.option_tables import OptionTable, option, set_field

_PANEL = "Episodes and names"
_log = logging.getLogger("fastregions")


@dataclass(frozen=True, kw_only=True)
class EpisodeOptions(OptionTable):
    env: str | None = option(
        None, "The Gymnasium environment to play episodes in.", panel=_PANEL, metavar="ID"
    )
    episodes: int = option(EPISODES, "Sampled episodes to play.", panel=_PANEL, bounds=(0, MAX_EPISODES))
    seed: int | None = option(
        None, "Seeds their starts and actions.", panel=_PANEL, bounds=(0, math.inf), shown="the run's, else 0"
    )
    trajectories: Path | None = option(
        None, "Your own episodes: npy, npz or CSV.", panel=_PANEL, metavar="FILE"
    )
    state_names: Any = option(
        None, "A name for each value of a state.", panel=_PANEL, metavar="A,B,...", flag_type=str
    )
    action_names: Any = option(
        None, "A name for each action or option.", panel=_PANEL, metavar="A,B,...", flag_type=str
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("state_names", "action_names"):
            given = getattr(self, name)
            if given is None:
                continue
            parts = given.split(",") if isinstance(given, str) else given
            names = tuple(str(part).strip() for part in parts)
            if not names or not all(names):
                raise SettingsError(f"--{name.replace('_', '-')} has an empty name. Give each a word.")
            set_field(self, name, names)

    def with_env_and_names(self, policy: Policy) -> Policy:
        """The policy, with any environment and names that were given in place of its own."""
        if self.state_names and len(self.state_names) != policy.state_dim:
            raise SettingsError(
                f"states have {policy.state_dim} dimensions but --state-names has {len(self.state_names)}. "
                "Give one for each, with commas."
            )
        names = ("env", "state_names", "action_names")
        given = {name: getattr(self, name) for name in names if getattr(self, name)}
        return replace(policy, info=replace(policy.info, **given)) if given else policy

    def episodes_of(self, policy: Policy) -> Trajectories | None:
        """Read or play the episodes, if there are any. `policy` must come from `with_env_and_names`."""
        if self.trajectories:
            return load_trajectories(self.trajectories, policy)
        env = self.env or recorded_env(policy)
        if not env:
            return None
        seed = self.seed
        if seed is None:
            seed = policy.info.seed or 0
        try:
            return mapping.rollout(policy, env, self.episodes, seed)
        except SettingsError as error:
            if self.env:  # The user asked for this environment, so its failure is an error.
                raise
            _log.warning("Mapping without episodes: %s", error)
            return None

    def visits_of(self, policy: Policy) -> Visits | None:
        episodes = self.episodes_of(policy)
        return visits_in(episodes) if episodes else None


def visits_in(episodes: Trajectories) -> Visits:
    """All the visited states, and those of the one episode that figures draw."""
    drawn = episodes.episodes(deterministic=True)[0]
    return Visits(episodes.states, episodes.states[drawn])
