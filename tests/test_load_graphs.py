"""Live modules and their ONNX exports, against their own forward passes."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import fastregions as fr

pytestmark = pytest.mark.filterwarnings("ignore")
torch.manual_seed(0)
STATES = 3 * torch.randn(100, 3)


class Custom(nn.Module):
    def __init__(self, function):
        super().__init__()
        torch.manual_seed(1)
        # Declared out of order: only the forward pass tells how they connect.
        self.out, self.spread, self.second, self.first = (
            nn.Linear(8, 2),
            nn.Linear(8, 2),
            nn.Linear(8, 8),
            nn.Linear(3, 8),
        )
        self.register_buffer("mean", torch.tensor([1.0, -1, 0]))
        self.function = function

    def trunk(self, x):
        return F.relu(self.second(torch.relu(self.first(x))))

    def forward(self, x):
        return self.function(self, x)


def with_batch_norm():
    module = nn.Sequential(
        nn.BatchNorm1d(3),
        nn.Linear(3, 8),
        nn.BatchNorm1d(8),
        nn.ReLU(inplace=True),
        nn.Dropout(0.5),
        nn.Linear(8, 2),
    )
    module(STATES + 1)
    return module


def sequential(activation):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(3, 8), activation, nn.Linear(8, 8, bias=False), activation, nn.Linear(8, 2)
    )


def dueling(m, x):
    advantages = m.out(features := m.trunk(x))
    return m.spread(features)[:, :1] + advantages - advantages.mean(dim=1, keepdim=True)


MODULES = {
    "relu": sequential(nn.ReLU()),
    "leaky_relu:0.2": sequential(nn.LeakyReLU(0.2)),
    "tanh": sequential(nn.Tanh()),
    "elu:0.5": sequential(nn.ELU(0.5)),
    "silu": sequential(nn.SiLU()),
    "gelu": sequential(nn.GELU()),
    "gelu_tanh": sequential(nn.GELU("tanh")),
    "batch norm": with_batch_norm(),
    "mixed": nn.Sequential(
        nn.Linear(3, 8), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2), nn.ReLU()
    ),
    "squashed": Custom(lambda m, x: 2 * torch.tanh(m.out(m.trunk(x))) + 1),
    "clamped": Custom(lambda m, x: m.out(m.trunk(x)).clamp(-0.1, 0.2)),
    "normalised": Custom(lambda m, x: m.out(m.trunk(((x - m.mean) / 0.5).clamp(-3, 5)))),
    "dueling": Custom(dueling),
}


def through(route, module, tmp_path):
    if route == "live":
        return fr.load_policy(module)
    torch.onnx.export(module.eval(), (torch.zeros(4, 3),), tmp_path / "policy.bin", dynamo=route == "dynamo")
    return fr.load_policy(tmp_path / "policy.bin")


@pytest.mark.parametrize(
    ("name", "route"),
    [(name, route) for name in MODULES for route in ("live", "onnx")]
    + [(name, "dynamo") for name in ("silu", "batch norm", "normalised")],
)
def test_actions_match_the_forward_pass(name, route, tmp_path):
    module = MODULES[name].train()
    policy = through(route, module, tmp_path)
    assert module.training or route != "live"
    np.testing.assert_allclose(policy.act(STATES), module.eval()(STATES).detach(), atol=2e-5)
    if isinstance(module, nn.Sequential) and isinstance(module[0], nn.Flatten):
        assert (policy.activation, policy.hidden) == (name, (8, 8))


@pytest.mark.parametrize(
    "finish",
    [
        lambda z: F.softmax(z, -1),
        lambda z: F.log_softmax(z, 1),
        lambda z: torch.distributions.Categorical(logits=z),
        lambda z: torch.distributions.Categorical(z.softmax(1)),
    ],
)
def test_softmax_heads(finish):
    module = Custom(lambda m, x: finish(m.out(m.trunk(x))))
    policy = fr.load_policy(module)
    assert policy.head.kind == "softmax"
    assert np.array_equal(policy.act(STATES), module.out(module.trunk(STATES)).argmax(1))


@pytest.mark.parametrize(
    "pair",
    [
        lambda mean, log_std: (mean, log_std),
        lambda mean, log_std: torch.distributions.Normal(mean, log_std.exp()),
    ],
)
def test_mean_and_log_std(pair):
    module = Custom(lambda m, x: pair(m.out(h := m.trunk(x)), m.spread(h).clamp(-0.2, 0.1))).requires_grad_(
        False
    )
    policy, features = fr.load_policy(module), module.trunk(STATES)
    np.testing.assert_allclose(policy.act(STATES), module.out(features), atol=1e-5)
    np.testing.assert_allclose(policy.std(STATES), module.spread(features).clamp(-0.2, 0.1).exp(), atol=1e-5)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTM(3, 2)

    def forward(self, x):
        return self.cell(x)[0]


@pytest.mark.parametrize("route", ["live", "onnx"])
@pytest.mark.parametrize(
    ("module", "message"),
    [
        (
            nn.Sequential(nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 1, 2), nn.Flatten(), nn.Linear(2, 2)),
            "convolution",
        ),
        (Recurrent(), "recurrence"),
        (sequential(nn.LayerNorm(8)), "LayerNorm"),
        (Custom(lambda m, x: m.out(F.layer_norm(m.trunk(x), (8,)))), "LayerNorm"),
        (Custom(lambda m, x: m.out((h := F.relu(m.first(x))) + F.relu(m.second(h)))), "skip connection"),
        (Custom(lambda m, x: m.out(torch.cat([m.trunk(x)[:, :5], x], 1))), "skip connection"),
        (sequential(nn.Sigmoid()), "(?i)sigmoid"),
        (sequential(nn.ReLU6()), "clip between"),
        (Custom(lambda m, x: m.out(m.trunk(x)) + torch.randn_like(x[:, :2])), "samples"),
    ],
)
def test_refused_by_name(module, message, route, tmp_path):
    with pytest.raises(fr.PolicyError, match=message):
        through(route, module, tmp_path)


def test_a_forward_that_branches_fails_the_check():
    with pytest.raises(fr.PolicyError, match="don't reproduce"):
        fr.load_policy(Custom(lambda m, x: m.out(m.trunk(x if x.sum() > 0 else -x))))


def test_a_submodule_or_an_output_can_be_chosen():
    module = Custom(lambda m, x: (m.spread(h := m.trunk(x))[:, :1], m.out(h))).requires_grad_(False)
    with pytest.raises(fr.PolicyError, match="looks like a value"):
        fr.load_policy(module)
    np.testing.assert_allclose(fr.load_policy(module, network="1").act(STATES), module(STATES)[1], atol=1e-5)
    np.testing.assert_allclose(
        fr.load_policy(module, network="first").act(STATES), module.first(STATES), atol=1e-5
    )
