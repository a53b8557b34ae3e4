"""Files that other libraries saved, and files from public repositories, against those libraries' values."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fastregions as fr

FOLDERS = [Path(each) for each in os.environ.get("FASTREGIONS_CHECKPOINTS", "").split(os.pathsep) if each]
ENTRIES = {
    folder / name: entry
    for folder in FOLDERS
    for name, entry in json.loads((folder / "expected.json").read_text()).items()
}
# What each file with a doubt doesn't show.
MISSING = {
    "rsl-rl-6-state-spread.pt": {"spread": "second-half"},
    "rllib-box.pkl": {"spread": "second-half"},
    "sample-factory.pt": {"spread": "second-half"},
    "torchrl.pt": {"spread": "second-half"},
    "skrl-2-state-preprocessor.pt": {"normalizer": False},
    "tianshou-linear-trunk.pt": {"activation": "relu,relu,none"},
    "rsl-rl-6-beta.pt": {"head": "beta"},
    "torch-named-network.pt": {"head": "linear"},
    "torch-hidden-skip.pt": {"activation": "relu,relu,none", "skips": "1:3"},
}
# An entry's expected values are actions, except for these, whose libraries gave Q-values.
Q_VALUES = {"cleanrl-pqn.pt", "tianshou-dueling.pt", "dueling-dqn.pth", "keras-cartpole.h5"}
SETTLED = [
    path for path, entry in ENTRIES.items() if path.name in MISSING or not {"doubt", "refusal"} & set(entry)
]


def agree(values, expected):
    values, expected = (np.reshape(rows, (len(rows), -1)) for rows in (values, expected))
    return values.shape == expected.shape and abs(values - expected).max() < 1e-3


def is_right(policy, path):
    states, expected = ENTRIES[path]["states"], ENTRIES[path]["expected"]
    if path.name in Q_VALUES:
        return agree(policy.output(states), expected) and agree(
            policy.act(states), np.argmax(expected, axis=1)
        )
    return agree(policy.act(states), expected)


@pytest.mark.parametrize("path", ENTRIES, ids=lambda path: path.name)
def test_right_or_doubted_or_refused(path, tmp_path):
    entry = ENTRIES[path]
    if "refusal" in entry:
        with pytest.raises(fr.PolicyError, match=entry["refusal"]):
            fr.load_policy(path, **entry["options"])
        return
    policy = fr.load_policy(path, **entry["options"])
    is_doubted = "doubt" in entry and re.search(entry["doubt"], " ".join(policy.info.assumptions))
    assert is_right(policy, path) or is_doubted
    if path.name in MISSING:
        np.savez(tmp_path / "c.npz", states=entry["states"], actions=entry["expected"])
        with pytest.raises(fr.PolicyError, match="It agrees with"):
            fr.load_policy(path, **entry["options"], check=tmp_path / "c.npz")


@pytest.mark.parametrize("path", SETTLED, ids=lambda path: path.name)
def test_only_the_right_head_passes(path):
    policy = fr.load_policy(path, **ENTRIES[path]["options"] | MISSING.get(path.name, {}))
    assert is_right(policy, path)
    for head in (fr.Head("linear"), fr.Head("tanh"), fr.Head("argmax")):
        if head.rule.ending != policy.head.rule.ending:
            assert not is_right(replace(policy, head=head), path)
