"""Find Orbax checkpoints, which are folders, and the files that they are made of.

A folder holds one tree of arrays. Or it is a step of a CheckpointManager, with a subfolder for each *item*.
"""

import os
import re
from pathlib import Path

# Any of these shows that a folder holds a tree, or items.
_MARKERS = ("_METADATA", "_CHECKPOINT_METADATA", "manifest.ocdbt", "default/_METADATA", "default/checkpoint")
_OWN_FILE = re.compile(r"_METADATA|manifest\.ocdbt|checkpoint|metadata|(\w+_network_)?config\.json")


def is_orbax_folder(path: Path) -> bool:
    if not os.path.isdir(path):
        return False
    if any(os.path.isfile(path / name) for name in _MARKERS):
        return True
    # Early versions wrote the tree's structure as msgpack, beside a zarr folder for each array.
    return os.path.isfile(path / "checkpoint") and any(path.glob("*/.zarray"))


def is_unfinished(folder: Path) -> bool:
    """Orbax writes under a temporary name, and renames the folder when it is whole."""
    return ".orbax-checkpoint-tmp" in folder.name


def step_folder(folder: Path) -> Path:
    """Returns the folder whose name has the step: this one or, for an item, the one around it."""
    folder = Path(os.path.abspath(folder))
    return folder.parent if is_orbax_folder(folder.parent) else folder


def orbax_files(folder: Path) -> list[Path]:
    """Returns the files that are read, in order. Links to folders aren't followed."""
    files = []
    for holder, _, names in os.walk(folder):
        is_top = holder == os.fspath(folder)  # Users keep files of their own there, such as a map.
        files += [Path(holder, name) for name in names if not is_top or _OWN_FILE.fullmatch(name)]
    return sorted(path for path in files if path.is_file() and path.name != ".DS_Store")
