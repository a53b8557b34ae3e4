"""What the name of a column or an array says that it holds, in a user's file of episodes or examples."""

import re

from .file_names import natural_order

_KINDS = {
    "episode": r"(episode|ep|traj|trajectory|rollout)s?_?(id|ids|index|idx|no|number)?",
    "done": r"(done|terminal|terminated|truncated|timeout)s?",
    "reward": r"rewards?|rew|r",
    "action": r"(actions?|act|a|u)_?\d*",
    "state": r"(states?|obs|observations?|s)_?\d*",
    "other": r"t|time|(time_?)?steps?|index|frame|unnamed_0|next_.*|",
}


def plain_name(name: str) -> str:
    """Returns a name without its case, units or punctuation."""
    without_units = re.sub(r"\(.*\)|\[\D*\]", "", name.lower())
    return re.sub(r"[\W_]+", "_", without_units).strip("_")


def column_kind(name: str) -> str | None:
    """Returns "state", "action", "reward", "done", "episode" or "other"; or None for an unknown name."""
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, plain_name(name))), None)


def in_numbered_order(columns: list[int], names: list[str]) -> list[int] | None:
    """Sort columns named like `s1`, `s0` by their numbers. Returns None if they aren't one such series."""
    if len({re.sub(r"\d+$", "", plain_name(names[column])) for column in columns}) != 1:
        return None
    return sorted(columns, key=lambda column: natural_order(plain_name(names[column])))
