"""`load_policy`, and the steps that loading takes whatever the format."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..episodes.env_recognition import with_recognized_env
from ..errors import PolicyError, naming
from ..policy.info import PolicyInfo
from ..policy.policy import Policy
from ..support.fixed_paths import fixed_path
from ..support.limits import MAX_CHECKPOINT_BYTES
from ..support.notices import no_notices
from ..support.option_tables import checked_epoch, with_fixed_paths
from . import libraries
from .containers.file_formats import detect_format, read_bytes
from .containers.orbax_folders import is_orbax_folder, orbax_files, step_folder
from .containers.orbax_trees import read_orbax
from .evidence import with_evidence, with_info
from .example_check import read_and_check
from .file_names import counts_steps, run_and_epoch
from .final_head import read_with_final_head, with_linear_head
from .history import read_with_history
from .ignored_options import warn_of_ignored_options
from .libraries import d3rlpy_settings, rllib_settings, sample_factory, sb3, skrl
from .load_options import LoadOptions, Reader
from .quantization import dequantizing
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
    output_scale: Any = None,
    output_offset: Any = None,
    max_action: float | None = None,
    mean_clip_scale: float | None = None,
    atoms: int | str | None = None,
    quantiles: int | str | None = None,
    normalizer: Any = None,
    input_shape: Sequence[int] | None = None,
    spread: str | None = None,
    skips: str | None = None,
    norm: str | None = None,
    weights: str | None = None,
    dequantize: bool = False,
    history: int | None = None,
    history_order: str | None = None,
    history_terms: Sequence[int] | None = None,
    history_padding: str | None = None,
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
        head, action_bounds: For sources that don't record how outputs become actions. If nothing shows
            that, the policy has outputs and regions but no actions.
        output_scale, output_offset: Each is a number, or one for each action. The action becomes
            `output_offset + output_scale *` what the head gives.
        max_action: That of a Tianshou actor, if it wasn't the default.
        mean_clip_scale: That of a Brax policy, if it had one.
        atoms: For a C51 network, their number for each action, such as 51 or "51:-10:10"; or "none".
        quantiles: For a QR-DQN network, their number for each action, such as 200 or "200:interleaved".
        normalizer: A file, a `Normalizer` or a live `VecNormalize` to use in place of the policy's own, or
            False for none.
        input_shape: For a network whose weights don't show it, the shape of one state, such as (3, 5, 5).
            The policy takes states flattened in that order.
        spread: "second-half" if that half of the output is the spread of the actions, or "none".
        skips: For bare weights, their skip connections, such as "1:3" or "1:3:after,3:5:after"; or "none".
        norm: For bare weights with norms, any of "before" or "after" the activation, "layer" or "rms", an
            epsilon, and the layers that they follow, such as "at:1:3", with commas.
        weights: "out-in" or "in-out": the axes of bare matrices, where nothing shows them.
        dequantize: For a quantised policy that rounds its activations at run time, take the network with
            that rounding left out. Other policies aren't changed by it.
        history, history_order: If its input holds several observations: how many, and "newest-first" or
            "newest-last". Single observations then serve wherever episodes, names or a held state are given.
        history_terms: The width of each term of an observation, if each term has its frames together.
        history_padding: What the frames from before an episode's start are: "zeros", "repeat" or "mean".
        check: Examples from your own code: a file, (states, actions), or a dict with "states" and
            "outputs". A policy that disagrees with them raises PolicyError. For one with memory, the states
            may be an episode's observations, in order.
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
        output_scale=output_scale,
        output_offset=output_offset,
        max_action=max_action,
        mean_clip_scale=mean_clip_scale,
        atoms=None if atoms is None else str(atoms),
        quantiles=None if quantiles is None else str(quantiles),
        normalizer=normalizer,
        input_shape=input_shape,
        spread=spread,
        skips=skips,
        norm=norm,
        weights=weights,
        dequantize=dequantize,
        history=history,
        history_order=history_order,
        history_terms=history_terms,
        history_padding=history_padding,
        check=check,
        max_bytes=max_bytes,
    )
    policy = load(source, options)
    for assumption in policy.info.assumed:
        _log.log(_LOG_LEVELS[assumption.severity], "%s: %s", policy.info.source, assumption.sentence)
    return policy


def load(
    source: Any,
    options: LoadOptions,
    advise: bool = True,
    with_names: Callable[[Policy], Policy] = lambda policy: policy,
) -> Policy:
    """Load a policy, and leave it to the caller to announce the assumptions.

    If `advise` is true, a failed `--check` searches for the options that would pass it. `with_names` applies
    the environment and names that the user gave, by which `--check` matches its columns.
    """
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    name = source if path else type(source).__name__
    with naming(name), dequantizing(options.dequantize) as with_rounding_noted:
        read, finish = _open_file(path, options) if path else _open_live(source, options)
        read = partial(read_with_history, partial(read_with_final_head, read))
        checked = None
        if options.check is not None:
            checked = read_and_check(read, options, path, advise, lambda policy: with_names(finish(policy)))
        with no_notices() if checked else nullcontext():
            policy = read(options)
        warn_of_ignored_options(read, options, policy, str(name))
        policy = with_rounding_noted(finish(checked or policy))
        if policy.info.env and _drops_a_normalizer(read, options):
            # Its inputs aren't that environment's observations any more, so it would play nonsense there.
            policy = with_info(policy, env=None, env_is_inferred=False)
    if policy.info.is_critic:
        actor_options = with_fixed_paths(replace(options, network=None, check=None))
        load_actor = partial(load, fixed_path(path) if path else source, actor_options)
        policy = with_info(policy, load_actor=load_actor)
    return policy


def _drops_a_normalizer(read: Reader, options: LoadOptions) -> bool:
    """Whether `--no-normalizer` turns off one that the source has, or that it shows was used."""
    if not options.no_normalizer:
        return False
    try:
        with no_notices():
            own = read(replace(options, normalizer=None, no_normalizer=False))
    except PolicyError:
        return True
    return own.normalizer is not None or own.info.state_mean is not None


class _OpenSource(NamedTuple):
    read: Reader
    finish: Callable[[Policy], Policy]  # adds where a policy that was read came from


def _open_live(source: Any, options: LoadOptions) -> _OpenSource:
    def finish(policy: Policy) -> Policy:
        return with_info(with_recognized_env(policy, None), source=type(source).__name__)

    return _OpenSource(open_live(source, options), finish)


def _open_file(path: Path, options: LoadOptions) -> _OpenSource:
    file_format = detect_format(path)
    if file_format == "Orbax":
        content, sha256 = read_orbax(path, options.max_bytes)
        read = libraries.open_weights(content, path, "Orbax checkpoint")
        path = step_folder(path)
    else:
        data = read_bytes(path, options.max_bytes)
        sha256 = hashlib.sha256(data).hexdigest()
        read = open_file(file_format, data, path, options)

    def finish(policy: Policy) -> Policy:
        if "epoch" not in policy.info.evidence:  # Only our own checkpoints record their epoch and their task.
            _, number = run_and_epoch(path)
            is_orbax_step = file_format == "Orbax" and path.name.isdecimal()
            unit = "step" if is_orbax_step or counts_steps(path) else "epoch"
            policy = with_info(policy, epoch=checked_epoch(number or 0), unit=unit)
            policy = with_evidence(policy, epoch="none given" if number is None else "the file's name")
            policy = with_recognized_env(policy, path)
        return with_info(policy, source=os.fsencode(path.name).decode(errors="replace"), sha256=sha256)

    return _OpenSource(read, finish)


def files_of(path: Path) -> list[Path]:
    """Returns a checkpoint's path, and the paths of the files that loading it may also read."""
    if is_orbax_folder(path):
        return [path, *orbax_files(path)]
    return [
        path,
        path.with_name(f"{path.name}.data"),  # ONNX's external weights
        *sb3.own_vecnormalize_paths(path),
        *sb3.shared_vecnormalize_paths(path),
        sample_factory.config_path(path),
        d3rlpy_settings.params_path(path),
        rllib_settings.arguments_path(path),
        *skrl.preprocessor_paths(path).values(),
    ]


def announce_assumptions(policy: Policy) -> None:
    """Log each assumption. The file's name is left out, so that a run of many files shows it only once."""
    file_format = policy.info.evidence.get("format")
    for assumption in policy.info.assumed:
        _log.log(_LOG_LEVELS[assumption.severity], f"Assumed of {file_format}: {assumption.sentence}")


def with_check_of(checked: PolicyInfo, policy: Policy) -> Policy:
    """Apply the outcome of checking one checkpoint to another of its run: the same assumptions go."""
    open_kinds = {assumption.kind for assumption in checked.assumed}
    if not policy.head.is_known and "head" not in open_kinds:
        policy = with_linear_head(policy, checked.evidence["head"])
    assumed = tuple(assumption for assumption in policy.info.assumed if assumption.kind in open_kinds)
    verdict = f"{checked.source} {checked.evidence['check']}"
    return with_evidence(with_info(policy, assumed=assumed), check=verdict)
