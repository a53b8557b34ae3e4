"""Policies, windows and limits: what is accepted, and what is refused."""

import inspect
import re
from dataclasses import fields
from types import FunctionType

import numpy as np
import pytest
from support import SQUARE, check_map, random_layers, random_policy, run_python

import fastregions as fr
from fastregions.loading.load_options import LoadOptions
from fastregions.support import limits

W, B = np.ones((3, 2)), np.zeros(3)
OUT = (np.ones((1, 3)), np.zeros(1))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "output layer"),
        ([(W * np.nan, B), OUT], "NaN or infinite"),
        ([(W, B + np.inf), OUT], "NaN or infinite"),
        ([(W, B[:2]), OUT], "shapes don't match"),
        ([(W, B), (np.ones((1, 4)), None)], "shapes don't match"),
        ([(B, B)], "2 dimension"),
        ([("text", B)], "real numbers"),
        ([(W * 1j, B)], "real numbers"),
        ([W], "pairs"),
    ],
)
def test_bad_layers(layers, message):
    with pytest.raises(fr.PolicyError, match=message):
        fr.Policy.from_layers(layers)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": (1, 1)}, "empty"),
        ({"y": (2, 1)}, "reversed"),
        ({"x": (0, np.inf)}, "infinite"),
        ({"x": (1e9, 1e9 + 1e-4)}, "float64"),
        ({"x": (0, 1, 2)}, "two numbers"),
        ({"axes": (1, 1)}, "different"),
        ({"axes": (0, 2)}, "don't exist"),
        ({"at": [0, 0, 0]}, "full state"),
    ],
)
def test_bad_windows(given, message):
    with pytest.raises(fr.SettingsError, match=message):
        fr.map_regions(random_policy([3]), fr.Window(**{"x": (0, 1), "y": (0, 1)} | given), 4)


@pytest.mark.parametrize("resolution", [0, -3, (4, 0), 2.5, "8", True, (1, 2, 3), 131_073, (2, 10**12)])
def test_bad_resolutions(resolution):
    with pytest.raises(fr.FastRegionsError, match="resolution"):
        fr.map_regions(random_policy([3]), SQUARE, resolution)


def test_limits_name_what_lifts_them():
    with pytest.raises(fr.LimitError, match=r"--method sample.*--max-regions"):
        fr.map_regions(random_policy([32, 32]), SQUARE, None, max_regions=100)
    assert fr.map_regions(random_policy([3]), SQUARE, (131_073, 1), max_side=200_000).labels.shape == (
        1,
        131_073,
    )


def test_a_hopeless_count_is_refused_by_estimate():
    with pytest.raises(fr.LimitError, match="an estimated"):
        fr.map_regions(random_policy([12_000]), SQUARE, None, max_regions=10**7)


def test_a_slice_needs_its_state():
    with pytest.raises(fr.SettingsError, match="--at"):
        fr.map_regions(random_policy([3], inputs=4), SQUARE, 4)


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (fr.Head(), [3, -0.5]),
        (fr.Head("clip", [-1, 0], [1, 2]), [1, 0]),
        (fr.Head("tanh", 0, 4), [2 + 2 * np.tanh(3), 2 + 2 * np.tanh(-0.5)]),
        (fr.Head("tanh", mean_clip=2), np.tanh([2, -0.5])),
        (fr.Head("softmax"), 0),
        (fr.Head("binary"), [1, 0]),
    ],
)
def test_heads(head, expected):
    policy = fr.Policy.from_layers([(np.eye(2), None)], head=head, normalizer=fr.Normalizer([1, 1], [2, 2]))
    np.testing.assert_allclose(policy.act([[7, 0]]), [expected])


def test_sampling_follows_the_head():
    rng, states = np.random.default_rng(0), np.tile([[0.0, np.log(3)]], (20_000, 1))
    choices = fr.Policy.from_layers([(np.eye(2), None)], head="softmax").act(states, rng=rng)
    draws = fr.Policy.from_layers(
        [(np.eye(2), None)], head=fr.Head(log_std=[0, 0], std_weight=np.eye(2))
    ).act(states, rng=rng)
    assert choices.mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose([*draws.mean(axis=0), *draws.std(axis=0)], [0, np.log(3), 1, 3], atol=0.06)


def test_the_plane_through_three_states():
    states = np.random.default_rng(0).normal(size=(3, 5))
    window = fr.Window.through(*states)
    points = window.project(states)
    np.testing.assert_allclose(window.states(points), states, atol=1e-12)
    np.testing.assert_allclose(points[:2], [[0, 0], [np.linalg.norm(states[1] - states[0]), 0]], atol=1e-12)
    layers = random_layers([10, 10], inputs=5)
    check_map(fr.map_regions(fr.Policy.from_layers(layers), window, 40), layers)
    with pytest.raises(fr.SettingsError, match="one line"):
        fr.Window.through([0, 0, 0], [1, 1, 1], [2, 2, 2])


def test_the_principal_plane():
    states = 10 + np.array([[3, 0, 0], [-3, 0, 0], [0, 0.1, 0], [0, -0.1, 0], [0, 0, 1], [0, 0, -1]])
    window = fr.Window.principal(states)
    np.testing.assert_allclose(window.basis, [[1, 0, 0], [0, 0, 1]], atol=1e-12)
    np.testing.assert_allclose([*window.at, *window.x, *window.y], [10, 10, 10, -3.6, 3.6, -1.2, 1.2])


def public_callables():
    for name in fr.__all__:
        if callable(item := getattr(fr, name)):
            yield name, item
        for member, value in vars(item).items() if inspect.isclass(item) else ():
            if not member.startswith("_") and isinstance(value, property | classmethod | FunctionType):
                yield f"{name}.{member}", getattr(item, member)


def test_help_explains_each_argument_and_result():
    for name, item in public_callables():
        assert (text := item.__doc__), name
        if not isinstance(item, property) and not name.endswith("Error"):
            signature = inspect.signature(item)
            assert all(re.search(rf"\b{each}\b", text) for each in signature.parameters if each != "self"), (
                name
            )
            assert inspect.isclass(item) or signature.return_annotation is None or "Returns" in text, name


def test_load_policy_takes_every_option_of_its_table():
    in_table = {entry.name for entry in fields(LoadOptions)} - {"no_normalizer"}
    assert set(inspect.signature(fr.load_policy).parameters) == in_table | {"source"}


def test_numpy_integers_are_integers():
    m = fr.map_regions(random_policy([3]), SQUARE, np.int32(8), threads=np.int64(2))
    assert m.resolution == (8, 8)
    with pytest.raises(fr.SettingsError, match="threads must be a whole number"):
        fr.map_regions(m.policy, SQUARE, 8, threads=1.5)


def test_memory_checks_heed_ulimit():
    code = """
import resource, pytest, fastregions as fr
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
with pytest.raises(fr.LimitError) as refusal:
    fr.map_regions(fr.Policy.from_layers([([[1, 0]], None)]), fr.Window((0, 1), (0, 1)), 70_000)
print(refusal.value)
"""
    assert "ulimit -v leaves" in run_python(code)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_memory_checks_heed_control_groups(line, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.joinpath("step").mkdir(parents=True)
    (tmp_path / file).write_text(f"{2**29}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    with pytest.raises(fr.LimitError, match=r"control group allows 0\.5 GiB"):
        fr.map_regions(random_policy([3]), SQUARE, 30_000)
