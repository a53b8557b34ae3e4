"""The large inputs of the benchmarks: `python benchmarks/inputs.py FOLDER` writes one file of each kind.

An earlier revision can run this file too, so that each revision reads map files of its own format.
"""

import sys
from pathlib import Path

import numpy as np
from common import network, random_policy

import fastregions as fr

MAP_COMMAND_SIDE = 1024  # the grid that `fastregions map` makes by default


def save_npz(path: Path, policy: fr.Policy) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, *(part for layer in policy.layers for part in layer))


def nudged(policy: fr.Policy, rng: np.random.Generator) -> fr.Policy:
    """The policy with slightly other weights, so that no two checkpoints are alike."""
    layers = [[part + rng.normal(0, 0.01, part.shape) for part in layer] for layer in policy.layers]
    return fr.Policy.from_layers(layers)


def save_long_run(path: Path, n_epochs: int) -> None:
    policy, window = network("2x16")
    rng = np.random.default_rng(0)
    maps = {epoch: fr.map_regions(nudged(policy, rng), window, 64) for epoch in range(n_epochs)}
    fr.save_maps(path, maps, force=True)


def save_robot_slice(path: Path, reach: float) -> int:
    """Map a network of 48 inputs and 12 outputs, and return its number of regions."""
    window = fr.Window((-reach, reach), (-reach, reach), at=[0] * 48)
    m = fr.map_regions(random_policy([48, 256, 256, 12]), window, None)
    fr.save_maps(path, m, force=True)
    return m.n_regions


def save_wide_map(path: Path, name: str) -> None:
    fr.save_maps(path, fr.map_regions(*network(name), MAP_COMMAND_SIDE), force=True)


def main(folder: Path) -> None:
    for n_epochs in (100, 1000):
        save_long_run(folder / f"{n_epochs}-epochs.h5", n_epochs)
    for name in ("2x256", "2x820"):
        save_wide_map(folder / f"{name}.h5", name)
    save_robot_slice(folder / "robot.h5", 2.52)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
