"""The `.nnet` text format of verification benchmarks: a ReLU network with its scalings."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...errors import PolicyError
from ...policy.info import PolicyInfo
from ...support.arrays import Array, real_array
from ...support.file_faults import damaged, parsing, raising
from ...support.text import decode_text
from ..load_options import Reader
from ..spaces import without_false_bounds
from . import symbolic
from .assembly import assemble, finish


def _rows(data: bytes) -> Iterator[Array]:
    with raising(PolicyError):
        lines = decode_text(data).splitlines()
    for line in lines:
        if (cells := line.replace(",", " ").split()) and not cells[0].startswith("//"):
            with parsing():
                row = np.array(cells, float)
            yield row


def open_nnet(data: bytes) -> Reader:
    rows = _rows(data)

    def take(length: int | None = None) -> Array:
        if (row := next(rows, None)) is None or length not in (None, len(row)):
            raise damaged("it ends early" if row is None else f"a row has {len(row)} values for {length}")
        return row

    header, sizes, _ = take(), take(), take()
    if (
        len(sizes) != header[0] + 1
        or len(sizes) < 2
        or not np.isin(sizes, range(1, symbolic.LARGEST_VALUE)).all()
    ):
        raise damaged("its layers' sizes don't fit its header")
    n_inputs, *widths = sizes.astype(int).tolist()
    low, high = (without_false_bounds(real_array(take(n_inputs), "a bound", finite=False)) for _ in range(2))
    # These have an entry for each input, and then one for all outputs.
    middle, spread = (real_array(take(n_inputs + 1), "its scaling") for _ in range(2))
    if (spread[:-1] <= 0).any():
        raise damaged("an input's range isn't positive")
    value = symbolic.linear(np.subtract, [symbolic.state_of([n_inputs]), middle[:-1]])
    value = symbolic.quotient(value, spread[:-1])
    if np.isfinite(np.r_[low, high]).any():
        value = symbolic.clip(value, *((bound - middle[:-1]) / spread[:-1] for bound in (low, high)))
    for number, width in enumerate(widths, 1):
        weight = np.array([take(value.size) for _ in range(width)])
        bias = np.concatenate([take(1) for _ in range(width)])
        if number == len(widths):
            weight, bias = weight * spread[-1], bias * spread[-1] + middle[-1]
        value = symbolic.linear(np.add, [symbolic.product(np.matmul, weight, value, dense=True), bias])
        value = symbolic.activate(value, "relu") if number < len(widths) else value
    if next(rows, None) is not None:
        raise damaged("it goes on after its last layer")
    policy = replace(assemble(value), info=PolicyInfo(state_low=low, state_high=high))
    return partial(finish, policy, "NNet", "the file")
