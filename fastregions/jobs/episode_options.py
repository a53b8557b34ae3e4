"""Where a policy's episodes come from, and what its states and actions are called."""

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
from ..space.choice import Visits
from ..support.limits import MAX_EPISODES
from ..support.option_tables import check_table, option, settle

_PANEL = "Episodes and names"
_log = logging.getLogger("fastregions")


@dataclass(frozen=True, kw_only=True)
class EpisodeOptions:
    env: str | None = option(
        None, "Its Gymnasium environment, to play episodes in.", panel=_PANEL, metavar="ID"
    )
    episodes: int = option(EPISODES, "Sampled episodes to play.", panel=_PANEL, bounds=(0, MAX_EPISODES))
    seed: int | None = option(
        None, "Of their starts and actions.", panel=_PANEL, bounds=(0, math.inf), shown="the run's, else 0"
    )
    trajectories: Path | None = option(
        None, "Your own episodes: npy, npz or CSV.", panel=_PANEL, metavar="FILE"
    )
    state_names: Any = option(
        None, "One for each value of a state.", panel=_PANEL, metavar="A,B,...", typed=str
    )
    action_names: Any = option(
        None, "One for each action, or each option.", panel=_PANEL, metavar="A,B,...", typed=str
    )

    def __post_init__(self) -> None:
        check_table(self)
        for name in ("state_names", "action_names"):
            if (given := getattr(self, name)) is not None:
                names = tuple(
                    str(each).strip() for each in (given.split(",") if isinstance(given, str) else given)
                )
                if not names or not all(names):
                    raise SettingsError(f"--{name.replace('_', '-')} has an empty name. Give each a word.")
                settle(self, name, names)

    def described(self, policy: Policy) -> Policy:
        """With the environment and the names that were given."""
        if self.state_names and len(self.state_names) != policy.state_dim:
            raise SettingsError(
                f"states have {policy.state_dim} dimensions but --state-names has {len(self.state_names)}. "
                "Give one for each, with commas."
            )
        given = {
            name: value for name in ("env", "state_names", "action_names") if (value := getattr(self, name))
        }
        return replace(policy, info=replace(policy.info, **given)) if given else policy

    def episodes_of(self, policy: Policy) -> Trajectories | None:
        """`policy` is one that `described` gave."""
        if self.trajectories:
            return load_trajectories(self.trajectories, policy)
        if env := self.env or recorded_env(policy):
            seed = (policy.info.seed or 0) if self.seed is None else self.seed
            try:
                return mapping.rollout(policy, env, self.episodes, seed)
            except SettingsError as error:
                if self.env:
                    raise
                _log.warning("Mapping without episodes: %s", error)
        return None

    def visits_of(self, policy: Policy) -> Visits | None:
        return visits_in(played) if (played := self.episodes_of(policy)) else None


def visits_in(played: Trajectories) -> Visits:
    return Visits(played.states, played.states[played.episodes(deterministic=True)[0]])
