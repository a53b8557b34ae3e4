"""The options that say where a policy's episodes come from, and name its states and actions."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import loading, mapping
from ..episodes.env_recognition import runnable_id
from ..episodes.gym_episodes import EPISODES
from ..episodes.trajectories import Trajectories, visits_in
from ..errors import SettingsError
from ..policy.policy import Policy, layout_of
from ..space.real_states import Visits
from ..support.limits import MAX_EPISODES
from ..support.option_tables import OptionTable, option, set_field

NO_ENV = "none"
_PANEL = "Episodes and names"
_log = logging.getLogger("fastregions")


@dataclass(frozen=True, kw_only=True)
class EpisodeOptions(OptionTable):
    env: str | None = option(
        None,
        "The Gymnasium environment to play episodes in, or none.",
        panel=_PANEL,
        metavar="ID|none",
        shown="the one that the file shows",
    )
    episodes: int = option(EPISODES, "Sampled episodes to play.", panel=_PANEL, bounds=(0, MAX_EPISODES))
    seed: int | None = option(
        None, "Seeds their starts and actions.", panel=_PANEL, bounds=(0, math.inf), shown="the run's, else 0"
    )
    trajectories: Path | None = option(
        None, "Your own episodes: npy, npz or CSV.", panel=_PANEL, metavar="FILE"
    )
    state_names: Any = option(
        None, "A name for each value of an observation.", panel=_PANEL, metavar="A,B,...", flag_type=str
    )
    action_names: Any = option(
        None, "A name for each action or option.", panel=_PANEL, metavar="A,B,...", flag_type=str
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env is not None and not (isinstance(self.env, str) and self.env.strip()):
            raise SettingsError(
                f"env must be a Gymnasium id, such as CartPole-v1, or none; not {self.env!r}."
            )
        if self.env and self.env.strip().lower() == NO_ENV:
            set_field(self, "env", NO_ENV)
        for name in ("state_names", "action_names"):
            given = getattr(self, name)
            if given is None:
                continue
            parts = given.split(",") if isinstance(given, str) else given
            names = tuple(str(part).strip() for part in parts)
            if not names or not all(names):
                raise SettingsError(f"--{name.replace('_', '-')} has an empty name. Give each a word.")
            set_field(self, name, names)

    @property
    def asks_for_episodes(self) -> bool:
        return bool(self.env or self.trajectories or self.episodes != EPISODES or self.seed)

    def with_env_and_names(self, policy: Policy) -> Policy:
        """The policy, with any environment and names that were given in place of its own."""
        layout, n_names = layout_of(policy), len(self.state_names or ())
        if n_names and n_names not in layout.widths:
            noun = "states" if layout.is_plain else "observations"
            raise SettingsError(
                f"{noun} have {layout.observation_dim} dimensions but --state-names has {n_names}. "
                f"Give one for each, with commas.{layout.history_hint(n_names)}"
            )
        given = {name: getattr(self, name) for name in ("state_names", "action_names") if getattr(self, name)}
        if self.env:
            evidence = {part: text for part, text in policy.info.evidence.items() if part != "environment"}
            env = None if self.env == NO_ENV else runnable_id(policy, self.env)
            given |= {"env": env, "env_is_inferred": False, "evidence": evidence}
        return replace(policy, info=replace(policy.info, **given)) if given else policy

    def episodes_of(self, policy: Policy) -> Trajectories | None:
        """Read or play the episodes, if there are any. `policy` must come from `with_env_and_names`."""
        env = policy.info.env
        if self.episodes != EPISODES and (self.trajectories or not env):
            _log.warning("--episodes has no effect here, since no environment is played.")
        if self.trajectories:
            return loading.load_trajectories(self.trajectories, policy)
        if not env:
            return None
        if not self.env:
            return mapping.own_episodes(policy, self.episodes, self.seed)
        if env != self.env:
            _log.info("Playing %s, since Gymnasium no longer runs %s.", env, self.env)
        # The user asked for this environment, so its failure is an error.
        return mapping.rollout(
            policy, env, self.episodes, (policy.info.seed or 0) if self.seed is None else self.seed
        )

    def visits_of(self, policy: Policy) -> Visits | None:
        return visits_in(self.episodes_of(policy))
