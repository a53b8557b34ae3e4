"""The `data` member of a Stable-Baselines3 archive: JSON, some of whose fields are pickles."""

import base64
import json
import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec import Struct, field

from ...errors import PolicyError
from ...support.arrays import Array
from ...support.file_faults import damaged, parsing, structured
from ..containers.pickles import read_pickle, resolve_array
from ..spaces import Space, checked_counts, read_space, without_false_bounds


class _SavedSpace(Struct):
    type_name: str = field(name=":type:")
    serialized: Any = field(name=":serialized:", default=None)
    low: Any = None
    high: Any = None
    low_repr: Any = None
    high_repr: Any = None
    shape: list[int] | None = None
    private_shape: list[int] | None = field(name="_shape", default=None)
    n: Any = None
    nvec: Any = None

    def read(self) -> Space:
        """The pickle has the true bounds. Printed ones stand where they agree, so that windows stay put."""
        printed = Space(self.type_name.rstrip("'>").rpartition(".")[2])
        with suppress(PolicyError):
            if printed.kind == "Box":
                printed = printed._replace(bounds=self._printed_bounds())
            else:
                printed = printed._replace(counts=checked_counts(_printed_numbers(self.nvec or self.n)))
        with suppress(PolicyError):
            if (pickled := read_space(unpickled(self.serialized))).kind == printed.kind:
                agree = printed.size == pickled.size > 0 and np.allclose(
                    np.array(printed.bounds), np.array(pickled.bounds), rtol=1e-6, atol=0
                )
                return pickled._replace(bounds=printed.bounds) if agree else pickled
        return printed

    def _printed_bounds(self) -> tuple[Array, Array] | None:
        """None where NumPy's printing has left some out."""
        found = []
        for printed, brief in ((self.low, self.low_repr), (self.high, self.high_repr)):
            if "..." not in str(printed):
                values = _printed_numbers(printed)
            elif re.fullmatch(r"[-+.\w]+", str(brief or "?")):
                size = math.prod(self.private_shape or self.shape or [0])
                values = np.tile(_printed_numbers(brief), max(0, min(size, 1 << 24)))
            else:
                return None
            found.append(without_false_bounds(values))
        return (found[0], found[1]) if len(found[0]) == len(found[1]) else None


class PolicyClass(Struct):
    module: str | None = field(name="__module__", default=None)
    constructor: Any = field(name="__init__", default=None)


class Settings(Struct):
    """`policy_kwargs`, which holds only what the user set."""

    activation_fn: Any = None
    features_extractor_class: Any = None
    normalize_images: bool = True
    squash_output: bool | None = None
    use_sde: bool = False
    use_expln: bool = False
    clip_mean: float = 2.0
    batch_norm_eps: float = 1e-3


class Data(Struct):
    policy_class: PolicyClass
    observation_space: _SavedSpace
    action_space: _SavedSpace
    policy_kwargs: Settings | None = None
    use_sde: bool = False
    last_obs: Any = field(name="_last_obs", default=None)
    last_original_obs: Any = field(name="_last_original_obs", default=None)


def read_data(text: bytes) -> Data:
    with parsing():
        content = json.loads(text)
    return structured(content, Data)


def unpickled(text: Any) -> Any:
    with parsing():
        data = base64.b64decode(text)
    return resolve_array(read_pickle(data))


def saved_value(entry: Any) -> Any:
    """Of a field that was too much for JSON. One that can't be read is still not None."""
    with suppress(PolicyError):
        return (
            unpickled(entry[":serialized:"]) if isinstance(entry, dict) and ":serialized:" in entry else entry
        )
    return entry


def _printed_numbers(text: Any) -> Array:
    try:
        return np.array([float(word) for word in re.sub(r"[\[\],]", " ", str(text)).split()])
    except ValueError:
        raise damaged(f"'{text}' isn't a list of numbers") from None
