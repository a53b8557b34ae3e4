"""Packs windows, maps and policies as JSON for the page. js/data/schema.d.ts describes every field."""

import base64
from collections.abc import Callable
from typing import Any

import numpy as np
from isal import isal_zlib

from .. import draw
from ..draw.captions import agreement_text, cell_name, count_text, trajectory_name
from ..draw.map_images import label_runs
from ..measure.law_summaries import law_summary
from ..measure.slopes import difference_step
from ..policy.head import ARRAY_FIELDS, clip_limits
from ..policy.network import Network, Step
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..space.expressions import Expression
from ..space.window import Window, curved_surface, fitted_axes, in_unit_square, lies_on, projected_path
from ..support.progress import Progress
from ..support.text import printable

VERTEX_SCALE = 2**32 - 1  # Vertices are stored as whole numbers, from 0 to this across the window.
_MOST_SAMPLED_SIDE = 2048
_MOST_STATE_VALUES = 2**19  # for all of a map's episodes. Later steps are drawn, but can't be selected.
Json = dict[str, Any]
Packer = Callable[[Any, str], Any]  # such as `packed`


def packed(values: Any, dtype: str) -> Json:
    """Deflates an array."""
    deflated = isal_zlib.compress(np.ascontiguousarray(values, dtype).tobytes())
    return {"dtype": dtype, "base64": base64.b64encode(deflated).decode()}


def _numbers(values: Any) -> Json | list[float]:
    """Packs numbers exactly: as a plain list if they are few, and as float32 if that loses nothing."""
    values = np.ravel(values).astype(float)
    if len(values) < 4 and np.isfinite(values).all():
        return list(values.tolist())
    with np.errstate(over="ignore"):
        return packed(values, "<f4" if (values.astype(np.float32) == values).all() else "<f8")


def _pack_step(network: Network, number: int, step: Step) -> Json:
    terms = [
        {"source": i, "weight": None if weight is None else _numbers(weight)} for i, weight in step.terms
    ]
    entry = {
        "target": number,
        "terms": terms,
        "products": list(map(list, step.products)),
        "bias": _numbers(step.bias),
    }
    if norm := step.norm:
        entry["norm"] = vars(norm) | {"gain": _numbers(norm.gain), "shift": _numbers(norm.shift)}
    if activation := step.activation:
        entry["activation"] = {
            "name": activation.name,
            "parameters": list(map(_numbers, activation.arguments)),
            "hinges": [
                hinge._asdict() | {"at": _numbers(hinge.at), "leak": _numbers(hinge.leak)}
                for hinge in activation.hinges
            ],
            "passes": activation.kind.passes,
            "periodic": activation.kind.periodic,
            "firstBit": network.bit_ranges[number].start,
        }
    return entry


def pack_policy(policy: Policy) -> Json:
    head = policy.head
    packed_head: Json = {"clipLimits": list(map(_numbers, clip_limits(head)))}
    for name in ("kind", "is_identity", "mean_clip", "mean_squash", "mean_scale", "groups"):
        packed_head[name] = getattr(head, name)
    for name in ARRAY_FIELDS:
        if (values := getattr(head, name)) is not None:
            packed_head[name] = _numbers(values)
    for name in ("ending", "printed", "outputs_per_action", "output_name"):
        packed_head[name] = getattr(head.rule, name)
    return {
        "mean": _numbers(policy.normalizer.mean if policy.normalizer else np.zeros(policy.state_dim)),
        "std": _numbers(policy.normalizer.std if policy.normalizer else np.ones(policy.state_dim)),
        "steps": [_pack_step(policy.network, number, step) for number, step in policy.network.order],
        "nBits": policy.network.n_bits,
        "head": packed_head,
    }


def _pack_expression(part: Expression, *operands: Any) -> Any:
    if operands:
        return {"operation": part.operation, "operands": operands}
    return float(np.nan_to_num(part.number)) if part.operation == "number" else part.operation


def pack_window(window: Window) -> Json:
    """Packs its ranges, the state at each point of it, and for a flat window the projection onto it."""
    entry: Json = {"window": {"x": window.x, "y": window.y}, "differenceStep": difference_step(window)}
    if surface := curved_surface(window):
        entry["stateFormulas"] = list(surface.held)
        for axis, expression in surface.expressions.items():
            entry["stateFormulas"][axis] = expression.fold(_pack_expression)
        return entry
    origin, basis = window.plane()
    entry["stateFormulas"] = [{"affine": row} for row in np.vstack([origin, basis]).T.tolist()]
    basis[:, fitted_axes(window)] = 0.0  # As in `Window.project`, the inputs that follow a fit aren't read.
    rows = np.linalg.pinv(basis).T / np.ptp([window.x, window.y], axis=1)[:, None]
    offset = in_unit_square(window.project([np.zeros_like(origin)]), window)[0]
    entry["projection"] = {"rows": rows.tolist(), "offset": offset.tolist()}
    return entry


def _pack_episodes(region_map: RegionMap) -> Json:
    window = region_map.window
    trajectories = region_map.trajectories
    if trajectories is None:
        return {"episodes": []}
    episodes = []
    steps_left = _MOST_STATE_VALUES // region_map.policy.state_dim
    for rows in trajectories.episodes(deterministic=True):
        states = trajectories.states[rows]
        n_kept = min(len(states), steps_left)
        steps_left -= n_kept
        episode = {"length": len(states), "states": _numbers(states[:n_kept])}
        if trajectories.rewards is not None:
            episode["rewards"] = packed(trajectories.rewards[rows][:n_kept], "<f4")
        if trajectories.terminated is not None:
            number = np.searchsorted(trajectories.offsets, rows.start)
            episode["terminated"] = bool(trajectories.terminated[number])
        if n_kept < len(states) or curved_surface(window):  # Then the page can't project them itself.
            points = in_unit_square(projected_path(window, states), window)
            episode["points"] = packed(points, "<f8")
        episodes.append(episode)
    is_projected = not lies_on(window, trajectories.states)
    return {"episodes": episodes, "trajectoryName": trajectory_name(region_map), "isProjected": is_projected}


def pack_geometry(region_map: RegionMap, pack: Packer = packed, most_side: int = _MOST_SAMPLED_SIDE) -> Json:
    """Packs an exact map's polygons, or a sampled map's grid, which is run-length encoded."""
    if polygons := region_map.polygons:
        vertices = pack(np.round(in_unit_square(polygons.vertices, region_map.window) * VERTEX_SCALE), "<u4")
        return {"kind": "polygons", "vertices": vertices, "offsets": pack(polygons.offsets, "<u4")}
    height, width = (min(side, most_side) for side in region_map.labels.shape)
    starts, labels = label_runs(region_map, width, height)
    lengths = np.diff(starts, append=width * height)
    runs = {"labels": pack(labels, "<u4"), "lengths": pack(lengths, "<u4")}
    return {"kind": "grid", "width": width, "height": height, **runs}


def pack_kinks(region_map: RegionMap, pack: Packer = packed) -> list[Any] | None:
    if not region_map.window.is_line:
        return None
    low, high = region_map.window.x
    return [pack((x - low) / (high - low), "<f8") for x in draw.kinks_of(region_map)]


def packed_size(region_map: RegionMap) -> float:
    """Estimates how many bytes a map adds to the page."""
    policy = region_map.policy
    n_bytes = region_map.n_regions * (50 + region_map.n_bits / 200 + 30 * policy.network.n_outputs)
    if trajectories := region_map.trajectories:
        n_values = sum(trajectories.states[rows].size for rows in trajectories.episodes(deterministic=True))
        n_bytes += 12 * min(n_values, _MOST_STATE_VALUES)
    return n_bytes + 6 * policy.n_parameters + 10_000


def pack_map(region_map: RegionMap, progress: Progress) -> Json:
    # A sampled map's regions are only as fine as its grid, so the page runs the network instead. The planes
    # need float64: in a deep zoom, two Q-values differ by less than float32's rounding.
    planes = packed(law_summary(region_map, progress).planes, "<f8") if region_map.polygons else None
    progress(1.0)
    return {
        **_pack_episodes(region_map),
        "epoch": region_map.epoch,
        "countText": count_text(region_map),
        "countIsExact": region_map.count_is_exact,
        "agreementText": printable(agreement_text(region_map)),
        "cellName": cell_name(region_map),
        "isLinear": region_map.cell_kind == "linear",
        "policy": pack_policy(region_map.policy),
        "patterns": packed(region_map.patterns, "u1"),
        "areas": packed(region_map.areas, "<f8"),
        "geometry": pack_geometry(region_map),
        "planes": planes,
        "kinks": pack_kinks(region_map),
    }
