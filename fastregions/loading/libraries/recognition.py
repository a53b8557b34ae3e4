"""Bare weights: offer them to each library's recogniser, and take the rest as a generic chain."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...policy.policy import Policy
from ..containers.named_tensors import named_tensors
from ..load_options import LoadOptions, Reader
from ..normalizers import with_given_normalizer
from ..weights.generic import choose
from ..weights.plan import Plan, realise
from ..weights.saved_weights import SavedWeights
from ..weights.stored_forms import with_plain_weights
from . import brax, cleanrl, flax, keras, rl_games, rllib, rsl_rl, sample_factory, skrl, tianshou, torchrl

# Each returns None unless the file holds evidence that is particular to its library.
_RECOGNISERS: list[Callable[[SavedWeights], Plan | None]] = [
    library.recognise
    for library in (
        rl_games,
        rsl_rl,
        skrl,
        tianshou,
        torchrl,
        rllib,
        sample_factory,
        cleanrl,
        brax,
        keras,
        flax,
    )
]


def open_weights(content: Any, path: Path | None, file_format: str) -> Reader:
    tensors = with_plain_weights(named_tensors(content))

    def read(options: LoadOptions) -> Policy:
        def fresh() -> SavedWeights:
            return SavedWeights(tensors, content, path, options)

        plans = (recognise(fresh()) for recognise in _RECOGNISERS)
        plan = next(filter(None, plans), None) or choose(fresh()).plan()
        return with_given_normalizer(realise(plan, options, file_format), options)

    return read
