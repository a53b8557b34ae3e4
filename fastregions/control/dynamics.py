"""What a closed loop's dynamics may be given as, in one form."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..episodes.physics import PHYSICS, Transition
from ..errors import DataError, SettingsError, naming
from ..loading.containers.files import read_bytes
from ..loading.containers.tensor_files import read_npz
from ..loading.load import load_policy
from ..policy.policy import Policy, action_width
from ..support.arrays import Array, real_array
from ..support.file_faults import parsing, raising
from ..support.limits import MAX_CHECKPOINT_BYTES
from ..support.text import decode_text

USUAL_STEPS = 1000
_FORMS = "(A, B), (A, B, c), a Policy, a function of (states, actions), an environment id, or None"


@dataclass(frozen=True)
class Dynamics:
    step: Callable[[Array, Array], Transition]  # of states, and of actions as the policy gives them
    encode: Callable[[Array], Array] | None = None  # actions as (n, inputs), for a matrix or a network
    matrix: Array | None = None  # [A, B, c], if they are affine
    network: Policy | None = None
    episode_steps: int = USUAL_STEPS
    goal: tuple[float, ...] | None = None
    is_ours: bool = True


def dynamics_of(given: Any, policy: Policy) -> Dynamics:
    size = policy.state_dim
    if given is None:
        if policy.head.discrete or action_width(policy) != size:
            raise SettingsError(
                f"with no dynamics the policy must give the next state, of {size} values, but it gives "
                f"{'a choice' if policy.head.discrete else action_width(policy)}. Give {_FORMS[:-9]}."
            )
        return _affine((np.zeros((size, size)), np.eye(size)), policy)
    if isinstance(given, str):
        return _known(given, policy)
    if isinstance(given, Policy):
        return _learned(given, policy)
    if isinstance(given, tuple | list) and len(given) in (2, 3):
        return _affine(given, policy)
    if not callable(given):
        raise SettingsError(f"dynamics must be {_FORMS}; not a {type(given).__name__}.")
    return Dynamics(lambda states, actions: _checked(given(states.copy(), actions), states), is_ours=False)


def _encoder(policy: Policy, n_inputs: int, what: str) -> Callable[[Array], Array]:
    """A choice is passed as its number, or one-hot if there is an input for each option."""
    head, width = policy.head, action_width(policy)
    counts = head.groups or (width,) if head.kind in ("argmax", "softmax") else ()
    if n_inputs == (len(counts) or width):
        return lambda actions: actions.reshape(len(actions), -1).astype(float)
    if counts and n_inputs == width:
        starts = np.cumsum([0, *counts[:-1]])
        return lambda actions: np.eye(width)[actions.reshape(len(actions), -1) + starts].sum(axis=1)
    wanted = f"{len(counts)} for the choice's number, or {width} for one-hot" if counts else width
    raise SettingsError(f"{what} {n_inputs} input(s) for the action, but the policy needs {wanted}.")


def _affine(parts: Any, policy: Policy) -> Dynamics:
    size = policy.state_dim
    a, b, c = (
        real_array(each, name, error=SettingsError) for each, name in zip([*parts, np.zeros(size)], "ABc")
    )
    b = b[:, None] if b.ndim == 1 else b
    if a.shape != (size, size) or b.ndim != 2 or len(b) != size or c.size != size:
        raise SettingsError(
            f"states have {size} values, so A must be ({size}, {size}), B ({size}, actions) and c ({size},). "
            f"They are {a.shape}, {b.shape} and {c.shape}."
        )
    encode, c = _encoder(policy, b.shape[1], "B has"), c.ravel()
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


def _known(env: str, policy: Policy) -> Dynamics:
    if (physics := PHYSICS.get(env)) is None:
        raise SettingsError(
            f"the dynamics of '{env}' aren't known. Choose from {', '.join(PHYSICS)}; "
            f"or give matrices, a network "
            "or, in Python, a function of (states, actions)."
        )
    n_options = action_width(policy) if policy.head.discrete else 0
    if (policy.state_dim, n_options, action_width(policy)) != (
        physics.state_dim,
        physics.n_options,
        physics.n_options or 1,
    ):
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


def _checked(result: Any, states: Array) -> Transition:
    """A user's function may give next states alone, or with rewards, or with rewards and ends."""
    parts = [
        np.asarray(part, float)
        for part in (
            result
            if isinstance(result, tuple | list) and len(result) <= 3 and np.ndim(result[0]) == 2
            else [result]
        )
    ]
    shapes = [part.shape for part in parts]
    if shapes != [states.shape, states.shape[:1], states.shape[:1]][: max(1, len(parts))]:
        raise SettingsError(
            f"given states of shape {states.shape}, "
            f"the dynamics returned {', '.join(map(str, shapes))}. Return the "
            "next states in the same shape; or a tuple of those, "
            "(n,) rewards and perhaps (n,) flags of the end."
        )
    return Transition(parts[0], *parts[1:2], *(flags != 0 for flags in parts[2:]))


def read_dynamics(path: Path, activation: str | None) -> Any:
    """A and B, and perhaps c, from npz or JSON; else a network."""
    with naming(path), raising(DataError):
        data, named = read_bytes(path, MAX_CHECKPOINT_BYTES), {}
        if path.suffix.lower() == ".npz":
            named = read_npz(data, MAX_CHECKPOINT_BYTES)
        elif path.suffix.lower() == ".json":
            with parsing():
                named = json.loads(decode_text(data))
            named = named if isinstance(named, dict) else {}
        matrices = {name.lower(): values for name, values in named.items()}
        if "a" in matrices or path.suffix.lower() == ".json":
            if not {"a", "b"} <= matrices.keys() <= {"a", "b", "c"} or len(matrices) < len(named):
                raise DataError(
                    f"it holds {', '.join(named) or 'no named matrix'}. It needs A and B, "
                    f"and at most c besides."
                )
            return tuple(
                real_array(matrices[name], name.upper(), error=DataError) for name in sorted(matrices)
            )
    return load_policy(path, activation)
