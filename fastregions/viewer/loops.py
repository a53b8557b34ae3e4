"""A map's closed loop for the page: its equilibria, and a grid of their basins."""

import logging
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import control, draw
from ..episodes.physics import recorded_physics
from ..errors import FastRegionsError
from ..regions.region_map import RegionMap
from ..space.window import Window, in_unit_square
from .page_data import Json, packed

if TYPE_CHECKING:
    from ..control.equilibrium import Equilibrium

_WORK = 1e11  # starts × steps × parameters for a whole run: a few seconds
_STEP_COST = 8000  # a step costs a small network as much as this many parameters
_SIDES = (16, 128)
_log = logging.getLogger("fastregions")


def evenly_spread(epochs: Sequence[int], count: int) -> list[int]:
    """The last is always among them."""
    places = np.linspace(len(epochs) - 1, 0, min(count, len(epochs))).round().astype(int)
    return [epochs[place] for place in places[::-1]]


def pack_loop(region_map: RegionMap, dynamics: Any, n_loops: int) -> Json | None:
    """Without `dynamics`, those of its environment, if they are known and fit."""
    policy, window = region_map.policy, region_map.window
    if dynamics is None and not recorded_physics(policy, window):
        return None
    try:
        loop = control.closed_loop(policy, policy.info.env if dynamics is None else dynamics, window)
    except FastRegionsError as error:
        if dynamics is not None:
            raise
        _log.info("No equilibria or basins: %s", error)
        return None
    work = n_loops * loop.flow.dynamics.episode_steps * (policy.n_parameters + _STEP_COST)
    outcomes = loop.simulate(int(np.clip(math.sqrt(_WORK / work), *_SIDES)))
    keys, bins = draw.basin_keys(outcomes), np.zeros(outcomes.basin.shape)
    for place, key in enumerate(keys):
        bins[np.isin(outcomes.basin, key.codes)] = place
    return {
        "bins": packed(bins, "u1"),
        "names": [key.label for key in keys],
        "palette": [list(bytes.fromhex(key.color[1:])) for key in keys],
        "equilibria": [_equilibrium(each, window) for each in loop.equilibria],
    }


def _equilibrium(found: "Equilibrium", window: Window) -> Json:
    return {
        "point": in_unit_square(window.project(found.state[None]), window)[0].tolist(),
        "extent": [in_unit_square(window.project(shape), window).tolist() for shape in found.extent],
        "kind": found.kind,
        "stable": found.stable,
        "poles": [[pole.real, pole.imag] for pole in found.eigenvalues.tolist() if np.isfinite(pole)],
    }
