"""A map and its policy as JSON for the page. Arrays are deflated, and the page inflates them on demand."""

import base64
import zlib
from typing import Any

import numpy as np

from ..draw.captions import cell_name, count_text, trajectory_name
from ..draw.raster import label_image
from ..measure.law_summaries import law_summary
from ..policy.head import ARRAY_FIELDS
from ..policy.network import Network, Step
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..space.expressions import Expression
from ..space.window import Window, curved_surface, in_unit_square, lies_on, projected_path
from ..support.progress import Progress

_MOST_SAMPLED_SIDE = 2048
_MOST_STATE_VALUES = 1 << 19  # of a map's episodes. Later steps are drawn, but can't be stepped through
Json = dict[str, Any]


def packed(values: Any, dtype: str) -> Json:
    raw = np.ascontiguousarray(values, dtype).tobytes()
    data = zlib.compress(raw, 6 if len(raw) < 1 << 22 else 2)
    return {"type": dtype, "data": base64.b64encode(data).decode()}


def _numbers(values: Any) -> Json | list[float]:
    """At full precision, but at half the size if they were trained in float32."""
    values = np.ravel(values).astype(float)
    if len(values) < 4 and np.isfinite(values).all():
        return list(values.tolist())
    with np.errstate(over="ignore"):
        return packed(values, "<f4" if (values.astype(np.float32) == values).all() else "<f8")


def _step(network: Network, number: int, step: Step) -> Json:
    terms = [[source, None if weight is None else _numbers(weight)] for source, weight in step.terms]
    entry = {"makes": number, "terms": terms, "bias": _numbers(step.bias)}
    if norm := step.norm:
        entry["norm"] = vars(norm) | {"gain": _numbers(norm.gain), "shift": _numbers(norm.shift)}
    if activation := step.activation:
        entry["activation"] = {
            "name": activation.name,
            "parameters": list(map(_numbers, activation.arguments)),
            "hinges": [
                hinge._replace(at=_numbers(hinge.at), leak=_numbers(hinge.leak))._asdict()
                for hinge in activation.hinges
            ],
            "passes": activation.kind.passes,
            "firstBit": network.bit_ranges[number].start,
        }
    return entry


def pack_policy(policy: Policy) -> Json:
    head, normalizer, network = policy.head, policy.normalizer, policy.network
    arrays = {name: _numbers(values) for name in ARRAY_FIELDS if (values := getattr(head, name)) is not None}
    return {
        "mean": _numbers(normalizer.mean if normalizer else np.zeros(policy.state_dim)),
        "std": _numbers(normalizer.std if normalizer else np.ones(policy.state_dim)),
        "steps": [_step(network, number, step) for number, step in network.order],
        "nBits": network.n_bits,
        "head": {"kind": head.kind, "mean_clip": head.mean_clip, "groups": head.groups} | arrays,
    }


def pack_states(window: Window) -> list[Any]:
    """Each value of the state as a tree: a number, "x", "y", or [operation, *operands]."""

    def tree(part: Expression, *operands: Any) -> Any:
        return [part.operation, *operands] if operands else _leaf(part)

    if surface := curved_surface(window):
        own = surface.expressions
        return [own[axis].fold(tree) if axis in own else value for axis, value in enumerate(surface.held)]
    origin, basis = window.plane()
    return [
        ["add", ["add", value, ["multiply", "x", by_x]], ["multiply", "y", by_y]] if by_x or by_y else value
        for value, by_x, by_y in np.vstack([origin, basis]).T.tolist()
    ]


def _leaf(part: Expression) -> Any:
    return float(np.nan_to_num(part.number)) if part.operation == "number" else part.operation


def pack_projection(window: Window) -> Json | None:
    """For a flat window: a state's (u, v) is `rows @ state + offset`."""
    if curved_surface(window):
        return None
    origin, basis = window.plane()
    rows = np.linalg.pinv(basis).T / np.ptp([window.x, window.y], axis=1)[:, None]
    return {"rows": rows.tolist(), "offset": in_unit_square(window.project([0 * origin]), window)[0].tolist()}


def _episodes(region_map: RegionMap) -> Json:
    """Each has `points` only if the page can't project its states."""
    window, played, episodes = region_map.window, region_map.trajectories, []
    if played is None:
        return {"episodes": []}
    room = _MOST_STATE_VALUES // region_map.policy.state_dim
    for rows in played.episodes(deterministic=True):
        states = played.states[rows]
        kept, room = states[:room], max(0, room - len(states))
        episodes.append({"length": len(states), "states": _numbers(kept)})
        if played.rewards is not None:
            episodes[-1]["rewards"] = packed(played.rewards[rows][: len(kept)], "<f4")
        if len(kept) < len(states) or curved_surface(window):
            points = in_unit_square(projected_path(window, states), window)
            episodes[-1]["points"] = packed(points, "<f4" if len(kept) < len(states) else "<f8")
    return {
        "episodes": episodes,
        "pathName": trajectory_name(region_map),
        "projected": not lies_on(window, played.states),
    }


def _outlines(region_map: RegionMap) -> Json:
    if polygons := region_map.polygons:
        vertices = np.round(in_unit_square(polygons.vertices, region_map.window) * (2**32 - 1))
        return {"vertices": packed(vertices, "<u4"), "offsets": packed(polygons.offsets, "<u4")}
    height, width = (min(side, _MOST_SAMPLED_SIDE) for side in region_map.labels.shape)
    labels = label_image(region_map, region_map.window, width, height).ravel()
    starts = np.r_[0, np.flatnonzero(labels[1:] != labels[:-1]) + 1]
    runs = {
        "labels": packed(labels[starts], "<u4"),
        "lengths": packed(np.diff(np.r_[starts, labels.size]), "<u4"),
    }
    return {"grid": {"width": width, "height": height} | runs}


def packed_size(region_map: RegionMap) -> float:
    """Roughly, in bytes."""
    per_region = 50 + region_map.n_bits / 200 + 14 * region_map.policy.network.n_outputs
    played = region_map.trajectories
    values = sum(played.states[rows].size for rows in played.episodes(deterministic=True)) if played else 0
    numbers = 6 * region_map.policy.n_parameters + 12 * min(values, _MOST_STATE_VALUES)
    return region_map.n_regions * per_region + numbers + 10_000


def pack_map(region_map: RegionMap, progress: Progress) -> Json:
    # A sampled map's regions are only as fine as its grid, so the page runs the network instead.
    planes = law_summary(region_map, progress).planes if region_map.polygons else None
    progress(1.0)
    return {
        **_outlines(region_map),
        **_episodes(region_map),
        "epoch": region_map.epoch,
        "count": count_text(region_map),
        "cell": cell_name(region_map),
        "linear": region_map.cell_kind == "linear",
        "policy": pack_policy(region_map.policy),
        "patterns": packed(region_map.patterns, "u1"),
        "areas": packed(region_map.areas, "<f8"),
        "planes": None if planes is None else packed(planes, "<f4"),
    }
