"""Questions about a box: against counting all of its regions, and on a competition's instances."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from common import Row, agent_path, available, seconds, timed

import fastregions as fr
from fastregions.mapping.answers import Verdict
from fastregions.support.progress import unwatched
from fastregions.verification.properties import check_property, vnnlib_property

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
# VNN-COMP 2021 asks properties 1 to 4 of all 45 networks, and each later property of one.
COMPETITION_INSTANCES = [
    *((f"{advisory}_{delay}", n) for advisory, delay, n in product(range(1, 6), range(1, 10), range(1, 5))),
    *zip(["1_1", "1_1", "1_9", "2_9", "3_3", "4_5"], range(5, 11)),
]
COMPETITION_VERDICTS = {Verdict.NONE: 139, Verdict.FOUND: 47}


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


def competition(scratch: Path, quick: bool) -> Iterator[Row]:
    """FASTREGIONS_ACASXU names a folder with the ACAS Xu networks and properties of VNN-COMP 2021."""
    folder = os.environ.get("FASTREGIONS_ACASXU")
    if not folder:
        return
    searches = []
    for network, number in COMPETITION_INSTANCES:
        policy = fr.load_policy(Path(folder, f"ACASXU_run2a_{network}_batch_2000.onnx"))
        asked = vnnlib_property(Path(folder, f"prop_{number}.vnnlib"), policy, "auto")
        searches.append(partial(check_property, policy, asked.unsafe_sets, None, math.inf, unwatched))
    searches[0]()  # compile
    times, outcomes = zip(*(timed(search, 1) for search in searches))
    assert Counter(outcome.finding.verdict for outcome in outcomes) == COMPETITION_VERDICTS
    work = f"All {len(searches)} ACAS Xu instances"
    yield Row(work, f"the longest {seconds(max(times))}", "", sum(times), " s")
