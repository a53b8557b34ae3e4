"""Statistics as pandas DataFrames."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, SettingsError
from ..loading.names import natural_order
from ..measure.measure_table import MEASURES
from ..measure.region_columns import region_table
from ..measure.summary import summarize
from ..regions.region_map import RegionMap
from ..store.reader import MapFile, as_map

_ONE_SOURCE = (str, os.PathLike, MapFile)


def paths_of(files: Any) -> list[Path]:
    """Of map files, paths, globs, and folders with map files under them."""
    paths = []
    for each in files if isinstance(files, Iterable) and not isinstance(files, _ONE_SOURCE) else [files]:
        if not isinstance(each, _ONE_SOURCE):
            raise SettingsError(
                f"expected map files, their paths, a folder or a glob, not a {type(each).__name__}. "
                "For a map in memory, summarize(m) gives its statistics, and m.to_dataframe() its regions."
            )
        path = each.path if isinstance(each, MapFile) else Path(each)
        found = (
            [path]
            if path.is_file()
            else path.rglob("[!.]*.h5")
            if path.is_dir()
            else map(Path, glob.glob(str(path), recursive=True))
        )
        if not (matches := sorted(found, key=lambda match: natural_order(str(match)))):
            raise DataError(
                f"{path}: no map file is there. Give files, a folder, or a glob such as 'run/*/maps.h5'."
            )
        paths += matches
    return paths


def to_dataframe(files: Any, *, quick: bool = False) -> pd.DataFrame:
    """The statistics of one map file or many, such as a run's seeds.

    Args:
        files: A map file, a path, a folder or a glob; or a list of those.
        quick: As for `summarize`.

    Returns:
        A pandas DataFrame with a row per file and epoch: `file`, `seed`, `epoch` and every measure.
    """
    rows = []
    for path in paths_of(files):
        with MapFile(path) as maps:
            run = {"file": str(path), "seed": as_map(maps).policy.info.seed}
            rows += [run | row for row in summarize(maps, quick=quick)]
    frame = pd.DataFrame(rows)
    return frame.astype({name: float for name in MEASURES if frame[name].dtype == object})


def region_frame(region_map: RegionMap) -> pd.DataFrame:
    columns = {
        "_".join([name, *map(str, index)]): values[:, *index]
        for name, values in region_table(region_map).items()
        for index in np.ndindex(values.shape[1:])
    }
    return pd.DataFrame(columns)


def to_xarray(files: Any) -> Any:
    """The label grids of one map file or many, which stay on disk until they are used. It needs xarray.

    Args:
        files: As for `to_dataframe`. Many must share their window and grid.

    Returns:
        An xarray Dataset of `labels` (epoch, y, x) and `n_regions` (epoch,). Many files add a first
        dimension, `file`, and keep the epochs that all of them have.
    """
    from .xarray_labels import dataset_of  # noqa: PLC0415 (xarray is optional)

    paths = paths_of(files)
    is_one = isinstance(files, MapFile) or (isinstance(files, str | os.PathLike) and Path(files).is_file())
    return dataset_of(paths, many=not is_one)
