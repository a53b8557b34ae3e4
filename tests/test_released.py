"""What was released keeps working: names, arguments, flags, results and unfinished work.

The files that these tests read were written by the first release. Never regenerate them.
"""

import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from results import results
from support import datasets, random_policy
from surface import command_surface, python_surface

import fastregions as fr
from fastregions import mapping
from fastregions.cli.main import build_app
from fastregions.measure.transitions import PATH_MEASURES

ARCHIVE = Path(__file__).parent / "archive"
MAP_FLAGS = ["--activation", "relu", "--x", -1, 1, "--y", -1, 1, "--resolution", 16]


def released(name):
    return json.loads((ARCHIVE / f"v1-{name}.json").read_text())


def test_every_name_and_argument():
    today = python_surface()
    for name, before in released("python").items():
        assert name in today
        if before is None:
            continue
        now = {parameter: (kind, default) for parameter, kind, default in today[name]}
        for position, (parameter, kind, default) in enumerate(before):
            now_kind, now_default = now.pop(parameter)
            assert now_kind == kind and default in ("required", now_default), (name, parameter)
            assert kind != "POSITIONAL_OR_KEYWORD" or today[name][position][0] == parameter, (name, parameter)
        assert all(default != "required" for _, default in now.values()), name


def test_every_command_and_flag():
    today, before = command_surface(build_app()), released("commands")
    for name, flag in before.items():
        assert set(flag.pop("choices", ())) <= set(today[name].pop("choices", ())), name
        assert today[name] == flag, name
    commands = {name.split()[0] for name in before}
    assert not [
        name for name in today.keys() - before if name.split()[0] in commands and today[name]["required"]
    ]


def test_results():
    today = results()
    for case, before in released("results").items():
        for name, value in before.items():
            if value is None and name.startswith(PATH_MEASURES):
                continue  # smooth networks had none
            assert today[case][name] == (pytest.approx(value) if isinstance(value, float) else value), (
                case,
                name,
            )


def test_a_policy_can_be_rebuilt_from_its_parts():
    policy, states = random_policy([5, 4], activation="leaky_relu:0.3"), [[0.2, -0.7]]
    assert fr.Policy.from_layers(policy.layers, policy.activation).act(states) == policy.act(states)
    changed = dataclasses.replace(policy, head=fr.Head("tanh"))
    assert changed.act(states) == np.tanh(policy.act(states))


@pytest.fixture
def unfinished(tmp_path, monkeypatch):
    """Two trainings killed in epoch 3 of 5, a map killed in epoch 2 of 3, a batch and a study."""
    zipfile.ZipFile(ARCHIVE / "unfinished-v1.zip").extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.needs_torch
@pytest.mark.parametrize("run", ["pm", "cart"])
def test_a_killed_training_resumes(run, unfinished, cli):
    result = cli("train", "-o", run, "--config", f"{run}/config.toml", "--no-maps")
    assert result.status == 0 and "resuming after epoch 2" in result.err
    resumed, unbroken = map(
        fr.load_policy, (f"{run}/seed-1/epoch-0005.safetensors", f"{run}-unbroken.safetensors")
    )
    for ours, theirs in zip(resumed.layers, unbroken.layers):
        np.testing.assert_allclose(np.column_stack(ours), np.column_stack(theirs), atol=2e-5)
    assert len((unfinished / run / "seed-1/log.csv").read_text().splitlines()) == 6


def test_a_killed_map_resumes(unfinished, cli, monkeypatch):
    mapped, partition = [], mapping.partition
    monkeypatch.setattr(
        mapping, "partition", lambda *given: mapped.append(given[0].info.epoch) or partition(*given)
    )
    assert cli("map", "weights", "-o", "mapping/m.h5", *MAP_FLAGS).status == 0 and mapped == [2, 3]
    ours, theirs = datasets("mapping/m.h5"), datasets("batch/model.h5")
    assert ours.keys() == theirs.keys() and all(
        ours[key] == theirs[key] for key in ours if key.endswith("labels")
    )
    assert [path.name for path in (unfinished / "mapping").iterdir()] == ["m.h5"]


def test_a_finished_batch_is_left_alone(unfinished):
    rows = fr.batch("weights", "batch", activation="relu", x=(-1, 1), y=(-1, 1), resolution=16, jobs=1)
    assert [row["status"] for row in rows] == ["unchanged"] * 4


@pytest.mark.needs_torch
def test_a_study_finds_its_runs(unfinished, cli):
    before = {path: path.stat().st_mtime_ns for path in unfinished.glob("study/runs/*/seed-0/epoch-*")}
    assert cli("study", "mini.toml", "-o", "study", "--jobs", 1).status == 0
    assert {
        path: path.stat().st_mtime_ns for path in unfinished.glob("study/runs/*/seed-0/epoch-*")
    } == before
