"""Assumptions and being a critic are data, which files keep. Files that hold only sentences still open."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import SQUARE, random_layers, save_npz

import fastregions as fr
from fastregions.loading.evidence import assuming
from fastregions.policy.assumption import Assumption
from fastregions.policy.record import from_record, to_record

ARRAYS = {"weight_0": np.array([[1.0, 2.0]]), "bias_0": np.array([3.0])}
# A description as the first releases wrote it.
RELEASED = {
    "activations": [],
    "input_clip": None,
    "head": "linear",
    "mean_clip": None,
    "groups": None,
    "epoch": 5,
    "env": None,
    "seed": None,
    "state_names": None,
    "window": None,
    "goal": None,
    "evidence": {"head": "the value itself, of the state and then the action"},
    "assumptions": ["There is no skip connection. Name any with --skips FROM:TO."],
    "unit": "step",
}


@pytest.mark.parametrize(("head", "is_critic"), [(RELEASED["evidence"]["head"], True), ("given", False)])
def test_a_record_with_only_sentences_opens_whole_and_can_be_saved_again(head, is_critic):
    policy = from_record(ARRAYS, RELEASED | {"evidence": {"head": head}}, None)
    again = from_record(ARRAYS, json.loads(to_record(policy).description), None)
    for info in (policy.info, again.info):
        assert info.is_critic == is_critic and info.evidence == {"head": head}
        assert list(info.assumptions) == RELEASED["assumptions"]


def test_remarks_are_left_out_of_the_facts_that_a_fingerprint_hashes():
    assert str(to_record(from_record(ARRAYS, RELEASED, None)).deciding_facts) == (
        "{'activations': [], 'input_clip': None, 'head': 'linear', 'mean_clip': None, 'groups': None, "
        "'epoch': 5, 'env': None, 'seed': None, 'state_names': None, 'window': None, 'goal': None, "
        "'evidence': None}"
    )


def test_a_map_file_keeps_the_data_whatever_the_wording(tmp_path):
    policy = fr.load_policy(save_npz(tmp_path / "p.npz", random_layers([3, 3])), "relu")
    guess = Assumption("colour", "It is blue.", "Give --head.", "head", ("spread",), "warning")
    policy = assuming(replace(policy, info=replace(policy.info, is_critic=True)), guess)
    fr.save_maps(tmp_path / "m.h5", fr.map_regions(policy, SQUARE, 8))
    with fr.open_maps(tmp_path / "m.h5") as maps:
        info = maps[0].policy.info
    assert info.is_critic and info.assumed == policy.info.assumed
    assert info.assumptions[-1] == "It is blue. Give --head."


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("skips", {"skips": "none"}),
        ("activations", {"activation": "relu,relu"}),
        ("spread", {"spread": "none"}),
        ("head", {"head": "linear"}),
        ("normalizer", {"normalizer": False}),
    ],
)
def test_each_assumption_names_the_one_option_that_settles_it(kind, given, tmp_path):
    path = save_npz(tmp_path / "p.npz", random_layers([3, 3], outputs=2))
    before = fr.load_policy(path, "relu").info.assumed
    after = fr.load_policy(path, **{"activation": "relu"} | given).info.assumed
    (settled,) = set(before) - set(after)
    assert (settled.kind, [settled.option]) == (kind, list(given))
