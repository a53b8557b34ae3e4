"""The data of the live page: the saved page's, without any map, and with the sliders and their ranking."""

import numpy as np

from ..draw.captions import action_noun, distinct_names, joined
from ..draw.color_modes import MODES
from ..draw.style import MapStyle
from ..episodes.known_environments import state_names
from ..measure.measured_epoch import Subject
from ..measure.summary import MeasuredRun, summarize_run
from ..policy.policy import layout_of
from ..regions.region_map import RegionMap
from ..space.importance import by_sensitivity, shuffling_effects
from ..support.arrays import thinned
from ..support.text import printable
from ..viewer.color_scales import colors_of, pack_modes
from ..viewer.page import action_style, pack_first_view, pack_measures, pack_names, pack_plane
from ..viewer.page_data import Json
from .explored_run import ExploredRun
from .view_maps import coarse_map

_MOST_SHUFFLED = 24  # inputs. Any others are ranked by the Jacobian alone, which is far quicker.
_SCALE_SIDE = 16  # of the grid on which the colour scales' ends are found
_SCALE_STATES = 1024
_NAME_LENGTH = 40


def live_page_data(run: ExploredRun) -> Json:
    last = run.epoch(None)
    policy, window = last.policy, run.first_window
    regions = coarse_map(policy, window, _SCALE_SIDE)
    regions.trajectories = last.played
    style = action_style([regions], MapStyle())
    measures = {name: measure for name, measure in pack_measures().items() if name == "return"}
    packed_run = {
        **pack_plane(policy, window, style),
        **pack_names(policy),
        "name": printable(run.name),
        "shortName": distinct_names([run.name], _NAME_LENGTH)[0],
        "firstRanges": {"x": window.x, "y": window.y},
        "modes": _modes(run, regions, style),
        "epochs": [
            {"epoch": number, "measures": {"return": value}, "hasLoop": False, "map": None}
            for number, value in zip(run.epoch_numbers, _returns(run))
        ],
    }
    return {
        "title": None,
        "runs": [packed_run],
        "measures": measures,
        "firstView": pack_first_view(style),
        "live": _controls(run),
    }


def _returns(run: ExploredRun) -> list[float | None]:
    """The return is the one curve that no view changes. Episodes aren't played just to draw it."""
    maps, last = run.maps, run.epoch(None)

    def subject(number: int) -> Subject:
        if number == run.epoch_numbers[-1]:
            return Subject(last.policy, last.played)
        return Subject(last.policy, maps[number].trajectories if maps and last.are_stored else None)

    rows = summarize_run(MeasuredRun(run.epoch_numbers, subject), run.epoch_numbers, None, ["return"])
    return [row["return"] for row in rows]


def _modes(run: ExploredRun, regions: RegionMap, style: MapStyle) -> list[Json]:
    _, scale_notes = colors_of(regions, style, _SCALE_SIDE)
    modes = pack_modes(scale_notes)
    # A scale stays fixed while the sliders move, so it must hold the values of the real states too.
    outputs = regions.policy.output(thinned(run.real.states, _SCALE_STATES))
    for mode in modes:
        if MODES[mode["kind"]].per_action and "limits" in mode:
            coloring = MODES[mode["kind"]].coloring(regions, mode["component"])
            if coloring.of_output and not coloring.limits:
                values = np.r_[mode["limits"], coloring.of_output(outputs)]
                mode["limits"] = [float(extreme(values[np.isfinite(values)])) for extreme in (np.min, np.max)]
    return modes


def _controls(run: ExploredRun) -> Json:
    policy, real, slicer = run.epoch(None).policy, run.real, run.slicer
    places = {slider.axes: index for index, slider in enumerate(run.sliders) if slider.can_be_axis}
    ranked = by_sensitivity(policy, real.states, list(places))
    layout = layout_of(policy)
    newest = set(layout.newest.tolist())
    present = [axes for axes in ranked if axes[0] in newest]
    effects = shuffling_effects(policy, real.states, present[:_MOST_SHUFFLED]) if len(real.states) > 1 else {}
    inputs = []
    for index, slider in enumerate(run.sliders):
        entry: Json = {
            "name": printable(slider.name),
            "kind": slider.kind,
            "axes": slider.axes,
            "range": slider.ends,
            "axisRange": slicer.axis_range(index) if slider.can_be_axis else slider.ends,
            "visited": slider.visited if run.knows_states else None,
            "effect": effects.get(slider.axes),
            "isPast": slider.axes[0] not in newest,
        }
        if slider.options:
            entry["options"] = [
                {"value": value, "label": printable(label)} for value, label in slider.options.items()
            ]
        inputs.append(entry)
    effect_label = f"mean change of the {action_noun(policy)}"
    if policy.head.discrete:
        effect_label = "share of states whose action changes"
    range_label = "visited" if run.epoch(None).played else real.source
    own_plane = "surface" if run.first_window.observe else "first plane"
    if run.first_window.basis is not None:
        own_plane = "tilted plane"
    if run.first_window.is_line:  # There is no other axis to choose.
        own_plane, effects, ranked = printable(state_names(policy)[0]), {}, []
    return {
        "inputs": inputs,
        "ranking": [places[axes] for axes in dict.fromkeys([*effects, *present, *ranked])],
        "effectLabel": effect_label,
        "rangeLabel": range_label if run.knows_states else "",
        "canFit": slicer.can_fit,
        "nFrames": layout.n_frames,
        "pastLabel": joined(
            "earlier frames" if layout.history else "", "memory" if layout.n_memory else "", by=" and "
        ),
        "firstView": {
            "axes": slicer.first_axes,
            "fitted": run.first_window.is_fitted,
            "allFrames": slicer.first_moves_all_frames,
        },
        "ownPlane": None if slicer.first_axes else own_plane,
    }
