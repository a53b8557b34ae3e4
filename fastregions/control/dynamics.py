"""Bring every way of giving a closed loop's dynamics into one form, `Dynamics`."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..episodes.env_recognition import runnable_id
from ..episodes.gym_episodes import check_fit, flattened, make_env
from ..episodes.physics import PHYSICS, Physics, Termination, Transition, termination_in
from ..errors import SettingsError
from ..policy.head import Head
from ..policy.policy import Policy, action_width
from ..support.arrays import Array, real_array
from .simulator import Simulator

USUAL_STEPS = 1000
_FORMS = "(A, B), (A, B, c), a Policy, a function of (states, actions), or an environment or its id"
_FUNCTION_RESULT = (
    "Return the next states in the same shape; or a tuple of those, (n,) rewards, and perhaps (n,) flags "
    "`terminated` and `truncated`."
)


@dataclass(frozen=True)
class Dynamics:
    """Either `matrix` or `network` lets the loop be studied exactly."""

    step: Callable[[Array, Array], Transition]  # It takes states, and actions as the policy gives them.
    encode: Callable[[Array], Array] | None = None  # It turns actions into the matrix's or network's inputs.
    matrix: Array | None = None  # [A, B, c], if the dynamics are affine
    network: Policy | None = None
    physics: Physics | None = None  # a built-in environment, whose loop may be compiled
    simulator: Simulator | None = None  # an environment that steps one state at a time, which is slow
    episode_steps: int = USUAL_STEPS
    goal: Sequence[float] | None = None
    termination: Termination | None = None  # what it means that an episode terminates, if that is known
    is_thread_safe: bool = True


def dynamics_of(given: Any, policy: Policy) -> Dynamics:
    size = policy.state_dim
    if isinstance(given, Dynamics):
        return given
    if given is None:
        if policy.head.discrete or action_width(policy) != size:
            raise SettingsError(
                f"with no dynamics the policy must give the next state, of {size} values, but it gives "
                f"{'a choice' if policy.head.discrete else action_width(policy)}. Give {_FORMS}."
            )
        return _affine((np.zeros((size, size)), np.eye(size)), policy)
    if isinstance(given, str):
        env_id = runnable_id(policy, given)
        return _of_physics(env_id, policy) if env_id in PHYSICS else _simulated(make_env(env_id), policy)
    if hasattr(given, "unwrapped") and hasattr(given, "action_space"):
        return _simulated(flattened(given), policy)
    if isinstance(given, Policy):
        return _learned(given, policy)
    if isinstance(given, tuple | list) and len(given) in (2, 3):
        return _affine(given, policy)
    if not callable(given):
        raise SettingsError(f"dynamics must be None, {_FORMS}; not a {type(given).__name__}.")
    return Dynamics(partial(_call_function, given), is_thread_safe=False)


def _encoder(policy: Policy, n_inputs: int, what: str) -> Callable[[Array], Array]:
    """A choice is passed as its number, or one-hot if there is an input for each option."""
    width = action_width(policy)
    counts = policy.head.option_counts(policy.network.n_outputs) if policy.head.picks_option else ()
    if n_inputs == (len(counts) or width):
        return lambda actions: actions.reshape(len(actions), -1).astype(float)
    if counts and n_inputs == width:
        starts = np.cumsum([0, *counts[:-1]])
        return lambda actions: np.eye(width)[actions.reshape(len(actions), -1) + starts].sum(axis=1)
    wanted = f"{len(counts)} for the choice's number, or {width} for one-hot" if counts else width
    raise SettingsError(f"{what} {n_inputs} input(s) for the action, but the policy needs {wanted}.")


def _affine(parts: Any, policy: Policy) -> Dynamics:
    size = policy.state_dim
    a = real_array(parts[0], "A", error=SettingsError)
    b = real_array(parts[1], "B", error=SettingsError)
    c = real_array(parts[2], "c", error=SettingsError) if len(parts) == 3 else np.zeros(size)
    if b.ndim == 1:
        b = b[:, None]
    if a.shape != (size, size) or b.ndim != 2 or len(b) != size or c.size != size:
        raise SettingsError(
            f"states have {size} values, so A must be ({size}, {size}), B ({size}, actions) and c ({size},). "
            f"They are {a.shape}, {b.shape} and {c.shape}."
        )
    encode = _encoder(policy, b.shape[1], "B has")
    c = c.ravel()
    matrix = np.column_stack([a, b, c])
    return Dynamics(
        lambda states, actions: Transition(states @ a.T + encode(actions) @ b.T + c), encode, matrix
    )


def _learned(network: Policy, policy: Policy) -> Dynamics:
    size = policy.state_dim
    if network.observation_dim != network.state_dim:
        raise SettingsError(
            "the dynamics have a memory or a history. Give a network of the state and the action."
        )
    if not network.head.is_known:  # Bare weights show no head, and a model's output is the next state.
        network = replace(network, head=Head())
    if network.head.discrete or action_width(network) != size or network.state_dim <= size:
        raise SettingsError(
            f"the dynamics must take a state of {size} values and then the action, and give the next state. "
            f"They take {network.state_dim} and give {action_width(network)}, "
            f"with the head {network.head.kind}."
        )
    encode = _encoder(policy, network.state_dim - size, "after the state, the dynamics have")
    return Dynamics(
        lambda states, actions: Transition(network.act(np.hstack([states, encode(actions)]))),
        encode,
        network=network,
    )


def _of_physics(env: str, policy: Policy) -> Dynamics:
    physics = PHYSICS[env]
    takes_choice = physics.n_options > 0
    fits_action = policy.head.discrete == takes_choice and action_width(policy) == max(physics.n_options, 1)
    if policy.state_dim != physics.state_dim or not fits_action:
        action = f"one of {physics.n_options} choices" if physics.n_options else "one continuous action"
        raise SettingsError(
            f"{env} has states of {physics.state_dim} values and takes {action}, "
            f"which doesn't fit {policy!r}. "
            "Give the environment that it was trained in."
        )
    return Dynamics(
        physics.step,
        physics=physics,
        episode_steps=physics.episode_steps,
        goal=physics.goal,
        termination=termination_in(env),
    )


def _simulated(env: Any, policy: Policy) -> Dynamics:
    spec = getattr(env, "spec", None)
    name = spec.id if spec else type(env.unwrapped).__name__
    check_fit(policy, env, name)
    simulator = Simulator(env, name)
    return Dynamics(
        simulator.step,
        simulator=simulator,
        episode_steps=getattr(spec, "max_episode_steps", None) or USUAL_STEPS,
        termination=termination_in(name),
        is_thread_safe=False,
    )


def _call_function(function: Callable[[Array, Array], Any], states: Array, actions: Array) -> Transition:
    """Call a user's function, on copies since it may change them, and check what it returns."""
    try:
        result = function(states.copy(), actions.copy())
    except Exception as error:
        own_file = getattr(getattr(function, "__code__", None), "co_filename", None)
        raise SettingsError(
            f"the dynamics raised {describe_fault(error, own_file)}. They were given many states at once: "
            f"states of shape {states.shape}, and actions of shape {actions.shape}."
        ) from error
    if isinstance(result, tuple | list) and len(result) > 1 and isinstance(result[-1], dict):
        result = result[:-1]  # Gymnasium's `info`
    has_parts = (
        isinstance(result, tuple | list) and 1 <= len(result) <= 4 and _as_numbers(result[0]).ndim == 2
    )
    following, *per_state = map(_as_numbers, result if has_parts else [result])
    if following.shape != states.shape or any(part.shape != (len(states),) for part in per_state):
        shapes = ", ".join(str(part.shape) for part in (following, *per_state))
        raise SettingsError(
            f"given states of shape {states.shape}, the dynamics returned {shapes}. {_FUNCTION_RESULT}"
        )
    rewards, flags = per_state[:1], per_state[1:]
    return Transition(following, *rewards, *(flag != 0 for flag in flags))


def _as_numbers(values: Any) -> Array:
    """A float64 copy of an array or a torch tensor. Unlike `real_array`, it allows NaN, as divergence."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    try:
        if values is None or np.iscomplexobj(values):
            raise TypeError
        return np.array(values, float)
    except (TypeError, ValueError):
        cause = f"the dynamics returned a {type(values).__name__} that isn't an array of real numbers."
        raise SettingsError(cause, remedy=_FUNCTION_RESULT) from None


def describe_fault(error: BaseException, file: str | None) -> str:
    """An exception from a user's code in words, with the last line of `file` that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    place = f" at line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{place} ({str(error)[:300]})"
