"""Statistics as pandas DataFrames."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, SettingsError
from ..loading.file_names import natural_order
from ..measure.measure_table import MEASURES
from ..measure.region_columns import region_table
from ..measure.summary import summarize
from ..regions.region_map import RegionMap
from ..store.reader import MapFile, as_map

_ONE_SOURCE = (str, os.PathLike, MapFile)


def paths_of(files: Any) -> list[Path]:
    """The map files that `files` names. Each entry is an open map file, a path, a folder or a glob."""
    if isinstance(files, _ONE_SOURCE) or not isinstance(files, Iterable):
        files = [files]
    return [path for entry in files for path in _matches(entry)]


def _matches(entry: Any) -> list[Path]:
    if not isinstance(entry, _ONE_SOURCE):
        raise SettingsError(
            f"expected map files, their paths, a folder or a glob, not a {type(entry).__name__}. "
            "For a map in memory, summarize(m) gives its statistics, and m.to_dataframe() its regions."
        )
    path = entry.path if isinstance(entry, MapFile) else Path(entry)
    if path.is_file():
        return [path]
    names = map(str, path.rglob("[!.]*.h5")) if path.is_dir() else glob.glob(str(path), recursive=True)
    matches = [Path(name) for name in sorted(names, key=natural_order)]
    if not matches:
        raise DataError(
            f"{path}: no map file is there. Give files, a folder, or a glob such as 'run/*/maps.h5'."
        )
    return matches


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
    # A measure that applies to no epoch is a column of None, which should be NaN like any other gap.
    return frame.astype({name: float for name in MEASURES if frame[name].dtype == object})


def region_frame(region_map: RegionMap) -> pd.DataFrame:
    """`region_table` with a column for each entry of K and b, such as `K_0_1`."""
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
