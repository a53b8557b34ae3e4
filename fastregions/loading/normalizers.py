"""Normalisers kept in files of their own."""

import json
import logging
import os
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import PolicyError, naming
from ..policy.activations import Activation
from ..policy.network import Network, Step, Term
from ..policy.normalizer import Normalizer
from ..policy.policy import Policy
from ..support.arrays import real_array
from ..support.file_faults import parsing
from .containers.file_formats import read_bytes
from .containers.pickles import PickledObject, read_pickle, resolve_array
from .containers.tensor_files import read_npz
from .load_options import LoadOptions, with_evidence
from .spaces import fields_of, read_space

_STEP = re.compile(r"(.*)_(\d+)_steps")
_CHOOSE = "Name the right one with --normalizer FILE, or use --no-normalizer."
_log = logging.getLogger("fastregions")


class Scaling(NamedTuple):
    """A normaliser, and which of its inputs the clip applies to, if not to all."""

    normalizer: Normalizer
    clipped: Any = None


def with_scaling(policy: Policy, scaling: Scaling | None, n_actions: int = 0) -> Policy:
    """A critic's last `n_actions` inputs are no part of the state, and stay as they are."""
    if scaling is None:
        return replace(policy, normalizer=None)
    normalizer, clipped = scaling
    clipped = np.ones(len(normalizer.mean), bool) if clipped is None else clipped
    if len(clipped) + n_actions == policy.state_dim:
        mean, std = np.r_[normalizer.mean, [0] * n_actions], np.r_[normalizer.std, [1] * n_actions]
        normalizer, clipped = (
            Normalizer(mean, std, normalizer.clip),
            np.r_[clipped, np.zeros(n_actions, bool)],
        )
    if normalizer.clip is None or clipped.all() or len(clipped) != policy.state_dim:
        return replace(policy, normalizer=normalizer)
    network = _after_clip(policy.network, np.where(clipped, normalizer.clip, np.inf))
    return replace(policy, network=network, normalizer=replace(normalizer, clip=None))


def _after_clip(network: Network, limits: Any) -> Network:
    """A normaliser has one limit for all inputs, so unequal ones become a first layer."""
    clip = Step((Term(0, None),), np.zeros(len(limits)), Activation.of("hardtanh", -limits, limits))
    moved = (
        replace(step, terms=tuple(Term(source + 1, weight) for source, weight in step.terms))
        for step in network.steps
    )
    return Network(network.n_inputs, (clip, *moved))


def with_normalizer_file(
    policy: Policy, path: Path, shown: str, max_bytes: int, n_actions: int = 0
) -> Policy:
    scaling = read_normalizer(path, max_bytes)
    shown = os.fsencode(shown).decode(errors="replace")
    if scaling is None:
        shown += ", which leaves observations as they are"
    _log.info("Normaliser: %s", path if scaling else shown)
    with naming(f"normaliser {path}"):
        return with_evidence(with_scaling(policy, scaling, n_actions), normalizer=shown)


def with_given_normalizer(policy: Policy, options: LoadOptions, n_actions: int = 0) -> Policy:
    given = options.normalizer
    if given is None:
        return policy
    if given is False or isinstance(given, Normalizer):
        policy = with_scaling(policy, Scaling(given) if given else None, n_actions)
        return with_evidence(policy, normalizer="given" if given else "turned off")
    if not isinstance(given, str | os.PathLike):
        raise PolicyError("normalizer must be a path, a Normalizer, or False for none.")
    return with_normalizer_file(policy, Path(given), Path(given).name, options.max_bytes, n_actions)


@lru_cache(maxsize=1)
def _pickles_in(folder: Path, modified: int) -> list[str]:
    """Listed once for all the checkpoints of a run, unless the folder changes."""
    return [name for name in os.listdir(folder) if name.endswith(".pkl")]


def possible_vecnormalize(archive: Path) -> tuple[list[Path], list[Path]]:
    """Where an SB3 archive's VecNormalize file may lie: named after the archive, or just beside it."""
    folder, stem, spellings = archive.parent, archive.stem, ("vecnormalize", "vec_normalize")
    own = [folder / stem / "vecnormalize.pkl", *(folder / f"{stem}_{word}.pkl" for word in spellings)]
    if step := _STEP.fullmatch(stem):
        own.insert(0, folder / f"{step[1]}_vecnormalize_{step[2]}_steps.pkl")
    return own, [folder / f"{word}.pkl" for word in spellings]


def find_vecnormalize(archive: Path) -> Path | None:
    """The VecNormalize file that was saved with an SB3 archive."""
    folder, step, (own, beside) = (
        archive.parent,
        _STEP.fullmatch(archive.stem),
        possible_vecnormalize(archive),
    )
    for path in own:
        if path.is_file():
            return path
    if step and any(
        name.startswith(f"{step[1]}_vecnormalize_")
        for name in _pickles_in(folder.absolute(), folder.stat().st_mtime_ns)
    ):
        raise PolicyError(
            f"other steps of this run have a normaliser, but {own[0].name} is missing. {_CHOOSE}"
        )
    for path in beside:
        if path.is_file():
            if any(other.suffix == ".zip" and other.name != archive.name for other in folder.iterdir()):
                raise PolicyError(
                    f"{path.name} lies beside several policies, and may be another's. {_CHOOSE}"
                )
            return path
    return None


def read_normalizer(path: Path, max_bytes: int) -> Scaling | None:
    """A VecNormalize pickle, or an npz or JSON file with `mean`, `std` or `var`, and perhaps `clip`."""
    with naming(f"normaliser {path}"):
        data = read_bytes(path, max_bytes)
        if data.startswith(b"\x80"):
            return from_vecnormalize(read_pickle(data))
        with parsing():
            fields = read_npz(data, max_bytes) if data.startswith(b"PK") else json.loads(data)
        known = {"mean", "std", "var", "epsilon", "clip", "count"}
        if (
            not isinstance(fields, dict)
            or "mean" not in fields
            or ("std" in fields) == ("var" in fields)
            or set(fields) - known
        ):
            raise PolicyError(
                "it must hold `mean`, then `std` or `var`, and at most `epsilon` and `clip` besides."
            )
        epsilon = _one_number(fields.get("epsilon", 0.0), "epsilon")
        std = (
            real_array(fields["std"], "std") + epsilon if "std" in fields else std_of(fields["var"], epsilon)
        )
        clip = None if fields.get("clip") is None else _one_number(fields["clip"], "clip")
        return Scaling(Normalizer(fields["mean"], std, clip))


def _one_number(value: Any, name: str) -> float:
    values = real_array(value, name, finite=False)
    if values.size != 1:
        raise PolicyError(f"its {name} must be one number.")
    return float(values.item())


def std_of(variance: Any, epsilon: float) -> Any:
    return np.sqrt(np.maximum(real_array(variance, "the normaliser's variance") + epsilon, 0.0))


def from_vecnormalize(wrapper: Any) -> Scaling | None:
    """A live VecNormalize, or the record of a pickled one."""
    fields = fields_of(wrapper)
    if not {"norm_obs", "clip_obs", "epsilon"} <= fields.keys():
        raise PolicyError("it isn't a VecNormalize pickle. Give the file written by VecNormalize.save.")
    if fields["norm_obs"] is None or not _one_number(fields["norm_obs"], "norm_obs"):
        return None
    epsilon, clip = (_one_number(fields[name], name) for name in ("epsilon", "clip_obs"))

    def moments(statistics: Any) -> tuple[Any, Any]:
        mean, variance = (resolve_array(fields_of(statistics).get(name)) for name in ("mean", "var"))
        return real_array(mean, "its mean").ravel(), np.ravel(std_of(variance, epsilon))

    statistics = fields.get("obs_rms")
    if isinstance(statistics, PickledObject) or not isinstance(statistics, dict):
        return Scaling(Normalizer(*moments(statistics), clip))
    parts = [
        (*moments(statistics[key]), True)
        if key in statistics
        else (np.zeros(box.size), np.ones(box.size), False)
        for key, box in read_space(fields.get("observation_space")).boxes.items()
    ]
    means, stds, flags = zip(*parts)
    clipped = np.repeat(flags, list(map(len, means)))
    return Scaling(Normalizer(np.concatenate(means), np.concatenate(stds), clip), clipped)
