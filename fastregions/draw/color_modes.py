"""The table of colour modes: the things that a map's colours can show.

To add a mode, write a function that returns a `Coloring`, and list it in `MODES`. Figures, the viewer and
`--color` all read that table. If the mode gives a `field` without `bins`, the viewer also needs the same
function in `viewer/js/maps/color_fields.js`.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..episodes.known_environments import action_names
from ..errors import SettingsError
from ..measure.law_summaries import law_summary
from ..measure.slopes import action_gain, curvature, local_gain
from ..measure.visits import visits_per_region
from ..policy.head import action_range, split_choices
from ..policy.policy import Policy, action_width, require_action
from ..regions.colors import pattern_colors
from ..regions.region_map import RegionMap
from ..space.window import size_name
from ..support.arrays import Array
from .captions import action_noun, cell_name
from .density import bins_of, density_grid

_UNIT = re.compile(r" \([^()]*\)$")  # as in "torque (N m)"


class Coloring(NamedTuple):
    """The values to show on one map, and how they become colours. It has `per_region` or `field`."""

    label: str  # for the colour bar
    per_region: Array | None = None  # (regions,) values, or (regions, 3) finished RGB colours
    field: Callable[[Array], Array] | None = None  # from (n, 2) points of the window to (n,) values
    colormap: str | None = None  # by default viridis, or the theme's colours for categories
    logarithmic: bool = False
    limits: tuple[float, float] | None = None  # the ends of the scale; by default those of the values
    categories: int = 0  # if the values are discrete actions, how many there are
    names: tuple[str, ...] | None = None  # of the categories
    bins: Array | None = None  # the square grid over the window that `field` reads, if it reads one
    passes: int = 1  # roughly what `field` costs for each point, in forward passes
    nothing: str | None = None  # the legend's label for a value of 0, which a logarithmic scale shows grey
    of_output: Callable[[Array], Array] | None = None  # `field` as a function of (n, outputs), if it is one

    @property
    def is_rgb(self) -> bool:
        return self.per_region is not None and self.per_region.ndim == 2

    @property
    def has_scale(self) -> bool:
        return not self.categories and not self.is_rgb


class ColorMode(NamedTuple):
    coloring: Callable[[RegionMap, int], Coloring]  # takes the map and `--component`
    per_action: bool = False  # whether `--component` chooses among several actions
    of_output: bool = False  # whether it needs the whole network, even when `--layers` outlines only a part


def _pattern(region_map: RegionMap, component: int) -> Coloring:
    return Coloring("pattern", per_region=pattern_colors(region_map.patterns))


def _column_of(function: Callable[[Array], Array], what: str, region_map: RegionMap, column: int) -> Coloring:
    """Show one column of a function of states, labelled with the name of its action."""
    n_columns = function(np.zeros((1, region_map.policy.state_dim))).size
    label = _column_name(region_map.policy, what, column, n_columns)

    def field(points: Array) -> Array:
        values = function(region_map.window.states(points))
        return np.asarray(values.reshape(len(points), -1)[:, column], float)

    return Coloring(label, field=field)


def _column_after_output(
    function: Callable[[Array], Array], what: str, region_map: RegionMap, column: int
) -> Coloring:
    """The same for a function of the network's outputs."""
    policy = region_map.policy
    n_columns = function(np.zeros((1, policy.network.n_outputs))).size

    def of_output(output: Array) -> Array:
        return np.asarray(function(output).reshape(len(output), -1)[:, column], float)

    def field(points: Array) -> Array:
        return of_output(policy.output(region_map.window.states(points)))

    return Coloring(_column_name(policy, what, column, n_columns), field=field, of_output=of_output)


def _column_name(policy: Policy, what: str, column: int, n_columns: int) -> str:
    if not 0 <= column < n_columns:
        raise SettingsError(f"there is no {what} {column}. Choose --component from 0 to {n_columns - 1}.")
    names = action_names(policy) or ()
    if len(names) == n_columns:
        return names[column]
    return action_noun(policy) if n_columns == 1 else f"{action_noun(policy)} {column}"


def _without_unit(policy: Policy, action_name: str) -> str:
    """What comes before the head isn't in the action's unit."""
    return action_name if policy.head.discrete else _UNIT.sub("", action_name)


def count_actions(policy: Policy) -> int:
    """The number of its continuous actions, or of its discrete choices."""
    return len(policy.head.option_counts(policy.network.n_outputs)) or action_width(policy)


def action_coloring(policy: Policy, component: int) -> Coloring:
    """The label and the scale for one of a policy's actions. It holds no values."""
    require_action(policy, "a picture of the action")
    head = policy.head
    counts = head.option_counts(policy.network.n_outputs)
    label = _column_name(policy, "action", component, count_actions(policy))
    if head.discrete:
        names = action_names(policy) if head.picks_option else None
        first = sum(counts[:component])  # The names list the options of every choice in turn.
        option_names = names[first : first + counts[component]] if names else None
        return Coloring(label, categories=counts[component], names=option_names)
    low, high = (float(ends[component]) for ends in action_range(head, action_width(policy)))
    if not -np.inf < low < high < np.inf:
        return Coloring(label)
    return Coloring(label, colormap="coolwarm" if low < 0 < high else "viridis", limits=(low, high))


def _action(region_map: RegionMap, component: int) -> Coloring:
    coloring = action_coloring(region_map.policy, component)
    values = _column_after_output(region_map.policy.head.act, "action", region_map, component)
    return coloring._replace(field=values.field, of_output=values.of_output)


def _std(region_map: RegionMap, component: int) -> Coloring:
    policy = region_map.policy
    coloring = _column_of(policy.std, "std", region_map, component)
    if policy.head.is_identity:
        return coloring._replace(label=f"std of {coloring.label}")
    return coloring._replace(label=f"std of {_without_unit(policy, coloring.label)}, before the head")


def _probability(region_map: RegionMap, component: int) -> Coloring:
    policy = region_map.policy
    coloring = _column_after_output(policy.head.probabilities, "probability", region_map, component)
    prefix = "probability of" if policy.head.stochastic else "softmax of the values,"
    return coloring._replace(label=f"{prefix} {coloring.label}", limits=(0, 1))


def _output(region_map: RegionMap, component: int) -> Coloring:
    policy = region_map.policy
    head = policy.head
    coloring = _column_after_output(
        lambda output: np.hstack(split_choices(head, output)), "output", region_map, component
    )
    if policy.info.is_critic and head.is_identity:
        return coloring
    name = head.rule.output_name
    if not head.is_known or head.rule.outputs_per_action > 1:  # No action's name fits the output.
        label = name if policy.network.n_outputs == 1 else f"{name} {component}"
    else:
        label = f"{name} {'of' if head.discrete else 'for'} {_without_unit(policy, coloring.label)}"
    return coloring._replace(label=f"{label}, before the head")


def _gain(region_map: RegionMap, component: int) -> Coloring:
    policy = region_map.policy
    label = "gain ‖K‖ of the output, before the head"
    coloring = Coloring(label, colormap="magma", logarithmic=True, nothing="gain 0")
    if policy.piecewise_linear:
        return coloring._replace(per_region=law_summary(region_map).gains)
    field = partial(local_gain, policy, region_map.window)
    return coloring._replace(field=field, passes=1 + policy.network.n_outputs)


def _action_gain(region_map: RegionMap, component: int) -> Coloring:
    policy = region_map.policy
    require_action(policy, "a picture of the action's gain")
    if policy.head.rule.slope is None:
        raise SettingsError(f"the action of its {policy.head.kind} head has no gain to draw. Colour by gain.")
    field = partial(action_gain, policy, region_map.window)
    label = f"gain of the {action_noun(policy)}, after the head"
    return Coloring(label, field=field, colormap="magma", passes=2 + policy.network.n_outputs)


def _curvature(region_map: RegionMap, component: int) -> Coloring:
    policy = region_map.policy
    if policy.piecewise_linear:
        raise SettingsError(
            "it is piecewise linear, so it bends only on its boundaries. Colour by gain or density."
        )
    field = partial(curvature, policy, region_map.window)
    passes = 3 * (1 + policy.network.n_outputs)
    label = "curvature per window², before the head"
    return Coloring(label, field=field, colormap="inferno", passes=passes)


def _area(region_map: RegionMap, component: int) -> Coloring:
    label = f"{cell_name(region_map)} {size_name(region_map.window)}"
    return Coloring(label, per_region=region_map.areas, logarithmic=True)


def _density(region_map: RegionMap, component: int) -> Coloring:
    grid = density_grid(region_map)

    def look_up(points: Array) -> Array:
        return np.asarray(grid[bins_of(points, region_map.window)])

    label = f"{cell_name(region_map)}s per unit {size_name(region_map.window)}"
    return Coloring(label, field=look_up, colormap="cividis", logarithmic=True, bins=grid)


def _visits(region_map: RegionMap, component: int) -> Coloring:
    visits = visits_per_region(region_map, every_episode=True)  # The one that is drawn must count too.
    if visits is None:
        raise SettingsError("it has no episodes, so no visits. Map again with --env or --trajectories.")
    label = f"visits to the {cell_name(region_map)}, in all episodes"
    return Coloring(label, visits.astype(float), colormap="plasma", logarithmic=True, nothing="not visited")


MODES = {
    "pattern": ColorMode(_pattern),
    "action": ColorMode(_action, per_action=True, of_output=True),
    "std": ColorMode(_std, per_action=True, of_output=True),
    "probability": ColorMode(_probability, per_action=True, of_output=True),
    "output": ColorMode(_output, per_action=True, of_output=True),
    "gain": ColorMode(_gain, of_output=True),
    "action-gain": ColorMode(_action_gain, of_output=True),
    "curvature": ColorMode(_curvature, of_output=True),
    "area": ColorMode(_area),
    "density": ColorMode(_density),
    "visits": ColorMode(_visits),
}
