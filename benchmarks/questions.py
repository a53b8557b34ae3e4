"""Questions about a box, against counting all of its regions."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from common import Row, agent_path, available, seconds, timed

import fastregions as fr

# The properties of Katz and others, "Reluplex", 2017: a box, and the H and h of what must never happen. They
# are in the file's raw units: feet, radians, and feet per second.
CLEAR_IS_LEAST = (np.column_stack([np.ones(4), -np.eye(4)]), np.zeros(4))
ACAS_PROPERTIES = {
    1: (
        fr.Box([55947.691, -3.141592, -3.141592, 1145, 0], [60760, 3.141592, 3.141592, 1200, 60]),
        (-np.eye(5)[:1], [-1500]),
    ),
    3: (fr.Box([1500, -0.06, 3.1, 980, 960], [1800, 0.06, 3.141592, 1200, 1200]), CLEAR_IS_LEAST),
    4: (fr.Box([1500, -0.06, 0, 1000, 700], [1800, 0.06, 0, 1200, 800]), CLEAR_IS_LEAST),
}


def against_counting(work: str, ask: partial, must: float | None = None, goal: float | None = None) -> Row:
    count = partial(fr.count_regions, *ask.args[:2])
    ask(), count()  # compile
    ours, _ = timed(ask, 100, 1)
    theirs, n_regions = timed(count, 7, 2)
    peer = f"counting {n_regions:,} regions {seconds(theirs)}"
    return Row(work, seconds(ours), peer, theirs / ours, must=must, goal=goal)


def box_questions(scratch: Path, quick: bool) -> Iterator[Row]:
    if available(["ACAS Xu"]):
        policy = fr.load_policy(agent_path("ACAS Xu"))
        ratios = []
        for number, (box, never) in ACAS_PROPERTIES.items():
            prove = partial(fr.find_state, policy, box, *never)
            assert prove() is None
            row = against_counting(f"Proving ACAS Xu property {number}", prove)
            ratios.append(row.figure)
            yield row
        mean = geometric_mean(ratios)
        yield Row("ACAS Xu properties, geometric mean of 3", "", "counting", mean, must=5, goal=30)
    if available(["Pendulum"]):
        ask = partial(fr.extremes, fr.load_policy(agent_path("Pendulum")), fr.Box([-1, -1, -8], [1, 1, 8]))
        yield against_counting("Extremes of SAC Pendulum", ask, must=3, goal=20)
