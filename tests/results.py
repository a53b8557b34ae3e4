"""Results that must stay as they were released, from public calls alone."""

import hashlib

import numpy as np
from support import random_policy

import fastregions as fr


def _digest(array):
    return hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()[:16]


def results():
    clipped = fr.Normalizer([0.5, 0, -1], [0.5, 2, 1], 1.5)
    square, slab = fr.Window((-1, 1), (-1, 1)), fr.Window((-1, 2), (-4, 4), at=[0, 0, 0.3])
    cases = {
        "relu": (random_policy([24, 17]), square, "exact"),
        "relu sampled": (random_policy([24, 17]), square, "sample"),
        "leaky clipped": (
            random_policy([9, 7, 5], 1, "leaky_relu:0.1", 3, 2, normalizer=clipped),
            slab,
            "exact",
        ),
        "tanh clipped": (random_policy([12, 9], 2, "tanh", 3, 2, normalizer=clipped), slab, "sample"),
        "mixed": (random_policy([6, 6, 6], 3, ["elu:0.5", "relu", "gelu"]), square, "sample"),
    }
    by_case = {}
    for name, (policy, window, method) in cases.items():
        m = fr.map_regions(policy, window, (90, 70), method)
        states = np.random.default_rng(0).uniform(-1, 1, (12, policy.state_dim))
        m.trajectories = fr.Trajectories(states, [0, 7, 12], rewards=np.arange(12.0), deterministic=[0, 1])
        by_case[name] = {
            "text": f"{policy!r} {policy.activation} {policy.hidden} {policy.n_parameters} {m!r}",
            "patterns": _digest(m.patterns),
            "labels": _digest(m.labels),
            "neighbours": _digest(m.adjacency()),
            "located": _digest(m.locate(states)),
            "action": float(policy.act(states).sum()),
            **{f"sum of {key}": float(np.sum(values)) for key, values in fr.region_table(m).items()},
            **fr.summarize(m)[0],
        }
    return by_case
