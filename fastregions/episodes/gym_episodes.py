"""Play episodes in a Gymnasium environment."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import SettingsError
from ..policy.policy import Policy, action_width, output_and_features
from ..support.arrays import Array
from ..support.limits import require_memory
from .trajectories import Trajectories

EPISODES = 10
_LONGEST_EPISODE = 10_000  # for environments that set no limit of their own
_log = logging.getLogger("fastregions")


def make_env(env_id: str) -> Any:
    from .gym_environments import make  # noqa: PLC0415 (the door to Gymnasium)

    return make(env_id)


def recorded_env(policy: Policy) -> str | None:
    """The environment that a file names, unless making it would import a module of the file's choosing."""
    env_id = policy.info.env
    if env_id and ":" in env_id:
        _log.warning(
            "A file can't ask for a module to be imported. To play its episodes, give --env %s.", env_id
        )
        return None
    return env_id


def policy_episodes(policy: Policy, envs: list[Any], seed: int, rng: np.random.Generator) -> Trajectories:
    """An episode in each environment: with sampled actions, but for the last.

    One may be listed throughout.
    """
    last = len(envs) - 1
    # The deterministic episode always takes the start that it has by default, however many others there are.
    starts = _start_seeds(seed, max(last, EPISODES) + 1)
    starts = [*np.delete(starts, EPISODES)[:last].tolist(), starts[EPISODES]]

    def choose(states: Array, playing: list[int]) -> Array:
        actions = policy.head.sample(*output_and_features(policy, states), rng)
        if playing[-1] == last:  # evaluated alone, since even rounding follows the size of a batch
            actions[-1] = policy.act(states[-1:])[0]
        return actions + getattr(envs[0].action_space, "start", 0)

    if last and envs[0] is envs[1]:
        alone = (partial(_as_episode, choose, index) for index in range(len(envs)))
        played = _joined([_play(envs[:1], own, [start]) for own, start in zip(alone, starts)])
    else:
        played = _play(envs, choose, starts)
    return replace(played, deterministic=np.arange(len(envs)) == last)


def _as_episode(
    choose: Callable[[Array, list[int]], Array], index: int, states: Array, _: list[int]
) -> Array:
    return choose(states, [index])


def _joined(episodes: list[Trajectories]) -> Trajectories:
    states, actions, rewards = (
        np.concatenate([getattr(each, name) for each in episodes])
        for name in ("states", "actions", "rewards")
    )
    return Trajectories(states, np.cumsum([0, *(len(each.states) for each in episodes)]), actions, rewards)


@contextmanager
def open_envs(env_id: str, count: int) -> Iterator[list[Any]]:
    with ExitStack() as stack:
        yield [stack.enter_context(make_env(env_id)) for _ in range(count)]


def _start_seeds(seed: int, count: int) -> list[int]:
    return list(np.random.SeedSequence([seed, 2]).generate_state(count).tolist())


def random_rollout(env: str, episodes: int = EPISODES, seed: int = 0) -> Trajectories:
    """Episodes of random actions."""
    with open_envs(env, episodes) as envs:
        space = envs[0].action_space
        space.seed(seed)
        return _play(
            envs,
            lambda states, playing: np.array([space.sample() for _ in playing]),
            _start_seeds(seed, episodes),
        )


def check_fit(policy: Policy, env: Any, env_id: str) -> None:
    observations, actions = env.observation_space, env.action_space
    kind, n_outputs = type(actions).__name__, action_width(policy)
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


def _play(envs: list[Any], choose: Callable[[Array, list[int]], Array], starts: list[int]) -> Trajectories:
    """One episode in each environment, in step, so that the policy runs on batches."""
    space, playing, steps = envs[0].action_space, list(range(len(envs))), []
    states = np.array([np.ravel(env.reset(seed=start)[0]) for env, start in zip(envs, starts)], float)
    n_bytes = 0
    for _ in range(getattr(envs[0].spec, "max_episode_steps", None) or _LONGEST_EPISODE):
        actions = choose(states, playing).astype(space.dtype).reshape(len(playing), *space.shape)
        observations, rewards, terminated, truncated = zip(
            *(envs[index].step(action)[:4] for index, action in zip(playing, actions))
        )
        steps.append((np.array(playing), states, actions, np.array(rewards, float).ravel()))
        n_bytes += sum(part.nbytes for part in steps[-1])
        require_memory(3 * n_bytes, "the episodes", "Play fewer.")
        going = ~np.logical_or(terminated, truncated).ravel()
        states, playing = (
            np.array([np.ravel(each) for each in observations], float)[going],
            steps[-1][0][going].tolist(),
        )
        if not playing:
            break
    episodes, visited, taken, earned = map(np.concatenate, zip(*steps))
    order = np.argsort(episodes, kind="stable")
    return Trajectories(
        visited[order], np.r_[0, np.cumsum(np.bincount(episodes))], taken[order], earned[order]
    )


made_envs = open_envs  # TEMP-ALIAS
