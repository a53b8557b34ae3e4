"""Which of a graph's outputs is the action."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...errors import PolicyError
from ..load_options import Reader, assuming
from .assembly import assemble, finish
from .symbolic import NOISE, Opaque, Traced, Value

_MEAN = r"mean|(?<![a-z])(mus?|loc)(?![a-z])"
# From the surest sign of the action to the least.
_ACTION_NAMES = (
    "deterministic",
    rf"^(?!.*({_MEAN}|logit|prob|dist)).*action",
    _MEAN,
    r"action|logit|policy|actor|^(pi|q)(?![a-z])",
)
_OTHER_NAMES = re.compile(
    r"(?<!q_)(?<!action_)value|critic|log_?(prob|std|p$)|std|sigma|state|recurrent|^[hc]_?out"
)
SAMPLED = (
    "It samples its action, and is mapped with its noise left out: by the mean, or the likeliest option. "
    "Confirm this with --check FILE."
)


class Output(NamedTuple):
    place: int
    doubt: str | None = None


def choose_output(outputs: Sequence[Value], names: Sequence[str], network: str | None) -> Output:
    """By the user's word, else by its name, else the first."""
    sizes = [output.size if isinstance(output, Traced) else 0 for output in outputs]
    live = [index for index, output in enumerate(outputs) if isinstance(output, Traced | Opaque)]
    listing = ", ".join(f"{names[index] or index} (size {sizes[index] or 'unknown'})" for index in live)
    if not live:
        raise PolicyError("its output doesn't depend on the state. Check that it is the policy.")
    possible = live if network is None and len(live) == 1 else _by_name(names, live, network)
    if not possible:
        raise PolicyError(f"it has no output '{network}'. Choose with --network from: {listing}.")
    first, is_sure = possible[0], len(possible) == 1
    if isinstance(outputs[first], Opaque):
        means = [index for index in live if sizes[index] and re.search(_MEAN, names[index].lower())]
        if outputs[first].reason == NOISE.reason and network is None and len(means) == 1:
            return Output(means[0], SAMPLED)
        raise PolicyError(outputs[first].reason)
    if not is_sure and sizes[first] == 1 and max(sizes[index] for index in possible) > 1:
        raise PolicyError(
            f"its first output looks like a value. Choose the action with --network: {listing}."
        )
    if not is_sure and first != 0:
        raise PolicyError(f"several outputs could be the action. Choose with --network: {listing}.")
    return Output(
        first, None if is_sure else f"The first output is the action. Choose with --network from: {listing}."
    )


def _by_name(names: Sequence[str], live: list[int], network: str | None) -> list[int]:
    if network is not None and (found := [index for index in live if network in (names[index], str(index))]):
        return found[:1]
    if network in ("value", "critic"):
        return [index for index in live if re.search("value|critic", names[index].lower())][:1]
    if network not in (None, "actor", "policy"):
        return []
    possible = [index for index in live if not _OTHER_NAMES.search(names[index].lower())] or live
    by_sign = (
        [index for index in possible if re.search(sign, names[index].lower())] for sign in _ACTION_NAMES
    )
    return next(filter(None, by_sign), possible)


def graph_reader(output: Traced, file_format: str, *assumptions: str | None) -> Reader:
    return partial(
        finish,
        assuming(assemble(output), *dict.fromkeys(filter(None, assumptions))),
        file_format,
        "the graph",
    )
