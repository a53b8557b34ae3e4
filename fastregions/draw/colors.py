"""What each colour mode shows, and in which colours."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap, LogNorm, Normalize

from ..arrays import Array
from ..errors import SettingsError
from ..measure.geometry import centres_and_elongations, in_unit_square
from ..measure.visits import visits_per_region
from ..region_map import RegionMap

KINDS = ("pattern", "action", "std", "probability", "gain", "area", "density", "visits")
_DENSITY_BINS = 32
_NOTHING = "#e8e8e8"


class Coloring(NamedTuple):
    """Values per region, or a function of the state, with the scale that turns them into colours."""

    label: str
    per_region: Array | None = None
    of_states: Callable[[Array], Array] | None = None
    colormap: str = "viridis"
    logarithmic: bool = False
    limits: tuple[float, float] | None = None
    categories: int = 0

    def scale(self, values: Array) -> tuple[Colormap, Normalize]:
        if self.categories:
            source = colormaps["tab10" if self.categories <= 10 else "turbo"]
            picks = (
                np.arange(self.categories) if self.categories <= 10 else np.linspace(0, 1, self.categories)
            )
            return ListedColormap(source(picks)), Normalize(-0.5, self.categories - 0.5)
        colormap = colormaps[self.colormap].with_extremes(bad=_NOTHING)
        shown = values[values > 0] if self.logarithmic else values
        low, high = self.limits or ((float(shown.min()), float(shown.max())) if shown.size else (1.0, 10.0))
        if high - low <= 1e-9 * abs(high):
            low, high = (low / 2, high * 2) if low > 0 else (low - 1, high + 1)
        return colormap, LogNorm(max(low, high * 1e-7), high) if self.logarithmic else Normalize(low, high)


def pattern_colors(patterns: Array) -> Array:
    """(n, 3) uint8 colours from the patterns' hashes, so that a region keeps its colour across epochs."""
    mixed = np.full(len(patterns), 0x811C9DC5, np.uint32)
    for column in patterns.T:
        mixed = (mixed ^ column) * np.uint32(0x01000193)
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(multiplier)
    # Light enough for a black trajectory to stand out.
    return np.asarray(88 + (np.column_stack([mixed >> 24, mixed >> 16, mixed >> 8]) & 255) * 5 // 8, np.uint8)


def coloring(region_map: RegionMap, kind: str, component: int = 0) -> Coloring:
    """`component` picks one of several actions."""
    policy, head = region_map.policy, region_map.policy.head
    cell = "region" if region_map.cell_kind == "linear" else "sign cell"
    if kind not in KINDS:
        raise SettingsError(f"there is no colour mode '{kind}'. Choose from: {', '.join(KINDS)}.")
    if kind == "pattern":
        return Coloring("pattern", pattern_colors(region_map.patterns))
    if kind == "area":
        return Coloring(f"{cell} area", region_map.areas, logarithmic=True)
    if kind == "gain":
        gains = np.linalg.norm(region_map.affine_law()[0], axis=(1, 2))
        return Coloring("gain ‖K‖", gains, colormap="magma", logarithmic=True)
    if kind == "visits":
        if (visits := visits_per_region(region_map)) is None:
            raise SettingsError("it has no episodes, so no visits. Map again with --env or --trajectories.")
        return Coloring(f"states in the {cell}", visits.astype(float), colormap="plasma", logarithmic=True)
    if kind == "density":
        return Coloring(f"{cell}s per unit area", None, _density(region_map), "cividis", logarithmic=True)
    function = {"action": policy.act, "std": policy.std}.get(
        kind, lambda s: head.probabilities(policy.output(s))
    )
    count = function(np.zeros((1, policy.state_dim))).size
    if not 0 <= component < count:
        raise SettingsError(f"there is no {kind} {component}. Choose --component from 0 to {count - 1}.")

    def of_states(states: Array) -> Array:
        return np.asarray(function(states).reshape(len(states), -1)[:, component], float)

    name = "action" if count == 1 else f"action {component}"
    if kind == "std":
        return Coloring(f"std of {name}", None, of_states)
    if kind == "probability":
        label = f"probability of {name}" if head.stochastic else f"softmax of the values, {name}"
        return Coloring(label, None, of_states, limits=(0, 1))
    if head.discrete:
        options = (
            head.groups[component]
            if head.groups
            else 2
            if head.kind == "binary"
            else len(policy.layers[-1][1])
        )
        return Coloring(name, None, of_states, categories=options)
    if head.low is None or head.high is None or not np.isfinite([head.low, head.high]).all():
        return Coloring(name, None, of_states)
    low, high = (float(np.broadcast_to(bound, count)[component]) for bound in (head.low, head.high))
    return Coloring(name, None, of_states, "coolwarm" if low < 0 < high else "viridis", limits=(low, high))


def density_grid(region_map: RegionMap) -> Array:
    """Regions per unit area in coarse bins. Each region is shared among the bins by its area in them."""
    from .raster import label_image

    window, side = region_map.window, 32 * _DENSITY_BINS
    labels = label_image(region_map, window, side, side)
    pixels = np.bincount(labels.ravel(), minlength=region_map.n_regions)
    counts = (1 / pixels[labels]).reshape(_DENSITY_BINS, 32, _DENSITY_BINS, 32).sum(axis=(1, 3))
    if region_map.polygons is not None:  # regions too small to show count at their centres
        centres = in_unit_square(centres_and_elongations(region_map.polygons, window)[0][pixels == 0], window)
        counts += np.histogram2d(centres[:, 1], centres[:, 0], _DENSITY_BINS, [[0, 1], [0, 1]])[0]
    return np.asarray(counts * _DENSITY_BINS**2 / window.area)


def _density(region_map: RegionMap) -> Callable[[Array], Array]:
    grid, window = density_grid(region_map), region_map.window

    def lookup(states: Array) -> Array:
        bins = np.clip(in_unit_square(window.project(states), window) * _DENSITY_BINS, 0, _DENSITY_BINS - 1)
        return np.asarray(grid[bins[:, 1].astype(int), bins[:, 0].astype(int)])

    return lookup
