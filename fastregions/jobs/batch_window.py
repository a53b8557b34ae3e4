"""Choose the one window that --same-window gives to all the runs of a batch."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import FastRegionsError, SettingsError
from ..loading.load import load
from ..policy.policy import Policy
from ..space.window import Range, Window, describe_window, range_around, require_fit
from ..store.reader import open_maps
from ..support.notices import no_notices
from .map_options import MapOptions

_log = logging.getLogger("fastregions")


def earlier_window(folder: Path, options: MapOptions) -> Window | None:
    """The window of the batch that is being resumed, so that adding a policy changes no finished map."""
    for path in sorted(folder.rglob("[!.]*.h5")):
        with suppress(FastRegionsError), open_maps(path) as maps:
            if maps.settings == options.settings(same_window=True):
                return maps.window
    return None


def shared_window(runs: Iterable[Sequence[Path]], options: MapOptions) -> Window | None:
    """The first run's plane, with ranges that hold those of all runs. None if no checkpoint can be read."""
    shared = None
    errors = []
    with no_notices():
        for sources in runs:
            policy = _last_policy(sources, options)
            if policy is None:
                continue
            try:
                if shared is None:
                    shared, _ = options.window_and_note(policy)
                else:
                    window = _on_plane_of(shared, policy, options)
                    shared = replace(shared, x=_hull(shared.x, window.x), y=_hull(shared.y, window.y))
            except FastRegionsError as error:
                errors.append(SettingsError(error, source=policy.info.source))
    if shared:
        _log.info("Window for all: %s.", describe_window(shared))
    elif errors:
        raise errors[0]
    return shared


def _on_plane_of(shared: Window, policy: Policy, options: MapOptions) -> Window:
    """The window that this policy would get on the plane of `shared`."""
    request = options.plane
    if request.principal:
        require_fit(shared, policy.state_dim)
        x, y = shared.x, shared.y
        if visits := options.visits_of(options.with_env_and_names(policy)):
            x, y = map(range_around, shared.project(visits.states).T)
        return replace(shared, x=request.x or x, y=request.y or y)
    if not request.window:
        is_surface = request.observe or request.phase_plane
        request = replace(request, at=shared.at, axes=None if is_surface else shared.axes)
    window, _ = replace(options, plane=request).window_and_note(policy)
    return window


def _last_policy(sources: Sequence[Path], options: MapOptions) -> Policy | None:
    """The last checkpoint of a run that can be loaded."""
    for source in reversed(sources):
        with suppress(FastRegionsError):
            return load(source, replace(options.load, check=None))
    return None


def _hull(first: Range, second: Range) -> Range:
    return min(first[0], second[0]), max(first[1], second[1])
