"""Stable-Baselines3 and sb3-contrib archives, read without either library."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...errors import PolicyError
from ...policy.policy import Policy
from ...support.arrays import Array
from ...support.file_faults import damaged
from ..containers.file_formats import own_members
from ..containers.named_tensors import named_tensors
from ..containers.pickles import resolve_array
from ..containers.tensor_files import open_zip, read_member, read_torch
from ..load_options import LoadOptions, Reader, assuming, with_evidence
from ..normalizers import find_vecnormalize, with_given_normalizer, with_normalizer_file
from .sb3_agent import ON_POLICY, Agent, agent_policy
from .sb3_data import Settings, read_data, saved_value

LOST_NORMALIZER = (
    "It was trained under VecNormalize, whose statistics aren't with it. If observations were normalised, "
    "this map is in normalised units: give the file with --normalizer."
)
_MAYBE_LOST = (
    "It wasn't trained under VecNormalize, which an off-policy agent doesn't record. Give any such "
    "normaliser with --normalizer FILE, or confirm this with --no-normalizer."
)
_CHANCE = 0.01


def open_sb3(data: bytes, path: Path, max_bytes: int) -> Reader:
    archive = open_zip(data, max_bytes)
    folders = [
        name.removesuffix("policy.pth") for name in own_members(archive) if name.endswith("policy.pth")
    ]
    if len(folders) > 1:
        raise PolicyError("it is a zip archive of several agents. Unpack it, and zip each one's files alone.")
    folder = "".join(folders)  # there is one if the archive was unpacked and zipped again
    facts = read_data(read_member(archive, f"{folder}data"))
    state = read_torch(read_member(archive, f"{folder}policy.pth"), max_bytes)
    if not isinstance(state, dict) or not (tensors := named_tensors(state)):
        raise damaged("policy.pth isn't a state dict")
    settings = facts.policy_kwargs or Settings()
    agent = Agent(
        tensors,
        facts.observation_space.read(),
        facts.action_space.read(),
        replace(settings, use_sde=settings.use_sde or facts.use_sde),
        str(facts.policy_class.module),
        is_linear="Linear" in str(facts.policy_class.constructor),
    )

    def read(options: LoadOptions) -> Policy:
        policy, n_actions = (
            agent_policy(agent, options, "Stable-Baselines3 archive"),
            agent.n_action_inputs(options.network),
        )
        if options.normalizer is not None:
            return with_given_normalizer(policy, options, n_actions)
        if found := find_vecnormalize(path):
            return with_normalizer_file(
                policy, found, str(found.relative_to(path.parent)), max_bytes, n_actions
            )
        return without_vecnormalize(
            policy, agent, saved_value(facts.last_obs), saved_value(facts.last_original_obs)
        )

    return read


def without_vecnormalize(policy: Policy, agent: Agent, last: Any, original: Any) -> Policy:
    """Say what the agent's last observations show about a normaliser that isn't there."""
    if original is not None and agent.family in (ON_POLICY, "ARS"):  # they keep this only under VecNormalize
        policy = with_evidence(
            policy, normalizer="MISSING: trained under VecNormalize, but no file is beside it"
        )
        return assuming(policy, LOST_NORMALIZER)
    policy = with_evidence(policy, normalizer="no VecNormalize file beside it")
    return (
        policy
        if original is None or _are_both_raw(_row(last), _row(original))
        else assuming(policy, _MAYBE_LOST)
    )


def _row(observations: Any) -> Array:
    """The first environment's."""
    parts = map(resolve_array, observations.values() if isinstance(observations, dict) else [observations])
    rows = [np.ravel(part[0]) for part in parts if isinstance(part, np.ndarray) and part.ndim and len(part)]
    return np.concatenate([np.zeros(0), *rows])


@np.errstate(all="ignore")
def _are_both_raw(last: Array, original: Array) -> bool:
    """Off-policy agents keep two successive states; or, under VecNormalize, one before and after it.

    A normalised state is about N(0, 1). It is hardly ever exactly 0, on the unit circle, or near the raw one.
    """
    if last.shape != original.shape or not last.size:
        return False
    on_circle = abs(last[1:] ** 2 + last[:-1] ** 2 - 1) < 1e-6
    half = last.size / 2
    log_chance = half * np.log(((last - original) ** 2).sum() / 2) - math.lgamma(half + 1)
    return bool(((last == 0) & (original != 0)).any() or on_circle.any() or log_chance < math.log(_CHANCE))
