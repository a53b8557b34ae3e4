"""`load_policy`, and the steps that loading takes whatever the format."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import naming
from ..policy.info import PolicyInfo
from ..policy.policy import Policy
from ..support.limits import MAX_CHECKPOINT_BYTES
from .containers.file_formats import detect_format, read_bytes
from .evidence import CRITIC_HEAD, with_evidence, with_info
from .example_check import read_and_check
from .file_names import counts_steps, run_and_epoch
from .libraries import rllib_settings, sample_factory, sb3
from .load_options import LoadOptions, Reader
from .reader_choice import open_file, open_live

_LOG_LEVELS = {"note": logging.INFO, "warning": logging.WARNING}  # by an assumption's severity
_log = logging.getLogger("fastregions")


def load_policy(
    source: Any,
    activation: str | None = None,
    *,
    network: str | None = None,
    head: str | None = None,
    action_bounds: tuple[Any, Any] | None = None,
    normalizer: Any = None,
    input_shape: Sequence[int] | None = None,
    spread: str | None = None,
    skips: str | None = None,
    norm: str | None = None,
    weights: str | None = None,
    check: Any = None,
    max_bytes: int = MAX_CHECKPOINT_BYTES,
) -> Policy:
    """Load a saved policy, or read a live one. Nothing in a file is ever run.

    Args:
        source: A path; a `torch.nn.Module`; a Stable-Baselines3 model or its `.policy`; or a dict of
            parameters, such as Flax's.
        activation: For files that don't record theirs, such as "relu" or "leaky_relu:0.2"; or a name
            or "none" for each hidden layer, with commas.
        network: Which of several networks, submodules or outputs to take.
        head, action_bounds: For sources that don't record how outputs become actions.
        normalizer: A file or a `Normalizer` to use in place of the policy's own, or False for none.
        input_shape: For a network whose weights don't show it, the shape of one state, such as (3, 5, 5).
            The policy takes states flattened in that order.
        spread: "second-half" if that half of the output is the spread of the actions, or "none".
        skips: For bare weights, their skip connections, such as "1:3" or "1:3:after,3:5:after"; or "none".
        norm: For bare weights with norms, any of "before" or "after" the activation, "layer" or "rms", and
            an epsilon, with commas.
        weights: "out-in" or "in-out": the axes of bare matrices, where nothing shows them.
        check: Examples from your own code: a file, (states, actions), or a dict with "states" and
            "outputs". A policy that disagrees with them raises PolicyError.
        max_bytes: The limit on the unpacked size of a file.

    Returns:
        A `Policy` on raw states. Its `info.evidence` tells how each part was determined, and its
        `info.assumptions` what the source couldn't confirm.
    """
    options = LoadOptions(
        activation=activation,
        network=network,
        head=head,
        action_bounds=action_bounds,
        normalizer=normalizer,
        input_shape=input_shape,
        spread=spread,
        skips=skips,
        norm=norm,
        weights=weights,
        check=check,
        max_bytes=max_bytes,
    )
    policy = load(source, options)
    for assumption in policy.info.assumed:
        _log.log(_LOG_LEVELS[assumption.severity], "%s: %s", policy.info.source, assumption.sentence)
    return policy


def load(source: Any, options: LoadOptions, advise: bool = True) -> Policy:
    """Load a policy, and leave it to the caller to announce the assumptions.

    If `advise` is true, a failed `--check` searches for the options that would pass it.
    """
    if isinstance(source, str | os.PathLike):
        with naming(source):
            policy = _load_file(Path(source), options, advise)
    else:
        name = type(source).__name__
        with naming(name):
            policy = with_info(_read(open_live(source, options), options, None, advise), source=name)
    # A graph doesn't show that its output is a value, but the name that the user chose it by does.
    if not policy.info.is_critic and re.fullmatch(r"value|critic|qf\d+", str(options.network)):
        policy = with_info(with_evidence(policy, head=CRITIC_HEAD), is_critic=True)
    if policy.info.is_critic:
        actor_options = replace(options, network=None, check=None)
        policy = with_info(policy, load_actor=partial(load, source, actor_options))
    return policy


def _load_file(path: Path, options: LoadOptions, advise: bool) -> Policy:
    file_format = detect_format(path)
    data = read_bytes(path, options.max_bytes)
    policy = _read(open_file(file_format, data, path, options), options, path, advise)
    if "epoch" not in policy.info.evidence:  # Only our own checkpoints record their epoch.
        _, number = run_and_epoch(path)
        policy = with_info(policy, epoch=number or 0, unit="step" if counts_steps(path) else "epoch")
        policy = with_evidence(policy, epoch="none given" if number is None else "the file's name")
    name = os.fsencode(path.name).decode(errors="replace")
    return with_info(policy, source=name, sha256=hashlib.sha256(data).hexdigest())


def _read(read: Reader, options: LoadOptions, path: Path | None, advise: bool) -> Policy:
    policy = read(options) if options.check is None else read_and_check(read, options, path, advise)
    options.warn_of_ignored(policy, str(path or "the model"))
    return policy


def files_of(path: Path) -> list[Path]:
    """Returns a checkpoint's path, and the paths of the files that loading it may also read."""
    return [
        path,
        path.with_name(f"{path.name}.data"),  # ONNX's external weights
        *sb3.own_vecnormalize_paths(path),
        *sb3.shared_vecnormalize_paths(path),
        sample_factory.config_path(path),
        rllib_settings.arguments_path(path),
    ]


def announce_assumptions(policy: Policy) -> None:
    """Log each assumption. The file's name is left out, so that a run of many files shows it only once."""
    file_format = policy.info.evidence.get("format")
    for assumption in policy.info.assumed:
        _log.log(_LOG_LEVELS[assumption.severity], f"Assumed of {file_format}: {assumption.sentence}")


def with_check_of(checked: PolicyInfo, policy: Policy) -> Policy:
    """Apply the outcome of checking one checkpoint to another of its run: the same assumptions go."""
    open_kinds = {assumption.kind for assumption in checked.assumed}
    assumed = tuple(assumption for assumption in policy.info.assumed if assumption.kind in open_kinds)
    verdict = f"{checked.source} {checked.evidence['check']}"
    return with_evidence(with_info(policy, assumed=assumed), check=verdict)
