"""Statistics against values worked out by hand."""

import csv
import json

import numpy as np
import oracles
import pytest
from support import SQUARE, lines_policy, random_layers, random_policy

import fastregions as fr
from fastregions.measure.differences import action_difference

WINDOW = fr.Window((0, 4), (0, 2))
# x > 1, y > 1, a dead unit and an always-on one. Regions in order: SW, NW, SE, NE.
LINES = [(1, 0, -1), (0, 1, -1), (0, 0, -1), (1, 0, 5)]


def quadrants(lines=LINES, method="exact", resolution=(8, 4), **options):
    return fr.map_regions(
        lines_policy(lines, [[2, 3, 7, 1][: len(lines)]], **options), WINDOW, resolution, method
    )


def with_episodes(m):
    states = [[0.5, 0.5], [2, 0.5], [2, 1.5], [9, 9], [0.5, 0.5], [-3, 1.5], [0.5, 0.5], [3.5, 0.5]]
    m.trajectories = fr.Trajectories(
        states, [0, 4, 6, 8], rewards=np.arange(8.0), deterministic=[False, False, True]
    )
    return m


def test_the_region_table():
    table = {name: values.tolist() for name, values in fr.region_table(with_episodes(quadrants())).items()}
    assert table.pop("K") == [[[1, 0]], [[1, 3]], [[3, 0]], [[3, 3]]] and table.pop("b") == [
        [5],
        [2],
        [3],
        [0],
    ]
    expected = {
        "region": [0, 1, 2, 3],
        "area": [1, 1, 3, 3],
        "pixels": [4, 4, 12, 12],
        "x": [0.5, 0.5, 2.5, 2.5],
        "y": [0.5, 1.5, 0.5, 1.5],
        "vertices": [4] * 4,
        "elongation": [2, 2, 1.5, 1.5],
        "neighbors": [2] * 4,
        "visits": [2, 0, 1, 1],
    }
    assert table == {name: pytest.approx(values) for name, values in expected.items()}


def test_the_summary():
    (row,) = fr.summarize(with_episodes(quadrants(resolution=(1, 2))))
    expected = {
        "n_regions": 4,
        "n_sampled_regions": 2,
        "n_missed_regions": 2,
        "n_plane_regions": 6,
        "dead_units": 1,
        "always_on_units": 1,
        "boundary_per_area": 6 / 8,
        "return": 13,
        "sampled_return": 7.5,
        "visited": 2,
        "visited_std": 1,
        "ratio": 0.5,
        "transitions_own": 1,
        "crossed_regions_fixed": 2,
        "density_own": 1 / 3,
        "normalized_density_own": 1 / 12,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_births_deaths_and_the_commands(tmp_path, cli):
    later = quadrants([(1, 0, -1), (1, 0, -2), *LINES[2:]])  # loses NW, as x > 2 implies x > 1
    fr.save_maps(tmp_path / "m.h5", {0: quadrants(), 5: later, 6: quadrants()})
    rows = json.loads(cli("stats", tmp_path / "m.h5", "--format", "json").out)
    assert [(row["epoch"], row["births"], row["deaths"]) for row in rows] == [
        (0, None, None),
        (5, 0, 1),
        (6, 1, 0),
    ]
    regions = list(
        csv.DictReader(
            cli("stats", tmp_path / "m.h5", "--regions", "--epoch", 5, "--format", "csv").out.splitlines()
        )
    )
    assert [(float(row["area"]), json.loads(row["K"])) for row in regions] == [
        (2, [[1, 0]]),
        (2, [[3, 0]]),
        (4, [[6, 0]]),
    ]
    compared = json.loads(
        cli("compare", tmp_path / "m.h5", tmp_path / "m.h5", "--epochs", 0, 5, "--format", "json").out
    )
    assert (compared["a"]["n_regions"], compared["b"]["n_regions"], compared["b"]["median_area"]) == (4, 3, 2)


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_corners_are_not_neighbours(method):
    assert quadrants(method=method).adjacency().tolist() == [[0, 1], [0, 2], [1, 3], [2, 3]]


def test_a_duplicate_unit_flips_two_bits_across_one_edge():
    assert quadrants([(1, 0, -1), (-2, 0, 2)]).adjacency().tolist() == [[0, 1]]


@pytest.mark.parametrize("seed", range(4))
def test_adjacency_of_generic_networks_is_one_flipped_bit_and_a_shared_side(seed):
    m = fr.map_regions(fr.Policy.from_layers(random_layers([12, 12, 12], seed)), SQUARE, None)
    bits = np.unpackbits(m.patterns, axis=1)
    expected = [
        [a, b]
        for a, b in np.argwhere(np.triu((bits[:, None] != bits).sum(axis=2) == 1)).tolist()
        if (abs(m.polygons[a][:, None] - m.polygons[b]).max(axis=2) < 1e-10).sum() == 2
    ]
    assert m.adjacency().tolist() == expected


def test_comparison():
    halves, whole = (
        fr.map_regions(lines_policy([line], head=fr.Head("clip", 0, 1)), SQUARE, None)
        for line in ((1, 0, 0), (0, 0, -1))
    )
    result = fr.compare(halves, whole)
    assert result["area_distance"] == pytest.approx(np.log10(2)) and result[
        "action_difference"
    ] == pytest.approx(0.25)
    assert fr.compare(halves, halves)["area_distance"] == 0
    elsewhere = fr.map_regions(halves.policy, fr.Window((5, 6), (0, 1)), None)
    assert fr.compare(halves, elsewhere)["action_difference"] is None


def test_a_very_large_network_is_compared_on_a_coarser_grid():
    first, second = (fr.map_regions(random_policy([400, 400], seed), SQUARE, 8, "sample") for seed in (0, 1))
    states = oracles.pixel_centres(SQUARE.x, SQUARE.y, 90, 90)
    expected = abs(first.policy.act(states) - second.policy.act(states)).mean()
    assert action_difference(first, second, 256)[0].shape == (230, 230)
    assert fr.compare(first, second)["action_difference"] == pytest.approx(expected, rel=1e-3)
