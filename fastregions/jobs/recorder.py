"""Map a policy while it trains."""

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
from ..errors import OutputError, SettingsError
from ..loading.load import announce_assumptions, load
from ..mapping.request import Resolution, choose_method
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..space.window import Window
from ..store.chunks import deflate_array
from ..store.growing_file import GrowingFile
from ..store.reader import open_maps
from ..support.atomic import claim, refuse_existing
from ..support.option_tables import checked_number, fill_table, table_fields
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
        if unknown := options.keys() - {entry.name for entry in table_fields(MapOptions)}:
            raise SettingsError(
                f"there is no option {', '.join(sorted(unknown))}. See help(fastregions.MapRecorder)."
            )
        if unit not in ("epoch", "step") or not isinstance(window, Window | None):
            raise SettingsError(
                'unit must be "epoch" or "step", and window a Window such as Window((-1, 1), (-1, 1)).'
            )
        self._options = fill_table(MapOptions, options | {"window": window, "resolution": resolution})
        self._path, self._unit, self._threads = Path(path), unit, thread_count(threads)
        self._settings, self._method = json.dumps(self._options.settings()), ""
        self._file: GrowingFile | None = None
        with ExitStack() as stack:
            stack.enter_context(claim(self._path))
            if self._path.is_file() and not (force or append):
                raise OutputError(
                    f"{self._path}: it exists already. Use append=True to add to it, "
                    "or force=True to replace it."
                )
            refuse_existing(self._path, force=True)
            if append and not force and self._path.exists():
                self._file = self._continued()
            self._held: ExitStack | None = stack.pop_all()

    def _continued(self) -> GrowingFile:
        with open_maps(self._path) as maps:
            before, now = maps.settings, self._options.settings()
            if changed := sorted(name for name in before | now if before.get(name) != now.get(name)):
                raise OutputError(
                    f"{self._path}: it was made with other settings ({', '.join(changed)}). "
                    "Give the same to add to it, or force=True to replace it."
                )
            return GrowingFile(self._path, maps.window, maps.resolution, self._settings, exists=True)

    def add(self, source: Any, epoch: int) -> RegionMap:
        """Map a policy as it is now, and store it. Its mode, its gradients and all random streams are left
        alone.

        Args:
            source: A `torch.nn.Module`, a Stable-Baselines3 model, a `Policy`, or anything else for
                `load_policy`.
            epoch: A whole number from 0. A map that has it already is replaced.

        Returns:
            The map, in memory.
        """
        if self._held is None:
            raise SettingsError(f"{self._path}: its recorder is closed. Make another, with append=True.")
        options, epoch = self._options, checked_number("epoch", epoch, 0, math.inf)
        policy = options.described(source if isinstance(source, Policy) else load(source, options.load))
        seed = own if type(own := getattr(source, "seed", None)) is int else policy.info.seed
        policy = replace(policy, info=replace(policy.info, epoch=epoch, unit=self._unit, seed=seed))
        if self._file is None:
            self._file = GrowingFile(
                self._path, options.window_for(policy), options.size, self._settings, exists=False
            )
        if not self._method:  # so that its notices are given once
            announce_assumptions(policy)
            self._method = choose_method(policy, self._file.window, options.method, options.size)
        limits = {"threads": self._threads, "max_regions": options.max_regions, "max_side": options.max_side}
        region_map = mapping.map_regions(policy, self._file.window, options.size, self._method, **limits)
        stored = replace(region_map, trajectories=options.episodes_of(policy))
        region_map.trajectories = stored.trajectories
        self._file.add(stored, list(deflate_array(stored.labels, self._threads)) if options.size else [])
        return region_map

    def close(self) -> None:
        """Finish the file, and let other writers have it."""
        held, self._held = self._held, None
        if held:
            with held:
                if self._file:
                    self._file.close()

    def __enter__(self) -> "MapRecorder":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def sb3_callback(
    path: str | os.PathLike[str], every: int = 2048, resolution: Resolution = 512, **options: Any
) -> Any:
    """Record maps while a Stable-Baselines3 model learns, and log `regions/count` and the picture
    `regions/map`.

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
    recorder().close()  # refuse what is wrong now, rather than once training has begun
    last_stored = 0
    if Path(path).exists() and not options.get("force"):
        with open_maps(path) as maps:
            last_stored = maps.epochs[-1]
    return MapCallback(recorder, checked_number("every", every, 1, math.inf), last_stored)
