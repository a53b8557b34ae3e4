"""Read a Stable-Baselines3 or sb3-contrib archive without either library, and find its VecNormalize file."""

import math
import os
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import PolicyError
from ...policy.assumption import Assumption
from ...policy.policy import Policy
from ...support.arrays import Array
from ...support.file_faults import damaged
from ..containers.file_formats import member_names, read_json
from ..containers.named_tensors import named_tensors
from ..containers.pickles import resolve_array
from ..containers.tensor_files import open_zip, read_member, read_torch
from ..evidence import assuming, with_evidence
from ..load_options import LoadOptions, Reader
from ..normalizers import no_normalizer, with_given_normalizer
from .sb3_agent import ON_POLICY, Sb3Agent, agent_policy
from .sb3_data import PolicyKwargs, Sb3Data, saved_value

_LOST_NORMALIZER = Assumption(
    "normalizer",
    "It was trained under VecNormalize, whose statistics aren't with it.",
    "If observations were normalised, this map is in normalised units: give the file with --normalizer.",
    option="normalizer",
    severity="warning",
)
_NO_VECNORMALIZE = no_normalizer(
    "It wasn't trained under VecNormalize, which an off-policy agent doesn't record."
)
_CALLBACK_NAME = re.compile(r"(?P<run>.*)_(?P<steps>\d+)_steps")  # as CheckpointCallback names archives
_CHOOSE = "Name the right one with --normalizer FILE, or use --no-normalizer."
_UNLIKELY = 0.01


def open_sb3(data: bytes, path: Path, options: LoadOptions) -> Reader:
    archive = open_zip(data, options.max_bytes)
    # The files lie in a folder if the archive was unpacked and zipped again.
    folders = [
        name.removesuffix("policy.pth") for name in member_names(archive) if name.endswith("policy.pth")
    ]
    if len(folders) > 1:
        raise PolicyError("it is a zip archive of several agents. Unpack it, and zip each one's files alone.")
    folder = folders[0] if folders else ""
    saved = read_json(read_member(archive, f"{folder}data"), Sb3Data)
    state_dict = read_torch(read_member(archive, f"{folder}policy.pth"), options.max_bytes)
    tensors = named_tensors(state_dict) if isinstance(state_dict, dict) else None
    if not tensors:
        raise damaged("policy.pth isn't a state dict")
    kwargs = saved.policy_kwargs or PolicyKwargs()
    kwargs.use_sde = kwargs.use_sde or saved.use_sde
    agent = Sb3Agent(
        tensors,
        saved.observation_space.read(),
        saved.action_space.read(),
        kwargs,
        policy_module=str(saved.policy_class.module),
        is_linear="Linear" in str(saved.policy_class.constructor),
    )

    def read(options: LoadOptions) -> Policy:
        policy = agent_policy(agent, options, "Stable-Baselines3 archive")
        n_actions = agent.n_action_inputs(options)
        if options.normalizer is not None:
            return with_given_normalizer(policy, options, n_actions)
        if file := _find_vecnormalize(path):
            name = str(file.relative_to(path.parent))
            return with_given_normalizer(policy, replace(options, normalizer=file), n_actions, name)
        last, last_original = saved_value(saved.last_obs), saved_value(saved.last_original_obs)
        return without_vecnormalize(policy, agent, last, last_original)

    return read


def own_vecnormalize_paths(archive: Path) -> list[Path]:
    """Returns the possible VecNormalize files that are named after an archive, the surest first."""
    stem = archive.stem
    names = [f"{stem}/vecnormalize.pkl", f"{stem}_vecnormalize.pkl", f"{stem}_vec_normalize.pkl"]
    if match := _CALLBACK_NAME.fullmatch(stem):
        names.insert(0, f"{match['run']}_vecnormalize_{match['steps']}_steps.pkl")
    return [archive.parent / name for name in names]


def shared_vecnormalize_paths(archive: Path) -> list[Path]:
    """Returns the possible VecNormalize files that could belong to any archive in the folder."""
    return [archive.parent / "vecnormalize.pkl", archive.parent / "vec_normalize.pkl"]


@lru_cache(maxsize=1)
def _pickles_in(folder: Path, modified: int) -> list[str]:
    """The folder is listed once for all the checkpoints of a run, unless its time `modified` changes."""
    return [name for name in os.listdir(folder) if name.endswith(".pkl")]


def _find_vecnormalize(archive: Path) -> Path | None:
    folder = archive.parent
    own_paths = own_vecnormalize_paths(archive)
    if path := next(filter(Path.is_file, own_paths), None):
        return path
    if match := _CALLBACK_NAME.fullmatch(archive.stem):
        pickles = _pickles_in(folder.absolute(), folder.stat().st_mtime_ns)
        if any(name.startswith(f"{match['run']}_vecnormalize_") for name in pickles):
            raise PolicyError(
                f"other steps of this run have a normaliser, but {own_paths[0].name} is missing. {_CHOOSE}"
            )
    path = next(filter(Path.is_file, shared_vecnormalize_paths(archive)), None)
    if path and any(other.suffix == ".zip" and other.name != archive.name for other in folder.iterdir()):
        raise PolicyError(f"{path.name} lies beside several policies, and may be another's. {_CHOOSE}")
    return path


def without_vecnormalize(policy: Policy, agent: Sb3Agent, last: Any, last_original: Any) -> Policy:
    """Note what an agent's `_last_obs` and `_last_original_obs` show about a normaliser that wasn't found."""
    # An on-policy agent keeps the original observation only under VecNormalize.
    if last_original is not None and agent.family in (ON_POLICY, "ARS"):
        evidence = "MISSING: trained under VecNormalize, but no file is beside it"
        return assuming(with_evidence(policy, normalizer=evidence), _LOST_NORMALIZER)
    policy = with_evidence(policy, normalizer="no VecNormalize file beside it")
    if last_original is None or _are_both_raw(_first_state(last), _first_state(last_original)):
        return policy
    return assuming(policy, _NO_VECNORMALIZE)


def _first_state(observations: Any) -> Array:
    """Returns the first environment's observation, flattened."""
    parts = map(resolve_array, observations.values() if isinstance(observations, dict) else [observations])
    rows = [np.ravel(part[0]) for part in parts if isinstance(part, np.ndarray) and part.ndim and len(part)]
    return np.concatenate([np.zeros(0), *rows])


@np.errstate(all="ignore")
def _are_both_raw(last: Array, last_original: Array) -> bool:
    """Whether an off-policy agent's two kept observations show that it had no VecNormalize.

    Without one, they are two successive raw states. With one, `last` is normalised, and so about N(0, 1).
    Such a state hardly ever has an exact 0, holds a cosine and a sine, or lies close to the raw one.
    """
    if last.shape != last_original.shape or not last.size:
        return False
    has_zero = ((last == 0) & (last_original != 0)).any()
    has_angle = (abs(last[1:] ** 2 + last[:-1] ** 2 - 1) < 1e-6).any()
    # The chance of landing this close is at most the ball's volume times the greatest density.
    half_dim = last.size / 2
    log_chance = half_dim * np.log(((last - last_original) ** 2).sum() / 2) - math.lgamma(half_dim + 1)
    return bool(has_zero or has_angle or log_chance < math.log(_UNLIKELY))
