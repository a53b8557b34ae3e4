"""Writes the viewer as one HTML file that holds its scripts and data. js/data/schema.d.ts lists that data."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from .. import draw
from ..draw.captions import distinct_names, plane_text, stage_text
from ..draw.default_figure import default_styles
from ..draw.map_images import zoomed_view
from ..draw.style import MapStyle
from ..episodes.known_environments import action_names, coordinate_name, known_environment
from ..episodes.physics import termination_in
from ..measure.measure_table import MEASURES, measure_label
from ..measure.measured_epoch import MeasuredEpoch, Subject
from ..measure.summary import measured
from ..policy.policy import Policy, layout_of
from ..regions.region_map import RegionMap
from ..space.window import Window, in_unit_square
from ..store.reader import MapFile
from ..support.atomic import write_file
from ..support.notices import each_notice_once
from ..support.progress import Progress, part_of
from ..support.text import printable
from .color_scales import RunColors
from .defaults import LOOP_EPOCHS
from .js_modules import import_map
from .loops import RunLoops, evenly_spread, known_goal
from .page_data import Json, pack_map, pack_window, packed_size

HUGE_BYTES = 50e6
# A measure with a meaning gets a curve. The other three are shown only for a single map.
_SHOWN_MEASURES = [name for name, measure in MEASURES.items() if measure.meaning]
_SHOWN_MEASURES += ["n_sampled_regions", "dead_units", "always_on_units"]
_NAME_LENGTH = 40
_log = logging.getLogger("fastregions")


class Run(NamedTuple):
    """One map file to show, and which of its epochs."""

    name: str
    maps: MapFile
    epochs: Sequence[int]
    dynamics: Any = None  # by default those of its environment, if they are known
    n_loops: int = LOOP_EPOCHS  # how many epochs get basins, and all their equilibria


def action_style(maps: Sequence[RegionMap], style: MapStyle, component: int = 0) -> MapStyle:
    """What a page shows first if no colour is asked for: the action, or the output if a head is unknown."""
    return default_styles(maps, style, [component])[0]


def write_viewer(
    runs: Sequence[Run], path: Path, style: MapStyle, progress: Progress, title: str | None = None
) -> None:
    n_bytes = 0.0
    for run in runs:
        sizes = [packed_size(run.maps[epoch]) for epoch in evenly_spread(run.epochs, 8)]
        n_bytes += sum(sizes) / len(sizes) * len(run.epochs)
    if n_bytes > HUGE_BYTES:
        _log.warning(
            "The page will hold roughly %.0f MB, which a browser opens slowly if at all. For a smaller one, "
            "choose fewer epochs with --epoch, or map a smaller window.",
            n_bytes / 1e6,
        )
    write_file(path, viewer_page(runs, style, progress, title))


def viewer_page(runs: Sequence[Run], style: MapStyle, progress: Progress, title: str | None = None) -> str:
    """Returns the page's HTML. `style` sets what it shows first."""
    short_names = distinct_names([run.name for run in runs], _NAME_LENGTH)
    with each_notice_once():
        packed_runs = [
            _pack_run(run, short_names[index], style, part_of(progress, index, len(runs)))
            for index, run in enumerate(runs)
        ]
    data = {
        "title": title and printable(title),
        "runs": packed_runs,
        "measures": pack_measures(),
        "firstView": pack_first_view(style),
    }
    return page_html(data)


def page_html(data: Json) -> str:
    """The page around its data. Only a live page, which has a server behind it, may connect to anything."""
    # No "<" is left in the data, so no name in it can close the script element.
    data_text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    # Only scripts that carry the nonce may run. It is a hash of the data, so the data can't contain it.
    nonce = hashlib.sha256(data_text.encode()).hexdigest()
    template = Template(Path(__file__).with_name("page.html").read_text("utf-8"))
    sheets = sorted(Path(__file__).parent.glob("*.css"), key=lambda path: (path.stem != "page", path.stem))
    css = "\n".join(path.read_text("utf-8") for path in sheets)
    connect = "'self'" if "live" in data else "'none'"
    return template.substitute(css=css, data=data_text, import_map=import_map(), nonce=nonce, connect=connect)


def _pack_run(run: Run, short_name: str, style: MapStyle, progress: Progress) -> Json:
    epochs = sorted(set(run.epochs))
    loops = RunLoops(run.dynamics, epochs, run.n_loops)
    last_map = run.maps[epochs[-1]]
    style.coloring(last_map)  # This refuses a colour mode that doesn't apply.
    policy = last_map.policy
    window = run.maps.window
    first_view = zoomed_view(window, style.x, style.y)
    colors = RunColors(style, len(epochs))
    packed_epochs: list[Json] = []
    for index, epoch in enumerate(epochs):
        region_map = last_map if epoch == last_map.epoch else run.maps[epoch]
        packed_map = pack_map(region_map, part_of(progress, index, len(epochs)))
        packed_map["stage"] = stage_text(region_map, len(run.maps))
        packed_map["storedColors"] = colors.add(region_map)
        loop = packed_map["loop"] = loops.add(region_map, epoch)
        to_measure = MeasuredEpoch(Subject.of_map(region_map), previous=None, paths=None)
        measures = {name: measured(to_measure, name) for name in _SHOWN_MEASURES}
        has_parts = {"hasLoop": bool(loop), "hasBasins": bool(loop and loop["basins"])}
        packed_epochs.append({"epoch": epoch, "measures": measures, **has_parts, "map": packed_map})
    modes = colors.modes()
    if any(entry["hasBasins"] for entry in packed_epochs):
        modes.append({"kind": "basin", "component": 0, "label": "basins of the closed loop"})
    return {
        **pack_plane(policy, window, style),
        **pack_names(policy),
        "name": printable(run.name),
        "shortName": short_name,
        "firstRanges": {"x": first_view.x, "y": first_view.y},
        "goalText": printable(loops.goal_text(policy.info.unit, len(run.maps))),
        "modes": modes,
        "epochs": packed_epochs,
    }


def pack_plane(policy: Policy, window: Window, style: MapStyle) -> Json:
    """The fields of a run that change with its window. A live page gets them for every move of a slider."""
    goal = known_goal(policy)
    return {
        **pack_window(window),
        "planeText": printable(plane_text(policy, window)),
        "axisNames": list(map(printable, style.axis_labels.names(policy, window))),
        "goal": goal and in_unit_square(window.project([goal]), window)[0].tolist(),
        "line": _pack_line(policy, style) if window.is_line else None,
    }


def _pack_line(policy: Policy, style: MapStyle) -> Json:
    curves = draw.curves_of(policy, style.shading.cmap if style.color == "action" else None)
    return {
        "curves": [curve._replace(name=printable(curve.name))._asdict() for curve in curves],
        "quantity": draw.quantity_name(policy),
        "isAction": draw.is_action(policy),
    }


def pack_names(policy: Policy) -> Json:
    """The fields of a run that depend on its policy alone."""
    environment = known_environment(policy)
    layout = layout_of(policy)
    angles = environment.rules.in_frames(layout.frames[:1]).angles if environment else ()
    return {
        "unit": policy.info.unit,
        "givesValues": policy.info.is_critic,
        "actionNames": list(map(printable, action_names(policy) or ())),
        "observationAxes": None if layout.is_plain else layout.newest.tolist(),
        "angles": [{"name": printable(coordinate_name(policy, axes)), "axes": axes} for axes in angles],
        "termination": termination_in(policy.info.env or ""),
    }


def pack_measures() -> Json:
    return {
        name: {
            "label": measure_label(name),
            "meaning": MEASURES[name].meaning,
            "ifSampled": MEASURES[name].if_sampled,
        }
        for name in _SHOWN_MEASURES
    }


def pack_first_view(style: MapStyle) -> Json:
    return {
        "color": {"kind": style.color, "component": style.component},
        "boundaries": style.boundaries is not False,
        "trajectory": style.trajectories,
    }
