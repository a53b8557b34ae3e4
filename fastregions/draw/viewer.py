"""One self-contained HTML page for exploring maps."""

import base64
import json
import zlib
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps

from ..activations import Activation
from ..arrays import Array
from ..errors import FastRegionsError
from ..head import ARRAY_FIELDS
from ..measure.geometry import in_unit_square
from ..measure.summary import summarize_file
from ..measure.visits import visits_per_region
from ..policy import Policy
from ..region_map import RegionMap
from ..store.atomic import write_file
from ..store.reader import MapFile
from ..text import printable
from ..window import Range
from .colors import KINDS, coloring, density_grid, pattern_colors
from .maps import axis_names, count_text
from .raster import label_image, zoomed_view

_MOST_SAMPLED_SIDE = 2048
_COLORMAPS = ("viridis", "magma", "plasma", "cividis", "coolwarm")
_CURVES = ("n_regions", "visited", "ratio", "return")


def _packed(values: Any, dtype: str) -> dict[str, str]:
    """An array that the page inflates when it needs it."""
    data = zlib.compress(np.ascontiguousarray(values, dtype).tobytes(), 6)
    return {"type": dtype, "data": base64.b64encode(data).decode()}


def _numbers(values: Array) -> dict[str, str]:
    """At full precision, but at half the size if they were trained in float32."""
    with np.errstate(over="ignore"):
        return _packed(values, "<f4" if (values.astype(np.float32) == values).all() else "<f8")


def _activation(activation: Activation) -> list[Any]:
    return [activation.name, activation.parameter]


def _policy(policy: Policy) -> dict[str, Any]:
    head, normalizer = policy.head, policy.normalizer
    return {
        "layers": [[_numbers(weight), _numbers(bias)] for weight, bias in policy.layers],
        "activations": list(map(_activation, policy.activations)),
        "mean": _numbers(normalizer.mean if normalizer else np.zeros(policy.state_dim)),
        "std": _numbers(normalizer.std if normalizer else np.ones(policy.state_dim)),
        "clip": policy.input_clip,
        "head": {"kind": head.kind, "mean_clip": head.mean_clip, "groups": head.groups}
        | {name: _numbers(values) for name in ARRAY_FIELDS if (values := getattr(head, name)) is not None},
    }


def _epoch(region_map: RegionMap, row: dict[str, Any]) -> dict[str, Any]:
    window, trajectories = region_map.window, region_map.trajectories
    entry: dict[str, Any] = {
        "epoch": region_map.epoch,
        "count": count_text(region_map),
        "linear": region_map.cell_kind == "linear",
        "measures": {name: row[name] for name in _CURVES},
        "policy": _policy(region_map.policy),
        "colors": _packed(pattern_colors(region_map.patterns), "u1"),
        "areas": _packed(region_map.areas, "<f8"),
        "density": _packed(density_grid(region_map), "<f4"),
        "nBits": region_map.n_bits,
        "patterns": _packed(region_map.patterns, "u1"),
    }
    if region_map.polygons is not None:
        entry["vertices"] = _packed(
            np.round(in_unit_square(region_map.polygons.vertices, window) * (2**32 - 1)), "<u4"
        )
        entry["offsets"] = _packed(region_map.polygons.offsets, "<u4")
    else:
        height, width = (min(side, _MOST_SAMPLED_SIDE) for side in region_map.labels.shape)
        labels = label_image(region_map, window, width, height).ravel()
        starts = np.r_[0, np.flatnonzero(labels[1:] != labels[:-1]) + 1]
        lengths = np.diff(np.r_[starts, labels.size])
        entry["grid"] = {
            "width": width,
            "height": height,
            "labels": _packed(labels[starts], "<u4"),
            "lengths": _packed(lengths, "<u4"),
        }
    if entry["linear"]:
        gains, offsets = region_map.affine_law()
        origin, basis = window.plane()
        entry["gains"] = _packed(np.linalg.norm(gains, axis=(1, 2)), "<f4")
        # Each output over the unit square, for colouring; the read-out computes laws from the weights.
        corner, sides = (
            origin + np.array([window.x[0], window.y[0]]) @ basis,
            np.ptp([window.x, window.y], axis=1),
        )
        entry["planes"] = _packed(np.dstack([gains @ basis.T * sides, gains @ corner + offsets]), "<f4")
    if trajectories is not None:
        paths = [
            window.project(trajectories.states[rows]) for rows in trajectories.episodes(deterministic=True)
        ]
        entry["paths"] = [_packed(in_unit_square(path, window), "<f4") for path in paths]
        entry["visits"] = _packed(visits_per_region(region_map), "<u4")
    return entry


def _modes(region_map: RegionMap) -> list[dict[str, Any]]:
    """The colour modes that apply, one for each action where there are several."""
    modes = []
    for kind in KINDS:
        for component in range(
            len(region_map.policy.layers[-1][1]) if kind in ("action", "std", "probability") else 1
        ):
            try:
                colors = coloring(region_map, kind, component)
            except FastRegionsError:
                break
            mode = {"kind": kind, "component": component, "label": colors.label, "colormap": colors.colormap}
            mode |= {"log": colors.logarithmic, "limits": colors.limits, "categories": colors.categories}
            if colors.categories:
                mode["palette"] = np.asarray(
                    colors.scale(np.zeros(1))[0](np.arange(colors.categories), bytes=True)
                )[:, :3].tolist()
            modes.append(mode)
    return modes


def write_viewer(
    runs: Sequence[tuple[str, MapFile, Sequence[int]]],
    path: Path,
    color: str = "pattern",
    component: int = 0,
    x: Range | None = None,
    y: Range | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> None:
    """`runs` are (name, file, epochs). The other arguments set what the page shows first."""
    described, done, total = [], 0, sum(len(epochs) for _, _, epochs in runs)
    for name, maps, epochs in runs:
        last, window, entries = maps[epochs[-1]], maps.window, []
        coloring(last, color, component)
        view = zoomed_view(window, x, y)
        for epoch, row in zip(epochs, summarize_file(maps, epochs, quick=True)):
            entries.append(_epoch(maps[epoch], row))
            progress((done := done + 1) / total)
        (origin, basis), goal = window.plane(), last.policy.info.goal
        described.append(
            {
                "name": printable(name),
                "x": window.x,
                "y": window.y,
                "view": in_unit_square(np.array([view.x, view.y]).T, window).ravel().tolist(),
                "origin": origin.tolist(),
                "basis": basis.tolist(),
                "axisNames": axis_names(last),
                "goal": goal and in_unit_square(window.project([goal]), window)[0].tolist(),
                "modes": _modes(last),
                "epochs": entries,
            }
        )
    palettes = {name: colormaps[name](np.arange(256), bytes=True)[:, :3].tolist() for name in _COLORMAPS}
    data = json.dumps(
        {"runs": described, "colormaps": palettes, "color": [color, component]}, separators=(",", ":")
    )
    assets = files(__package__)
    script = "\n".join(
        assets.joinpath(name).read_text("utf-8")
        for name in ("viewer_policy.js", "viewer_paint.js", "viewer.js")
    )
    page = assets.joinpath("viewer.html").read_text("utf-8").replace("/*SCRIPT*/", script)
    # No "<" survives in the data, so no name can close the script element.
    write_file(path, page.replace("/*DATA*/", data.replace("<", "\\u003c")))
