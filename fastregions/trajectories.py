"""Episodes of a policy, and how to play them in a Gymnasium environment."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .arrays import Array, real_array
from .errors import DataError, SettingsError
from .policy import Policy

EPISODES = 10
_LONGEST_EPISODE = 10_000  # for environments that set no limit of their own
_log = logging.getLogger("fastregions")


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Episodes laid end to end: episode e is rows `offsets[e] : offsets[e + 1]`.

    Attributes:
        states: (steps, state_dim) raw states.
        actions, rewards: The action taken in each state and the reward for it, if known.
        deterministic: For each episode, whether it was played without sampling.
    """

    states: Array
    offsets: Array
    actions: Array | None = None
    rewards: Array | None = None
    deterministic: Array | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", real_array(self.states, "states", 2, DataError))
        offsets = np.asarray(self.offsets, np.int64).ravel()
        if (
            len(offsets) < 2
            or offsets[0] != 0
            or offsets[-1] != len(self.states)
            or (np.diff(offsets) < 1).any()
        ):
            raise DataError("each episode needs a state: offsets must rise from 0 to the number of states.")
        object.__setattr__(self, "offsets", offsets)
        flags = (
            np.zeros(len(self), bool) if self.deterministic is None else np.asarray(self.deterministic, bool)
        )
        object.__setattr__(self, "deterministic", flags)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def episodes(self, deterministic: bool) -> list[slice]:
        """The rows of the episodes of one kind; of all of them, if there are none of that kind."""
        rows = [slice(start, stop) for start, stop in pairwise(self.offsets.tolist())]
        return [
            part for part, flag in zip(rows, np.asarray(self.deterministic)) if flag == deterministic
        ] or rows


def make_env(env_id: str) -> Any:
    import gymnasium

    # Our own environments register through Gymnasium's module prefix, like any plug-in's.
    full_id = f"fastregions.train:{env_id}" if env_id.startswith("fastregions/") else env_id
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return gymnasium.make(full_id, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError, ValueError, TypeError) as error:
        raise SettingsError(
            f"can't make the environment '{env_id}': {error} "
            "Give a registered Gymnasium id, or module:id for one that a module registers."
        ) from None


def recorded_env(policy: Policy) -> str | None:
    """The environment that a file names, unless making it would import a module of the file's choosing."""
    env_id = policy.info.env
    if env_id and ":" in env_id:
        _log.warning(
            "A file can't ask for a module to be imported. To play its episodes, give --env %s.", env_id
        )
        return None
    return env_id


def rollout(policy: Policy, env: str, episodes: int = EPISODES, seed: int = 0) -> Trajectories:
    """Play `episodes` episodes with sampled actions in the environment `env`, then a deterministic one."""
    if episodes < 0:
        raise SettingsError(f"the number of episodes can't be {episodes}. Give 0 or more.")
    rng = np.random.default_rng([seed, 1])
    first = make_env(env)
    _check_fit(policy, first, env)
    if (fast := getattr(first.unwrapped, "play_episodes", None)) and (played := fast(policy, episodes, rng)):
        return played  # type: ignore[no-any-return]
    envs = [first, *(make_env(env) for _ in range(episodes))]

    def choose(states: Array, playing: list[int]) -> Array:
        features = policy._features(states)
        output = policy._last_layer(features)
        actions = policy.head.sample(output, features, rng)
        if playing[-1] == episodes:
            actions[-1] = policy.head.act(output[-1:])[0]
        return actions + getattr(first.action_space, "start", 0)

    return _play(envs, choose, seed, np.arange(episodes + 1) == episodes)


def random_rollout(env: str, episodes: int = EPISODES, seed: int = 0) -> Trajectories:
    """Episodes of random actions."""
    envs = [make_env(env) for _ in range(episodes)]
    space = envs[0].action_space
    space.seed(seed)
    return _play(envs, lambda states, playing: np.array([space.sample() for _ in playing]), seed, None)


def _check_fit(policy: Policy, env: Any, env_id: str) -> None:
    observations, actions = env.observation_space, env.action_space
    kind, n_outputs = type(actions).__name__, len(policy.layers[-1][1])
    if type(observations).__name__ != "Box" or np.prod(observations.shape) != policy.state_dim:
        raise SettingsError(
            f"the policy takes {policy.state_dim} state values, but {env_id} observes {observations}. "
            "Give the environment that it was trained in."
        )
    size = np.sum(getattr(actions, "nvec", getattr(actions, "n", np.prod(actions.shape or 0))))
    if (kind != "Box") != policy.head.discrete or size != n_outputs:
        raise SettingsError(
            f"the policy has {n_outputs} output(s) and a {policy.head.kind} head, but {env_id} takes "
            f"{actions}. Give the environment that it was trained in, or the right --head."
        )


def _play(
    envs: list[Any], choose: Callable[[Array, list[int]], Array], seed: int, deterministic: Array | None
) -> Trajectories:
    """One episode in each environment, in step, so that the policy runs on batches."""
    space = envs[0].action_space
    starts = np.random.SeedSequence([seed, 2]).generate_state(len(envs)).tolist()
    states = np.array([np.ravel(env.reset(seed=start)[0]) for env, start in zip(envs, starts)], float)
    steps: list[list[tuple[Array, Any, float]]] = [[] for _ in envs]
    playing = list(range(len(envs)))
    for _ in range(envs[0].spec.max_episode_steps or _LONGEST_EPISODE):
        current = states[playing]
        actions = choose(current, playing).astype(space.dtype).reshape(len(playing), *space.shape)
        for index, state, action in zip(playing.copy(), current, actions):
            observation, reward, terminated, truncated, _ = envs[index].step(action)
            steps[index].append((state, action, float(reward)))
            states[index] = np.ravel(observation)
            if terminated or truncated:
                playing.remove(index)
        if not playing:
            break
    for env in envs:
        env.close()
    visited, taken, rewards = (
        np.array(column) for column in zip(*(step for episode in steps for step in episode))
    )
    return Trajectories(visited, np.cumsum([0, *map(len, steps)]), taken, rewards, deterministic)
