"""What an earlier attempt left of a map file, and whether it still applies."""

import hashlib
import json
from collections.abc import Set
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import DataError, OutputError
from ..policy.policy import Policy
from ..policy.record import to_record
from ..regions.region_map import RegionMap
from ..space.window import Window
from ..store.reader import open_maps
from ..store.writer import snapshot_of

COUNTS = ("method", "cell_kind", "n_regions", "n_sampled_regions")


class EarlierEpoch(NamedTuple):
    fingerprint: str
    counts: dict[str, Any]


class EarlierFile(NamedTuple):
    path: Path
    window: Window
    epochs: dict[int, EarlierEpoch]


def fingerprint(policy: Policy) -> str:
    """Changes with the checkpoint's content, and with that of any file read beside it."""
    record = to_record(policy)
    facts = json.loads(record.description) | {"evidence": None}
    for name in ("assumptions", "unit"):  # like the evidence, they are only words
        facts.pop(name, None)
    digest = hashlib.sha256(f"{policy.info.sha256} {facts}".encode())
    for values in record.arrays.values():
        digest.update(values.tobytes())
    return digest.hexdigest()


def counts_of(region_map: RegionMap) -> dict[str, Any]:
    return {name: getattr(region_map, name) for name in COUNTS}


def starting_point(
    output: Path, settings: dict[str, Any], wanted: Set[int], force: bool
) -> EarlierFile | None:
    """The snapshot of an unfinished attempt if it fits, else the finished file unless `force` discards it."""
    finished = None
    if output.exists() and not force and (finished := _read(output, settings)) is None:
        raise OutputError(f"{output}: it was made with other settings. Use --force to replace it.")
    try:
        snapshot = _read(snapshot_of(output), settings)
    except DataError:
        return finished
    kept = set(finished.epochs if finished else ())
    # One with other epochs was left by a command with other checkpoints.
    return snapshot if snapshot and kept <= set(snapshot.epochs) <= kept | wanted else finished


def _read(path: Path, settings: dict[str, Any]) -> EarlierFile | None:
    with open_maps(path) as maps:
        if maps.settings != settings:
            return None
        stored = (maps[epoch] for epoch in maps)
        return EarlierFile(
            path,
            maps.window,
            {each.epoch: EarlierEpoch(each.fingerprint, counts_of(each)) for each in stored},
        )
