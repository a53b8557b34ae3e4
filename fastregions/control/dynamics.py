"""Bring every way of giving a closed loop's dynamics into one form, `Dynamics`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..episodes.known_environments import PHYSICS
from ..episodes.physics import Transition
from ..errors import DataError, SettingsError, naming
from ..loading.containers.file_formats import read_bytes
from ..loading.containers.tensor_files import read_npz
from ..loading.load import load_policy
from ..policy.policy import Policy, action_width
from ..support.arrays import Array, real_array
from ..support.file_faults import parsing, raising
from ..support.limits import MAX_CHECKPOINT_BYTES
from ..support.text import decode_text

USUAL_STEPS = 1000
_FORMS = "(A, B), (A, B, c), a Policy, a function of (states, actions), or an environment id"


@dataclass(frozen=True)
class Dynamics:
    """Either `matrix` or `network` lets the loop be studied exactly."""

    step: Callable[[Array, Array], Transition]  # It takes states, and actions as the policy gives them.
    encode: Callable[[Array], Array] | None = None  # It turns actions into the matrix's or network's inputs.
    matrix: Array | None = None  # [A, B, c], if the dynamics are affine
    network: Policy | None = None
    episode_steps: int = USUAL_STEPS
    goal: tuple[float, ...] | None = None
    is_thread_safe: bool = True


def dynamics_of(given: Any, policy: Policy) -> Dynamics:
    size = policy.state_dim
    if given is None:
        if policy.head.discrete or action_width(policy) != size:
            raise SettingsError(
                f"with no dynamics the policy must give the next state, of {size} values, but it gives "
                f"{'a choice' if policy.head.discrete else action_width(policy)}. Give {_FORMS}."
            )
        return _affine((np.zeros((size, size)), np.eye(size)), policy)
    if isinstance(given, str):
        return _of_environment(given, policy)
    if isinstance(given, Policy):
        return _learned(given, policy)
    if isinstance(given, tuple | list) and len(given) in (2, 3):
        return _affine(given, policy)
    if not callable(given):
        raise SettingsError(f"dynamics must be None, {_FORMS}; not a {type(given).__name__}.")
    return Dynamics(
        lambda states, actions: _as_transition(given(states.copy(), actions), states), is_thread_safe=False
    )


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
    if network.head.discrete or action_width(network) != size or network.state_dim <= size:
        raise SettingsError(
            f"the dynamics must take a state of {size} values and then the action, and give the next state. "
            f"They take {network.state_dim} and give {action_width(network)}, "
            f"with a {network.head.kind} head."
        )
    encode = _encoder(policy, network.state_dim - size, "after the state, the dynamics have")
    return Dynamics(
        lambda states, actions: Transition(network.act(np.hstack([states, encode(actions)]))),
        encode,
        network=network,
    )


def _of_environment(env: str, policy: Policy) -> Dynamics:
    if (physics := PHYSICS.get(env)) is None:
        raise SettingsError(
            f"the dynamics of '{env}' aren't known. Choose from {', '.join(PHYSICS)}; or give matrices, a "
            "network or, in Python, a function of (states, actions)."
        )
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
        lambda states, actions: physics.step(states, actions.reshape(-1, 1)),
        episode_steps=physics.episode_steps,
        goal=physics.goal,
    )


def _as_transition(result: Any, states: Array) -> Transition:
    """A user's function returns the next states, or a tuple of those, the rewards and perhaps the ends."""
    has_parts = isinstance(result, tuple | list) and 1 <= len(result) <= 3 and np.ndim(result[0]) == 2
    parts = [np.asarray(part, float) for part in (result if has_parts else [result])]
    following, *per_state = parts
    if following.shape != states.shape or any(part.shape != (len(states),) for part in per_state):
        shapes = ", ".join(str(part.shape) for part in parts)
        raise SettingsError(
            f"given states of shape {states.shape}, the dynamics returned {shapes}. Return the next states "
            "in the same shape; or a tuple of those, (n,) rewards and perhaps (n,) flags of the end."
        )
    rewards = parts[1] if len(parts) > 1 else None
    terminated = parts[2] != 0 if len(parts) > 2 else None
    return Transition(following, rewards, terminated)


def read_dynamics(path: Path, activation: str | None) -> Any:
    """Read the matrices A, B and perhaps c from an npz or JSON file. Any other file holds a network."""
    suffix = path.suffix.lower()
    with naming(path), raising(DataError):
        data = read_bytes(path, MAX_CHECKPOINT_BYTES)
        if suffix == ".json":
            with parsing():
                content = json.loads(decode_text(data))
            return _matrices(content if isinstance(content, dict) else {})
        if suffix == ".npz":
            arrays = read_npz(data, MAX_CHECKPOINT_BYTES)
            if "A" in arrays or "a" in arrays:
                return _matrices(arrays)
    return load_policy(path, activation)


def _matrices(named: dict[str, Any]) -> tuple[Array, ...]:
    names = sorted(named, key=str.lower)
    if [name.lower() for name in names] not in (["a", "b"], ["a", "b", "c"]):
        held = ", ".join(named) or "no named matrix"
        raise DataError(f"it holds {held}. It needs A and B, and at most c besides.")
    return tuple(real_array(named[name], name.upper(), error=DataError) for name in names)
