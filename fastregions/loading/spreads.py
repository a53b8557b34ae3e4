"""Split an output layer whose first half gives the actions' means and whose second gives their spread."""

from dataclasses import replace

import numpy as np

from ..errors import PolicyError
from ..policy.head import Head
from ..policy.network import Network, Term


def split_off_spread(network: Network, head: Head, is_log_std: bool) -> tuple[Network, Head]:
    """Returns the network with only the first half of its outputs, and its head.

    A log-std moves into the head. A spread in any other form is dropped, so episodes have no noise.
    """
    if network.n_outputs % 2:
        raise PolicyError(f"its {network.n_outputs} output(s) have no second half. Leave out --spread.")
    *earlier, last = network.steps
    half = network.n_outputs // 2
    weights = [np.eye(last.width) if weight is None else weight for _, weight in last.terms]
    terms = tuple(Term(term.source, weight[:half].copy()) for term, weight in zip(last.terms, weights))
    network = replace(network, steps=(*earlier, replace(last, terms=terms, bias=last.bias[:half].copy())))
    if is_log_std:
        return network, replace(head, std_weight=np.hstack(weights)[half:], log_std=last.bias[half:])
    return network, replace(head, log_std=None)
