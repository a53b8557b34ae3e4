"""See how a reinforcement-learning policy divides its state space.

The names listed here are the public surface. Each is imported on first use, so that importing
the package loads neither Numba, torch nor matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import DataError, FastRegionsError, LimitError, OutputError, PolicyError, SettingsError
from .version import __version__

if TYPE_CHECKING:
    from .batching.run import batch
    from .draw.comparison import plot_action_difference, plot_area_distributions
    from .draw.curves import plot_measure
    from .draw.maps import plot_map
    from .head import Head
    from .loading.load import load_policy
    from .loading.trajectory_files import load_trajectories
    from .mapping import count_regions, map_regions
    from .measure.comparison import compare
    from .measure.paths import trajectory_measures
    from .measure.regions import region_table
    from .measure.summary import summarize
    from .policy import Normalizer, Policy
    from .region_map import Polygons, RegionMap
    from .store.reader import MapFile, open_maps
    from .store.writer import save_maps
    from .trajectories import Trajectories, rollout
    from .window import Window

_MODULES = {
    "batching.run": ["batch"],
    "draw.comparison": ["plot_action_difference", "plot_area_distributions"],
    "draw.curves": ["plot_measure"],
    "draw.maps": ["plot_map"],
    "head": ["Head"],
    "loading.load": ["load_policy"],
    "loading.trajectory_files": ["load_trajectories"],
    "mapping": ["count_regions", "map_regions"],
    "measure.comparison": ["compare"],
    "measure.paths": ["trajectory_measures"],
    "measure.regions": ["region_table"],
    "measure.summary": ["summarize"],
    "policy": ["Normalizer", "Policy"],
    "region_map": ["Polygons", "RegionMap"],
    "store.reader": ["MapFile", "open_maps"],
    "store.writer": ["save_maps"],
    "trajectories": ["Trajectories", "rollout"],
    "window": ["Window"],
}

__all__ = [
    "DataError",
    "FastRegionsError",
    "Head",
    "LimitError",
    "MapFile",
    "Normalizer",
    "OutputError",
    "Policy",
    "PolicyError",
    "Polygons",
    "RegionMap",
    "SettingsError",
    "Trajectories",
    "Window",
    "__version__",
    "batch",
    "compare",
    "count_regions",
    "load_policy",
    "load_trajectories",
    "map_regions",
    "open_maps",
    "plot_action_difference",
    "plot_area_distributions",
    "plot_map",
    "plot_measure",
    "region_table",
    "rollout",
    "save_maps",
    "summarize",
    "trajectory_measures",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = getattr(import_module(f".{module}", __name__), name)
            return globals()[name]
    raise AttributeError(f"module 'fastregions' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
