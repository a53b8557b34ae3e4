"""Turn what users ask to measure, which may be maps, policies or the files of either, into `Subject`s."""

import copy
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py

from .. import loading
from ..episodes.gym_episodes import EPISODES
from ..episodes.trajectories import Trajectories, unrolled, with_own_memory
from ..errors import MissingEpochError, SettingsError, naming
from ..loading.containers.file_formats import may_be_policy
from ..loading.file_names import run_and_epoch
from ..loading.load_options import LoadOptions
from ..measure.measured_epoch import Subject
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..store.reader import MapFile
from ..support.notices import each_notice_once
from ..support.option_tables import OptionTable
from .episode_options import EpisodeOptions
from .map_options import files_named_in

Measurable = RegionMap | Policy
MeasurableSource = Measurable | MapFile | str | os.PathLike[str]
GIVE_EPISODES = "Give --env ID or --trajectories FILE."
_SEED = re.compile(r"(?<![a-z])seed[-_= ]?(\d{1,18})(?!\d)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class SubjectOptions(OptionTable):
    """How checkpoints are loaded, and where episodes come from."""

    episode_options: EpisodeOptions = field(default_factory=EpisodeOptions)
    load: LoadOptions = field(default_factory=LoadOptions)
    given_episodes: Trajectories | None = None  # from Python, in place of a file of them

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.has_own_episodes and self.sets_playing:
            raise SettingsError(
                "--episodes and --seed are for playing, not for trajectories. Leave them out."
            )

    @property
    def has_own_episodes(self) -> bool:
        return bool(self.given_episodes or self.episode_options.trajectories)

    @property
    def sets_playing(self) -> bool:
        return self.episode_options.seed is not None or self.episode_options.episodes != EPISODES

    @property
    def asks_for_episodes(self) -> bool:
        """Whether the user chose the episodes. They then replace any that a map stores."""
        return self.has_own_episodes or self.sets_playing or self.episode_options.env is not None

    @property
    def trusts_env(self) -> bool:
        """Whether the environment came from the user, and so may name a module to import."""
        return self.episode_options.env is not None

    def files_read(self, files: Sequence[Path]) -> list[Path]:
        """Every file that measuring these may read, which no output may replace."""
        checkpoints = [path for path in files if not is_map_file(path)]
        beside = [other for path in checkpoints for other in loading.load.files_of(path)]
        return [*files, *beside, *files_named_in(self.episode_options, self.load)]

    def refuse_unused_loading(self, files: Sequence[Path]) -> None:
        if self.load != LoadOptions() and all(map(is_map_file, files)):
            raise SettingsError(
                "the options for loading apply to checkpoints, and a map file holds its policy as it was "
                "mapped. Leave them out, or give the checkpoint."
            )

    def episodes_of(self, policy: Policy) -> Trajectories | None:
        if self.given_episodes:
            return unrolled(policy, self.given_episodes)
        if self.sets_playing and not policy.info.env:
            raise SettingsError("--episodes and --seed need an environment to play in. Give --env ID.")
        return self.episode_options.episodes_of(policy)

    def subject(self, given: Measurable, n_epochs: int = 1) -> Subject:
        """A policy's episodes are played. A map keeps those that it stores, unless others were asked for."""
        policy = self.episode_options.with_env_and_names(policy_of(given))
        if isinstance(given, RegionMap) and not self.asks_for_episodes:
            return subject_with(given, policy, given.trajectories)
        played = self.episodes_of(policy)
        return subject_with(given, policy, with_own_memory(policy, played) if n_epochs > 1 else played)


def policy_of(given: Measurable) -> Policy:
    return given.policy if isinstance(given, RegionMap) else given


def subject_with(given: Measurable, policy: Policy, played: Trajectories | None) -> Subject:
    """The subject that has this policy and these episodes. The user's own map stays as it is."""
    if not isinstance(given, RegionMap):
        return Subject(policy, played)
    region_map = copy.copy(given)
    region_map.policy = policy
    region_map.trajectories = played
    return Subject.of_map(region_map)


def is_map_file(path: Path) -> bool:
    """Keras and MATLAB save HDF5 too. A missing or broken .h5 file is reported as a map file."""
    if path.suffix.lower() == ".mat" or (path.is_file() and may_be_policy(path)):
        return False
    return path.suffix.lower() in (".h5", ".hdf5") or (path.is_file() and h5py.is_hdf5(path))


def seed_of(policy: Policy, path: Path) -> int | None:
    """The seed that the policy records, or else the last that its path names, as in `seed0/maps.h5`."""
    if policy.info.seed is not None:
        return policy.info.seed
    numbers = _SEED.findall(os.path.abspath(path))
    return int(numbers[-1]) if numbers else None


def group_runs(files: Sequence[Path]) -> dict[str, list[Path]]:
    """Name each run. It is one map file, or the checkpoints whose names differ only in their epoch."""
    groups: dict[Any, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(files):
        name, epoch = run_and_epoch(path)
        is_alone = epoch is None or is_map_file(path)
        groups[path if is_alone else (path.parent, name, path.suffix)].append(path)
    return {_run_name(paths): paths for paths in groups.values()}


def _run_name(paths: list[Path]) -> str:
    """A glob for the files, such as run/model_*_steps.zip."""
    if len(paths) == 1:
        return f"{paths[0]}"
    first, second = (re.split(r"(\d+)", path.name) for path in (paths[0], paths[-1]))
    name = "".join(part if part == other else "*" for part, other in zip(first, second))
    return f"{paths[0].with_name(name)}"


class SavedRun:
    """One run of `group_runs`, open. Index it by epoch for a map or a policy.

    Attributes:
        maps: The map file, or None for checkpoints.
        files: The file of each epoch.
        epochs: In order.
    """

    def __init__(self, paths: Sequence[Path], options: SubjectOptions) -> None:
        self.maps = MapFile(paths[0]) if is_map_file(paths[0]) else None
        # The cache is small, so that memory doesn't grow with the length of the run.
        with_names = options.episode_options.with_env_and_names
        self._load = lru_cache(maxsize=2)(
            lambda path: loading.load.load(path, options.load, with_names=with_names)
        )
        self.files: dict[int, Path] = {}
        if self.maps:
            self.files = dict.fromkeys(self.maps.epochs, paths[0])
        else:
            with each_notice_once():
                for path in paths:
                    self._register(path)
        self.epochs = sorted(self.files)

    def _register(self, path: Path) -> None:
        policy = self._load(path)
        loading.load.announce_assumptions(policy)
        epoch = policy.info.epoch
        if epoch in self.files:
            cause = f"it is epoch {epoch}, and so is {self.files[epoch]}, whose name puts it in the same run."
            raise SettingsError(cause, source=path, remedy="Measure them separately.")
        self.files[epoch] = path

    def __getitem__(self, epoch: int) -> Measurable:
        if self.maps:
            return self.maps[epoch]
        if epoch not in self.files:
            remedy = f"Choose from: {', '.join(map(str, self.epochs))}."
            last_file = self.files[self.epochs[-1]]
            raise MissingEpochError(f"its run has no epoch {epoch}.", source=last_file, remedy=remedy)
        return self._load(self.files[epoch])

    def subject(self, epoch: int, options: SubjectOptions) -> Subject:
        given = self[epoch]
        with naming(self.files[epoch]):
            return measurable_subject(given, options, len(self.epochs))

    def __enter__(self) -> "SavedRun":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.maps:
            self.maps.close()


def measurable_subject(given: Measurable, options: SubjectOptions, n_epochs: int = 1) -> Subject:
    """The subject, which must have a map or episodes."""
    subject = options.subject(given, n_epochs)
    if subject.map is None and subject.played is None:
        raise SettingsError(
            "a policy is measured along its episodes, and it has none.",
            remedy=f"{GIVE_EPISODES} For the regions of a window, run `fastregions map` first.",
        )
    return subject


def as_measurable(given: Any) -> Measurable:
    """The map or policy that a user means. For a map file, that is its last map."""
    if isinstance(given, str | os.PathLike):
        run = SavedRun([Path(given)], SubjectOptions())
        return run[run.epochs[-1]]
    if isinstance(given, MapFile):
        return given[given.epochs[-1]]
    if not isinstance(given, RegionMap | Policy):
        cause = f"expected a policy, a map, or the file of either, not a {type(given).__name__}."
        raise SettingsError(cause, remedy="Get one from load_policy or map_regions.")
    return given
