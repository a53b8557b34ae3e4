"""States with the actions or outputs that the user's own code gave, to check a policy against."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError, naming
from ..policy.head import Head
from ..policy.policy import Policy
from ..support.arrays import Array, real_array
from ..support.file_faults import parsing, raising
from ..support.limits import MAX_CHECKPOINT_BYTES
from ..support.text import decode_text
from .containers.file_formats import read_bytes, zip_kind
from .containers.pickles import read_pickle, resolve_array
from .containers.tensor_files import read_npz, read_torch
from .file_names import natural_order
from .trajectory_files import column_kind, plain_name

_OUTPUT = re.compile(r"(outputs?|out|expected|logits?|q|q_?values?|values?|y)_?\d*")
_TOLERANCE = 1e-3  # of the largest value


class Examples(NamedTuple):
    name: str
    states: Array
    expected: Array  # (n, values)
    are_actions: bool = False  # if they aren't called so, they may be outputs too

    def error(self, head: Head, output: Array) -> float:
        """The largest difference from the actions, the outputs or the probabilities, whichever is nearest."""
        readings = [head.act(output)]
        if not self.are_actions:
            readings += [output, *([head.probabilities(output)] if head.discrete else [])]
        rows = (each.reshape(len(output), -1) for each in readings)
        return min(
            (float(abs(each - self.expected).max()) for each in rows if each.shape == self.expected.shape),
            default=np.inf,
        )

    @property
    def tolerance(self) -> float:
        return _TOLERANCE * max(float(abs(self.expected).max()), 0.01) if self.are_amounts else _TOLERANCE

    @property
    def are_amounts(self) -> bool:
        return bool((self.expected % 1).any())

    def fit(self, policy: Policy) -> bool:
        if policy.state_dim != self.states.shape[1]:
            return False
        return self.error(policy.head, policy.output(self.states)) <= self.tolerance


def read_examples(source: Any, state_dim: int) -> Examples:
    """From npz, torch, pickle, JSON or CSV; or from a dict or a pair of arrays."""
    if isinstance(source, dict):
        return _from_arrays("the given examples", source, state_dim)
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, tuple | list) or len(source) != 2:
            raise DataError("check must be a file, or a pair: (states, actions).")
        return _from_arrays("the given examples", dict(zip(("states", "actions"), source)), state_dim)
    with naming(source), raising(DataError):
        data, name = read_bytes(Path(source), MAX_CHECKPOINT_BYTES), Path(source).name
        if (content := _content(data)) is None:
            return _from_table(Path(source), data, state_dim)
        if not isinstance(content, dict):
            raise DataError(
                "its values have no names. Save them with np.savez(file, states=states, actions=actions)."
            )
        return _from_arrays(
            name, {str(key): resolve_array(value) for key, value in content.items()}, state_dim
        )


def _content(data: bytes) -> Any:
    """What a file holds, or None if it is a table."""
    if data.startswith(b"PK"):
        if b"[Content_Types].xml" in data:
            raise DataError("it is a spreadsheet workbook. Save it as CSV.")
        return (read_torch if zip_kind(data) == "torch" else read_npz)(data, MAX_CHECKPOINT_BYTES)
    if data.startswith(b"\x93NUMPY"):
        return ()
    if data.startswith(b"\x80"):
        return read_pickle(data)
    if not re.match(r"\{|\[\s*[\[{]", text := decode_text(data).strip()):
        return None
    with parsing():
        is_lines = re.search(r"\}\s*\n\s*\{", text)
        content = [json.loads(line) for line in text.splitlines() if line] if is_lines else json.loads(text)
        if isinstance(content, list) and all(isinstance(record, dict) for record in content):
            return {key: [record[key] for record in content] for key in content[0]}
    return content


def _is_expected(name: str) -> bool:
    return column_kind(name) == "action" or bool(_OUTPUT.fullmatch(plain_name(name)))


def _from_arrays(name: str, arrays: dict[str, Any], state_dim: int) -> Examples:
    found = [values for key, values in arrays.items() if column_kind(key) == "state"]
    expected = sorted(filter(_is_expected, arrays), key=lambda key: column_kind(key) != "action")
    if len(found) != 1 or not expected:
        raise DataError(
            f"it holds {', '.join(arrays) or 'nothing'}. It needs `states`, and `actions` or `outputs`."
        )
    states = real_array(found[0], "states", error=DataError)
    values = real_array(arrays[expected[0]], expected[0], error=DataError)
    if states.ndim == 3 and states.shape[2] == state_dim and values.shape[:2] == states.shape[:2]:  # episodes
        states, values = np.concatenate(states), np.concatenate(values)
    return _checked(name, states, values, column_kind(expected[0]) == "action")


def _from_table(path: Path, data: bytes, state_dim: int) -> Examples:
    from .containers.number_tables import Table  # noqa: PLC0415 (the door to pandas)

    name, table = path.name, Table(data, path)
    names = table.names or [""] * table.width
    states = [column for column, each in enumerate(names) if column_kind(each) == "state"]
    expected = [column for column, each in enumerate(names) if column_kind(each) == "action"]
    expected = expected or [column for column, each in enumerate(names) if _is_expected(each)]
    if not table.names:
        states, expected = list(range(state_dim)), list(range(state_dim, table.width))
    elif not states:  # `y` and `q1` are a state's, beside an action
        states = [
            column
            for column, each in enumerate(names)
            if column_kind(each) is None and column not in expected
        ]
    if not states or not expected:
        raise DataError(
            "it needs a column for each state value and each action. Name them s0, s1, ... and a0, a1, ..."
        )
    for columns in (states, expected):
        if len({re.sub(r"\d+$", "", plain_name(names[column])) for column in columns}) == 1:
            columns.sort(key=lambda column: natural_order(plain_name(names[column])))
    values = table.numbers(states + expected)
    return _checked(
        name, values[:, : len(states)], values[:, len(states) :], column_kind(names[expected[0]]) == "action"
    )


def _checked(name: str, states: Array, expected: Array, are_actions: bool) -> Examples:
    if states.ndim < 2 or not states.size or expected.shape[:1] != states.shape[:1] or not expected.size:
        raise DataError(
            f"its states have the shape {states.shape}, and its actions {expected.shape}. Give a row of each."
        )
    return Examples(name, states.reshape(len(states), -1), expected.reshape(len(states), -1), are_actions)
