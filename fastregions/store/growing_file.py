"""A map file that gains an epoch at a time at constant cost, and is whole at every moment.

There are two copies. The hidden one catches up, takes the new epoch, and is renamed into place; the one
that it replaces becomes the hidden one. If a reader still holds that, it is left to the reader, and copied
anew.
"""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from ..regions.region_map import RegionMap
from ..space.window import Window
from ..support.arrays import Band
from ..support.atomic import beside
from .writer import MapWriter

if sys.platform != "win32":
    import fcntl

_Epoch = tuple[RegionMap, list[Band]]


class _Appender(MapWriter):
    is_last = False

    def _start_from(self, base: Path) -> None:
        if base == self.path:
            super()._start_from(base)
        else:
            os.replace(base, self._temporary)

    def _finish(self) -> None:
        if self.is_last:  # this takes longer the more epochs there are
            super()._finish()

    def _snapshot(self) -> None:
        self._next_snapshot = math.inf


class GrowingFile:
    """Hold `claim(path)` around it. If `exists`, it adds to the file that is there."""

    def __init__(
        self, path: Path, window: Window, size: tuple[int, int] | None, settings: str, exists: bool
    ) -> None:
        self.path, self.window = path, window
        self._size, self._settings, self._exists = size, settings, exists
        self._spare = beside(path, "00000000.tmp")  # named as a leftover, should we be killed
        self._missing: list[_Epoch] | None = None  # from the spare; None if it can't be used

    def _spare_is_ours(self) -> bool:
        """HDF5's readers hold a shared lock."""
        if sys.platform != "win32":
            with suppress(OSError), self._spare.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return os.fstat(file.fileno()).st_nlink == 1
        return False

    def _update(self, epochs: list[_Epoch], is_last: bool) -> None:
        missing, self._missing = self._missing if self._spare_is_ours() else None, None
        base = self._spare if missing is not None else self.path if self._exists else None
        with _Appender(self.path, self.window, self._size, self._settings, base) as writer:
            writer.is_last = is_last
            for region_map, bands in (missing or []) + epochs:
                writer.write(region_map, bands)
            self._spare.unlink(missing_ok=True)
            if self._exists and not is_last:
                with suppress(OSError):  # with no hard links, each epoch costs a copy
                    os.link(self.path.resolve(), self._spare)
        self._missing, self._exists = epochs, True

    def add(self, region_map: RegionMap, bands: list[Band]) -> None:
        self._update([(region_map, bands)], is_last=False)

    def close(self) -> None:
        try:
            if self._missing:
                self._update([], is_last=True)
        finally:
            self._spare.unlink(missing_ok=True)
