"""Files laid out as d3rlpy's, against torch modules that compute as its algorithms do."""

import io
import json
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import fastregions as fr

STATES = np.random.default_rng(0).normal(0, 3, (100, 4))
X = torch.tensor(STATES)
LOW, HIGH = np.array([-2.0, 0, 1]), np.array([2.0, 1, 5])
LEAST, MOST = np.array([-1.0, 0, 2, -5]), np.array([1.0, 1, 3, 7])
MIN_MAX = {"type": "min_max", "params": {"minimum": LEAST.tolist(), "maximum": MOST.tolist()}}
ACTION_SCALER = {"type": "min_max", "params": {"minimum": LOW.tolist(), "maximum": HIGH.tolist()}}


@pytest.fixture(autouse=True)
def _seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def holder(**members):
    module = nn.Module()
    for name, member in members.items():
        setattr(module, name, member)
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.add_(0.3 * torch.rand_like(tensor) if tensor.ndim == 1 else tensor)
    return module.double().eval()


def network(n_inputs=4, layers=None, **heads):
    layers = layers or [nn.Linear(n_inputs, 7), nn.ReLU(), nn.Linear(7, 6), nn.ReLU()]
    encoder = holder(_layers=nn.Sequential(*layers))
    return holder(_encoder=encoder, **{f"_{name}": nn.Linear(6, width) for name, width in heads.items()})


def features(module, inputs=X):
    return module.get_submodule("_encoder._layers")(inputs)


def output(module, inputs=X, head="_fc"):
    return getattr(module, head)(features(module, inputs)).numpy()


def vector(**params):
    return {"type": "vector", "params": {"activation": "relu"} | params}


def save_model(path, **modules):
    saved = {name: module.state_dict() for name, module in modules.items()}
    torch.save(saved | {"optim": {"state": {0: {"exp_avg": torch.ones(3, 3)}}}}, path)
    return path


def save_d3(folder, settings, **modules):
    factories = ("encoder", "actor_encoder", "critic_encoder", "value_encoder", "imitator_encoder")
    params = {f"{name}_factory": vector() for name in factories} | settings
    config = {"observation_shape": [4], "action_size": 3, "config": {"type": "any", "params": params}}
    content = {"torch": save_model(io.BytesIO(), **modules).getvalue(), "config": json.dumps(config)}
    (folder / "model.d3").write_bytes(pickle.dumps(content | {"version": "2.8.1"}))
    return folder / "model.d3"


def stretched(actions):
    return LOW + (actions + 1) / 2 * (HIGH - LOW)


def test_dqn_takes_the_mean_over_critics_and_quantiles(tmp_path):
    critics = nn.ModuleList([network(fc=21), network(fc=21)])
    policy = fr.load_policy(save_d3(tmp_path, {"observation_scaler": MIN_MAX}, q_funcs=critics))
    scaled = torch.tensor(2 * (STATES - LEAST) / (MOST - LEAST) - 1)
    values = np.mean([output(critic, scaled).reshape(-1, 3, 7) for critic in critics], axis=(0, 3))
    np.testing.assert_allclose(policy.output(STATES), values)
    assert (policy.act(STATES) == values.argmax(1)).all() and not policy.info.assumed
    np.testing.assert_allclose(policy.info.state_mean + 3 * policy.info.state_std, MOST)

    path = save_model(tmp_path / "model.pt", q_funcs=critics)
    with pytest.raises(fr.PolicyError, match="--quantiles"):
        fr.load_policy(path, "relu")
    np.testing.assert_allclose(fr.load_policy(path, "relu", quantiles=7).output(scaled), values)


def test_a_shared_encoder_counts_once(tmp_path):
    first = network(fc=3)
    second = holder(_encoder=first.get_submodule("_encoder"), _fc=nn.Linear(6, 3))
    policy = fr.load_policy(save_model(tmp_path / "m.pt", q_funcs=nn.ModuleList([first, second])), "relu")
    np.testing.assert_allclose(policy.output(STATES), (output(first) + output(second)) / 2)
    assert policy.hidden == (7, 6) and policy.head.kind == "argmax"


@pytest.mark.parametrize("quantiles", [None, 10_000])
def test_critics_that_are_too_wide_to_average_are_refused(quantiles, tmp_path):
    critics = nn.ModuleList([network(fc=20_000), network(fc=20_000)])
    with pytest.raises(fr.PolicyError, match="too wide"):
        fr.load_policy(save_model(tmp_path / "m.pt", q_funcs=critics), "relu", quantiles=quantiles)


def test_iqn(tmp_path):
    critic = holder(**dict(network(fc=3).named_children()), _embed=nn.Linear(5, 6))
    fractions = torch.linspace(0, 1, 9, dtype=float)
    embedded = critic.get_submodule("_embed")(torch.cos(torch.pi * fractions[:, None] * torch.arange(1, 6)))
    values = critic.get_submodule("_fc")(features(critic)[:, None] * embedded.relu()).mean(1)
    settings = {"q_func_factory": {"type": "iqn", "params": {"n_greedy_quantiles": 9}}}
    critics = nn.ModuleList([critic])
    np.testing.assert_allclose(fr.load_policy(save_d3(tmp_path, settings, q_funcs=critics)).output(X), values)
    bare = fr.load_policy(save_model(tmp_path / "m.pt", q_funcs=critics), "relu", quantiles=9)
    np.testing.assert_allclose(bare.output(X), values)


def test_sac_with_its_scalers_its_spread_and_its_critic(tmp_path):
    layers = [nn.Linear(4, 7), nn.SiLU(), nn.LayerNorm(7), nn.Dropout(), nn.Linear(7, 6), nn.Tanh()]
    actor = network(layers=[*layers, nn.BatchNorm1d(6)], mu=3, logstd=3)
    critics = nn.ModuleList([network(7, fc=1), network(7, fc=1)])
    standard = {"mean": LEAST.tolist(), "std": MOST.tolist(), "eps": 0.1}
    settings = {
        "observation_scaler": {"type": "standard", "params": standard},
        "action_scaler": ACTION_SCALER,
        "actor_encoder_factory": vector(activation="swish", last_activation="tanh"),
    }
    path = save_d3(tmp_path, settings, policy=actor, q_funcs=critics, log_temp=nn.PReLU())
    policy = fr.load_policy(path)
    scaled = torch.tensor((STATES - LEAST) / (MOST + 0.1))
    mean = output(actor, scaled, "_mu")
    np.testing.assert_allclose(policy.act(STATES), stretched(np.tanh(mean)))
    noise = np.random.default_rng(1).standard_normal(mean.shape)
    drawn = np.tanh(mean + np.exp(output(actor, scaled, "_logstd").clip(-20, 2)) * noise)
    np.testing.assert_allclose(policy.act(STATES, rng=np.random.default_rng(1)), stretched(drawn), atol=1e-12)

    values = np.mean([output(critic, torch.tensor(np.c_[scaled, drawn])) for critic in critics], axis=0)
    critic = fr.load_policy(path, network="critic")
    np.testing.assert_allclose(critic.output(np.c_[STATES, stretched(drawn)]), values)


def test_the_modules_show_the_head(tmp_path):
    actor, path = network(fc=3), tmp_path / "m.pt"
    td3 = fr.load_policy(save_model(path, policy=actor, targ_policy=network(fc=3)), "relu")
    np.testing.assert_allclose(td3.act(STATES), np.tanh(output(actor)))
    discrete_sac = fr.load_policy(save_model(path, policy=actor, log_temp=nn.PReLU()), "relu")
    assert (discrete_sac.act(STATES) == output(actor).argmax(1)).all()
    assert not fr.load_policy(save_model(path, imitator=actor), "relu").head.is_known
    bc = fr.load_policy(path, "relu", action_bounds=(LOW, HIGH))
    np.testing.assert_allclose(bc.act(STATES), stretched(np.tanh(output(actor))))
    for settings, kind in (({"policy_type": "deterministic"}, "tanh"), ({"beta": 0.5}, "softmax")):
        assert fr.load_policy(save_d3(tmp_path, settings, imitator=actor)).head.kind == kind


def test_simba(tmp_path):
    inner = nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 6))
    first, last = nn.Linear(4, 6), nn.LayerNorm(6)
    actor = network(layers=[first, holder(_layers=inner), last], mu=3)
    expected = actor.get_submodule("_mu")(last(first(X) + inner(first(X)))).tanh()
    np.testing.assert_allclose(fr.load_policy(save_model(tmp_path / "m.pt", policy=actor)).act(X), expected)


def test_plas_with_perturbation(tmp_path):
    actor, decoder, shift = network(fc=2), network(6, fc=3), network(7, fc=3)
    modules = {"policy": actor, "q_funcs": nn.ModuleList([network(7, fc=1)]), "vae_decoder": decoder}
    actions = output(decoder, torch.tensor(np.c_[STATES, 2 * np.tanh(output(actor))]))
    np.testing.assert_allclose(fr.load_policy(save_d3(tmp_path, {}, **modules)).act(STATES), actions)
    actions = (actions + 0.2 * np.tanh(output(shift, torch.tensor(np.c_[STATES, actions])))).clip(-1, 1)
    settings = {"action_flexibility": 0.2, "action_scaler": ACTION_SCALER}
    policy = fr.load_policy(save_d3(tmp_path, settings, perturbation=shift, **modules))
    np.testing.assert_allclose(policy.act(STATES), stretched(actions), atol=1e-12)


def test_version_1_with_its_params_file(tmp_path):
    layers, norms = [nn.Linear(4, 7), nn.Linear(11, 6)], [nn.BatchNorm1d(7), nn.BatchNorm1d(6)]
    last = nn.Linear(6, 3)
    critic = holder(_encoder=holder(_fcs=nn.ModuleList(layers), _bns=nn.ModuleList(norms)), _fc=last)
    path = save_model(tmp_path / "model_10.pt", _q_func=holder(_q_funcs=nn.ModuleList([critic])))
    params = {"algorithm": "DQN", "observation_shape": [4], "action_size": 3, "scaler": MIN_MAX}
    (tmp_path / "params.json").write_text(json.dumps(params | {"encoder_factory": vector(activation="tanh")}))
    scaled = torch.tensor((STATES - LEAST) / (MOST - LEAST))
    hidden = torch.cat([norms[0](layers[0](scaled).tanh()), scaled], 1)
    np.testing.assert_allclose(
        fr.load_policy(path).output(X), last(norms[1](norms[1](layers[1](hidden).tanh())))
    )


def test_what_is_refused(tmp_path):
    critics, gaussian = nn.ModuleList([network(7, fc=1)]), network(mu=3, logstd=3)
    for reason, settings, modules in [
        ("d3rlpy's BCQ", {}, {"policy": network(7, fc=3), "vae_decoder": network(fc=3)}),
        ("discrete BCQ", {}, {"imitator": network(fc=3)}),
        ("BEAR", {}, {"policy": gaussian, "vae_decoder": network(fc=3), "log_temp": nn.PReLU()}),
        ("CRR", {}, {"policy": gaussian}),
        ("transformer", {}, {"transformer": gaussian}),
        ("'mine', is code", {"observation_scaler": {"type": "mine"}}, {"policy": network(mu=3)}),
        ("geglu", {"actor_encoder_factory": vector(activation="geglu")}, {"policy": network(mu=3)}),
        ("record its activation", {"actor_encoder_factory": {"type": "mine"}}, {"policy": network(mu=3)}),
        ("doesn't explain", {}, {"policy": network(mu=3, gate=3)}),
    ]:
        with pytest.raises(fr.PolicyError, match=reason):
            fr.load_policy(save_d3(tmp_path, settings, q_funcs=critics, **modules))
