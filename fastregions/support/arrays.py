"""Array types, and the checks made once where users' numbers come in."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import FastRegionsError, PolicyError

Array = NDArray[Any]
CHUNK = 512  # grids are deflated and stored in tiles of this side
Band = tuple[int, list[bytes]]  # a first row, and its deflated tiles from left to right


def real_array(
    values: Any,
    name: str,
    ndim: int | None = None,
    error: type[FastRegionsError] = PolicyError,
    finite: bool = True,
) -> Array:
    """A float64 copy of `values`, which may be a torch tensor."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    try:
        if np.iscomplexobj(values):
            raise TypeError
        with np.errstate(invalid="ignore"):
            array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise error(f"{name} must be an array of real numbers.") from None
    if ndim is not None and array.ndim != ndim:
        raise error(f"{name} must have {ndim} dimension(s), but its shape is {array.shape}.")
    if np.isnan(array).any() or (finite and np.isinf(array).any()):
        remedy = "Remove them."
        if error is PolicyError:
            remedy = "If training diverged, use an earlier checkpoint."
        raise error(f"{name} holds NaN or infinite values. {remedy}")
    return array


def as_keys(patterns: Array) -> Array:
    """View each row of packed bits as one scalar, so that rows can be sorted, searched and hashed."""
    if patterns.shape[1] == 0:
        patterns = np.zeros((len(patterns), 1), np.uint8)
    return np.ascontiguousarray(patterns).view(f"V{patterns.shape[1]}").ravel()


def find_rows(table: Array, patterns: Array) -> Array:
    """The row of each pattern in a table sorted in byte order, or -1."""
    if table.shape[1] != patterns.shape[1]:
        return np.full(len(patterns), -1)
    keys, wanted = as_keys(table), as_keys(patterns)
    rows = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[rows] == wanted, rows, -1)


def bands(height: int, rows: int) -> Iterator[tuple[int, int]]:
    """Split `range(height)` into (start, stop) pairs of at most `rows` each."""
    return ((first, min(first + rows, height)) for first in range(0, height, rows))


def grid_points(x: Any, y: Any) -> Array:
    """Every pair of an `x` and a `y`, as (len(y) * len(x), 2), with x changing fastest."""
    return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)


def thinned(rows: Array, most: int) -> Array:
    """At most `most` of the rows, evenly spaced."""
    return rows[:: math.ceil(len(rows) / most)]
