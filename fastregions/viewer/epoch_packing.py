"""Packs each epoch of a run for the page, apart from its closed loop. No epoch depends on another."""

from pathlib import Path
from typing import NamedTuple

from ..draw.captions import stage_text
from ..draw.style import MapStyle
from ..errors import DataError
from ..measure.measure_table import MEASURES
from ..measure.measured_epoch import MeasuredEpoch, Subject
from ..measure.summary import measured
from ..regions.region_map import RegionMap
from ..store.reader import open_maps
from ..support.progress import Progress, unwatched
from .color_scales import ScaleNote, colors_of
from .page_data import Json, pack_map

# A measure with a meaning gets a curve. The other three are shown only for a single map.
SHOWN_MEASURES = [name for name, measure in MEASURES.items() if measure.meaning]
SHOWN_MEASURES += ["n_sampled_regions", "dead_units", "always_on_units"]


class PackedEpoch(NamedTuple):
    map: Json
    measures: Json
    scale_notes: list[ScaleNote]
    env: str | None


class EpochPacker(NamedTuple):
    """What is the same for all the epochs of a run."""

    style: MapStyle
    n_shown: int
    n_stored: int  # the epochs in its file

    def pack(self, region_map: RegionMap, progress: Progress) -> PackedEpoch:
        packed_map = pack_map(region_map, progress)
        packed_map["stage"] = stage_text(region_map, self.n_stored)
        grid_side = 64 if self.n_shown <= 4 else 24  # Many epochs find a scale's ends between them.
        packed_map["storedColors"], notes = colors_of(region_map, self.style, grid_side)
        to_measure = MeasuredEpoch(Subject.of_map(region_map), previous=None, paths=None)
        measures = {name: measured(to_measure, name) for name in SHOWN_MEASURES}
        return PackedEpoch(packed_map, measures, notes, region_map.policy.info.env)


class PackingTask(NamedTuple):
    """Some epochs for another process to pack. It opens the file for itself."""

    packer: EpochPacker
    path: Path
    provenance: dict[str, str]
    epochs: list[int]

    def run(self, threads: int) -> list[PackedEpoch]:
        with open_maps(self.path) as maps:
            if maps.provenance != self.provenance:
                raise DataError("it has been replaced.", source=self.path)
            return [self.packer.pack(maps[epoch], unwatched) for epoch in self.epochs]
