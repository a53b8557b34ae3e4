"""Play a policy's episodes: compiled for the point mass, else in Gymnasium."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..episodes.gym_episodes import EPISODES, check_fit, made_envs, policy_episodes
from ..episodes.point_mass import EPISODE_STEPS, POINT_MASS, draw_starts
from ..episodes.trajectories import Trajectories
from ..errors import SettingsError
from ..kernels.simd import LANES
from ..kernels.simulation.point_mass_loop import Actor, Played, play
from ..kernels.vector_activations import CODES, MOST_PARAMETERS
from ..policy.policy import Policy, gives_values, require_policy
from ..support.arrays import Array
from ..support.limits import MAX_EPISODES, require_memory
from ..support.option_tables import checked_number


def rollout(policy: Policy, env: Any, episodes: int = EPISODES, seed: int = 0) -> Trajectories:
    """Play episodes with sampled actions, then a deterministic one.

    Args:
        policy: From `load_policy` or `Policy.from_layers`. For a critic, its actor plays.
        env: A Gymnasium id, or `module:id` for one that a module registers; or an environment, which is
            reset with our seeds and left open. It plays one episode at a time, so it samples other actions.
        episodes: How many sampled ones, up to 100,000.
        seed: Of the starts and the sampling. The deterministic episode depends on it alone.

    Returns:
        `Trajectories` of `episodes + 1` episodes, with actions and rewards.
    """
    require_policy(policy)
    episodes, seed = (
        checked_number("episodes", episodes, 0, MAX_EPISODES),
        checked_number("seed", seed, 0, math.inf),
    )
    if gives_values(policy):
        return _critics_episodes(policy, env, episodes, seed)
    rng = np.random.default_rng([seed, 1])
    if env == POINT_MASS and _can_compile(policy):
        return _point_mass_episodes(policy, episodes, rng)
    if not isinstance(env, str):
        if hasattr(env, "num_envs") or not hasattr(env, "spec"):
            raise SettingsError(
                f"env must be a Gymnasium id or one environment, not a {type(env).__name__}. "
                f"Of a VecEnv, pass env.envs[0]."
            )
        check_fit(policy, env, str(env.unwrapped))
        return policy_episodes(policy, [env] * (episodes + 1), seed, rng)
    with made_envs(env, 1) as first:
        check_fit(policy, first[0], env)
        with made_envs(env, episodes) as others:
            return policy_episodes(policy, first + others, seed, rng)


def _critics_episodes(critic: Policy, env: Any, episodes: int, seed: int) -> Trajectories:
    """Its actor's, with each state followed by the action if it takes both."""
    actor = critic.info.load_actor and critic.info.load_actor()
    if actor and not gives_values(actor):
        played = rollout(actor, env, episodes, seed)
        if actor.state_dim < critic.state_dim and not actor.head.discrete:
            played = replace(played, states=np.c_[played.states, played.actions])
        if played.states.shape[1] == critic.state_dim:
            return played
    raise SettingsError(
        "a critic can't play episodes, and no actor that sees the same states came with it. "
        "Give your own with --trajectories."
    )


def _can_compile(policy: Policy) -> bool:
    head, network = policy.head, policy.network
    fits = (
        (network.n_inputs, network.n_outputs) == (2, 1) and np.all(head.low == -1) and np.all(head.high == 1)
    )
    gaussian = head.kind in ("clip", "tanh") and head.mean_clip is None and head.log_std is not None
    uniform = len(set(policy.activations)) == 1 and not policy.activations[0].varies_by_unit
    return bool(
        fits and gaussian and uniform and network.layers and not network.input_clip and head.sde_std is None
    )


def _point_mass_episodes(policy: Policy, episodes: int, rng: np.random.Generator) -> Trajectories:
    count = episodes + 1
    require_memory(140 * count * EPISODE_STEPS, "the episodes", "Play fewer.")
    deterministic = np.arange(count) == episodes
    noise = rng.standard_normal((EPISODE_STEPS, count)) * ~deterministic
    played = play_point_masses(policy, draw_starts(rng, (2, count), noisy=False), noise)
    return Trajectories(
        states=played.states.transpose(1, 0, 2).reshape(-1, 2),
        offsets=np.arange(count + 1) * EPISODE_STEPS,
        actions=played.pushes.T.reshape(-1, 1),
        rewards=played.rewards.T.ravel(),
        deterministic=deterministic,
    )


def play_point_masses(policy: Policy, starts: Array, noise: Array) -> Played:
    """Take a step for each row of `noise` (steps, masses). Episode e of each mass begins at `starts[e]`."""
    head, (weight, bias), shape = policy.head, policy.layers[-1], noise.shape
    std_weight = np.zeros_like(weight) if head.std_weight is None else head.std_weight
    layers = [*policy.layers[:-1], (np.vstack([weight, std_weight]), np.r_[bias, head.log_std])]
    sizes, scaling, activation = np.array([2, *policy.hidden, 2]), policy.normalizer, policy.activations[0]
    actor = Actor(
        parameters=np.concatenate([np.column_stack([bias, weight]).ravel() for weight, bias in layers]),
        sizes=sizes,
        activation=CODES[activation.name],
        activation_parameters=np.r_[activation.arguments, np.zeros(MOST_PARAMETERS)],
        scaling=np.array([scaling.mean, scaling.std] if scaling else [[0.0, 0.0], [1.0, 1.0]]),
        log_std_range=np.array([-700.0, 700.0]) if head.log_std_range is None else head.log_std_range,
        squashed=head.kind == "tanh",
        values=np.zeros((2, sizes.max(), -(-shape[1] // (2 * LANES)) * 2 * LANES)),
    )
    (states, next_states), (draws, pushes, rewards) = np.empty((2, *shape, 2)), np.empty((3, *shape))
    played = Played(states, draws, pushes, rewards, next_states, np.empty(shape, bool))
    play(actor, starts[0].copy(), starts, noise, played)
    return played
