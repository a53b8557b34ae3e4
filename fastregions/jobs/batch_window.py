"""One window for all the runs of a batch."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import FastRegionsError, SettingsError
from ..loading.load import load
from ..policy.policy import Policy
from ..space.choice import describe_window
from ..space.window import Range, Window, range_around, require_fit
from ..store.reader import open_maps
from ..support.notices import no_notices
from .map_options import MapOptions

_log = logging.getLogger("fastregions")


def earlier_window(folder: Path, options: MapOptions) -> Window | None:
    """That of a batch which is being resumed, so that adding a policy changes no finished map."""
    for path in sorted(folder.rglob("[!.]*.h5")):
        with suppress(FastRegionsError), open_maps(path) as maps:
            if maps.settings == options.settings() | {"same_window": True}:
                return maps.window
    return None


def shared_window(runs: Iterable[Sequence[Path]], options: MapOptions) -> Window | None:
    """The first run's plane, with ranges that hold those of all. None if no checkpoint can be read."""
    shared, faults = None, []
    with no_notices():
        for policy in filter(None, (_last_policy(sources, options) for sources in runs)):
            try:
                own = _on_plane_of(shared, policy, options) if shared else options.window_and_note(policy)[0]
            except FastRegionsError as error:
                faults.append(f"{policy.info.source}: {error}")
                continue
            shared = replace(shared, x=_hull(shared.x, own.x), y=_hull(shared.y, own.y)) if shared else own
    if shared:
        _log.info("Window for all: %s.", describe_window(shared))
    elif faults:
        raise SettingsError(faults[0])
    return shared


def _on_plane_of(shared: Window, policy: Policy, options: MapOptions) -> Window:
    """With the ranges that this policy would get there."""
    request = options.plane
    if request.principal:
        require_fit(shared, policy.state_dim)
        visits = options.visits_of(options.described(policy))
        x, y = map(range_around, shared.project(visits.states).T) if visits else (shared.x, shared.y)
        return replace(shared, x=request.x or x, y=request.y or y)
    if not request.window:
        request = replace(
            request, at=shared.at, axes=None if request.observe or request.phase_plane else shared.axes
        )
    return replace(options, plane=request).window_and_note(policy)[0]


def _last_policy(sources: Sequence[Path], options: MapOptions) -> Policy | None:
    for source in reversed(sources):
        with suppress(FastRegionsError):
            return load(source, replace(options.load, check=None))
    return None


def _hull(first: Range, second: Range) -> Range:
    return min(first[0], second[0]), max(first[1], second[1])
