"""Write a control law for other programs: half-spaces, GeoJSON, or C."""

import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SettingsError
from ..policy.head import squashed_range
from ..regions.shared_corners import Welded, feature_collection, half_planes, welded
from ..support.atomic import claim, refuse_existing, write_file
from .c_source import c_source
from .law import ControlLaw, piece_columns, piece_rows

SUFFIXES = (".json", ".npz", ".geojson", ".c")


def export_law(law: ControlLaw, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a control law. docs/control.md gives the layouts.

    Args:
        law: From `control_law`.
        path: Its suffix picks the format: .json, .npz, .geojson or .c.
        force: Replace the file if it exists.
    """
    path = Path(path)
    if not isinstance(law, ControlLaw) or (suffix := path.suffix.lower()) not in SUFFIXES:
        raise SettingsError(
            f"export_law takes the result of control_law, and a path that ends in {', '.join(SUFFIXES)}."
        )
    with claim(path):
        refuse_existing(path, force)
        outlines = welded(law.polygons, law.window)
        if suffix == ".c":
            write_file(path, c_source(law, outlines, path.stem))
        else:
            write_file(
                path, (_npz if suffix == ".npz" else _json if suffix == ".json" else _geojson)(law, outlines)
            )


def _facts(law: ControlLaw) -> dict[str, Any]:
    """What the pieces share."""
    (origin, basis), head = law.window.plane(), law.policy.head
    facts = {
        "x": law.window.x,
        "y": law.window.y,
        "origin": origin.tolist(),
        "basis": basis.tolist(),
        "head": head.kind,
    }
    if head.kind in ("tanh", "beta"):
        low, high = squashed_range(head)
        facts |= {"low": low.tolist(), "high": high.tolist(), "mean_clip": head.mean_clip}
    return {name: value for name, value in facts.items() if value is not None}


def _json(law: ControlLaw, outlines: Welded) -> str:
    planes = np.split(half_planes(outlines.polygons), outlines.polygons.offsets[1:-1])
    pieces = [
        {"H": own[:, :2].tolist(), "h": own[:, 2].tolist(), "vertices": outlines.polygons[piece].tolist()}
        | row
        for piece, (own, row) in enumerate(zip(planes, piece_rows(law, outlines.kept)))
    ]
    return json.dumps(_facts(law) | {"pieces": pieces}) + "\n"


def _npz(law: ControlLaw, outlines: Welded) -> bytes:
    planes, polygons, file = half_planes(outlines.polygons), outlines.polygons, io.BytesIO()
    edges = {
        "H": planes[:, :2],
        "h": planes[:, 2],
        "vertices": polygons.vertices,
        "offsets": polygons.offsets,
    }
    arrays: dict[str, Any] = _facts(law) | edges | piece_columns(law, outlines.kept)
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def _geojson(law: ControlLaw, outlines: Welded) -> str:
    return json.dumps(feature_collection(outlines.polygons, piece_rows(law, outlines.kept))) + "\n"
