"""Map a policy while it trains, from a user's own loop or from Stable-Baselines3."""

import json
import math
import os
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .. import mapping
from ..errors import OtherSettingsError, OutputError, SettingsError
from ..loading.load import announce_assumptions, load
from ..mapping.request import Resolution, choose_method
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..space.window import Window
from ..store.growing_file import GrowingFile
from ..store.reader import open_maps
from ..store.writer import MapHeader, deflate_array
from ..support.atomic import claim, refuse_existing
from ..support.option_tables import checked_number, fill_table
from ..support.threads import thread_count
from .map_options import MapOptions


class MapRecorder:
    """Adds a map to a file at each epoch of your own training loop. Use it in a `with` block, or `close` it.

    The file is whole after every `add`, and may be read meanwhile.

    Args:
        path: The map file.
        window: The states to map. By default, the first policy's own window.
        resolution: Pixels a side, or (width, height), or None for polygons alone.
        unit: "epoch", or "step" if the numbers are time steps.
        append: Add to the file if it exists, as after a restart.
        force: Replace the file if it exists.
        threads: By default, all cores.
        options: Any flag of `fastregions map`, such as `env`, `phase_plane` or `head`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        window: Window | None = None,
        resolution: Resolution = 512,
        *,
        unit: str = "epoch",
        append: bool = False,
        force: bool = False,
        threads: int | None = None,
        **options: Any,
    ) -> None:
        if unit not in ("epoch", "step") or not isinstance(window, Window | None):
            raise SettingsError(
                'unit must be "epoch" or "step", and window a Window such as Window((-1, 1), (-1, 1)).'
            )
        self._options = fill_table(MapOptions, dict(options, window=window, resolution=resolution))
        self._path = Path(path)
        self._unit = unit
        self._threads = thread_count(threads)
        self._settings = self._options.settings()
        self._method: str | None = None  # It is chosen at the first `add`, so its notices are given once.
        self._file: GrowingFile | None = None
        with ExitStack() as stack:
            stack.enter_context(claim(self._path))
            if self._path.is_file() and not (force or append):
                remedy = "Use append=True to add to it, or force=True to replace it."
                raise OutputError("it exists already.", source=self._path, remedy=remedy)
            refuse_existing(self._path, force=True)
            if append and not force and self._path.exists():
                self._start_file(self._stored_window(), exists=True)
            self._claim: ExitStack | None = stack.pop_all()  # held until `close`

    def _stored_window(self) -> Window:
        """The window of the file that is being added to, which must have the same settings."""
        with open_maps(self._path) as maps:
            names = maps.settings.keys() | self._settings.keys()
            changed = sorted(name for name in names if maps.settings.get(name) != self._settings.get(name))
            if changed:
                cause = f"it was made with other settings ({', '.join(changed)})."
                remedy = "Give the same to add to it, or force=True to replace it."
                raise OtherSettingsError(cause, source=self._path, remedy=remedy)
            return maps.window

    def _start_file(self, window: Window, exists: bool) -> GrowingFile:
        header = MapHeader(window, self._options.size, json.dumps(self._settings))
        self._file = GrowingFile(self._path, header, exists)
        return self._file

    def add(self, source: Any, epoch: int) -> RegionMap:
        """Map a policy as it is now, and store the map.

        The policy's mode and gradients, and all random streams, are left alone.

        Args:
            source: A `torch.nn.Module`, a Stable-Baselines3 model, a `Policy`, or anything else for
                `load_policy`.
            epoch: A whole number from 0. An earlier map with this epoch is replaced.

        Returns:
            The map, in memory.
        """
        if self._claim is None:
            raise SettingsError("its recorder is closed. Make another, with append=True.", source=self._path)
        options = self._options
        policy = self._policy_of(source, checked_number("epoch", epoch, 0, math.inf))
        file = self._file or self._start_file(options.window_for(policy), exists=False)
        window = file.header.window
        if self._method is None:
            announce_assumptions(policy)
            self._method = choose_method(policy, window, options.method, options.size)
        limits = {"threads": self._threads, "max_regions": options.max_regions, "max_side": options.max_side}
        region_map = mapping.map_regions(policy, window, options.size, self._method, **limits)
        region_map.trajectories = options.episodes_of(policy)
        bands = list(deflate_array(region_map.labels, self._threads)) if options.size else []
        # The file writes each map a second time later, so it gets a copy that the caller can't reassign.
        file.add(replace(region_map), bands)
        return region_map

    def _policy_of(self, source: Any, epoch: int) -> Policy:
        policy = source if isinstance(source, Policy) else load(source, self._options.load)
        policy = self._options.with_env_and_names(policy)
        seed = getattr(source, "seed", None)  # A Stable-Baselines3 model has one.
        if type(seed) is not int:
            seed = policy.info.seed
        return replace(policy, info=replace(policy.info, epoch=epoch, unit=self._unit, seed=seed))

    def close(self) -> None:
        """Finish the file, and let other writers have it."""
        if self._claim is None:
            return
        with self._claim:
            self._claim = None
            if self._file:
                self._file.close()

    def __enter__(self) -> "MapRecorder":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def sb3_callback(
    path: str | os.PathLike[str], every: int = 2048, resolution: Resolution = 512, **options: Any
) -> Any:
    """Record maps while a Stable-Baselines3 model learns.

    It also logs the count `regions/count` and the picture `regions/map`.

    Args:
        path: The map file. Its epochs are time steps.
        every: Time steps between maps. There is one at the start and at the end too.
        resolution, options: As for `MapRecorder`, such as `window`, `env` or `force`.

    Returns:
        A callback for `model.learn`.
    """
    if find_spec("stable_baselines3") is None:
        raise SettingsError(
            "sb3_callback needs Stable-Baselines3. Install it, or use MapRecorder in your own loop."
        )
    from .sb3_map_callback import MapCallback  # noqa: PLC0415 (the door to Stable-Baselines3)

    recorder = partial(MapRecorder, path, resolution=resolution, unit="step", **options)
    recorder().close()  # This refuses bad options now, and not once training has begun.
    last_stored = 0
    if Path(path).exists() and not options.get("force"):
        with open_maps(path) as maps:
            last_stored = maps.epochs[-1]
    return MapCallback(recorder, checked_number("every", every, 1, math.inf), last_stored)
