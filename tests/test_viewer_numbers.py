"""What the viewer computes, prints and copies, against the Python package."""

import json
from dataclasses import replace

import numpy as np
import pytest
from browser import check_readout, numbers
from matplotlib import colormaps
from support import SQUARE, random_policy, viewer_of
from test_load_graphs import MODULES, STATES

import fastregions as fr
from fastregions.measure.slopes import curvature, local_gain
from fastregions.policy.activations import KINDS
from fastregions.policy.head import HEADS as HEAD_KINDS
from fastregions.viewer.page_data import pack_policy

ON_PAGE = """async (packed, states, readers) => {
  const policy = await unpack(packed), { head } = policy;
  return states.map((state) => {
    const made = evaluate(policy, state), { bits, output } = made;
    const read = {
      action: (i) => action(head, output, i),
      probability: (i) => probability(head, output, i),
      std: (i) => spread(head, featuresOf(policy, made), i),
      gain: (i) => gainRows(policy, made)[i],
    };
    const values = Object.entries(readers).map(([name, count]) => [name, upTo(count).map(read[name])]);
    return { bits: [...bits], output: [...output], ...Object.fromEntries(values) };
  });
}"""
HEADS = [
    fr.Head("clip", [-0.1, -np.inf], [0.1, 0], log_std=[-1, 0.5]),
    fr.Head(
        "tanh",
        -2,
        [1, 3],
        mean_clip=0.2,
        log_std=[0, 1],
        std_weight=np.eye(2, 11, 2),
        log_std_range=[0.1, 1.2],
    ),
    fr.Head("tanh", sde_std=np.linspace(0, 1, 22).reshape(11, 2)),
    fr.Head(sde_std=np.linspace(0, 1, 11)[:, None]),
    *map(fr.Head, ("argmax", "softmax", "binary")),
    fr.Head("softmax", groups=(1, 1)),
    fr.Head("beta", 0, 3),
]


def test_the_page_computes_every_step_and_head_as_python_does(page, tmp_path):
    page.open(viewer_of(tmp_path, fr.map_regions(random_policy([3]), SQUARE, 8)))
    policies, states = (
        {name: fr.load_policy(module) for name, module in MODULES.items()},
        STATES[:25].double().numpy(),
    )
    assert {each.name for policy in policies.values() for each in policy.activations} == set(KINDS)
    policies |= {str(head): replace(policies["input joined in"], head=head) for head in HEADS}
    policies["atoms"] = random_policy([4], inputs=3, outputs=6, head=fr.Head("argmax", atoms=[-2, 0, 3]))
    for name, policy in policies.items():
        output, head = policy.output(states), policy.head
        expected = {"action": policy.act(states).reshape(len(states), -1)}
        if head.discrete:
            expected["probability"] = head.probabilities(output)
        elif head.stochastic and head.kind != "beta":
            expected["std"] = policy.std(states)
        expected["gain"] = policy.jacobian(states)
        counts = {key: values.shape[1] for key, values in expected.items()}
        found = page.run(ON_PAGE, pack_policy(policy), states.tolist(), counts)
        assert np.array_equal(
            np.packbits([each["bits"] for each in found], axis=1), policy.patterns(states)
        ), name
        for key, values in (expected | {"output": output}).items():
            np.testing.assert_allclose(
                [each[key] for each in found], values, atol=1e-12, err_msg=f"{name}: {key}"
            )


LAWS = {
    "a = K·s + b": fr.Head(),
    "a = clip(K·s + b, -0.3, 0.3)": fr.Head(mean_clip=0.3),
    "a = clip(K·s + b, -0.2, 0.4)": fr.Head("clip", -0.2, 0.4),
    "a = clip(K·s + b, [-0.1, -inf, 0, -1], [0.1, 0, inf, 1])": fr.Head(
        "clip", [-0.1, -np.inf, 0, -1], [0.1, 0, np.inf, 1]
    ),
    "a = tanh(K·s + b)": fr.Head("tanh"),
    "a = 2·tanh(K·s + b)": fr.Head("tanh", -2, 2),
    "a = [-0.5, 0.5, 0, 1] + [1.5, 2.5, 2, 3]·tanh(clip(K·s + b, -0.5, 0.5))": fr.Head(
        "tanh", -2, [1, 3, 2, 4], mean_clip=0.5
    ),
    "Q = K·s + b\na = argmax(Q)": fr.Head("argmax"),
    "Q = softmax(reshape(K·s + b, (2, 2)))·atoms\na = argmax(Q)": fr.Head("argmax", atoms=[-2, 3]),
    "logits = K·s + b\na = argmax(logits)": fr.Head("softmax"),
    "logits = K·s + b\na = [argmax(logits[0:2]), argmax(logits[2:4])]": fr.Head("softmax", groups=(2, 2)),
    "a = K·s + b > 0": fr.Head("binary"),
    "z = softplus(K·s + b) + 1\na = -1 + 4·z[0:2] / (z[0:2] + z[2:4])": fr.Head("beta", -1, 3),
}


def evaluate_printed(shown):
    """The action that a reader would work out from the read-out alone."""
    scope = {name: getattr(np, name) for name in ("tanh", "clip", "argmax", "reshape", "inf")}
    scope["softplus"] = lambda z: np.log(1 + np.exp(z))
    scope["softmax"] = lambda z: np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)
    scope |= {name: numbers(shown[name]) for name in ("K", "b", "atoms") if name in shown}
    law = (shown.get("law") or shown["local law"]).replace("≈", "=")
    source = law.replace("K·s", "K @ s").replace("·atoms", " @ atoms").replace("·", " * ")
    exec(source, scope := scope | {"s": numbers(shown["state"])})
    return np.ravel(scope["a"]).astype(float)


def test_the_printed_and_copied_laws_give_the_action_for_every_head(page, tmp_path):
    assert {head.kind for head in LAWS.values()} == set(HEAD_KINDS)
    window = fr.Window((97, 103), (-3, 3), at=[0, 0, 0.4])  # far from 0, so that K·s and b cancel
    scaling = fr.Normalizer([100, 0, 0], [1, 1, 2], 2.5)
    policies = [
        random_policy([6, 5], 3, "relu", 3, 4, head=head, normalizer=scaling) for head in LAWS.values()
    ]
    policies.append(random_policy([6, 5], 3, "tanh", 3, 4, head=fr.Head("tanh", -2, 2), normalizer=scaling))
    maps = [fr.map_regions(policy, window, 64) for policy in policies]
    page.open(viewer_of(tmp_path, dict(enumerate(maps))), size=(1280, 600))
    for epoch, (policy, law) in enumerate(zip(policies, [*LAWS, "a ≈ 2·tanh(K·s + b)"])):
        page.slide("#epoch", epoch)
        for place in ((0.05, 0.3), (0.45, 0.55), (0.8, 0.9)):
            shown = page.hover(*place)
            expected = np.ravel(policy.act([numbers(shown["state"])]))
            assert shown["law" if policy.piecewise_linear else "local law"] == law
            np.testing.assert_allclose(evaluate_printed(shown), expected, atol=1e-4, err_msg=law)
            np.testing.assert_allclose(numbers(shown["action"]), expected, atol=1e-5, err_msg=law)
        script = """() => [lawAsJson, lawAsNumpy].map((write) => write(...Object.values(currentReading())))"""
        as_json, as_numpy = page.run(script)
        exec(as_numpy, scope := {})
        facts, state = json.loads(as_json), scope["state"]
        np.testing.assert_allclose(np.ravel(scope["act"](state)), np.ravel(policy.act([state])), atol=1e-11)
        np.testing.assert_allclose(facts["K"] @ state + facts["b"], policy.output([state])[0], atol=1e-11)
        np.testing.assert_allclose(facts["K"], policy.jacobian([state])[0], atol=1e-11)
        assert facts["head"]["kind"] == policy.head.kind and facts["state"] == state.tolist()


def test_real_agents_laws(page, agents, tmp_path):
    folder, _ = agents
    policy = fr.load_policy(folder / "sac/Pendulum-v1.zip")
    m = fr.map_regions(policy, fr.Window((-1, 1), (-1, 1), at=[0, 0, 0]), 8)
    shown = page.open(viewer_of(tmp_path / "sac", m), "pin=-0.1,0.1").readout()
    assert shown["law"].startswith("a = 2·tanh(") and evaluate_printed(shown) == pytest.approx(
        [-0.716], abs=1e-3
    )
    policy = fr.load_policy(folder / "dqn/MountainCar-v0.zip")
    m = fr.map_regions(policy, fr.Window((-1.2, 0.6), (-0.07, 0.07)), 8)
    shown = page.open(viewer_of(tmp_path / "dqn", m), "pin=-0.5,0.01").readout()
    np.testing.assert_allclose(numbers(shown["Q-values"]), policy.output([[-0.5, 0.01]])[0], rtol=1e-5)
    assert evaluate_printed(shown) == policy.act([[-0.5, 0.01]])


@pytest.mark.parametrize(
    ("activation", "method"), [("leaky_relu:0.1", "exact"), ("relu", "sample"), ("gelu", "sample")]
)
def test_slices_clips_and_sampled_maps(activation, method, page, tmp_path):
    policy = random_policy(
        [6, 5], 1, activation, 3, 2, head="softmax", normalizer=fr.Normalizer([1, 0, 0], [2, 1, 0.5], 1.5)
    )
    m = fr.map_regions(policy, fr.Window((-1, 1), (-3, 5), axes=(2, 0), at=[0, 0.3, 0]), (700, 500), method)
    check_readout(page.open(viewer_of(tmp_path, m, "--no-boundaries")), m)
    page.choose("#color", "probability of action 1")
    for place in ((0.3, 0.3), (0.61, 0.77)):
        chance = policy.head.probabilities(policy.output([numbers(page.hover(*place)["state"])]))[0, 1]
        np.testing.assert_allclose(page.color(*place), colormaps["viridis"](chance, bytes=True)[:3], atol=4)


@pytest.mark.parametrize("name", ["residual stream", "hardtanh:-0.5:2.0", "LayerNorm before"])
def test_from_module_to_file_to_figure_to_viewer(name, page, tmp_path, cli):
    m = fr.map_regions(fr.load_policy(MODULES[name]), fr.Window((-2, 2), (-2, 2), at=[0, 0, 0.3]), 600)
    check_readout(page.open(viewer_of(tmp_path, m, "--no-boundaries")), m)
    assert (
        cli(
            "render", tmp_path / "m0.h5", "-o", tmp_path / "m.png", "--layers", "--by-layer", "--dpi", 30
        ).status
        == 0
    )


def test_hovering_finds_the_region_where_a_unit_is_identically_zero(page, tmp_path):
    layers = [([[1, -1], [1, -1], [1, 0]], [0, 1, 1]), ([[-1, 1, 0]], [-1]), ([[1]], None)]
    page.open(
        viewer_of(tmp_path, fr.map_regions(fr.Policy.from_layers(layers), fr.Window((0, 1), (-1, 0)), 8))
    )
    assert {page.hover(share, 0.1)["region"] for share in np.linspace(0.02, 0.9, 20)} == {"0"}


def test_a_surface_and_the_slopes_of_a_smooth_network(page, tmp_path):
    window = fr.Window((-3, 3), (-1, 1), at=[0, 0, 0, 0.5], observe="cos(x), sin(x) / 2, y % 3 + abs(x)**1.5")
    m = fr.map_regions(random_policy([5, 4], activation="silu", inputs=4, outputs=2), window, 600)
    viewer, point = viewer_of(tmp_path, m, "--no-boundaries"), np.array([[-1.2, 0.4]])
    check_readout(page.open(viewer), m)
    expected = {
        "gain": local_gain(m.policy, window, point),
        "action-gain": local_gain(m.policy, window, point),
        "curvature": curvature(m.policy, window, point),
        "output": m.policy.output(window.states(point))[:, 0],
    }
    for kind, (value,) in expected.items():
        page.open(viewer, f"color={kind}&pin=-1.2,0.4", wait=False).until("document.querySelector('dt')")
        assert float(page.readout()[kind]) == pytest.approx(value, rel=1e-4)


def test_a_refined_field_is_the_networks_own_at_every_pixel(page, tmp_path):
    page.open(viewer_of(tmp_path, fr.map_regions(random_policy([3]), SQUARE, 8)))
    script = """(source, isDiscrete) => {
      const fields = { smooth: (r, c) => 0.5 + 0.3 * Math.tanh((r - 0.6 * c) / 3) + 0.1 * Math.sin(c / 40),
                       choice: (r, c) => (r > 0.6 * c + 9) + (r + c > 170.5) };
      let calls = 0, worst = 0;
      const { values } = [...refine((r, c) => (calls++, fields[source](r, c)), 301, 203, isDiscrete)].at(-1);
      for (const r of upTo(203)) for (const c of upTo(301))
        worst = Math.max(worst, Math.abs(values(r, c) - fields[source](r, c)));
      return [worst, calls / (301 * 203)];
    }"""
    (smooth, smooth_work), (choice, choice_work) = (
        page.run(script, "smooth", False),
        page.run(script, "choice", True),
    )
    assert smooth < 1 / 256 and choice == 0 and max(smooth_work, choice_work) < 0.25
