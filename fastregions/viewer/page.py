"""One self-contained HTML page for exploring maps."""

import json
import logging
import math
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from ..draw.captions import distinct_names, slice_text, stage_text
from ..draw.raster import zoomed_view
from ..draw.style import MapStyle
from ..episodes.known_environments import action_names
from ..measure.measure_table import MEASURES, measure_label
from ..measure.slopes import difference_step
from ..measure.summary import summarize_file
from ..policy.policy import gives_values
from ..space.window import in_unit_square
from ..store.reader import MapFile
from ..support.atomic import write_file
from ..support.notices import each_notice_once
from ..support.progress import Progress, part_of
from ..support.text import printable
from .color_scales import Colorings
from .formulas import activations_script
from .loops import evenly_spread, pack_loop
from .page_data import Json, pack_map, pack_projection, pack_states, packed_size

# In the order that they need one another.
_SCRIPTS = "basics network head fields scales paint panes marks chart law readout curves address picture page"
_SHOWN = [name for name, measure in MEASURES.items() if measure.meaning]
_ALSO_SHOWN = ["n_sampled_regions", "dead_units", "always_on_units"]  # for a single map
_NAME_LENGTH = 40
LOOP_EPOCHS = 6
HUGE_BYTES = 50e6
_log = logging.getLogger("fastregions")


class Run(NamedTuple):
    name: str
    maps: MapFile
    epochs: Sequence[int]
    dynamics: Any = None  # by default those of its environment, if they are known
    n_loops: int = LOOP_EPOCHS  # how many epochs get equilibria and basins


def write_viewer(
    runs: Sequence[Run], path: Path, style: MapStyle, progress: Progress, title: str | None = None
) -> None:
    _warn_if_huge(runs)
    write_file(path, viewer_page(runs, style, progress, title))


def viewer_page(runs: Sequence[Run], style: MapStyle, progress: Progress, title: str | None = None) -> str:
    """`style` sets what it shows first."""
    palettes: Json = {}
    short_names = distinct_names([run.name for run in runs], _NAME_LENGTH)
    with each_notice_once():
        packed_runs = [
            _pack_run(run, style, palettes, part_of(progress, index, len(runs)))
            | {"short": short_names[index]}
            for index, run in enumerate(runs)
        ]
    data = {
        "title": title and printable(title),
        "runs": packed_runs,
        "palettes": palettes,
        "measures": {
            name: {"label": measure_label(name), "meaning": MEASURES[name].meaning}
            for name in _SHOWN + _ALSO_SHOWN
        },
        "first": {
            "color": style.color,
            "component": style.component,
            "boundaries": style.boundaries is not False,
            "trajectory": style.trajectories,
        },
    }

    def asset(name: str) -> str:
        return files(__package__).joinpath(name).read_text("utf-8")

    script = "\n".join([activations_script(), *(asset(f"{name}.js") for name in _SCRIPTS.split())])
    page = asset("page.html").replace("/*STYLE*/", asset("page.css")).replace("/*SCRIPT*/", script)
    # No "<" survives in the data, so no name can close the script element.
    return page.replace("/*DATA*/", json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))


def _warn_if_huge(runs: Sequence[Run]) -> None:
    n_bytes = 0.0
    for run in runs:
        some = [run.maps[epoch] for epoch in run.epochs[:: -(len(run.epochs) // 8 + 1)]]
        n_bytes += sum(map(packed_size, some)) * len(run.epochs) / len(some)
    if n_bytes > HUGE_BYTES:
        _log.warning(
            "The page will hold roughly %.0f MB, which a browser opens slowly if at all. For a smaller one, "
            "choose fewer epochs with --epoch, or map a smaller window.",
            n_bytes / 1e6,
        )


def _pack_run(run: Run, style: MapStyle, palettes: Json, progress: Progress) -> Json:
    """Adds the palettes of its modes to `palettes`."""
    wanted, window = sorted(set(run.epochs)), run.maps.window
    last, colorings = run.maps[wanted[-1]], Colorings(style, len(wanted))
    style.coloring(last)  # refuse one that doesn't apply
    view, closed = zoomed_view(window, style.x, style.y), evenly_spread(wanted, run.n_loops)
    epochs: list[Json] = []
    for row in summarize_file(run.maps, wanted, quick=True):
        region_map = last if row["epoch"] == last.epoch else run.maps[row["epoch"]]
        epochs.append(
            {
                **pack_map(region_map, part_of(progress, len(epochs), len(wanted))),
                "stage": stage_text(region_map, len(run.maps)),
                "shading": colorings.add(region_map),
                "measures": {name: _finite(row[name]) for name in _SHOWN + _ALSO_SHOWN},
                "loop": pack_loop(region_map, run.dynamics, len(closed)) if row["epoch"] in closed else None,
            }
        )
    modes, goal = colorings.modes(palettes), last.policy.info.goal
    if any(epoch["loop"] for epoch in epochs):
        modes.append({"kind": "basin", "component": 0, "label": "basins of the closed loop"})
    return {
        "name": printable(run.name),
        "x": window.x,
        "y": window.y,
        "view": {"x": view.x, "y": view.y},
        "states": pack_states(window),
        "projection": pack_projection(window),
        "where": printable(slice_text(last)),
        "step": difference_step(window),
        "unit": last.policy.info.unit,
        "givesValues": gives_values(last.policy),
        "axisNames": list(map(printable, style.axis_labels.names(last.policy, window))),
        "actionNames": list(map(printable, action_names(last.policy) or ())),
        "goal": goal and in_unit_square(window.project([goal]), window)[0].tolist(),
        "modes": modes,
        "epochs": epochs,
    }


def _finite(value: float | None) -> float | None:
    """JSON has no NaN, which a user's rewards may hold."""
    return value if value is not None and math.isfinite(value) else None
