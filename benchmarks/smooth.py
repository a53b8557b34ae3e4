"""The tile kernel against the baseline: smooth networks, norms, gates and surfaces."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    MOUNTAIN_CAR,
    PHASE_PLANE,
    SQUARE,
    Row,
    agent_path,
    available,
    baseline,
    check_against_baseline,
    random_policy,
    seconds,
    timed,
    with_layer_norm,
)

import fastregions as fr


def _go1() -> tuple[fr.Policy, fr.Window]:
    """The Go1 quadruped's policy on its first two inputs, with the rest at 0."""
    return fr.load_policy(agent_path("Go1")), fr.Window((-1, 1), (-1, 1), at=[0.0] * 48)


def _go2() -> tuple[fr.Policy, fr.Window]:
    """HIMLoco's Go2 policy on the two newest speed commands. It has stood level for all six frames."""
    level = -np.eye(45)[8]  # Only gravity isn't 0.
    return fr.load_policy(agent_path("Go2")), fr.Window((-1, 1), (-1, 1), at=np.tile(level, 6))


def _g1(n_steps: int) -> tuple[fr.Policy, fr.Window]:
    """The G1 humanoid's LSTM on its rates of roll and pitch, with its memory of standing for `n_steps`."""
    policy = fr.load_policy(agent_path("G1"))
    states = policy.unroll(np.tile(-np.eye(45)[5], (n_steps + 1, 1)))
    return policy, fr.Window((-1, 1), (-1, 1), at=states[-1])


# A function that makes the policy and window, the grid's side, the least speed-up allowed, and the goal.
CASES = {
    "Random tanh 2x64": (lambda: (random_policy([2, 64, 64, 1], "tanh"), SQUARE), 4096, 60, 300),
    "PPO": (lambda: (fr.load_policy(agent_path("PPO")), MOUNTAIN_CAR), 4096, 150, 500),
    "Random ELU 256-128": (lambda: (random_policy([2, 256, 128, 1], "elu"), SQUARE), 2048, 10, 30),
    "Pendulum": (lambda: (fr.load_policy(agent_path("Pendulum")), PHASE_PLANE), 4096, 60, 300),
    "LayerNorm 2x256": (lambda: (with_layer_norm(random_policy([2, 256, 256, 1])), SQUARE), 4096, 5, 20),
    "Go1": (_go1, 4096, 5, 20),
    "Go2": (_go2, 1024, 20, 50),
    "G1": (partial(_g1, 50), 1024, 20, 50),
    "G1 with no memory yet": (partial(_g1, 0), 1024, 20, 50),
}
SLOW_CASES = ("LayerNorm 2x256", "Go1", "G1", "G1 with no memory yet")


def smooth_grids(scratch: Path, quick: bool) -> Iterator[Row]:
    names = [name for name in CASES if not (quick and name in SLOW_CASES)]
    for name in names:
        if not available(name.split()[:1]):  # A case is named after its agent.
            continue
        make, side, must, goal = CASES[name]
        policy, window = make()
        theirs, expected = timed(partial(baseline, policy, window, side))
        ours, m = timed(partial(fr.map_regions, policy, window, side, "sample"), repeats=15)
        check_against_baseline(m, *expected)
        work = f"`sample`, {side}², {name}: {m.n_regions:,} cells"
        yield Row(work, seconds(ours), f"baseline {seconds(theirs)}", theirs / ours, "×", must, goal)
        if name == "PPO":
            finer = timed(partial(fr.map_regions, policy, window, 4 * side, "sample"))[0]
            work = f"`sample`, {4 * side}², PPO, time"
            yield Row(
                work, seconds(finer), f"{side}²: {seconds(ours)}", finer / ours, must=8, goal=5, at_most=True
            )
