"""Statistics against values worked out by hand."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import SQUARE, lines_policy, random_layers, random_policy

import fastregions as fr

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


def test_a_sampled_map_bounds_what_follows_from_its_count(tmp_path, cli):
    """Its two pixels both lie at x = 2, so it misses the western regions, and takes x > 1 for always on."""
    exact, sampled = (with_episodes(quadrants(method=how, resolution=(1, 2))) for how in ("exact", "sample"))
    (true,), (found,) = fr.summarize(exact), fr.summarize(sampled)
    assert (true["count_is_exact"], found["count_is_exact"]) == (True, False)
    for name, words in (("n_regions", "at least"), ("ratio", "at most"), ("always_on_units", "at most")):
        assert (true[name] > found[name]) if words == "at least" else (true[name] < found[name])
        assert fr.plot_measure([found], name, Figure().subplots()).get_ylabel().endswith(f"({words})")
        assert words not in fr.plot_measure([true], name, Figure().subplots()).get_ylabel()
    for name, region_map in (("exact.h5", exact), ("sampled.h5", sampled)):
        fr.save_maps(tmp_path / name, region_map)
    files = [tmp_path / "exact.h5", tmp_path / "sampled.h5"]
    for command in ("stats", "compare"):
        table = cli(command, *files).out
        assert table.count("at least") == 1 and "at least 2" in table and "at most 1" in table
    assert fr.to_dataframe(files)["count_is_exact"].tolist() == [True, False]
    assert fr.to_xarray(files)["count_is_exact"].values.tolist() == [[True], [False]]


def test_lengths_in_raw_and_normalised_units():
    """The path goes 3 along x and 8 along y, and crosses both lines."""
    path = np.array([[0, -4], [3, 4.0]])
    plain = lines_policy(LINES[:2])
    scaled = lines_policy(LINES[:2], normalizer=fr.Normalizer([0, 0], [1, 2]))
    for policy, units, length in (
        (scaled, "raw", 73**0.5),
        (scaled, "normalized", 5),
        (plain, "normalized", 8**0.5),  # Each input moves by two of the path's own standard deviations.
    ):
        found = fr.trajectory_measures(policy, path, length_units=units)
        assert (found["length"], found["density"]) == pytest.approx((length, 2 / length))
        (row,) = fr.summarize(policy, trajectories=fr.Trajectories(path, [0, 2]), length_units=units)
        assert (row["length_own"], row["density_fixed"]) == pytest.approx((length, 2 / length))
        assert row["length_units"] == units
    # The boundaries are at x = 1 and at y = 2, which is 1.5 from the state, or 0.75 standard deviations.
    raw, normal = (
        fr.layer_measures(scaled, [[-9, 0.5]], radius=1.4, length_units=units)[0]
        for units in ("raw", "normalized")
    )
    assert (raw["boundary_distance"], normal["boundary_distance"]) == pytest.approx((1.5, 0.75))
    assert (raw["local_complexity"], normal["local_complexity"]) == (0, 1)
    with pytest.raises(fr.SettingsError, match="raw, normalized"):
        fr.trajectory_measures(plain, path, length_units="metres")


def test_agreement_is_that_of_the_drawn_episode_and_needs_a_head():
    layers = [([[1, 0, 1]], [9]), ([[0], [1]], [9, 0])]  # The action is 1 where x + z > 0.
    policy = fr.Policy.from_layers(layers, head="argmax")
    states = [[1, 0, -5], [1, 0, 0], [1, 0, -2], [-1, 0, 0], [2, 0, -1]]
    m = fr.map_regions(policy, fr.Window((-3, 3), (-1, 1), at=[0, 0, 0]), None)
    m.trajectories = fr.Trajectories(states, [0, 1, 5], deterministic=[False, True])
    assert fr.summarize(m)[0]["agreement"] == 0.75
    m.policy = replace(policy, head=fr.Head("unknown"))
    (row,) = fr.summarize(m)
    assert row["agreement"] is None and row["transitions_own"] == 0


def test_remembered_patterns_follow_the_policy_and_edited_states():
    states = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    episodes = fr.Trajectories(states, [0, 200])
    first, second = (fr.map_regions(random_policy([width]), SQUARE, None) for width in (5, 7))
    for m, factor in ((first, 1.0), (first, 0.5), (second, 0.5)):
        m.trajectories = episodes
        episodes.states[:] = factor * states
        expected = np.bincount(m.locate(episodes.states), minlength=m.n_regions)
        assert np.array_equal(fr.region_table(m)["visits"], expected)
