"""The figure that needs no flags, and what its captions and labels claim."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import pixel_centres
from support import SQUARE, lines_policy, random_policy
from test_drawing import CORNERS, colors_at, plotted, shades
from test_figures_for_papers import colorbars, drawn, panels, saved, words  # noqa: F401 (drawn is a fixture)
from test_measures import WINDOW, quadrants

import fastregions as fr
from fastregions.draw import animation
from fastregions.draw.captions import slice_notes, slice_text
from fastregions.draw.color_modes import MODES, pattern_colors
from fastregions.draw.map_images import outputs_by_laws

# ruff: noqa: F811 (each test's `drawn` argument)
SLICE = fr.Window((-1, 1), (-1, 1), at=[0, 0, 0])
QUICK = ["-o", "m.png", "--dpi", 30]


def titles(figure):
    return [ax.get_title() for ax in panels(figure)]


def with_info(policy, **facts):
    return replace(policy, info=replace(policy.info, **facts))


def mapped(policy, window, episode=None):
    region_map = fr.map_regions(policy, window, 16)
    region_map.trajectories = None if episode is None else fr.Trajectories(episode, [0, len(episode)])
    return region_map


@pytest.mark.parametrize(("method", "count"), [("exact", "4 regions"), ("sample", "at least 4 regions")])
def test_the_action_lies_beside_the_regions(method, count, drawn):
    m = quadrants(method=method, head=fr.Head("clip", 0, 14))
    fr.save_maps("m.h5", m)
    figure = drawn("render", "m.h5", "-o", "m.png", "--dpi", 50, save=False)
    action, regions = panels(figure)
    assert titles(figure) == ["action", count]
    expected = shades("viridis", np.array([5.3, 7.7, 12.6, 14]) / 14)
    np.testing.assert_allclose(colors_at(action, CORNERS), expected, atol=4)
    np.testing.assert_allclose(colors_at(regions, CORNERS), pattern_colors(m.patterns), atol=1)
    corners = np.vstack([lines.get_paths()[0].vertices for lines in action.collections])
    assert (abs(corners - 1).min(axis=1) < 0.1).all()  # The boundaries are x = 1 and y = 1.
    assert titles(drawn("render", "m.h5", *QUICK, "--color", "pattern", save=False)) == [count]


def test_several_actions(drawn, tmp_path):
    file = saved(tmp_path / "m.h5", lines_policy([(1, 0, 2)], [[1], [5], [0], [4], [3]]))
    for flags, shown in (([], [1, 3, 4]), (["--component", "2,0"], [2, 0])):
        figure = drawn("render", file, *QUICK, *flags, save=False)
        assert titles(figure) == [*(f"action {each} (of 5)" for each in shown), "1 region"]
    figure = drawn("render", file, *QUICK, "--color", "output", "--component", "0,1,3", save=False)
    assert [bar.get_ylim()[1] for bar in colorbars(figure)] == pytest.approx([3, 15, 12], rel=0.01)


def test_epochs_have_their_actions_above_their_regions(drawn, tmp_path):
    figure = drawn(
        "render", saved(tmp_path / "m.h5", lines_policy([(1, 0, 0)]), epochs=(0, 1)), *QUICK, "--epoch", "0,1"
    )
    assert titles(figure) == [
        "epoch 0: action",
        "epoch 1: action",
        "epoch 0: 2 regions",
        "epoch 1: 2 regions",
    ]
    assert len(colorbars(figure)) == 1


def test_dots_on_a_projected_path_show_the_real_action(drawn, tmp_path):
    states = np.array([[-0.5, 0, 0.9], [0.5, 0.5, -0.25]])
    policy = fr.Policy.from_layers([([[1, 0, 1]], None)], head=fr.Head("clip", -1, 1))
    action, _ = panels(drawn("render", saved(tmp_path / "m.h5", policy, SLICE, states), *QUICK, save=False))
    dots = action.collections[-1]
    order = np.argsort(dots.get_offsets()[:, 0])
    np.testing.assert_allclose(dots.get_offsets()[order], states[:, :2])
    np.testing.assert_allclose(
        dots.get_facecolors()[order, :3] * 255, shades("coolwarm", [0.7, 0.625]), atol=1
    )


def test_the_laws_give_the_image_that_forward_passes_do():
    normalizer = fr.Normalizer([1, 0, -1], [0.5, 2, 1], clip=2)
    m = fr.map_regions(random_policy([9, 9], inputs=3, outputs=2, normalizer=normalizer), SLICE, 16)
    image = outputs_by_laws(m, replace(SLICE, x=(-0.5, 1)), 30, 20, from_grid=False)
    states = m.window.states(pixel_centres((-0.5, 1), (-1, 1), 30, 20))
    np.testing.assert_allclose(image.reshape(-1, 2), m.policy.output(states), atol=1e-12)

    from_grid = outputs_by_laws(m, SLICE, 4, 8, from_grid=True)
    states = m.window.states([(x, y) for y in m.y[1::2] for x in m.x[2::4]])
    np.testing.assert_allclose(from_grid.reshape(-1, 2), m.policy.output(states), atol=1e-12)


def test_a_held_angle_is_given_as_an_angle():
    policy = with_info(random_policy([3], inputs=6), env="Acrobot-v1")
    at = [1, 0, np.cos(0.5), np.sin(0.5), 0, 2]
    window = fr.Window((-3, 3), (-1, 1), at=at, observe={0: "cos(x)", 1: "sin(x)", 4: "y"})
    assert "(rad) = 0.5, angular velocity 2 (rad/s) = 2. " in slice_text(mapped(policy, window))


def test_a_critic_shows_its_value(drawn, tmp_path):
    figure = drawn("render", saved(tmp_path / "m.h5", with_info(random_policy([4]), is_critic=True)), *QUICK)
    assert "value" in words(figure) and "action" not in words(figure)


def test_an_unknown_head_shows_outputs_and_no_action(drawn, cli, tmp_path):
    file = saved(tmp_path / "m.h5", random_policy([4], inputs=3, outputs=2, head="unknown"), SLICE, np.eye(3))
    said = words(drawn("render", file, *QUICK))
    assert "output 1, before the head" in said and "action" not in said
    for flags in (
        ["--color", "action"],
        ["--color", "action-gain"],
        ["--color", "probability"],
        ["--saturation"],
        ["--decisions"],
        ["--timeline"],
    ):
        assert "--head" in cli("render", file, "-o", "other.png", *flags).err


@pytest.mark.parametrize(("scale", "offset", "ends"), [(2, 1, (-1, 3)), (-3, 10, (7, 13))])
def test_the_colour_range_follows_the_scale_and_offset(scale, offset, ends):
    m = fr.map_regions(random_policy([3], head=fr.Head("tanh", scale=scale, offset=offset)), WINDOW, 8)
    assert plotted(m, color="action").figure.axes[1].get_ylim() == ends


def test_only_the_action_has_its_unit():
    policy = random_policy([3], activation="tanh", head=fr.Head("tanh", -2, 2, log_std=[0]))
    m = fr.map_regions(with_info(policy, action_names=("torque (N m)",)), SQUARE, 8)
    expected = {
        "action": "torque (N m)",
        "output": "output for torque, before the head",
        "std": "std of torque, before the head",
        "gain": "gain ‖K‖ of the output, before the head",
        "action-gain": "gain of the action, after the head",
        "curvature": "curvature per window², before the head",
    }
    assert {color: MODES[color].coloring(m, 0).label for color in expected} == expected


def choice_by_sum(weight):
    """Action 1 where x + weight × z is positive."""
    return fr.Policy.from_layers([([[0, 0, 0], [1, 0, weight]], None)], head="argmax")


EPISODE = np.c_[np.tile([0.5, -0.5], 5), np.zeros(10), [-1, 1, *[-0.25, 0.25] * 2, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("weight", "share", "is_poor"), [(0, "100%", False), (1, "80%", False), (4, "40%", True)]
)
def test_agreement_of_discrete_actions(weight, share, is_poor):
    text = slice_text(mapped(choice_by_sum(weight), SLICE, EPISODE))
    assert text.startswith("Slice at state[2] = 0. ") and f"the real action at {share} of steps" in text
    assert ("timeline" in text) == is_poor


@pytest.mark.parametrize("weight", [-0.5, -3, 0.9])
def test_agreement_of_continuous_actions_is_a_share_of_variance(weight):
    text = slice_text(mapped(fr.Policy.from_layers([([[1, 0, weight]], None)]), SLICE, EPISODE))
    share = 1 - np.mean((weight * EPISODE[:, 2]) ** 2) / np.var(EPISODE @ [1, 0, weight])
    assert (f"explains {share:.0%} of the real action's variance" if share > 0 else "no closer") in text
    assert "of steps" not in text and ("timeline" in text) == (share < 0.5)


def test_what_is_fitted_and_what_is_unknown():
    states = np.c_[np.random.default_rng(0).normal(size=(40, 3)), np.ones(40)]
    text = slice_text(mapped(random_policy([3], inputs=4), fr.Window.fitted(states, (0, 2))))
    assert "state[1] follows its least-squares fit" in text and "state[3] = 1" in text and "unknown" in text
    assert slice_text(mapped(random_policy([3]), SQUARE, np.eye(2))) == ""


def test_a_caption_stays_short_with_many_inputs():
    states = np.random.default_rng(0).normal(size=(40, 270))
    policy = random_policy([3], inputs=270)
    for window in (replace(SQUARE, at=states[0]), fr.Window.fitted(states), fr.Window.principal(states)):
        assert len(slice_text(mapped(policy, window, states))) < 450


def test_titles_name_the_input_in_which_slices_differ():
    policy = random_policy([3], inputs=48)
    _, notes = slice_notes([mapped(policy, replace(SQUARE, at=value * np.eye(48)[40])) for value in (1, 2)])
    assert "state[40] = 1" in notes[0] and "state[40] = 2" in notes[1]


def test_each_epoch_has_its_own_agreement(drawn, cli, monkeypatch):
    fr.save_maps("m.h5", {weight: mapped(choice_by_sum(weight), SLICE, EPISODE) for weight in (1, 4)})
    expected = ["real action at 80% of steps", "poor: real action at 40% of steps"]
    figure = drawn("render", "m.h5", *QUICK, "--epoch", "1,4", save=False)
    assert [title.split("\n")[0] for title in titles(figure)[:2]] == expected
    assert words(figure).count("Slice at state[2] = 0") == 1 and "--timeline" in words(figure)
    notes = []
    monkeypatch.setattr(animation, "set_caption", lambda ax, name, note, title, y: notes.append(note))
    assert cli("render", "m.h5", "-o", "m.gif", "--dpi", 30).status == 0
    assert notes[::2] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": (0, 1)}, "no scale"),
        ({"color": "action", "limits": (1, 0)}, "reversed"),
        ({"color": "action", "limits": (0, np.nan)}, "limits"),
        ({"color": "gain", "component": 1}, "no components"),
        ({"color": "action", "component": [0, 1]}, "whole number"),
        ({"layer": 1.5}, "whole number"),
        ({"x": (np.nan, 1)}, "NaN"),
    ],
)
def test_plot_map_refuses_what_it_would_ignore(options, message):
    with pytest.raises(fr.SettingsError, match=message):
        plotted(quadrants(), **options)
