"""No file runs code, and no damage gets past a clear error."""

import codecs
import io
import os
import pickle
import tracemalloc
import warnings
import zipfile
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from made_files import flax_bytes, keras_dense, keras_layer, nnet_text, save_keras_3, save_keras_h5
from safetensors.torch import save_file
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from support import random_layers, random_policy, run_python, save_npz

import fastregions as fr
from fastregions.loading.libraries.own_checkpoints import checkpoint_bytes
from fastregions.policy.network import Network

KINDS = ["sb3.zip", "zip.pt", "legacy.pt", "w.safetensors", "own.safetensors", "w.npz", "w.onnx"]
KINDS += [
    "script.pt",
    "program.pt2",
    "whole.pt",
    "model.keras",
    "model.h5",
    "weights.h5",
    "flax.msgpack",
    "w.nnet",
    "brax.pkl",
    "rl_games.pkl",
]


@pytest.fixture(scope="module")
def files(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("files")
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU(), torch.nn.Linear(3, 1))
    env = VecNormalize(make_vec_env("MountainCar-v0", seed=0))
    sb3.PPO("MlpPolicy", env, policy_kwargs={"net_arch": [3]}, seed=0).save(folder / "sb3.zip")
    env.save(folder / "statistics.pkl")
    torch.save(module.state_dict(), folder / "zip.pt")
    torch.save(module.state_dict(), folder / "legacy.pt", _use_new_zipfile_serialization=False)
    save_file(module.state_dict(), folder / "w.safetensors")
    (folder / "own.safetensors").write_bytes((trained / "seed-0/epoch-0001.safetensors").read_bytes())
    save_npz(folder / "w.npz", random_layers([3]))
    with pytest.warns(DeprecationWarning):
        torch.onnx.export(module, (torch.zeros(1, 2),), folder / "w.onnx", dynamo=False)
    with warnings.catch_warnings(action="ignore"):
        torch.jit.script(module).save(folder / "script.pt")
    torch.export.save(torch.export.export(module, (torch.zeros(1, 2),)), folder / "program.pt2")
    torch.save(module, folder / "whole.pt")
    layers = first, last = random_layers([3], outputs=2)
    model = [
        keras_layer("InputLayer", "in", batch_shape=[None, 2]),
        keras_dense("a", "in", first, "relu"),
        keras_dense("b", "a", last),
    ]
    save_keras_3(folder / "model.keras", model, ["b"])
    save_keras_h5(folder / "model.h5", model)
    save_keras_h5(folder / "weights.h5", model, whole=False)
    tree = {
        "params": {
            f"hidden_{index}": {"kernel": weight.T, "bias": bias}
            for index, (weight, bias) in enumerate(layers)
        }
    }
    (folder / "flax.msgpack").write_bytes(flax_bytes(tree))
    (folder / "w.nnet").write_text(nnet_text(layers, [-1, -1], [1, 1], [0, 0, 0], [1, 1, 1]))
    (folder / "brax.pkl").write_bytes(
        pickle.dumps((dict.fromkeys(("mean", "std", "summed_variance"), np.ones(2)), tree))
    )
    names = [f"a2c_network.{name}.{leaf}" for name in ("actor_mlp.0", "mu") for leaf in ("weight", "bias")]
    statistics = {f"running_mean_std.running_{name}": np.ones(2) for name in ("mean", "var")}
    (folder / "rl_games.pkl").write_bytes(pickle.dumps(dict(zip(names, first + last)) | statistics))
    return folder


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def rezipped(data, change):
    out = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(data)) as source,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)))
    return out.getvalue()


@pytest.mark.parametrize("carrier", ["pickle", "torch", "legacy", "sb3", "normaliser", "npz", "trajectories"])
def test_a_pickle_with_a_side_effect_is_refused(carrier, files, tmp_path):
    trap, path = Trap(tmp_path / "sprung"), tmp_path / "file.npz"
    torch.save({"weight": trap}, path, _use_new_zipfile_serialization=carrier != "legacy")
    if carrier in ("pickle", "normaliser"):
        path.write_bytes(pickle.dumps(trap))
    elif carrier == "sb3":
        path.write_bytes(
            rezipped(
                (files / "sb3.zip").read_bytes(),
                lambda name, data: path.read_bytes() if name == "policy.pth" else data,
            )
        )
    elif carrier in ("npz", "trajectories"):
        np.savez(path, states=np.array([trap], object))
    with pytest.raises(fr.FastRegionsError, match="could run code"):
        if carrier == "trajectories":
            fr.load_trajectories(path, random_policy([2]))
        fr.load_policy(files / "sb3.zip", normalizer=path) if carrier == "normaliser" else fr.load_policy(
            path, "relu"
        )
    assert not trap.path.exists()
    pickle.loads(pickle.dumps(trap))
    assert trap.path.exists()


def test_a_checkpoint_cannot_import_a_module_through_its_environment(tmp_path, cli, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    policy = random_policy([3])
    policy = replace(policy, info=replace(policy.info, env="planted:Env-v0"))
    (tmp_path / "p.safetensors").write_bytes(checkpoint_bytes(policy, policy))
    result = cli("map", tmp_path / "p.safetensors", "-o", tmp_path / "m.h5", "--x", 0, 1, "--y", 0, 1)
    assert result.status == 0 and "--env planted:Env-v0" in result.err


def test_no_format_imports_a_library(files):
    code = "import sys, fastregions as fr; [fr.load_policy(path, 'relu') for path in sys.argv[1:]];"
    code += "print({'torch', 'gymnasium', 'stable_baselines3', 'jax', 'keras'} & set(sys.modules))"
    assert run_python(code, *(files / kind for kind in KINDS)) == "set()\n"


@pytest.mark.parametrize("kind", KINDS)
def test_truncated_empty_and_oversized_files(kind, files, tmp_path):
    data, path = (files / kind).read_bytes(), tmp_path / kind
    for length in (0, 3, len(data) // 2, len(data) - 30):
        path.write_bytes(data[:length])
        with pytest.raises(fr.PolicyError, match=kind):
            fr.load_policy(path, "relu")
    with pytest.raises(fr.LimitError, match="--max-bytes"):
        fr.load_policy(files / kind, "relu", max_bytes=100)


def test_the_limit_is_on_the_unpacked_size(tmp_path):
    np.savez_compressed(tmp_path / "bomb.npz", W0=np.zeros((1000, 1000)))
    torch.save({"weight": torch.zeros(1).expand(10**6, 10**6)}, tmp_path / "bomb.pt")
    for name in ("bomb.npz", "bomb.pt"):
        with pytest.raises(fr.LimitError, match="unpacks to"):
            fr.load_policy(tmp_path / name, max_bytes=10**6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [*KINDS, "statistics.pkl"])
def test_fuzzing_yields_only_our_errors(kind, files, tmp_path):
    rng, original, path, refused = np.random.default_rng(0), (files / kind).read_bytes(), tmp_path / kind, 0

    def mutate(name, data):
        data = bytearray(data)
        for _ in range(rng.integers(3) if data else 0):
            data[rng.integers(min(len(data), rng.choice([200, 2000, 10**6])))] = rng.integers(256)
        return bytes(data)

    for round_number in range(300):
        # Every other round repairs the zip's checksums, to reach the parsers behind them.
        inside = round_number % 2 and original.startswith(b"PK")
        path.write_bytes(rezipped(original, mutate) if inside else mutate(kind, original))
        refused += 1
        with suppress(fr.FastRegionsError):
            policy = (
                fr.load_policy(files / "sb3.zip", normalizer=path)
                if kind == "statistics.pkl"
                else fr.load_policy(path, "relu")
            )
            assert len(policy.output(np.zeros((1, policy.state_dim)))) == 1
            refused -= 1
    assert 10 < refused < 300


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_of_ours_is_not_called_damage(kind, files, monkeypatch):
    """Or the fuzzing above could never fail."""
    monkeypatch.setattr(Network, "__post_init__", lambda network: [][0])
    with pytest.raises(IndexError):
        fr.load_policy(files / kind, "relu")


def test_lists_that_multiply_out_are_refused(files, tmp_path):
    nest = [0]
    for _ in range(8):
        nest = [nest] * 40

    def with_nest(name, data):
        return pickle.dumps((nest,), 2) if name.endswith("constants.pkl") else data

    def making_nest(name, data):
        lines = b"    a = [0]\n" + (b"    a = [" + b"a, " * 40 + b"]\n") * 8
        return data.replace(b"    return ", lines + b"    return a, ", 1) if "container" in name else data

    for change in (with_nest, making_nest):
        (tmp_path / "script.pt").write_bytes(rezipped((files / "script.pt").read_bytes(), change))
        with pytest.raises(fr.PolicyError, match="over 100,000 values"):
            fr.load_policy(tmp_path / "script.pt")


@pytest.mark.parametrize("use", ["torch.cat(a)", "torch.eq(a, b)", "bool(a)"])
def test_deeply_nested_lists_reach_no_operator(use, files, tmp_path):
    def using_nest(name, data):
        lines = "    a, b = [0], [0]\n" + "    a, b = [a, a], [b, b]\n" * 60 + f"    c = {use}\n    return "
        return data.replace(b"    return ", lines.encode(), 1) if "container" in name else data

    (tmp_path / "script.pt").write_bytes(rezipped((files / "script.pt").read_bytes(), using_nest))
    with pytest.raises(fr.PolicyError, match="over 100,000 values"):
        fr.load_policy(tmp_path / "script.pt")


class Repeating(torch.nn.Module):
    def __init__(self, count):
        super().__init__()
        self.count = count
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU(), torch.nn.Linear(3, 1))
        self.register_buffer("shift", torch.tensor([[0.5, -2.0]]))

    def forward(self, state):
        return self.layers(torch.cat([state] * self.count, 1) + torch.cat(self.count * [self.shift], 1))


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_a_script_may_repeat_a_list_up_to_a_limit(tmp_path):
    torch.manual_seed(0)
    module, states = Repeating(2), torch.randn(20, 2)
    torch.jit.script(module).save(tmp_path / "short.pt")
    outputs = fr.load_policy(tmp_path / "short.pt").output(states)
    np.testing.assert_allclose(outputs, module(states).detach(), atol=1e-6)

    torch.jit.script(Repeating(10**12)).save(tmp_path / "long.pt")
    with pytest.raises(fr.PolicyError, match="a list of more than 16,384 items"):
        fr.load_policy(tmp_path / "long.pt")


def test_a_wide_layer_loads_unless_it_needs_a_square_matrix():
    width = 200_000
    weights = {"0.weight": np.ones((width, 1)), "0.bias": np.zeros(width), "3.weight": np.ones((1, width))}
    assert fr.load_policy(weights, "relu").output([[2.0]]) == 2 * width

    weights |= {f"2.{name}": np.ones(width) for name in ("weight", "bias", "running_mean", "running_var")}
    with pytest.raises(fr.PolicyError, match="too wide"):
        fr.load_policy(weights, "relu")


@pytest.mark.filterwarnings("ignore:TypedStorage")
@pytest.mark.parametrize("kind", ["storage", "text"])
def test_bytes_that_a_pickle_names_many_times_are_read_once(kind, tmp_path):
    calls = {
        "storage": torch.zeros(100_000).storage().__reduce__(),
        "text": (codecs.encode, ("x" * 400_000, "latin1")),
    }

    class Repeated:
        def __reduce__(self):
            return calls[kind]

    (tmp_path / "p.pkl").write_bytes(pickle.dumps([Repeated() for _ in range(300)], 4))
    tracemalloc.start()
    try:
        with pytest.raises(fr.PolicyError, match="no dense layers"):
            fr.load_policy(tmp_path / "p.pkl")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 60e6  # 300 copies would take 120 MB.
