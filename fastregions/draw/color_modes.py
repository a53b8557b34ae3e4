"""The table of colour modes. Figures, the viewer and `--color` all read it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..episodes.known_environments import action_names
from ..errors import SettingsError
from ..measure.law_summaries import law_summary
from ..measure.slopes import action_gain, curvature, local_gain
from ..measure.visits import visits_per_region
from ..policy.head import split_choices
from ..policy.policy import action_width, gives_values
from ..regions.colors import pattern_colors
from ..regions.polygons import centres_and_elongations
from ..regions.region_map import RegionMap
from ..space.window import in_unit_square
from ..support.arrays import Array
from .captions import cell_name
from .map_images import label_image

_DENSITY_BINS = 32


class Coloring(NamedTuple):
    """Values per region, or a function of the window's points, and the scale that turns them into colours."""

    label: str
    per_region: Array | None = None
    field: Callable[[Array], Array] | None = None
    colormap: str | None = None  # by default viridis, or for categories and patterns their own colours
    logarithmic: bool = False
    limits: tuple[float, float] | None = None
    categories: int = 0
    bins: Array | None = None  # the square grid over the window that `field` reads, if it reads one
    names: tuple[str, ...] | None = None  # of the categories
    passes: int = 1  # roughly what `field` costs a point, in forward passes
    nothing: str | None = None  # what a value of 0 means, which a logarithmic scale shows grey

    @property
    def has_scale(self) -> bool:
        is_colors = self.per_region is not None and self.per_region.ndim == 2
        return not self.categories and not is_colors


class Mode(NamedTuple):
    """The viewer gets values per region, or bins, as they are.

    For any other it needs a field in `fields.js`.
    """

    coloring: Callable[[RegionMap, int], Coloring]
    per_action: bool = False  # whether `--component` chooses among several
    of_output: bool = False  # if so, it shows the whole network even beside the first layers' boundaries


def _pattern(region_map: RegionMap, component: int) -> Coloring:
    return Coloring("pattern", pattern_colors(region_map.patterns))


def _one_of(function: Callable[[Array], Array], what: str, region_map: RegionMap, component: int) -> Coloring:
    """One column of a function of states, labelled with its action."""
    count = function(np.zeros((1, region_map.policy.state_dim))).size
    if not 0 <= component < count:
        raise SettingsError(f"there is no {what} {component}. Choose --component from 0 to {count - 1}.")
    names, window = action_names(region_map.policy) or (), region_map.window

    def field(points: Array) -> Array:
        return np.asarray(function(window.states(points)).reshape(len(points), -1)[:, component], float)

    label = names[component] if len(names) == count else "action" if count == 1 else f"action {component}"
    return Coloring(label, field=field)


def _action(region_map: RegionMap, component: int) -> Coloring:
    policy, head = region_map.policy, region_map.policy.head
    colors = _one_of(policy.act, "action", region_map, component)
    if head.kind == "binary":
        return colors._replace(categories=2)
    if head.discrete:
        counts, names = head.groups or [action_width(policy)], action_names(policy)
        own_names = names and names[sum(counts[:component]) :][: counts[component]]
        return colors._replace(categories=counts[component], names=own_names)
    if head.low is None or head.high is None or not np.isfinite(np.r_[head.low, head.high]).all():
        return colors
    low, high = (
        float(np.broadcast_to(bound, action_width(policy))[component]) for bound in (head.low, head.high)
    )
    return colors._replace(colormap="coolwarm" if low < 0 < high else "viridis", limits=(low, high))


def _std(region_map: RegionMap, component: int) -> Coloring:
    colors = _one_of(region_map.policy.std, "std", region_map, component)
    return colors._replace(
        label=f"std of {colors.label}" + ", before tanh" * (region_map.policy.head.kind == "tanh")
    )


def _probability(region_map: RegionMap, component: int) -> Coloring:
    policy, head = region_map.policy, region_map.policy.head
    colors = _one_of(
        lambda states: head.probabilities(policy.output(states)), "probability", region_map, component
    )
    label = f"probability of {colors.label}" if head.stochastic else f"softmax of the values, {colors.label}"
    return colors._replace(label=label, limits=(0, 1))


def _output(region_map: RegionMap, component: int) -> Coloring:
    policy, head = region_map.policy, region_map.policy.head
    colors = _one_of(
        lambda states: np.hstack(split_choices(head, policy.output(states))), "output", region_map, component
    )
    if gives_values(policy) or head.kind == "beta":
        kind = "value" if gives_values(policy) else "output"
        return colors._replace(label=kind if policy.network.n_outputs == 1 else f"{kind} {component}")
    kind = "Q-value of" if head.kind == "argmax" else "logit of" if head.discrete else "output for"
    return colors._replace(label=f"{kind} {colors.label}")


def _gain(region_map: RegionMap, component: int) -> Coloring:
    label, policy = "gain ‖K‖ of the output, before the head", region_map.policy
    colors = Coloring(label, colormap="magma", logarithmic=True, nothing="gain 0")
    if policy.piecewise_linear:
        return colors._replace(per_region=law_summary(region_map).gains)
    return colors._replace(
        field=partial(local_gain, policy, region_map.window), passes=1 + policy.network.n_outputs
    )


def _action_gain(region_map: RegionMap, component: int) -> Coloring:
    if (policy := region_map.policy).head.discrete or policy.head.kind == "beta":
        raise SettingsError(f"the action of its {policy.head.kind} head has no gain to draw. Colour by gain.")
    field, passes = partial(action_gain, policy, region_map.window), 2 + policy.network.n_outputs
    return Coloring("gain of the action", None, field, "magma", passes=passes)


def _curvature(region_map: RegionMap, component: int) -> Coloring:
    if (policy := region_map.policy).piecewise_linear:
        raise SettingsError(
            "it is piecewise linear, so it bends only on its boundaries. Colour by gain or density."
        )
    field, passes = partial(curvature, policy, region_map.window), 3 * (1 + policy.network.n_outputs)
    return Coloring("curvature of the output, per window²", None, field, "inferno", passes=passes)


def _area(region_map: RegionMap, component: int) -> Coloring:
    return Coloring(f"{cell_name(region_map)} area", region_map.areas, logarithmic=True)


def _density(region_map: RegionMap, component: int) -> Coloring:
    grid, window = density_grid(region_map), region_map.window

    def look_up(points: Array) -> Array:
        bins = np.clip(in_unit_square(points, window) * _DENSITY_BINS, 0, _DENSITY_BINS - 1)
        return np.asarray(grid[bins[:, 1].astype(int), bins[:, 0].astype(int)])

    return Coloring(
        f"{cell_name(region_map)}s per unit area", None, look_up, "cividis", logarithmic=True, bins=grid
    )


def _visits(region_map: RegionMap, component: int) -> Coloring:
    if (visits := visits_per_region(region_map)) is None:
        raise SettingsError("it has no episodes, so no visits. Map again with --env or --trajectories.")
    name = cell_name(region_map)
    colors = Coloring(f"visits: states in the {name}", visits.astype(float), logarithmic=True)
    return colors._replace(colormap="plasma", nothing="not visited")


MODES = {
    "pattern": Mode(_pattern),
    "action": Mode(_action, per_action=True, of_output=True),
    "std": Mode(_std, per_action=True, of_output=True),
    "probability": Mode(_probability, per_action=True, of_output=True),
    "output": Mode(_output, per_action=True, of_output=True),
    "gain": Mode(_gain, of_output=True),
    "action-gain": Mode(_action_gain, of_output=True),
    "curvature": Mode(_curvature, of_output=True),
    "area": Mode(_area),
    "density": Mode(_density),
    "visits": Mode(_visits),
}


def density_grid(region_map: RegionMap) -> Array:
    """Regions per unit area in coarse bins. Each region is shared among the bins by its area in them."""

    window, side = region_map.window, 32 * _DENSITY_BINS
    labels = label_image(region_map, window, side, side)
    pixels = np.bincount(labels.ravel(), minlength=region_map.n_regions)
    counts = (1 / pixels[labels]).reshape(_DENSITY_BINS, 32, _DENSITY_BINS, 32).sum(axis=(1, 3))
    if region_map.polygons is not None:  # regions too small to show count at their centres
        centres = in_unit_square(centres_and_elongations(region_map.polygons, window)[0][pixels == 0], window)
        counts += np.histogram2d(centres[:, 1], centres[:, 0], _DENSITY_BINS, [[0, 1], [0, 1]])[0]
    return np.asarray(counts * _DENSITY_BINS**2 / window.area)
