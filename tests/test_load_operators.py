"""Each operator in each format against an independent result, and the refusal of unhandled arguments."""

import runpy

import numpy as np
import onnx
import pytest
import torch
from made_files import keras_dense, keras_layer, save_keras_3, save_keras_h5
from onnx.reference import ReferenceEvaluator
from support import random_layers
from torch import nn

import fastregions as fr

pytestmark = pytest.mark.filterwarnings("ignore")
STATES = np.random.default_rng(0).normal(0, 2, (20, 3))
TORCH_ROUTES = ["live", "trace", "script"]

# Each reads `h`, of shape (batch, 12), or `image`, which is `h` as (batch, 2, 2, 3). The constants are a
# matrix `w`, a positive vector `v`, and `kernels` of shape (4, 2, 2, 2).
TORCH_EXPRESSIONS = """
    h.clone().detach().contiguous().cpu().double().to(torch.float32).type_as(v)
    h.view(-1, 3, 4).permute(0, 2, 1).reshape(-1, 2, 6).transpose(1, 2)
    h.unflatten(1, (3, 4)).unsqueeze(2).squeeze(2).swapaxes(1, 2).movedim(1, 2)[:, 1]
    image.view_as(h).reshape_as(image).unsqueeze(1).squeeze((1, 2))
    h[:, None, :3].expand(-1, 2, -1)
    h[:, :1].expand_as(h) + h
    torch.broadcast_tensors(h[:, :1], h)[0]
    h[:, 1:9:3] + h.narrow(1, -4, 3)
    h[:, : h.size(1) // 2]
    h[:, [4, 0, -1]]
    h.index_select(1, torch.arange(5))
    torch.cat([h.split(5, 1)[2], h.split([3, 9], 1)[1], h.chunk(5, 1)[1]], 1)
    torch.stack(image.unbind(3), 1)
    image.flip(1, 3)
    h.roll(5, 1) + image.roll((1, -1), (2, 3)).flatten(1)
    image.repeat(1, 2, 1, 2)
    h.tile((2,))
    F.pad(image, (1, -1, 0, 2))
    F.pad(image, (2, 1, 1, 0), "reflect")
    F.pad(h[:, None], (2, 1), "replicate")
    torch.add(h, h.flip(1), alpha=2) - torch.sub(v, h, alpha=3) + torch.rsub(h, 1.5, alpha=4)
    -h * v.sqrt() / v.exp() + v.log() * v.rsqrt() - v.reciprocal() ** 2 + v.log1p().square() * v.erf()
    h.abs()
    h @ w + h.mm(w.t()) + torch.bmm(h[:, None], w.expand(h.size(0), 12, 12))[:, 0]
    torch.addmm(v, h, w, beta=0.5, alpha=2)
    h.mv(v)[:, None]
    image.mean((1, 3)) + image.sum(3, keepdim=True)[:, 0, :, 0]
    h + torch.zeros_like(h) + torch.ones_like(h) + torch.full_like(h, 0.5) + h.new_ones([12])
    h * torch.ones(12) + torch.zeros(12) + torch.full([12], 2.0) + torch.tensor([0.5])
    h.clamp(-0.5, 0.5) + h.clip(max=0.2) + h.clamp_min(0.1) + h.clamp_max(0.3) + h.clamp(-v, v)
    torch.maximum(h, v) + torch.minimum(v, h) + torch.max(torch.min(h, v), -v)
    F.dropout(h, 0.5, False)
    F.relu(h)
    F.leaky_relu(h, 0.3)
    F.prelu(image, v[:2])
    F.relu6(4 * h)
    F.hardtanh(h, -0.3, 0.6)
    h.tanh()
    h.sigmoid()
    F.elu(h, 0.7)
    F.selu(h)
    F.silu(h)
    F.gelu(h)
    F.gelu(h, approximate="tanh")
    F.mish(h)
    F.softplus(h, 2.0)
    0.5 * h * (1 + torch.erf(h / 2**0.5))
    F.layer_norm(image, (2, 2, 3), v.view(2, 2, 3), None, 0.1)
    F.rms_norm(h, (12,), v, 0.1)
    F.batch_norm(image, v[:2], v[2:4], v[4:6], v[6:8], False, 0.1, 0.2)
    (h - h.mean(1, True)) / h.std(1, False, True)
    (h - h.mean(1, True)) / (h.var(1, correction=2, keepdim=True) + 0.1).sqrt()
    h * (h.pow(2).sum(1, True) + 0.1).rsqrt()
    F.conv1d(image.flatten(2), kernels[:, :1, 0], v[:4], 2, 1, 2, 2)
    F.conv2d(image, kernels, None, 1, "same")
    F.conv3d(image[:, None], kernels[:, None], v[:4], 1, (1, 0, 1))
    F.conv_transpose1d(h.view(-1, 4, 3), kernels[:, :, 0], v[:4], 3, 2, 1, 2, 2)
    F.conv_transpose2d(h.view(-1, 4, 1, 3), kernels, None, (1, 2))
    F.avg_pool1d(h, 5)
    F.avg_pool1d(image.flatten(2), 3, 2, 1, True, False)
    F.avg_pool2d(image, 2, 1, 1, divisor_override=3)
    F.avg_pool3d(image[:, None], (2, 1, 2), ceil_mode=True)
    F.adaptive_avg_pool1d(h[:, None], 5)
    F.adaptive_avg_pool2d(image, (3, 2))
    F.adaptive_avg_pool3d(image[:, None], (1, 2, 2))
"""
TORCH_ENDINGS = [
    "h.softmax(1)",
    "h.log_softmax(-1)",
    "h - h.logsumexp(1, True)",
    "h.argmax(1)",
    "h.max(1)[1]",
]


class Around(nn.Module):
    """A dense layer, then the expression, and then another dense layer unless the expression is a head."""

    def __init__(self, expression, folder, is_head=False):
        super().__init__()
        # TorchScript compiles only functions whose source is in a file.
        (folder / "expression.py").write_text(
            "import torch\nfrom torch.nn import functional as F\n"
            f"def function(h, image, w, v, kernels):\n    return {expression}\n"
        )
        self.function = runpy.run_path(folder / "expression.py", run_name="expression")["function"]
        torch.manual_seed(0)
        self.first = nn.Linear(3, 12)
        self.last = nn.Identity() if is_head else nn.Sequential(nn.Flatten(), nn.LazyLinear(2))
        self.register_buffer("w", torch.randn(12, 12) / 3)
        self.register_buffer("v", torch.rand(12) + 0.2)
        self.register_buffer("kernels", torch.randn(4, 2, 2, 2))
        self.expected = self(torch.tensor(STATES).float()).detach().numpy()

    def forward(self, x):
        h = self.first(x)
        return self.last(self.function(h, h.view(-1, 2, 2, 3), self.w, self.v, self.kernels))


def load_by(route, module, folder, **options):
    if route == "live":
        return fr.load_policy(module, **options)
    if route == "trace":
        torch.jit.trace(module, torch.zeros(1, 3), check_trace=False).save(folder / "policy.pt")
    else:
        torch.jit.script(module).save(folder / "policy.pt")
    return fr.load_policy(folder / "policy.pt", **options)


@pytest.mark.parametrize("expression", [line.strip() for line in TORCH_EXPRESSIONS.strip().splitlines()])
def test_a_module_its_trace_and_its_script_load_alike(expression, tmp_path):
    module = Around(expression, tmp_path)
    policies = {route: load_by(route, module, tmp_path, input_shape=(3,)) for route in TORCH_ROUTES}
    for route, policy in policies.items():
        np.testing.assert_allclose(policy.act(STATES), module.expected, atol=1e-4, err_msg=route)
    assert len({(policy.hidden, policy.activation) for policy in policies.values()}) == 1


@pytest.mark.parametrize("expression", TORCH_ENDINGS)
def test_their_heads_load_alike(expression, tmp_path):
    module = Around(expression, tmp_path, is_head=True)
    choices = module.expected.argmax(1) if module.expected.ndim == 2 else module.expected
    for route in TORCH_ROUTES:
        policy = load_by(route, module, tmp_path)
        assert policy.head.kind == ("softmax" if module.expected.ndim == 2 else "argmax")
        assert np.array_equal(policy.act(STATES), choices)


class Repeating(nn.Linear):
    def forward(self, x):
        return nn.functional.linear(x.repeat(1, 2), self.weight, self.bias)


@pytest.mark.parametrize("route", TORCH_ROUTES)
def test_a_width_that_no_weight_shows_is_found(route, tmp_path):
    assert load_by(route, Repeating(6, 2), tmp_path).state_dim == 3


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("torch.div(h, 0.3, rounding_mode='floor')", "div with this value of 'rounding_mode'"),
        ("F.softplus(h, 1.0, 2.0)", "softplus with this value of 'threshold'"),
        ("F.pad(h, (1, 1), value=2.0)", "pad with this value of 'value'"),
        ("h.to(torch.int64).float()", "cast to an integer"),
        ("h.detach().sum(1, True, dtype=torch.int64).float()", "cast to an integer"),
    ],
)
def test_torch_arguments_that_are_refused(expression, message, tmp_path):
    module = Around(expression, tmp_path)
    for route in TORCH_ROUTES:
        with pytest.raises(fr.PolicyError, match=message):
            load_by(route, module, tmp_path)


def save_onnx_around(node, opset, folder):
    """A graph in ONNX's text syntax: a dense layer makes `h`, of shape (1, 2, 6), and `node` makes `y`."""
    weight = ", ".join(map(str, np.random.default_rng(1).normal(size=36).round(3)))
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : {opset}]>
        policy (double[1, 3] x) => (double[1, n] action)
        <double[3, 12] w = {{{weight}}}, int64[3] shape = {{1, 2, 6}}, int64[3] folded = {{0, 4, -1}},
         int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] back = {{-2}},
         int64[2] sizes = {{2, 4}}, int64[3] repeats = {{1, 2, 1}}, int64[6] pads = {{0, 0, 2, 0, 1, 1}},
         double[2] v = {{0.5, 2}}, double[2, 1, 2] kernels = {{1, -2, 3, 0.5}}, bool yes = {{1}},
         double half = {{0.5}}>
        {{ z = MatMul(x, w)  h = Reshape(z, shape)  {node}  action = Flatten(y) }}
    """)
    onnx.save(model, folder / "policy.onnx")
    return folder / "policy.onnx"


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("y = Reshape(h, folded)", 18),
        ("y = Transpose <perm = [0, 2, 1]> (h)", 18),
        ("u = Unsqueeze <axes = [1, 4]> (h)  y = Squeeze <axes = [4]> (u)", 11),
        ("y = Slice(h, back, zero, two, back)", 18),
        ("y = Slice <starts = [1], ends = [99], axes = [2]> (h)", 9),
        ("y = Gather <axis = 2> (h, sizes)", 18),
        ("a, y = Split <axis = 2> (h, sizes)", 18),
        ("a, y, b = Split <axis = -1> (h)", 13),
        ("a, b, c, y = Split <axis = 2, split = [1, 1, 1, 3]> (h)", 11),
        ("y = Tile(h, repeats)", 18),
        ("m = ReduceMean(h, one)  y = Expand(m, shape)", 18),
        ("y = ReduceSum <axes = [2], keepdims = 0> (h)", 11),
        ("y = ReduceSum <noop_with_empty_axes = 1> (h)", 18),
        ("y = Pad(h, pads)", 18),
        ('y = Pad <mode = "edge"> (h, pads)', 18),
        ('y = Pad <mode = "wrap"> (h, sizes, , two)', 19),
        ("r = Relu(h)  s = Sum(h, r, half)  y = Concat <axis = 1> (s, h)", 18),
        ("y = Gemm <alpha = 0.5, beta = 2.0, transB = 1> (z, w, half)", 18),
        ('y = Conv <group = 2, strides = [2], dilations = [2], auto_pad = "SAME_LOWER"> (h, kernels, v)', 18),
        ("y = AveragePool <kernel_shape = [3], pads = [1, 1], count_include_pad = 1> (h)", 18),
        ("y = GlobalAveragePool(h)", 18),
        ("y = BatchNormalization <epsilon = 0.5> (h, v, v, v, v)", 18),
        ("y = Dropout(h, half)", 18),
    ],
)
def test_onnx_operators_against_the_reference_runtime(node, opset, tmp_path):
    path = save_onnx_around(node, opset, tmp_path)
    reference = ReferenceEvaluator(str(path))
    expected = [reference.run(None, {"x": state[None]})[0][0] for state in STATES]
    np.testing.assert_allclose(fr.load_policy(path).act(STATES), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = Relu <slope = 2.0> (h)", "slope"),
        ("y = Selu <gamma = 2.0> (h)", "Selu with this value of 'gamma'"),
        ("y = ArgMax <axis = 1, select_last_index = 1> (z)", "'select_last_index'"),
        ("y = Multinomial <sample_size = 2> (z)", "'sample_size'"),
        ("y = Pad(h, pads, half)", "Pad with this value of 'value'"),
        ("y = Dropout(h, half, yes)", "training mode"),
        ("y = CastLike(h, one)", "cast to an integer"),
    ],
)
def test_onnx_attributes_that_are_refused(node, message, tmp_path):
    with pytest.raises(fr.PolicyError, match=message):
        fr.load_policy(save_onnx_around(node, 18, tmp_path))


FIRST, LAST = random_layers([4], inputs=3, outputs=2)
HIDDEN = STATES @ FIRST[0].T + FIRST[1]


def keras_around(*layers):
    """`layers` are (class, config) pairs, which go between two dense layers."""
    between = [keras_layer(kind, f"layer_{n}", **config) for n, (kind, config) in enumerate(layers)]
    start = keras_layer("InputLayer", "in", batch_shape=[None, 3], dtype="float32", sparse=False)
    return [start, keras_dense("first", "in", FIRST), *between, keras_dense("last", "first", LAST)]


KERNEL = np.array([[[2.0]], [[-1.0]]])
COLUMN = ("Reshape", {"target_shape": [4, 1]})


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([("Dropout", {"rate": 0.5, "seed": 1, "noise_shape": None, "trainable": True})], HIDDEN),
        ([("ReLU", {"max_value": 1.0, "negative_slope": 0.0, "threshold": 0.0})], HIDDEN.clip(0, 1)),
        ([("Activation", {"activation": "leaky_relu"})], np.maximum(HIDDEN, 0.2 * HIDDEN)),
        ([("TFOpLambda", {"function": "nn.silu", "beta": 1.0})], HIDDEN / (1 + np.exp(-HIDDEN))),
        ([("Rescaling", {"scale": 2, "offset": [0, 1, 2, 3]})], 2 * HIDDEN + np.arange(4)),
        ([("Normalization", {"mean": 1.0, "variance": 4.0, "invert": True})], 2 * HIDDEN + 1),
        (
            [("LayerNormalization", {"center": False, "scale": False, "epsilon": 0.0, "rms_scaling": False})],
            (HIDDEN - HIDDEN.mean(1, keepdims=True)) / HIDDEN.std(1, keepdims=True),
        ),
        (
            [COLUMN, ("Conv1D", {"padding": "causal", "variables": {"kernel": KERNEL}}), ("Flatten", {})],
            2 * np.pad(HIDDEN[:, :3], [(0, 0), (1, 0)]) - HIDDEN,
        ),
        (
            [
                COLUMN,
                ("AveragePooling1D", {"pool_size": 2, "strides": 1, "padding": "same"}),
                ("Flatten", {}),
            ],
            (HIDDEN + HIDDEN[:, [1, 2, 3, 3]]) / 2,
        ),
    ],
)
def test_keras_layers_against_their_formulas(layers, expected, tmp_path):
    policy = fr.load_policy(save_keras_h5(tmp_path / "model", keras_around(*layers)))
    np.testing.assert_allclose(policy.act(STATES), expected @ LAST[0].T + LAST[1])


@pytest.mark.parametrize("save", [save_keras_h5, save_keras_3])
@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("ReLU", "threshold", 0.5),
        ("Silu", "beta", 2.0),
        ("Dropout", "training", True),
        ("LayerNormalization", "rms_scaling", True),
        ("Flatten", "invented_later", None),
    ],
)
def test_keras_config_keys_that_are_refused(kind, key, value, save, tmp_path):
    with pytest.raises(fr.PolicyError, match=f"{kind} with this value of '{key}'"):
        fr.load_policy(save(tmp_path / "model", keras_around((kind, {key: value}))))


def test_keras_flattens_channels_first_with_channels_last(tmp_path):
    layers = keras_around(
        ("Reshape", {"target_shape": [2, 2]}), ("Flatten", {"data_format": "channels_first"})
    )
    policy = fr.load_policy(save_keras_h5(tmp_path / "model", layers))
    np.testing.assert_allclose(policy.act(STATES), HIDDEN[:, [0, 2, 1, 3]] @ LAST[0].T + LAST[1])
