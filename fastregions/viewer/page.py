"""Writes the viewer as one HTML file that holds its scripts and data. js/data/schema.d.ts lists that data."""

import hashlib
import json
import logging
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import draw
from ..draw.captions import distinct_names, plane_text
from ..draw.default_figure import default_styles
from ..draw.map_images import zoomed_view
from ..draw.style import MapStyle
from ..episodes.known_environments import action_names, coordinate_name, known_environment
from ..episodes.physics import termination_in
from ..measure.measure_table import MEASURES, measure_label
from ..policy.policy import Policy, layout_of
from ..regions.region_map import RegionMap
from ..space.window import Window, in_unit_square
from ..store.reader import MapFile
from ..support.atomic import write_file
from ..support.notices import each_notice_once
from ..support.progress import Progress, part_of
from ..support.text import printable
from .color_scales import pack_modes
from .defaults import LOOP_EPOCHS
from .epoch_packing import SHOWN_MEASURES, EpochPacker, PackedEpoch, PackingTask
from .js_modules import import_map
from .loops import RunLoops, evenly_spread, known_goal
from .page_data import Json, pack_window, packed_size

if TYPE_CHECKING:
    from ..jobs.side_worker import SideWorker

HUGE_BYTES = 50e6
# Packing takes time in proportion to the page's bytes, plus as long as this many more for each epoch.
_EPOCH_WORK = 1e5
_WORK_WORTH_A_PROCESS = 1e7  # Less is done by the time that a second process has started and could help.
_PACKING_MODULES = ("fastregions.viewer.epoch_packing", "fastregions.draw.palettes")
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
    runs: Sequence[Run],
    path: Path,
    style: MapStyle,
    progress: Progress,
    title: str | None = None,
    may_start_process: bool = False,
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
    is_long = n_bytes + _EPOCH_WORK * sum(len(run.epochs) for run in runs) > _WORK_WORTH_A_PROCESS
    can_be_shared = any(len(run.epochs) >= 3 for run in runs)
    with _side_worker() if may_start_process and is_long and can_be_shared else nullcontext() as worker:
        page = viewer_page(runs, style, progress, title, worker)
    write_file(path, page)


def _side_worker() -> "SideWorker":
    from ..jobs.side_worker import SideWorker  # noqa: PLC0415 (a short page needn't load loky)

    return SideWorker(_PACKING_MODULES)


def viewer_page(
    runs: Sequence[Run],
    style: MapStyle,
    progress: Progress,
    title: str | None = None,
    worker: "SideWorker | None" = None,
) -> str:
    """Returns the page's HTML. `style` sets what it shows first."""
    short_names = distinct_names([run.name for run in runs], _NAME_LENGTH)
    with each_notice_once():
        packed_runs = [
            _pack_run(run, short_names[index], style, part_of(progress, index, len(runs)), worker)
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


def _pack_run(
    run: Run, short_name: str, style: MapStyle, progress: Progress, worker: "SideWorker | None"
) -> Json:
    epochs = sorted(set(run.epochs))
    loops = RunLoops(run.dynamics, epochs, run.n_loops)
    last_map = run.maps[epochs[-1]]
    style.coloring(last_map)  # This refuses a colour mode that doesn't apply.
    policy = last_map.policy
    window = run.maps.window
    first_view = zoomed_view(window, style.x, style.y)
    packer = EpochPacker(style, len(epochs), len(run.maps))

    @lru_cache(maxsize=1)  # An epoch's loop needs the map that has just been packed.
    def map_of(epoch: int) -> RegionMap:
        return last_map if epoch == last_map.epoch else run.maps[epoch]

    def pack_here(epoch: int) -> PackedEpoch:
        return packer.pack(map_of(epoch), part_of(progress, bisect_left(epochs, epoch), len(epochs)))

    task_for = partial(PackingTask, packer, run.maps.path, run.maps.provenance)
    results = worker.map(pack_here, epochs, task_for) if worker else map(pack_here, epochs)
    packed_epochs: list[Json] = []
    scale_notes = []
    for epoch, packed in zip(epochs, results, strict=True):
        may_have_loop = run.dynamics is not None or packed.env is not None  # If not, the map needn't be read.
        loop = packed.map["loop"] = loops.add(map_of(epoch), epoch) if may_have_loop else None
        has_parts = {"hasLoop": bool(loop), "hasBasins": bool(loop and loop["basins"])}
        packed_epochs.append({"epoch": epoch, "measures": packed.measures, **has_parts, "map": packed.map})
        scale_notes += packed.scale_notes
        progress(len(packed_epochs) / len(epochs))
    modes = pack_modes(scale_notes)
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
        for name in SHOWN_MEASURES
    }


def pack_first_view(style: MapStyle) -> Json:
    return {
        "color": {"kind": style.color, "component": style.component},
        "boundaries": style.boundaries is not False,
        "trajectory": style.trajectories,
    }
