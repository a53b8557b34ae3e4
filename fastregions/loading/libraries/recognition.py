"""Offer bare weights to each library's recogniser, and read any others as a generic chain.

To add a library, write a module with a function `recognise(weights: SavedWeights) -> Plan | None`, and list
it below. It must return None unless the file has tensor names that only its library uses.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...policy.policy import Policy
from ..containers.named_tensors import named_tensors
from ..load_options import LoadOptions, Reader
from ..normalizers import with_given_normalizer
from ..weights.generic_plan import choose_network
from ..weights.plan import Plan, build_policy
from ..weights.saved_weights import SavedWeights
from ..weights.stored_forms import with_plain_weights
from . import (
    brax,
    cleanrl,
    flax,
    keras_weights,
    rl_games,
    rllib,
    rsl_rl,
    sample_factory,
    skrl,
    tianshou,
    torchrl,
)

# They are tried in this order. Brax comes before Flax, since its files are Flax's too.
_RECOGNISERS: list[Callable[[SavedWeights], Plan | None]] = [
    rl_games.recognise,
    rsl_rl.recognise,
    skrl.recognise,
    tianshou.recognise,
    torchrl.recognise,
    rllib.recognise,
    sample_factory.recognise,
    cleanrl.recognise,
    brax.recognise,
    keras_weights.recognise,
    flax.recognise,
]


def open_weights(content: Any, path: Path | None, file_format: str) -> Reader:
    """Open `content`: nested dicts and lists that hold the tensors of a network."""
    tensors = with_plain_weights(named_tensors(content))

    def read(options: LoadOptions) -> Policy:
        for recognise in _RECOGNISERS:
            # Each gets its own SavedWeights, since one that gives up may have taken some tensors.
            if plan := recognise(SavedWeights(tensors, options, content, path)):
                break
        else:
            plan = choose_network(SavedWeights(tensors, options, content, path)).plan()
        return with_given_normalizer(build_policy(plan, options, file_format), options)

    return read
