"""Folders laid out as Orbax's, which TensorStore writes here as it does for Orbax."""

import json
import os
import shutil

import numpy as np
import pytest
import tensorstore
from made_files import flax_bytes
from support import random_layers

import fastregions as fr

STATES = np.random.default_rng(0).normal(0, 2, (30, 2))
LAYERS = random_layers([5, 4], outputs=4)
MEAN, STD = np.array([1.0, -2]), np.array([0.5, 3])


def forward(values=STATES, activate=np.tanh, layers=LAYERS):
    for weight, bias in layers[:-1]:
        values = activate(values @ weight.T + bias)
    return values @ layers[-1][0].T + layers[-1][1]


def flax_arrays(pattern="params.Dense_{}.{}", layers=LAYERS):
    return {
        pattern.format(index, leaf): values
        for index, (weight, bias) in enumerate(layers)
        for leaf, values in (("kernel", weight.T), ("bias", bias))
    }


def save(folder, arrays, driver="zarr", ocdbt=True, dtype="float64"):
    folder.mkdir(parents=True, exist_ok=True)
    store = {"driver": "ocdbt", "base": f"file://{folder}/"} if ocdbt else f"file://{folder}/"
    store = tensorstore.KvStore.open(store).result()
    leaves = {}
    for name, values in arrays.items():
        layout = tensorstore.ChunkLayout(chunk_shape=[3] * values.ndim)
        options = {"dtype": dtype, "shape": values.shape, "chunk_layout": layout, "create": True}
        stored = tensorstore.open({"driver": driver}, kvstore=store / f"{name}/", **options).result()
        stored.write(values.astype(stored.dtype.numpy_dtype)).result()
        keys = [{"key": key, "key_type": 2} for key in name.split(".")]
        leaves[name] = {"key_metadata": keys, "value_metadata": {"value_type": "jax.Array"}}
    metadata = {"tree_metadata": leaves, "store_array_data_equal_to_fill_value": True}
    (folder / "_METADATA").write_text(json.dumps(metadata))
    return folder


@pytest.mark.parametrize("ocdbt", [True, False])
@pytest.mark.parametrize("driver", ["zarr", "zarr3"])
def test_each_layout(driver, ocdbt, tmp_path):
    policy = fr.load_policy(save(tmp_path / "saved", flax_arrays(), driver, ocdbt), "tanh")
    np.testing.assert_allclose(policy.output(STATES), forward())


def test_an_nnx_tree_in_bfloat16(tmp_path):
    layers = [(np.round(8 * weight) / 8, np.round(8 * bias) / 8) for weight, bias in LAYERS]
    arrays = flax_arrays("linear{}.{}.value", layers) | {"dropout.rngs.key.value": np.ones(2)}
    policy = fr.load_policy(save(tmp_path, arrays, dtype="bfloat16"), "tanh")
    np.testing.assert_allclose(policy.output(STATES), forward(layers=layers))


def test_a_training_state_holds_more_than_the_network(tmp_path):
    save(tmp_path / "state", flax_arrays() | flax_arrays("opt_state.0.mu.Dense_{}.{}"))
    (tmp_path / "_CHECKPOINT_METADATA").write_text("{}")
    (tmp_path / "config").mkdir()
    (tmp_path / "config" / "metadata").write_text('{"betas": [0.9, 0.99]}')
    np.testing.assert_allclose(fr.load_policy(tmp_path, "tanh").output(STATES), forward())
    tree = {"params": flax_arrays("Dense_{}/{}"), "rng": np.uint32([0, 7])}
    np.testing.assert_allclose(fr.load_policy(tree, "tanh").output(STATES), forward())
    (tmp_path / "config" / "metadata").write_text('{"obs_mean": [0.9, 0.99]}')
    with pytest.raises(fr.PolicyError, match="normaliser"):
        fr.load_policy(tmp_path, "tanh")


def test_early_versions_keep_some_arrays_in_msgpack(tmp_path):
    save(tmp_path, {name: values for name, values in flax_arrays().items() if "kernel" in name}, ocdbt=False)
    (tmp_path / "_METADATA").unlink()
    tree = {f"Dense_{i}": {"kernel": "PLACEHOLDER://kernel", "bias": LAYERS[i][1]} for i in range(3)}
    (tmp_path / "checkpoint").write_bytes(flax_bytes({"params": tree}))
    np.testing.assert_allclose(fr.load_policy(tmp_path, "tanh").output(STATES), forward())


def test_a_step_with_several_items(tmp_path):
    step = tmp_path / "40"
    save(step / "actor", flax_arrays())
    save(step / "critic", flax_arrays(layers=random_layers([3])))
    (step / "_CHECKPOINT_METADATA").write_text("{}")
    (step / "config").mkdir()
    (step / "config" / "metadata").write_text('{"env_id": "Mine-v0", "betas": [0.9, 0.99]}')
    for path in (step / "actor", step):
        policy = fr.load_policy(path, "tanh")
        np.testing.assert_allclose(policy.output(STATES), forward())
        assert (policy.info.epoch, policy.info.unit) == (40, "step")
    assert policy.info.env == "Mine-v0"
    assert fr.load_policy(step, "tanh", network="value").hidden == (3,)


@pytest.mark.parametrize("normalizes", [True, False])
def test_brax_needs_no_options(normalizes, tmp_path):
    arrays = flax_arrays("1.params.hidden_{}.{}")
    for key, shift in (("state", 1), ("sensors", 0)):
        arrays |= {f"0.mean.{key}": MEAN + shift, f"0.std.{key}": STD, f"0.summed_variance.{key}": STD}
    settings = {"activation": "gelu", "policy_obs_key": "sensors", "policy_hidden_layer_sizes": [5, 4]}
    config = {"network_factory_kwargs": settings, "normalize_observations": normalizes}
    (save(tmp_path, arrays) / "ppo_network_config.json").write_text(json.dumps(config))

    def gelu(z):  # JAX's is the approximate one.
        return z / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3)))

    policy = fr.load_policy(tmp_path)
    expected = np.tanh(forward((STATES - MEAN) / STD if normalizes else STATES, gelu)[:, :2])
    np.testing.assert_allclose(policy.act(STATES), expected)
    assert not policy.info.assumed


def test_a_run_of_steps_is_mapped_and_resumed(cli, tmp_path):
    run = tmp_path / "runs" / "ppo"
    for step in ("5", "100", "200.orbax-checkpoint-tmp-1"):
        save(run / step / "default", flax_arrays(layers=random_layers([4], len(step))))
    flags = ["--activation", "relu", "--x", -1, 1, "--y", -1, 1, "--resolution", 16]
    assert cli("map", run, "-o", tmp_path / "run.h5", *flags).status == 0
    assert fr.open_maps(tmp_path / "run.h5").epochs == [5, 100]
    manifest = run / "5" / "default" / "manifest.ocdbt"
    assert "both an input" in cli("map", run / "5", "-o", manifest, "--force", *flags).err

    def statuses():
        options = {"activation": "relu", "x": (-1, 1), "y": (-1, 1), "resolution": 16, "jobs": 1}
        return {
            row["epoch"]: row["status"] for row in fr.batch(tmp_path / "runs", tmp_path / "out", **options)
        }

    assert statuses() == {5: "mapped", 100: "mapped"}
    hashes = [fr.load_policy(run / step, "relu").info.sha256 for step in ("5", "100")]
    assert cli("map", run / "5", "-o", run / "5" / "own.h5", *flags).status == 0
    assert fr.load_policy(run / "5", "relu").info.sha256 == hashes[0] != hashes[1]
    assert statuses() == {5: "unchanged", 100: "unchanged"}


@pytest.mark.parametrize("driver", ["zarr", "zarr3"])
def test_a_missing_part_is_never_read_as_zeros(driver, tmp_path):
    kernel = save(tmp_path, flax_arrays(), driver, ocdbt=False) / "params.Dense_2.kernel"
    (kernel / {"zarr": "0.0", "zarr3": "c/0/0"}[driver]).unlink()
    with pytest.raises(fr.PolicyError, match="damaged"):
        fr.load_policy(tmp_path, "tanh")
    shutil.rmtree(kernel)
    with pytest.raises(fr.PolicyError, match=r"lacks the array 'params\.Dense_2\.kernel'"):
        fr.load_policy(tmp_path, "tanh")


def test_links_to_files_are_followed(tmp_path):
    """A Hugging Face cache and git-annex keep each file elsewhere, under another name."""
    folder = save(tmp_path / "saved", flax_arrays())
    expected = fr.load_policy(folder, "tanh")
    for number, path in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(tmp_path / f"blob-{number}"))
    states = np.random.default_rng(0).normal(size=(10, expected.state_dim))
    np.testing.assert_array_equal(fr.load_policy(folder, "tanh").output(states), expected.output(states))


def test_a_database_reads_nothing_outside_its_folder(tmp_path):
    folder = save(tmp_path / "saved", flax_arrays())
    (folder / "d").rename(tmp_path / "elsewhere")
    (folder / "d").symlink_to(tmp_path / "elsewhere")
    on_disk = tensorstore.KvStore.open({"driver": "ocdbt", "base": f"file://{folder}/"}).result()
    assert on_disk.list().result()  # TensorStore by itself would follow the path.
    with pytest.raises(fr.PolicyError, match="damaged"):
        fr.load_policy(folder, "tanh")


@pytest.mark.parametrize("field", ["shape", "chunks"])
def test_a_huge_array_is_refused_unread(field, tmp_path):
    header = save(tmp_path, flax_arrays(), ocdbt=False) / "params.Dense_0.bias" / ".zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {field: [10**11]}))
    with pytest.raises(fr.LimitError, match="--max-bytes"):
        fr.load_policy(tmp_path, "tanh")


def test_without_the_extra_and_after_a_fork(tmp_path, monkeypatch):
    fr.load_policy(save(tmp_path, flax_arrays()), "tanh")
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: -1)
        with pytest.raises(fr.PolicyError, match="forked"):
            fr.load_policy(tmp_path, "tanh")
    monkeypatch.setattr("fastregions.loading.containers.orbax_trees.find_spec", lambda name: None)
    with pytest.raises(fr.SettingsError, match=r"pip install '\.\[orbax\]'"):
        fr.load_policy(tmp_path, "tanh")
