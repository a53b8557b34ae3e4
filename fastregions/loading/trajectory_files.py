"""Users' own episodes, from npy, npz or CSV."""

import logging
import os
import re
from pathlib import Path

import numpy as np

from ..episodes.trajectories import Trajectories
from ..errors import DataError, naming
from ..policy.policy import Policy
from ..support.arrays import Array, real_array
from ..support.file_faults import raising
from ..support.limits import MAX_CHECKPOINT_BYTES
from .containers.file_formats import read_bytes
from .containers.tensor_files import read_npy, read_npz
from .file_names import natural_order

_KINDS = {
    "episode": r"(episode|ep|traj|trajectory|rollout)s?_?(id|ids|index|idx|no|number)?",
    "done": r"(done|terminal|terminated|truncated|timeout)s?",
    "reward": r"rewards?|rew|r",
    "action": r"(actions?|act|a|u)_?\d*",
    "state": r"(states?|obs|observations?|s)_?\d*",
    "other": r"t|time|(time_?)?steps?|index|frame|unnamed_0|next_.*|",
}
_ONE_LETTER = re.compile(r"[aru]_?\d*")
_log = logging.getLogger("fastregions")


def load_trajectories(path: str | os.PathLike[str], policy: Policy) -> Trajectories:
    """Read your own episodes. docs/loading.md gives the layouts.

    Args:
        path: An npy, npz or CSV file of raw states.
        policy: Whose states they are, which tells how many columns to expect.

    Returns:
        `Trajectories`, with rewards if the file has them.
    """
    with naming(path), raising(DataError):
        data = read_bytes(Path(path), MAX_CHECKPOINT_BYTES)
        if data.startswith(b"\x93NUMPY"):
            return _from_arrays({"states": read_npy(data)}, policy)
        if not data.startswith(b"PK"):
            return _from_table(data, Path(path), policy)
        if b"[Content_Types].xml" in data:
            raise DataError("it is a spreadsheet workbook. Save it as CSV.")
        return _from_arrays(read_npz(data, MAX_CHECKPOINT_BYTES), policy)


def plain_name(name: str) -> str:
    """A column's name without case, units or punctuation."""
    return re.sub(r"[\W_]+", "_", re.sub(r"\(.*\)|\[\D*\]", "", name.lower())).strip("_")


def column_kind(name: str) -> str | None:
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, plain_name(name))), None)


def _from_arrays(arrays: dict[str, Array], policy: Policy) -> Trajectories:
    def called(kind: str) -> list[Array]:
        return [
            real_array(values, name, error=DataError)
            for name, values in arrays.items()
            if column_kind(name) == kind
        ]

    found = called("state") or [
        real_array(values, name, error=DataError)
        for name, values in arrays.items()
        if column_kind(name) is None
    ]
    if not found or any(
        states.ndim not in (2, 3) or states.shape[-1] != policy.state_dim for states in found
    ):
        shapes = ", ".join(f"{name} {values.shape}" for name, values in arrays.items())
        raise DataError(
            f"it holds {shapes}, but the policy needs `states` of shape (steps, {policy.state_dim}) "
            f"or (episodes, steps, {policy.state_dim})."
        )
    lengths = [len(part) for states in found for part in (states if states.ndim == 3 else [states])]
    states = np.concatenate([part.reshape(-1, policy.state_dim) for part in found])
    offsets = np.r_[0, np.cumsum(lengths)]
    if len(lengths) == 1:
        offsets = arrays.get("offsets", _episode_offsets(len(states), called("episode"), called("done")))
    rewards = next((values.ravel() for values in called("reward") if values.size == len(states)), None)
    return Trajectories(states, offsets, rewards=rewards)


def _episode_offsets(n_states: int, episodes: list[Array], ends: list[Array]) -> Array:
    if any(values.size != n_states for values in episodes + ends):
        raise DataError(
            f"its episode numbers or end flags don't match its {n_states} states. Give one per state."
        )
    starts = np.zeros(max(n_states - 1, 0), bool)
    for values in episodes:
        starts |= values.ravel()[1:] != values.ravel()[:-1]
    for values in [] if episodes else ends:
        starts |= values.ravel()[:-1] != 0
    return np.concatenate([[0], np.flatnonzero(starts) + 1, [n_states]])


def _from_table(data: bytes, path: Path, policy: Policy) -> Trajectories:
    from .containers.number_tables import Table  # noqa: PLC0415 (the door to pandas)

    table = Table(data, path)
    names = table.names or [f"state {index}" for index in range(table.width)]
    kinds = [column_kind(name) or ("other" if table.is_text(i) else None) for i, name in enumerate(names)]
    columns = _state_columns(names, kinds, policy)
    episodes, ends, rewards = (
        [column for column, found in enumerate(kinds) if found == kind and column not in columns]
        for kind in ("episode", "done", "reward")
    )
    labels = [table.labels(column) for column in episodes[:1]]
    ends, rewards = [] if labels else ends, rewards[:1]
    values = table.numbers([*columns, *ends, *rewards], blanks=rewards)
    if labels and (np.diff(labels[0]) < 0).any():  # the rows of episodes interleave
        order = np.argsort(labels[0], kind="stable")
        values, labels = values[order], [labels[0][order]]
    states, flags = values[:, : len(columns)], list(values.T[len(columns) : len(columns) + len(ends)])
    offsets = _episode_offsets(len(states), labels, flags)
    return Trajectories(states, offsets, rewards=values[:, -1] if rewards else None)


def _state_columns(names: list[str], kinds: list[str | None], policy: Policy) -> list[int]:
    plain = [plain_name(name) for name in names]
    wanted = [plain_name(name) for name in policy.info.state_names or ()]
    if wanted and all(plain.count(name) == 1 for name in wanted):
        return [plain.index(name) for name in wanted]
    columns = [column for column, kind in enumerate(kinds) if kind == "state"]
    if len(columns) != policy.state_dim:
        columns = [column for column, kind in enumerate(kinds) if kind in ("state", None)]
    if len(columns) < policy.state_dim:  # r may be a radius, and u a velocity
        columns = sorted(
            {*columns, *(column for column, name in enumerate(plain) if _ONE_LETTER.fullmatch(name))}
        )
    if len(columns) != policy.state_dim or len({plain[column] for column in columns}) < len(columns):
        raise DataError(
            f"the policy takes {policy.state_dim} state values, but the columns that could be those are: "
            f"{', '.join(names[column] for column in columns) or 'none'}. "
            "Add a header that names them s0, s1, ..., and the episode's column `episode`."
        )
    if len({re.sub(r"\d+$", "", plain[column]) for column in columns}) == 1:
        columns.sort(key=lambda column: natural_order(plain[column]))
    else:
        _log.warning(
            "The trajectories' state is read as (%s), in the file's order. If the policy takes another, "
            "name the columns s0, s1, ...",
            ", ".join(names[column] for column in columns),
        )
    return columns
