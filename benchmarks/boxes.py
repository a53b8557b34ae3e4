"""Counting the regions of boxes: against affinitree, against the 2-D cutter, and by estimate."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from common import SQUARE, Row, process, random_policy, seconds, timed

import fastregions as fr


def case(size: int, width: int) -> tuple[fr.Policy, fr.Box]:
    """A random network of two layers, and the cube of `size` dimensions."""
    return random_policy([size, width, width, 1]), fr.Box([-1] * size, [1] * size)


def affinitree_count(policy: fr.Policy, box: fr.Box) -> int:
    from affinitree import AffFunc, AffTree, Architecture, Polytope, builder

    size = policy.state_dim
    layers = Architecture(size)
    for weight, bias in policy.layers[:-1]:
        layers.linear(AffFunc.from_mats(weight, bias))
        layers.relu()
    within = AffTree.from_poly(
        Polytope.hyperrectangle(size, list(zip(box.low, box.high))), AffFunc.identity(size), None
    )
    return int(builder.from_layers(layers, within).num_terminals())


def box_counts(scratch: Path, quick: bool) -> Iterator[Row]:
    ratios = []
    shapes = [(3, 16), (4, 16)] if quick else [(3, 16), (4, 16), (3, 32)]
    for size, width in shapes:
        policy, box = case(size, width)
        fr.count_regions(policy, box)  # compile
        ours, count = timed(partial(fr.count_regions, policy, box), 1000, 2)
        theirs, peer_count = timed(partial(affinitree_count, policy, box))
        assert abs(peer_count - count) <= 1e-3 * count, (count, peer_count)
        ratios.append(theirs / ours)
        yield Row(
            f"Box, {size}-D 2x{width}: {count:,} regions",
            seconds(ours),
            f"affinitree {seconds(theirs)}, {peer_count:,}",
            ratios[-1],
        )
    yield Row(
        f"Box, geometric mean of {len(ratios)}",
        "",
        "affinitree",
        geometric_mean(ratios),
        must=400,
        goal=1500,
    )
    # The 2-D network is wider, so that fixed costs are as small a part of its time.
    flat, m = timed(partial(fr.map_regions, random_policy([2, 128, 128, 1]), SQUARE, None), 1000, 2)
    for size, width, must in ((3, 64, 3), (4, 32, 8)):
        ours, regions = timed(partial(fr.enumerate_regions, *case(size, width)))
        per_region = ours / regions.n_regions
        flat_per_region = flat / m.n_regions
        work = f"A listed region, {size}-D 2x{width}, time"
        yield Row(
            work,
            f"{per_region * 1e6:.2f} µs",
            f"2-D 2x128 {flat_per_region * 1e6:.2f} µs",
            per_region / flat_per_region,
            must=must,
            at_most=True,
        )
    elapsed, peak = process([sys.executable, "-c", "from boxes import *; fr.count_regions(*case(4, 64))"])
    yield Row("Peak memory, counting 4-D 2x64", seconds(elapsed), "", peak, " MiB", must=300, at_most=True)


def box_estimates(scratch: Path, quick: bool) -> Iterator[Row]:
    trials = 40 if quick else 200
    for size, width in ((3, 64), (4, 32)):
        policy, box = case(size, width)
        count = fr.count_regions(policy, box)
        _, low, high = np.array([fr.estimate_regions(policy, box, seed=seed) for seed in range(trials)]).T
        covered = 100 * ((low <= count) & (count <= high)).mean()
        reach = f"±{np.median(high - low) / 2 / count:.1%}"
        yield Row(
            f"Intervals that cover, {size}-D 2x{width}, of {trials}",
            reach,
            "the exact count",
            covered,
            "%",
            90,
        )
